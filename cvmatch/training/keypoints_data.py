"""What the detector's network learns from: peaks in several views of a synthetic scene, paired by where they lie."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.matching.brute_force import BFMatcher
from cvmatch.patches import shapes
from cvmatch.patches.keypoints import round_frames
from cvmatch.patches.orientation import estimate_angles
from cvmatch.patches.peaks import MIN_CONTRAST, bands, measure_band
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.training.photometry import read_photo, smooth_noise
from cvmatch.training.recipe import Scenes
from cvmatch.training.scenes import SceneView, Surface, random_scene, random_view

_MOTIONS = Scenes(tilt=1.7, zoom=2.5), Scenes(tilt=1.3, zoom=1.4)  # far views and near ones, in turn
_VIEWS = 3
_PIXELS_PER_KEYPOINT = 330  # about 1000 in a frame of 640 x 480
_CANDIDATES = 4  # peaks of the most contrast that are kept, for each keypoint
_FEWEST_PAIRS = 20
_REACH = 4.5  # pixels, and thirds of an octave, within which two peaks may be the same
_SURFACES_APART = 1024.0  # surfaces are laid one below another, so that a position names its surface too
_CLEAN_SHARE = 0.35  # only in clean views do the detector's own small errors show
_CLUTTER = 0.15  # the most, as a share of the brightness


class Peaks(NamedTuple):
    anchors: np.ndarray
    inputs: np.ndarray  # float16
    points: np.ndarray  # on the scene's surfaces
    jacobians: np.ndarray  # from the view onto them
    steps: np.ndarray  # surface pixels in a pixel of the view
    angles: np.ndarray  # radians, on the surfaces


class Example(NamedTuple):
    peaks: Peaks  # of all the views, one after another
    counts: list[int]  # of each view
    budgets: list[float]  # how many keypoints each would be asked for
    pairs: np.ndarray
    clean: bool  # whether the views differ in nothing but geometry and a little noise


def make_example(photos: Sequence[Path], number: int, seed: int) -> Example | None:
    """A scene on photograph `number`, counted round and round; None if it has too little in it."""
    random = np.random.default_rng([seed, number])
    in_front = random.integers(len(photos), size=int(random.random() < 0.4))
    scene = random_scene([read_photo(photos[i % len(photos)]) for i in (number, *in_front)], random)
    found: list[Peaks] = []
    budgets: list[float] = []
    clean = random.random() < _CLEAN_SHARE
    for _ in range(_VIEWS):
        view = random_view(scene, _MOTIONS[(number + number // len(photos)) % 2], random)
        budget = np.count_nonzero(view.seen >= 0) / _PIXELS_PER_KEYPOINT
        image = _grainy(view.clean, random) if clean else _cluttered(view.image, random)
        peaks = _measure(scene, view, image, int(_CANDIDATES * budget))
        if len(peaks.steps) > max(1.2 * budget, _FEWEST_PAIRS):
            found.append(peaks)
            budgets.append(float(budget))
    if len(found) < 2:
        return None
    counts = [len(peaks.steps) for peaks in found]
    starts = np.cumsum([0, *counts])
    pairs = np.concatenate(
        [_pair_up(found[a], found[b]) + starts[[a, b]] for a, b in combinations(range(len(found)), 2)]
    )
    joined = Peaks(*map(np.concatenate, zip(*found, strict=True)))
    return Example(joined, counts, budgets, pairs, clean) if len(pairs) >= _FEWEST_PAIRS else None


def _grainy(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return cv2.add(image, random.standard_normal(image.shape, np.float32) * random.uniform(0, 2.5), dtype=cv2.CV_8U)


def _cluttered(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With faint detail of its own, which in the world does not repeat from view to view as a photograph's does."""
    if random.random() < 0.5:
        return image
    detail = sum(smooth_noise(image.shape, cell, random) for cell in (3, 6, 12)) * random.uniform(0, _CLUTTER)
    return cv2.multiply(image, np.exp(detail / 2), dtype=cv2.CV_8U)


def _measure(scene: Sequence[Surface], view: SceneView, image: np.ndarray, most: int) -> Peaks:
    pyramid = build_scale_space(image)
    parts = [measure_band(pyramid, MIN_CONTRAST, band) for band in bands(pyramid)]
    rows = np.concatenate([blocks.swapaxes(1, 2).reshape(-1, shapes.DEPTH)[:count] for blocks, count in parts])
    rows = rows[np.argsort(-rows[:, shapes.CONTRAST], kind="stable")]
    layers = view.seen[np.rint(rows[:, shapes.Y]).astype(int), np.rint(rows[:, shapes.X]).astype(int)]
    rows, layers = rows[layers >= 0][:most], layers[layers >= 0][:most]
    points, jacobians = np.empty((len(rows), 2), np.float32), np.empty((len(rows), 2, 2), np.float32)
    for layer, surface in enumerate(scene):
        if (here := layers == layer).any():
            points[here] = view.camera.trace(surface, rows[here, :2]) + np.array([0, layer * _SURFACES_APART])
            jacobians[here] = view.camera.jacobians(surface, rows[here, :2])
    radii = rows[:, shapes.SIZE] / 2
    frames = round_frames(rows, radii, estimate_angles(pyramid, round_frames(rows, radii, 0.0)))
    x, y = (jacobians @ frames[:, :, :1])[..., 0].T
    anchors, inputs = rows[:, : shapes.ANCHORS].copy(), rows[:, shapes.ANCHORS :].astype(np.float16)
    return Peaks(anchors, inputs, points, jacobians, np.sqrt(abs(np.linalg.det(jacobians))), np.arctan2(y, x))


def _pair_up(first: Peaks, second: Peaks) -> np.ndarray:
    """Peaks that are each other's nearest in position and scale."""
    step = max(first.steps.mean(), second.steps.mean())
    a, b = (np.c_[p.points / step, 3 * np.log2(p.anchors[:, shapes.SIZE] * p.steps)] for p in (first, second))
    return BFMatcher().matchArrays(a, b, ratio=None, maxDistance=_REACH)[0].astype(np.int64)
