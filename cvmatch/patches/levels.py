"""An image as the upright detector's networks read it: in levels from 0 to TOP, whatever its depth and exposure."""

import math

import cv2
import numpy as np

from cvmatch.core.images import WIDEN, white_gain
from cvmatch.nets.stages import TOP

_LEAST_RANGE = 16 * WIDEN  # an image of less contrast is not stretched any further
_SURVEY = 4  # the range is that of squares of this side, which noise hardly changes
# If most of an image lies in a dim share of its range, as beside a lamp, a curve gives that part more levels.
_MOST, _DIM = 0.9, 0.4
_HOT = 80 * WIDEN  # no lens makes a pixel this much brighter than all its neighbours
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def network_levels(grey: np.ndarray) -> np.ndarray:
    """An image as `as_grey` gives it, stretched over the network's levels, from 0 to TOP."""
    grey = _without_hot_pixels(grey)
    survey = halved(halved(grey)) if min(grey.shape) >= _SURVEY else grey
    low, high, _, _ = cv2.minMaxLoc(survey)
    span = max(high - low, _LEAST_RANGE / white_gain(grey))
    most = np.partition(some := survey[::2, ::2].ravel(), rank := int(_MOST * len(some)))[rank]
    if (share := (most - low + _LEAST_RANGE / white_gain(grey) / 2) / span) < _DIM:
        tones = ((np.arange(np.iinfo(grey.dtype).max + 1, dtype=np.float32) - low) / span).clip(0, 1)
        return np.rint(TOP * tones ** max(math.log(_DIM) / math.log(share), 0.5)).astype(np.uint8).take(grey)
    gain = TOP / span
    levels = cv2.addWeighted(grey, gain, grey, 0, TOP / 2 - gain * (low + high) / 2, dtype=cv2.CV_8U)
    return cv2.threshold(levels, TOP, TOP, cv2.THRESH_TRUNC, levels)[1]


def _without_hot_pixels(grey: np.ndarray) -> np.ndarray:
    around = cv2.dilate(grey, _NEIGHBOURS)
    is_usual = cv2.inRange(cv2.subtract(grey, around), np.zeros(1), np.array([_HOT / white_gain(grey)]))
    return cv2.copyTo(grey, is_usual, around)


def halved(image: np.ndarray) -> np.ndarray:
    """The means of squares of four pixels."""
    rows, columns = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
