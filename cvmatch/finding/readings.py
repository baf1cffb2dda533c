"""Aligning a target with a scene from coarse to fine, and reading the evidence at each size."""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.finding.blocks import MARGIN, compare
from cvmatch.finding.evidence import Evidence, margins, weigh
from cvmatch.finding.fitting import Correction, fit_shifts
from cvmatch.finding.grid import Grid, Overlap
from cvmatch.finding.pictures import Picture
from cvmatch.geometry.homographies import invert, jacobian, project

AREAS = 150**2, 256**2, 512**2, 1024**2  # pixels of the grids, in turn
_NEAR_FINEST = 1.6  # a grid within this ratio of the finest one becomes the finest
_SMALL = 64**2  # a smaller grid has smaller blocks
_PRECISION = 40.0  # from the sharpness of a block's correlation to the inverse variance of its shift
_LINE = 0.03  # the margin that a block has for fitting if it has no other, as along an edge
_PASSES = 6
_SETTLED = 1.2  # pixels
_HOPELESS, _PROMISING = 0.8, 4.0  # support, for another pass and for a finer grid


class Reading(NamedTuple):
    homography: np.ndarray  # as the blocks correct it
    evidence: Evidence
    points: np.ndarray  # of the target: the middles of the confirmed blocks
    error: float  # the standard error of the least certain corner in view, over the target's size in the scene
    moved: float  # pixels that the correction moved a corner
    overlap: Overlap
    pixels: float


def read(target: Picture, scene: Picture, overlap: Overlap, pixels: float) -> Reading:
    """Compare once, on a grid of so many pixels."""
    side = 8 if pixels < _SMALL else 16
    grid = Grid.of(target, scene, overlap, pixels, side, MARGIN)
    blocks = compare(grid, side)
    seen, weights = blocks.cover > 0, _PRECISION * (_LINE + margins(blocks)) * blocks.best
    precisions = np.stack([blocks.xx, blocks.xy, blocks.xy, blocks.yy], -1) * weights[..., None]
    points, shifts = np.stack([blocks.x, blocks.y], -1), np.stack([blocks.dx, blocks.dy], -1)
    correction = fit_shifts(points[seen], shifts[seen], precisions[seen].reshape(-1, 2, 2), grid.polygon)
    shifts[seen] = correction.residuals
    evidence, back = weigh(blocks, shifts, grid), invert(grid.from_target)
    homography = overlap.homography @ back @ correction.homography @ grid.from_target
    confirmed, error = project(points[evidence.confirmed], back), _error(correction, grid, overlap.homography @ back)
    return Reading(homography, evidence, confirmed, error, correction.moved, overlap, pixels)


def _error(correction: Correction, grid: Grid, to_scene: np.ndarray) -> float:
    stretches = np.reshape([jacobian(to_scene, corner) for corner in grid.polygon], (-1, 2, 2))
    variances = ((stretches @ correction.covariances) * stretches).sum(axis=(1, 2))
    return math.sqrt(2 * variances.max()) / math.hypot(*np.ptp(project(grid.polygon, to_scene), axis=0))


def descend(
    target: Picture, scene: Picture, homography: np.ndarray, focus: np.ndarray, areas: tuple[int, ...], patient: bool
) -> list[Reading]:
    """The best reading on each grid, for as long as a finer one is worth it. `patient` always tries the second."""
    readings: list[Reading] = []
    for pixels in areas:
        if (reading := _settle(target, scene, homography, focus, pixels)) is None:
            break
        readings.append(reading)
        support = reading.evidence.support
        homography = reading.homography if support >= _HOPELESS else homography
        needed = _PROMISING if pixels > AREAS[0] else 0 if patient else 1.5 * _HOPELESS
        if reading.pixels == reading.overlap.area or support < needed:
            break
    return readings


def _settle(
    target: Picture, scene: Picture, homography: np.ndarray, focus: np.ndarray, pixels: float
) -> Reading | None:
    """Read and correct until nothing moves, or it leads nowhere."""
    best = None
    for _ in range(_PASSES):
        if (overlap := Overlap.of(target, scene, homography, focus)) is None:
            break
        reading = read(target, scene, overlap, overlap.area if overlap.area < _NEAR_FINEST * pixels else pixels)
        support, before = reading.evidence.support, best.evidence.support if best else 0.0
        best, homography = reading if support >= 0.9 * before else best, reading.homography
        if reading.moved < _SETTLED or support < max(min(1.05 * before, _PROMISING), 0.7 * before, _HOPELESS):
            break
    return best
