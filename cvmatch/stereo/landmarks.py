"""A few hundred matches between two views, found without trusting that their rows line up."""

import math
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.octets import BYTES
from cvmatch.kernels.threads import parallel_map, parallel_ranges
from cvmatch.stereo.views import shrink

_ROWS_SEARCHED = 8  # each way, in the small copies
_SMALL_PIXELS = 60_000
_LARGEST_FACTOR = 4  # from places that are rougher still, the exact ones would not be found
_POINTS, _FEWEST_POINTS = 300, 60
_SIDE, _SHADES = 8, 31  # of a patch; the differences along one of its rows add up within a byte
_NEAR = 2  # a rival lies farther than this from the best place
_RATIO = 0.82  # of a match's cost to its best rival's
_WINDOW = 13, 13
_WORST = 65535


class Landmarks(NamedTuple):
    left: np.ndarray  # N x 2 float32, (x, y)
    right: np.ndarray
    reach: int  # how many rows up and down they were sought


def find_landmarks(views: list[np.ndarray]) -> Landmarks | None:
    """The best corner of each cell is sought in a band of rows of a small copy, then placed exactly in a larger one.

    Only clear matches are kept, so repeated patterns give none. The result is None if the views are too small to try.
    """
    height, width = views[0].shape[:2]
    factor = max(min(round(math.sqrt(height * width / _SMALL_PIXELS)), min(height, width) // (8 * _SIDE)), 1)
    if factor > _LARGEST_FACTOR:
        marks = find_landmarks([shrink(view, 2) for view in views])
        return marks and Landmarks(2 * marks.left + 0.5, 2 * marks.right + 0.5, 2 * marks.reach)
    cell = max(math.isqrt(height * width // _POINTS) // factor, _SIDE // 2)
    rows, columns = (max(side // factor - _SIDE + 1, 0) // cell for side in (height, width))
    if rows * columns < _FEWEST_POINTS:
        return None

    def prepare(view: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        small = shrink(grey := cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), factor)
        # Detail as fine as the pixels would draw the exact places towards whole numbers.
        return small, _standardised(small, _SHADES), cv2.GaussianBlur(_standardised(grey, 255), (5, 5), 0)

    (small, small_left, left), (_, small_right, right) = parallel_map(prepare, views)
    corners = _corners(small, cell, rows, columns)
    found, clear = np.empty_like(corners), np.empty(len(corners), bool)
    small_right = cv2.copyMakeBorder(small_right, 0, 0, 0, BYTES, cv2.BORDER_CONSTANT)
    parallel_ranges(partial(_search, small_left, small_right, corners, found, clear), len(corners), 32)

    starts, ends = (((points[clear] + _SIDE / 2) * factor - 0.5).astype(np.float32) for points in (corners, found))
    if len(starts):
        guesses = ends.copy()
        ends, followed, _ = cv2.calcOpticalFlowPyrLK(
            left,
            right,
            starts,
            ends,
            winSize=_WINDOW,
            maxLevel=0,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        kept = followed.ravel().astype(bool) & (np.abs(ends - guesses).max(axis=1) <= factor + 0.5)
        starts, ends = starts[kept], ends[kept]
    return Landmarks(starts, ends, _ROWS_SEARCHED * factor)


def _standardised(grey: np.ndarray, shades: int) -> np.ndarray:
    """Detail over its local size, from 0 to `shades`: the same under any exposure."""
    detail = cv2.subtract(grey, cv2.blur(grey, (7, 7)), dtype=cv2.CV_16S)
    size = cv2.blur(cv2.convertScaleAbs(detail, alpha=4, beta=0), (9, 9))
    scaled = cv2.divide(detail, cv2.add(size, 2), scale=shades * 0.8, dtype=cv2.CV_16S)
    return cv2.min(cv2.add(scaled, shades // 2, dtype=cv2.CV_8U), shades)


def _corners(grey: np.ndarray, cell: int, rows: int, columns: int) -> np.ndarray:
    """The top left (x, y) of the patch with the strongest corner in each cell."""
    strengths = cv2.cornerMinEigenVal(grey, _SIDE - 1)[_SIDE // 2 :, _SIDE // 2 :][: rows * cell, : columns * cell]
    cells = strengths.reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(rows * columns, -1)
    (row, column), (y, x) = np.divmod(np.arange(len(cells)), columns), np.divmod(cells.argmax(axis=1), cell)
    return np.c_[column * cell + x, row * cell + y]


@kernel
def _search(
    left: np.ndarray,
    right: np.ndarray,
    corners: np.ndarray,
    found: np.ndarray,
    clear: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Sums of absolute differences. Of equally good places, the one in the nearest row wins."""
    left, right = borrowed((left, right))
    (height, width), pitch = left.shape, right.shape[1]
    columns = width - _SIDE + 1
    costs, rows = np.empty(pitch, np.uint16), np.empty(pitch, np.uint16)
    for point in range(start, stop):
        x, y = corners[point]
        for column in range(0, columns, BYTES):
            lowest, best = simd.splat(np.uint16(_WORST), BYTES), simd.splat(np.uint16(0), BYTES)
            for row in range(max(y - _ROWS_SEARCHED, 0), min(y + _ROWS_SEARCHED, height - _SIDE) + 1):
                total = simd.splat(np.uint16(2 * abs(row - y)), BYTES)
                for dy in range(_SIDE):
                    part, own = simd.splat(np.uint8(0), BYTES), left[y + dy, x:]
                    for dx in range(_SIDE):
                        other = simd.load(right, (row + dy) * pitch + column + dx, BYTES)
                        part += simd.maximum(other, own[dx]) - simd.minimum(other, own[dx])
                    total += simd.convert(part, np.uint16)
                lowest, best = simd.minimum(lowest, total), simd.select(total < lowest, row, best)
            simd.store(costs, column, lowest)
            simd.store(rows, column, best)
        chosen, rival = 0, _WORST
        for column in range(columns):
            chosen = column if costs[column] < costs[chosen] else chosen
        for column in range(columns):
            rival = min(rival, costs[column] if abs(column - chosen) > _NEAR else _WORST)
        found[point, 0], found[point, 1], clear[point] = chosen, rows[chosen], costs[chosen] < _RATIO * rival
