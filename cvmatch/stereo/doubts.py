"""Which labels not to believe, and what to put in their place."""

from collections.abc import Sequence

import cv2
import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.stereo.energy import BOTH, unmatched

_SPECKLE, _CRACK = 60, 12  # pixels


def doubtful(labels: np.ndarray, min_disparity: int, tolerance: int = 1, views: Sequence[int] = BOTH) -> np.ndarray:
    """The pixels on which the views disagree, and the specks that this leaves in `views`."""
    marks = unmatched(labels, min_disparity, tolerance)

    def mark_specks(view: int) -> None:
        kept = labels[:, view] | -marks[:, view].view(np.int8)  # -1 where marked
        marks[:, view] = cv2.filterSpeckles(kept, -1, min(_SPECKLE, kept.size // 100), 1)[0] < 0

    parallel_map(mark_specks, views)
    return marks


def occluded(labels: np.ndarray, min_disparity: int, tolerance: int) -> np.ndarray:
    """For labels that keep visibility. A slope leaves cracks of unmatched pixels, which hide nothing."""
    marks = unmatched(labels, min_disparity, tolerance)
    for view in BOTH if tolerance else ():
        marks[:, view] = cv2.filterSpeckles(marks[:, view].astype(np.uint8), 0, min(_CRACK, len(marks) - 1), 0)[0]
    return marks


@kernel
def filled(labels: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Each hidden pixel takes the farther of the nearest labels in its row, since it belongs to the background."""
    labels, hidden = borrowed((labels, hidden))
    height, _, width = labels.shape
    result, none = np.empty(labels.shape, np.int16), np.int16(32767)
    for y in range(height):
        for view in range(2):
            own, row = labels[y, view], result[y, view]
            before = after = none
            for x in range(width):
                row[x] = before = before if hidden[y, view, x] else own[x]
            for x in range(width - 1, -1, -1):
                after = after if hidden[y, view, x] else own[x]
                row[x] = min(row[x], after) if min(row[x], after) != none else 0
    return result
