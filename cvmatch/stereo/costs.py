"""How unlike each left pixel is to each right pixel of its row. Both views are treated alike."""

from typing import Any

import cv2
import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.stereo.energy import LEFT, RIGHT, overlap

UNSEEN = 255  # the cost of looking outside the other view; real costs are lower
_BAND_ROWS = 16
_AFFINITY = np.exp(np.arange(256, dtype=np.float32) / -15)  # of two pixels, by their colour contrast

# A cost is a sum of capped differences of features, in the order of `_features`. Colour has a low gain, or on a
# smooth surface a change of exposure would pass for a shift.
_NEIGHBOURS = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]
_COLOUR_GAIN, _ACROSS_GAIN, _DOWN_GAIN, _CENSUS_GAIN, _CENSUS_CLIP = 0.5, 11.0, 3.6, 2.7, 3.0
_CAPS = np.array([22] * 3 + [44, 16] + [16] * len(_NEIGHBOURS), np.int16)


def matching_costs(views: np.ndarray, min_disparity: int, levels: int, block_size: int) -> np.ndarray:
    """uint8, height x label x width of the left view, from BGR pictures stacked as view x height x width x 3."""
    _, height, width, _ = views.shape
    greys = np.stack([_smooth_grey(view) for view in views])
    costs, halfway = (np.full((height, levels, width), UNSEEN, np.uint8) for _ in range(2))
    radius = block_size // 2

    def along_rows(top: int) -> None:
        rows = slice(top, top + _BAND_ROWS)
        _compare(_features(views[:, rows], greys[:, top : rows.stop + 2]), min_disparity, costs[rows])
        _aggregate(views, min_disparity, radius, False, costs, halfway, top, min(rows.stop, height))

    def along_columns(top: int) -> None:
        _aggregate(views, min_disparity, radius, True, halfway, costs, top, min(top + _BAND_ROWS, height))

    for stage in (along_rows, along_columns):
        parallel_map(stage, range(0, height, _BAND_ROWS))
    return costs


def _smooth_grey(view: np.ndarray) -> np.ndarray:
    """With a border of one pixel. Blurring along the rows forgives a disparity that falls between two levels."""
    grey = cv2.copyMakeBorder(
        cv2.cvtColor(view.astype(np.float32), cv2.COLOR_BGR2GRAY), 1, 1, 1, 1, cv2.BORDER_REPLICATE
    )
    return cv2.filter2D(grey, -1, np.array([[0.25, 0.5, 0.25]], np.float32), borderType=cv2.BORDER_REPLICATE)


def _features(views: np.ndarray, greys: np.ndarray) -> np.ndarray:
    """Colour, gradient, and a census whose signs fade in over a few grey levels, so that noise does not flip them."""
    _, height, width, _ = views.shape

    def grey(dx: int, dy: int) -> np.ndarray:
        return greys[:, 1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]

    planes = [views[..., channel] * np.float32(_COLOUR_GAIN) for channel in range(3)]
    planes += [(grey(1, 0) - grey(-1, 0)) * _ACROSS_GAIN, (grey(0, 1) - grey(0, -1)) * _DOWN_GAIN]
    planes += [(grey(dx, dy) - grey(0, 0)).clip(-_CENSUS_CLIP, _CENSUS_CLIP) * _CENSUS_GAIN for dx, dy in _NEIGHBOURS]
    return np.rint(np.stack(planes, axis=2)).astype(np.int16, order="C")


@kernel
def _compare(features: np.ndarray, min_disparity: int, costs: np.ndarray) -> None:
    features, costs = borrowed((features, costs))
    height, levels, width = costs.shape
    for y in range(height):
        for label in range(levels):
            disparity = min_disparity + label
            start, stop = overlap(width, disparity)
            row = costs[y, label, start:stop]
            row[:] = 0
            for plane, cap in enumerate(_CAPS):
                left, right = features[LEFT, y, plane, start:], features[RIGHT, y, plane, start - disparity :]
                for x in range(len(row)):
                    difference = np.int16(left[x] - right[x])
                    row[x] += np.uint8(min(max(difference, np.int16(-difference)), cap))


@helper
def contrast(views: np.ndarray, view: int, y: int, x: int, other_y: int, other_x: int) -> int:
    """The largest difference between two pixels in any channel."""
    largest: Any = 0
    for channel in range(3):
        difference = np.int64(views[view, y, x, channel]) - np.int64(views[view, other_y, other_x, channel])
        largest = max(largest, abs(difference))
    return largest


@kernel
def _aggregate(
    views: np.ndarray,
    min_disparity: int,
    radius: int,
    vertical: bool,
    source: np.ndarray,
    target: np.ndarray,
    top: int,
    bottom: int,
) -> None:
    """Average along a line, over the neighbours that resemble the centre in both views (Yoon and Kweon, 2006)."""
    views, source, target = borrowed((views, source, target))
    height, levels, width = source.shape
    support = np.empty((2, 2 * radius + 1, width), np.float32)
    sums, norms = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(top, bottom):
        for view in range(2):
            for tap in range(2 * radius + 1):
                shift, other_y = _tap(tap - radius, vertical, y, height)
                for x in range(width):
                    support[view, tap, x] = _AFFINITY[
                        contrast(views, view, y, x, other_y, min(max(x + shift, 0), width - 1))
                    ]
        for label in range(levels):
            disparity = min_disparity + label
            start, stop = overlap(width, disparity)
            sums[:], norms[:] = 0, 0
            for tap in range(2 * radius + 1):
                shift, other_y = _tap(tap - radius, vertical, y, height)
                low, high = start + max(-shift, 0), stop - max(shift, 0)
                left, right = support[LEFT, tap, low:], support[RIGHT, tap, low - disparity :]
                costs, summed, normed = source[other_y, label, low + shift :], sums[low:], norms[low:]
                for x in range(high - low):
                    weight = left[x] * right[x]
                    summed[x] += weight * np.float32(costs[x])
                    normed[x] += weight
            row, summed, normed = target[y, label, start:stop], sums[start:], norms[start:]
            for x in range(len(row)):
                row[x] = np.uint8(summed[x] / normed[x] + np.float32(0.5))


@helper
def _tap(distance: int, vertical: bool, y: int, height: int) -> tuple[int, int]:
    """A neighbour's shift along the row, and its row."""
    return (0, min(max(y + distance, 0), height - 1)) if vertical else (distance, y)
