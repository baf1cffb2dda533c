"""Pairs from real detections in views of synthetic scenes, so that they carry the detectors' own errors."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.kernels.jit import kernel
from cvmatch.patches.detection import Detector
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.training.pairs import PairSet, PatchShape, cut_patches, gather
from cvmatch.training.photometry import read_photo
from cvmatch.training.recipe import Scenes
from cvmatch.training.scenes import SceneView, Surface, random_scene, random_view

_PIXELS_PER_KEYPOINT = 250
_SAME_PLACE = 4.0  # photograph pixels within which two keypoints are never taught to differ
_SURFACES_APART = 4096.0  # surfaces are laid one below another, so that a position names its surface too
Labeller = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from an image and N frames to N x width int8


class _Detections(NamedTuple):
    frames: np.ndarray  # in the view
    traced: np.ndarray  # the same frames on their surfaces
    steps: np.ndarray  # surface pixels in a pixel of the view, at each


class Sightings(NamedTuple):
    """One detector's keypoints in the views of one scene, and which of them show the same point."""

    images: list[np.ndarray]
    frames: list[np.ndarray]  # of each image
    pairs: np.ndarray  # M x 2, counted through all images
    places: np.ndarray  # as in a PairSet
    labels: np.ndarray | None  # the teacher's, for each frame


def scene_pairs(
    photos: Sequence[Path],
    shape: PatchShape,
    settings: Scenes,
    seed: int = 0,
    progress: bool = False,
    label: Labeller | None = None,
    labelled: float = 1.0,
) -> PairSet:
    """A group for each scene and detector. `label` is for the share `labelled` of the scenes that are upright."""
    uprights = round(settings.count * settings.upright)

    def make(number: int) -> list[PairSet]:
        upright = number < uprights
        number -= 0 if upright else uprights
        labeller, groups = label if upright and number < labelled * uprights else None, []
        for seen in observe_scene(photos, settings, seed, number, upright, labeller):
            views = zip(seen.images, seen.frames, strict=True)
            patches = [cut_patches(build_scale_space(image), frames, shape) for image, frames in views]
            ends = np.array([len(seen.pairs)])
            groups.append(PairSet(np.concatenate(patches), seen.pairs, seen.places, ends, seen.labels))
        return groups

    return gather(make, settings.count, "scene", progress)


def observe_scene(
    photos: Sequence[Path], settings: Scenes, seed: int, number: int, upright: bool, label: Labeller | None
) -> list[Sightings]:
    """By the built-in detector and, in some of the scenes that are not upright, by SIFT's too."""
    random = np.random.default_rng([seed, number, 1] if upright else [seed, number])
    order = np.random.default_rng(seed).permutation(len(photos))
    in_front = random.integers(len(photos), size=random.integers(1, 3) * (random.random() < settings.parallax))
    pictures = [read_photo(photos[order[i % len(photos)]]) for i in (number, *in_front)]
    if upright:  # a teacher's labels cannot be mirrored or turned afterwards
        pictures = [_reoriented(picture, random) for picture in pictures]
    scene = random_scene(pictures, random)
    views = [random_view(scene, settings, random, upright) for _ in range(settings.views)]
    with_sift = not upright and random.random() < settings.sift
    sightings = []
    for detector in [None, cv2.SIFT.create()] if with_sift else [None]:
        found = [_detect(scene, view, detector, upright) for view in views]
        pairs = _pair_up(found, settings)
        used, renumbered = np.unique(pairs, return_inverse=True)
        starts = np.cumsum([len(one.frames) for one in found])[:-1]
        frames = np.split(np.concatenate([one.frames for one in found])[used], np.searchsorted(used, starts))
        places = np.concatenate([one.traced[:, :, 2] for one in found])[pairs].mean(axis=1) / _SAME_PLACE
        labels = None if label is None else np.concatenate(list(map(label, [view.clean for view in views], frames)))
        sightings.append(Sightings([view.image for view in views], frames, renumbered.reshape(-1, 2), places, labels))
    return sightings


def _reoriented(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Mirrored or not, and mostly the right way up."""
    turns = int(random.integers(4)) if random.random() < 0.3 else 0
    return np.ascontiguousarray(np.rot90(photo[:, :: random.choice([-1, 1])], turns))


def _detect(scene: Sequence[Surface], view: SceneView, detector: cv2.Feature2D | None, upright: bool) -> _Detections:
    visible = view.seen >= 0
    budget = int(np.count_nonzero(visible)) // _PIXELS_PER_KEYPOINT + 1
    frames = Detector(budget, detector=detector, upright=upright).detectFrames(view.image, visible)
    traced, steps = frames.copy(), np.ones(len(frames), np.float32)
    columns, rows = np.rint(frames[:, :, 2]).clip(0, np.subtract(visible.shape[::-1], 1)).astype(int).T
    for layer, surface in enumerate(scene):
        if (here := view.seen[rows, columns] == layer).any():
            jacobians = view.camera.jacobians(surface, frames[here, :, 2])
            traced[here, :, :2] = jacobians @ frames[here, :, :2]
            traced[here, :, 2] = view.camera.trace(surface, frames[here, :, 2]) + np.array([0, layer * _SURFACES_APART])
            steps[here] = np.sqrt(abs(np.linalg.det(jacobians)))
    return _Detections(frames, traced, steps)


def _pair_up(found: Sequence[_Detections], settings: Scenes) -> np.ndarray:
    """Keypoints, counted through all views, that are each other's likest in two of them."""
    firsts, pairs = np.cumsum([0, *(len(one.frames) for one in found)]), []
    limits = settings.max_shift, math.radians(settings.max_turn), math.log(settings.max_zoom)
    for a, b in combinations(range(len(found)), 2):
        forward, backward = _likest(found[a].traced, found[a].steps, found[b].traced, found[b].steps, *limits)
        matched = np.flatnonzero(forward >= 0)
        matched = matched[backward[forward[matched]] == matched]
        pairs.append(np.column_stack([matched + firsts[a], forward[matched] + firsts[b]]))
    return np.concatenate(pairs)


@kernel
def _likest(
    first: np.ndarray,
    first_steps: np.ndarray,
    second: np.ndarray,
    second_steps: np.ndarray,
    max_shift: float,
    max_turn: float,
    max_log_zoom: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each frame of either list, the one of the other that differs least and is within the limits, or -1."""
    forward, backward = np.full(len(first), -1), np.full(len(second), -1)
    backward_costs = np.full(len(second), np.inf)
    for i in range(len(first)):
        least = np.inf
        for j in range(len(second)):
            reach = max_shift * max(first_steps[i], second_steps[j])
            dx, dy = first[i, 0, 2] - second[j, 0, 2], first[i, 1, 2] - second[j, 1, 2]
            if dx * dx + dy * dy > reach * reach:
                continue
            a, b, c, d = first[i, 0, 0], first[i, 0, 1], first[i, 1, 0], first[i, 1, 1]
            e, f, g, h = second[j, 0, 0], second[j, 0, 1], second[j, 1, 0], second[j, 1, 1]
            # The rotation in the polar form of first^-1 second.
            turn = math.atan2(a * g - c * e - d * f + b * h, d * e - b * g + a * h - c * f) / max_turn
            zoom = 0.5 * math.log((e * h - f * g) / (a * d - b * c)) / max_log_zoom
            if abs(turn) <= 1 and abs(zoom) <= 1:
                cost = (dx * dx + dy * dy) / (reach * reach) + turn * turn + zoom * zoom
                if cost < least:
                    least, forward[i] = cost, j
                if cost < backward_costs[j]:
                    backward_costs[j], backward[j] = cost, i
    return forward, backward
