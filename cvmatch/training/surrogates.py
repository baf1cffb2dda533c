"""Surrogate classes (Dosovitskiy et al. 2014): each seed patch is a class, and its random variations the samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cvmatch.geometry.rotations import rotations
from cvmatch.patches.detection import Detector
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.training.pairs import PairSet, PatchShape, cut_patches, gather
from cvmatch.training.photometry import degrade, read_photo
from cvmatch.training.recipe import Surrogates
from cvmatch.training.scenes import foreshortening

_SAMPLES_PER_EXPOSURE = 8  # degrading a whole photograph is the costly part, so several warps share it
_CANDIDATES = 1500


def surrogate_pairs(
    photos: Sequence[Path], shape: PatchShape, settings: Surrogates, seed: int = 0, progress: bool = False
) -> PairSet:
    """Pairs of samples of one class, labelled with a number below `settings.classes`."""
    shares = np.array_split(np.arange(settings.classes), min(len(photos), settings.classes))
    order = np.random.default_rng(seed).permutation(len(photos))

    def make(number: int) -> list[PairSet]:
        random = np.random.default_rng([seed, number])
        photo = read_photo(photos[order[number]])
        seeds = random.permutation(Detector(_CANDIDATES, spread=True).detectFrames(photo))[: len(shares[number])]
        pair_count = settings.samples // 2
        samples = []
        for sample in range(2 * pair_count):
            if sample % _SAMPLES_PER_EXPOSURE == 0:
                pyramid = build_scale_space(degrade(photo, random))
            samples.append(cut_patches(pyramid, _jitter(seeds, settings, random), shape))
        pairs = np.arange(2 * pair_count * len(seeds)).reshape(2, -1).T
        return [PairSet.labelled(np.concatenate(samples), pairs, np.tile(shares[number][: len(seeds)], pair_count))]

    found = gather(make, len(shares), "photo", progress)
    return PairSet(found.patches, found.pairs, found.places, found.ends[-1:])


def _jitter(frames: np.ndarray, settings: Surrogates, random: np.random.Generator) -> np.ndarray:
    def within(limit: float, *shape: int) -> np.ndarray:
        return limit * random.triangular(-1, 0, 1, (len(frames), *shape))

    tilts = foreshortening(settings.tilt ** within(1), random.uniform(0, np.pi, len(frames)))
    change = tilts @ rotations(np.radians(within(settings.turn))) * settings.zoom ** within(1, 1, 1)
    moved = frames[:, :, :2] @ np.concatenate([change, within(2 * settings.shift, 2, 1)], axis=2)
    moved[:, :, 2] += frames[:, :, 2]
    return moved
