"""Points' disparities in a rectified pair: a search along the row, checks of it, and then the aligner."""

import math

import numpy as np

from cvmatch.alignment.aligner import CELLS, align, box_of, sample, set_scaling, stiffness
from cvmatch.alignment.shifts import Layout, layout_of
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import kernel, routine
from cvmatch.kernels.literals import plain
from cvmatch.kernels.simd import LANES
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.tracking.points.table import Frames

_RADIUS, _SIDE = 4, 9  # of the window that is searched for
_MIN_SCORE, _UNIQUE = 0.7, 0.7  # its correlation, and its misfit against that of the next best place
_PART = 3  # the radius of the four windows that have the point in a corner
_PART_MARGIN = 0.07  # by which one of those may fit better elsewhere
_PART_FLOOR = 0.02  # of the whole window's variance: a flatter part has no say
_STEP = 0.65  # pixels to a cell of the aligner, whose patch is then as small as the window
_STOP = 0.03, 0.0, 0.6
_PRIOR = stiffness(np.inf, 0.05, 1e3, 0.1)  # a slanted surface stretches and shears rows, and keeps them rows


def find_disparities(frames: Frames, points: np.ndarray, low: float, high: float) -> np.ndarray:
    """Of points in `frames.before`, which is the left view; NaN where there is no sure one."""
    disparities = np.empty(len(points), np.float32)
    parallel_ranges(lambda a, b: _find(frames, low, high, points[a:b], disparities[a:b]), len(points), grain=32)
    return disparities


@kernel
def _find(frames: Frames, low: float, high: float, points: np.ndarray, disparities: np.ndarray) -> None:
    planes, left, right, step = frames.planes, frames.before, frames.after, frames.step
    plane = frames.plane if frames.octave else 0
    _, width, height, _ = layout = layout_of(planes, plane)
    scores, least, most = np.empty(width + LANES, np.float32), math.floor(low / step), math.ceil(high / step)
    warp, origin, patch = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3), scratch(np.float32, 1, CELLS)
    for n in range(len(points)):
        disparities[n] = np.nan
        x, y = int(points[n, 0] / step + 0.5), int(points[n, 1] / step + 0.5)
        match = _search(left, right, layout, x, y, least, most, scores) if 0 <= x < width and 0 <= y < height else -1
        if match < 0:
            continue
        set_scaling(origin, _STEP * step, points[n, 0], points[n, 1])
        sample(left, planes, plane, origin, patch, plain(0))
        set_scaling(warp, _STEP * step, points[n, 0] - (x - match) * step, points[n, 1])
        score, _, _ = align(patch, plain(0), origin, box_of(planes), right, planes, plane, warp, _PRIOR, _STOP)
        disparity = points[n, 0] - warp[0, 2]
        if (
            score > _STOP[2]
            and abs(disparity / step - (x - match)) < 1
            and low - step / 2 < disparity < high + step / 2
        ):
            disparities[n] = min(max(disparity, low), high)


@routine
def _search(
    left: np.ndarray, right: np.ndarray, layout: Layout, x: int, y: int, least: int, most: int, scores: np.ndarray
) -> int:
    """The column of the right view that shows the pixel (x, y), or -1."""
    radius, part = plain(_RADIUS), plain(_PART)
    first, last = max(x - most, radius), min(x - least, layout[1] - 1 - radius)
    variance = _correlate_row(left, right, layout, x, y, radius, first, last, 0.0, scores)
    match, rival = _highest(scores, first, last), -1.0
    if match < 0 or scores[match] < _MIN_SCORE:
        return -1
    for column in range(first + 1, last):
        if scores[column] > rival and scores[column] >= max(scores[column - 1], scores[column + 1]) and column != match:
            rival = scores[column]
    if 1 - scores[match] >= _UNIQUE * (1 - rival):
        return -1
    # On a depth edge the window follows the stronger side, which may not be the point's. One of its parts disagrees.
    for corner in range(4):
        dx, dy = (corner % 2 * 2 - 1) * part, (corner // 2 * 2 - 1) * part
        start, end, here = max(first + dx, part), min(last + dx, layout[1] - 1 - part), match + dx
        if start <= here <= end:
            _correlate_row(left, right, layout, x + dx, y + dy, part, start, end, _PART_FLOOR * variance, scores)
            near = scores[_highest(scores, max(here - 1, start), min(here + 1, end))]
            if near < scores[_highest(scores, start, end)] - _PART_MARGIN:
                return -1
    first, last = max(match + least, radius), min(match + most, layout[1] - 1 - radius)
    _correlate_row(right, left, layout, match, y, radius, first, last, 0.0, scores)
    return match if abs(_highest(scores, first, last) - x) <= 1 else -1


@routine
def _correlate_row(
    pixels: np.ndarray,
    other: np.ndarray,
    layout: Layout,
    x: int,
    y: int,
    radius: int,
    first: int,
    last: int,
    floor: float,
    scores: np.ndarray,
) -> float:
    """Score the window at (x, y) against those of `other` from column `first` to `last`. Returns its variance.

    `floor` is added to both variances, which brings a flat window's scores near 0.
    """
    start, width, height, stride = layout
    window, side, mean, squares = scratch(np.float32, _SIDE, _SIDE), 2 * radius + 1, 0.0, 0.0
    for i in range(side):
        row = start + min(max(y + i - radius, 0), height - 1) * stride
        for j in range(side):
            window[i, j] = pixels[row + min(max(x + j - radius, 0), width - 1)]
            mean, squares = mean + window[i, j], squares + np.float64(window[i, j]) ** 2
    mean, floor = mean / side**2, floor * side**2 + 1
    squares -= mean**2 * side**2
    for column in range(first, last + 1, LANES):
        sums = powers = products = simd.splat(np.float32(0), LANES)
        for i in range(side):
            row = start + min(max(y + i - radius, 0), height - 1) * stride + column - radius
            for j in range(side):
                values = simd.convert(simd.load(other, row + j, LANES), np.float32) - mean
                sums, powers = sums + values, simd.fma(values, values, powers)
                products = simd.fma(values, window[i, j] - np.float32(mean), products)
        spread = simd.maximum(powers - sums * sums * (1 / side**2), 0) + floor
        simd.store(scores, column, products / simd.sqrt(spread * (squares + floor)))
    return squares / side**2


@routine
def _highest(scores: np.ndarray, first: int, last: int) -> int:
    best, highest = -1, np.float32(-np.inf)
    for column in range(first, last + 1):
        if scores[np.uint64(column)] > highest:
            best, highest = column, scores[np.uint64(column)]
    return best
