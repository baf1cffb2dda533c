"""Which disparities a pair holds, for users who do not know."""

import math

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.types import Image
from cvmatch.stereo.energy import LEFT, favourites, unmatched
from cvmatch.stereo.matcher import MAX_DISPARITY
from cvmatch.stereo.model import build_energy
from cvmatch.stereo.views import as_views, shrink

_COARSE_PIXELS = 40_000
_REACH = 3 / 8  # of the width: how far the coarse search looks, each way
_SPECKLE = 40  # coarse pixels
_MARGIN = 2  # coarse levels
_FALSE_MATCHES = 0.02  # if fewer matches than this are negative, the cameras are taken to be parallel


def estimate_range(left: Image, right: Image) -> tuple[int, int]:
    """(minDisparity, numDisparities), from the patches of mutual best matches in small copies of the views.

    A solver would smooth away small near objects, and too narrow a range does more harm than too wide a one.
    """
    views = as_views(left, right)
    _, height, width, _ = views.shape
    factor = min(math.ceil(math.sqrt(height * width / _COARSE_PIXELS)), height, width)
    reach = int(min(width, MAX_DISPARITY * 2) * _REACH / factor)
    coarse = np.stack([shrink(view, factor) for view in views])
    labels, _ = favourites(build_energy(coarse, -reach, 2 * reach + 1, True, 7, 0))
    # Label 0 is also what a pixel gets when nothing matches it.
    matches = np.where(unmatched(labels, -reach, 1), np.int16(0), labels)[:, LEFT].copy()
    cv2.filterSpeckles(matches, 0, _SPECKLE, 1)
    found = matches[matches > 0] - reach
    if not found.size:
        raise error("no part of the two views matches; are they a rectified pair, with the left view first?")
    low = (int(found.min()) - _MARGIN) * factor if (found < 0).mean() > _FALSE_MATCHES else 0
    return low, max(int(found.max()) + _MARGIN, 0) * factor - low + 1
