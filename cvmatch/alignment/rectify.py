"""Refining a patch's pose to a homography, and scoring it.

The reference is drawn as the query camera would see it, on a square grid of the query image, so that both sides
lose the same detail to tilt. The aligner then moves the grid over the query image to raise the correlation.

A pose is a 3 x 3 matrix from offsets about the train keypoint to the query image, with 1 in its last corner: its
last column is where the keypoint lands.
"""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.alignment.aligner import CELLS, align, compose, invert, project, set_scaling, stiffness
from cvmatch.alignment.references import PICTURE, References
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import kernel, routine
from cvmatch.kernels.simd import LANES
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import ScaleSpace
from cvmatch.patches.sampler import bilinear, longest_stretch, plane_for

SCORE, SPREAD, STEP = range(3)  # the columns of `quality`: NCC; the position's error and the grid's step, in pixels

_TAPS = np.array([[0.25, 0.6], [-0.6, 0.25], [-0.25, -0.6], [0.6, -0.25]])  # blur a cell as the pyramid blurs the query
_PICTURE_STEP = 2.0  # picture pixels to a cell, seen from the front
_MIN_STEP = 0.9  # query pixels to a cell
_MAX_TILT = 8.0
_MAX_SPREAD, _MAX_SPREAD_PER_PIXEL = 0.5, 1 / 1600  # large photographs are seldom sharp to the pixel
_STOP = 0.1, 0.0, 0.5
_PRIOR = stiffness(30, 0.02, 0.02)  # a patch says little about perspective, and a round one about turning


class Images(NamedTuple):
    """The query's pyramid and one train image's references, as far as kernels need them."""

    pixels: np.ndarray
    planes: np.ndarray
    pictures: np.ndarray
    frames: np.ndarray
    steps: np.ndarray
    size: np.ndarray
    max_spread: float  # pixels; a match whose position is less sure is not kept

    @classmethod
    def of(cls, pyramid: ScaleSpace, references: References) -> "Images":
        spread = max(_MAX_SPREAD, _MAX_SPREAD_PER_PIXEL * max(pyramid.shape))
        return cls(*pyramid, references.pictures, references.frames, references.steps, references.size, spread)


def refine(images: Images, trains: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Rectify `poses` in place, on all threads, and return their quality."""
    quality = np.empty((len(trains), 3))
    parallel_ranges(lambda a, b: rectify(images, trains[a:b], poses[a:b], quality[a:b]), len(trains), grain=24)
    return quality


@kernel
def rectify(images: Images, trains: np.ndarray, poses: np.ndarray, quality: np.ndarray) -> None:
    """Refine the `poses` of the references `trains` in place, and fill `quality`. A failure scores 0."""
    pixels, planes, pictures, frames, steps, size, _ = images
    template = scratch(np.float32, 1, CELLS)
    to_query, to_train = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3)
    for n in range(len(trains)):
        train, pose = trains[n], poses[n]
        quality[n, SCORE], quality[n, SPREAD], quality[n, STEP] = 0, np.inf, 0
        a, b = pose[0, 0] - pose[0, 2] * pose[2, 0], pose[0, 1] - pose[0, 2] * pose[2, 1]
        c, d = pose[1, 0] - pose[1, 2] * pose[2, 0], pose[1, 1] - pose[1, 2] * pose[2, 1]
        area = a * d - b * c
        if not longest_stretch(a, b, c, d) ** 2 < _MAX_TILT * area:  # also mirror images and NaN
            continue
        step = max(_PICTURE_STEP * steps[train] * math.sqrt(area), _MIN_STEP)
        set_scaling(to_query, step, pose[0, 2], pose[1, 2])
        invert(pose, to_train)
        compose(to_train, to_query, to_train)
        x, y, reach = frames[train, 0, 2], frames[train, 1, 2], steps[train] * (PICTURE - 1) / 2
        box = max(-x, -reach), max(-y, -reach), min(size[0] - 1 - x, reach), min(size[1] - 1 - y, reach)
        _draw_template(pictures, train, steps[train], to_train, template)
        plane = plane_for(planes, step)
        score, spread, _ = align(template, 0, to_train, box, pixels, planes, plane, to_query, _PRIOR, _STOP)
        invert(to_train, pose)
        compose(to_query, pose, pose)
        quality[n, SCORE], quality[n, SPREAD], quality[n, STEP] = score, step * spread, step


@routine
def _draw_template(pictures: np.ndarray, train: int, step: float, to_train: np.ndarray, template: np.ndarray) -> None:
    warp, part = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3)
    for i in range(0, CELLS, LANES):
        simd.store(template, i, simd.splat(np.float32(0), LANES))
    for tap in range(len(_TAPS)):
        set_scaling(part, 1 / step, (PICTURE - 1) / 2, (PICTURE - 1) / 2)
        compose(part, to_train, warp)
        set_scaling(part, 1.0, _TAPS[tap, 0], _TAPS[tap, 1])
        compose(warp, part, warp)
        for i in range(0, CELLS, LANES):
            x, y = project(warp, i)
            values = bilinear(pictures, train * PICTURE * PICTURE, PICTURE, PICTURE, PICTURE, x, y)
            simd.store(template, i, simd.load(template, i, LANES) + values)
