"""What is kept of each track. A track has one row of the table, and the same row of the patches, for life."""

import math
from typing import Any, NamedTuple

import numpy as np

from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels.jit import helper
from cvmatch.patches.pyramid import HEIGHT, WIDTH, ScaleSpace

FREE = -1  # the id of a row that holds no track
# What became of a track in the new frame. CHANGED is found, but only by its look in the last frame.
MISSING, MATCHED, CHANGED = range(3)
_MOST_PIXELS = 1920 * 1200  # larger frames are seldom sharp to the pixel, and are tracked at a coarser octave
_TOP_SIDE = 40  # pixels on the short side of the coarsest octave that is searched

Track = Any  # how kernels annotate a row
TRACK = np.dtype(
    [
        ("id", np.int64),
        ("age", np.int32),  # frames since its first
        ("missed", np.int32),  # frames since it was last seen
        ("stale", np.int32),  # frames for which its patch has been due for renewal
        ("warp", np.float64, (2, 3)),  # from its patch's cells to the last frame; a guess while it is lost
        ("velocity", np.float64, (2,)),
        ("change", np.float64, (2, 2)),  # the linear map of its neighbourhood over the last frame
        ("origin", np.float64, (2,)),  # where its patch was cut
        ("response", np.float64),  # its corner's
        ("usual", np.float64),  # its recent misfit, which is 1 - correlation
        ("drift", np.float64),  # the variance that renewing its patch has added
        ("sigma", np.float64),
        ("keyed", np.float64, (2, 3)),  # its warp in the recall's keyframe; NaN if it had no such patch there
        ("bearing", np.float64),  # radians from its patch to its descriptor; NaN while it has no descriptor
        # The attempt on the new frame:
        ("guess", np.float64, (2, 3)),  # the warp that it takes if it is not found
        ("next", np.float64, (2, 3)),
        ("misfit", np.float64),
        ("spread", np.float64),  # as the aligner gives it, in pixels
        ("lean", np.float64),
        ("state", np.int32),
        ("judged", np.bool_),
    ],
    align=True,
)


class Frames(NamedTuple):
    """The pyramids of the last frame and the new one, as kernels need them."""

    before: np.ndarray
    after: np.ndarray
    planes: np.ndarray
    step: float  # pixels to a cell of a new patch
    plane: int  # the one that patches are read from
    octave: int  # that plane's
    top: int  # the octave at which a full search begins

    @classmethod
    def of(cls, before: ScaleSpace, after: ScaleSpace) -> "Frames":
        height, width = after.shape
        octave = max(math.ceil(math.log(height * width / _MOST_PIXELS, 4)), 0)
        top = max(int(math.log2(min(height, width) / _TOP_SIDE)), octave + 1)
        return cls(before.pixels, after.pixels, after.planes, 2.0**octave, 1 + octave * PLANES, octave, top)


def new_table(rows: int) -> np.ndarray:
    tracks = np.zeros(rows, TRACK)
    tracks["id"] = FREE
    return tracks


@helper
def copy_warp(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(2):
        for j in range(3):
            target[i, j] = source[i, j]


@helper
def in_view(planes: np.ndarray, x: float, y: float, margin: float) -> bool:
    return margin <= x <= planes[0, WIDTH] - 1 - margin and margin <= y <= planes[0, HEIGHT] - 1 - margin
