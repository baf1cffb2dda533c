"""Matching pairs of patches: the one form that all training data takes. Needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from cvmatch.core.errors import error
from cvmatch.kernels.threads import getNumThreads, parallel_map
from cvmatch.patches.pyramid import ScaleSpace
from cvmatch.patches.sampler import sample_patches, with_context

FEWEST_PAIRS = 16
_PER_THREAD = 6  # sets in a round


class PatchShape(NamedTuple):
    side: int
    windows: tuple[float, ...]


@dataclass(frozen=True)
class PairSet:
    """Pairs come in groups, such as one scene's. Within a group, two pairs show one point if their places are near."""

    patches: np.ndarray  # N x windows x side x side uint8, each stretched from 0 to 255
    pairs: np.ndarray  # M x 2 int64 indices of patches
    places: np.ndarray  # M x 2 float32; near means under 1 apart on both axes
    ends: np.ndarray  # int64: where each group's pairs end
    labels: np.ndarray | None = None  # N x width int8: a teacher's descriptors, or zeros where it gave none

    @classmethod
    def labelled(cls, patches: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> "PairSet":
        """One group, in which each pair's point has a number."""
        places = np.column_stack([labels, np.zeros_like(labels)]).astype(np.float32)
        return cls(patches, pairs, places, np.array([len(pairs)]))

    def groups(self) -> list[slice]:
        return list(map(slice, [0, *self.ends[:-1].tolist()], self.ends.tolist()))


def cut_patches(pyramid: ScaleSpace, frames: np.ndarray, shape: PatchShape) -> np.ndarray:
    """The patches that a descriptor would see, in a quarter of the memory."""
    side, windows = shape
    patches = sample_patches(pyramid, with_context(frames, windows), side, windows[0])
    return stretch(patches).reshape(-1, len(windows), side, side)


def stretch(patches: np.ndarray) -> np.ndarray:
    """float32 patches, which it overwrites, as uint8. Networks ignore brightness and contrast, so all 8 bits serve."""
    patches -= patches.min(axis=(1, 2), keepdims=True)
    patches *= 255 / (patches.max(axis=(1, 2), keepdims=True) + 1e-3)
    return np.rint(patches, out=patches).astype(np.uint8)


def gather(make: Callable[[int], Sequence[PairSet]], count: int, unit: str, progress: bool) -> PairSet:
    """The sets that `make` gives for each number below `count`, made on all threads and joined in order."""
    with tqdm(total=count, desc="cutting patches", unit=unit, disable=not progress) as bar:

        def counted(number: int) -> Sequence[PairSet]:
            made = make(number)
            bar.update()
            return made

        # Small arrays that outlive their round would pin the threads' heaps, which then grow to 7 times the data.
        rounds, size = [], _PER_THREAD * getNumThreads()
        for first in range(0, count, size):
            numbers = range(first, min(first + size, count))
            if parts := [part for made in parallel_map(counted, numbers) for part in made if len(part.pairs)]:
                rounds.append(_join(parts))
    if sum(len(part.pairs) for part in rounds) < FEWEST_PAIRS:
        raise error("the images give too few keypoints to learn from; use larger photographs with more detail")
    return _join(rounds)


def _join(parts: list[PairSet]) -> PairSet:
    """Empties the list."""
    firsts = np.cumsum([0, *(len(part.patches) for part in parts)])
    width = max(0 if part.labels is None else part.labels.shape[1] for part in parts)
    joined = PairSet(
        np.empty((firsts[-1], *parts[0].patches.shape[1:]), np.uint8),
        np.concatenate([part.pairs + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate([part.places for part in parts]),
        np.cumsum(np.concatenate([np.diff(part.ends, prepend=0) for part in parts])),
        np.zeros((firsts[-1], width), np.int8) if width else None,
    )
    while parts:  # each is freed once copied, so that the patches are never held twice
        part = parts.pop()
        place = slice(firsts[len(parts)], firsts[len(parts) + 1])
        joined.patches[place] = part.patches
        if joined.labels is not None and part.labels is not None:
            joined.labels[place] = part.labels
    return joined
