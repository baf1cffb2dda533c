"""Peaks of several scales at one place, as a corner makes. They would fail each other's ratio test, so one is kept."""

import numpy as np

from cvmatch.kernels.jit import kernel
from cvmatch.patches.keypoints import RESPONSE, SIZE, X, Y

_CELL = 8  # pixels; twins are at most half as far apart
_APART = 0.6  # of the smaller one's size


def without_twins(peaks: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Whether each peak has no twin that is better. The finer of two has the lead, as it lands more exactly."""
    kept = np.ones(len(peaks), np.bool_)
    _drop_twins(peaks, np.full((shape[0] // _CELL + 3, shape[1] // _CELL + 3), -1, np.int32), kept)
    return kept


@kernel
def _drop_twins(peaks: np.ndarray, newest: np.ndarray, kept: np.ndarray) -> None:
    """Each cell's peaks so far are a list, which starts at `newest`."""
    older = np.empty(len(peaks), np.int32)
    for n in range(len(peaks)):
        x, y, size = peaks[n, X], peaks[n, Y], peaks[n, SIZE]
        reach = min(_APART * size, _CELL / 2)
        for row in range(int((y - reach) / _CELL + 1), int((y + reach) / _CELL + 2)):
            for column in range(int((x - reach) / _CELL + 1), int((x + reach) / _CELL + 2)):
                other = newest[row, column]
                while other >= 0:
                    apart = min(reach, _APART * peaks[other, SIZE])
                    if (peaks[other, X] - x) ** 2 + (peaks[other, Y] - y) ** 2 < apart * apart:
                        is_better = peaks[n, RESPONSE] / size**2 > peaks[other, RESPONSE] / peaks[other, SIZE] ** 2
                        kept[other if is_better else n] = False
                    other = older[other]
        row, column = int(y / _CELL + 1), int(x / _CELL + 1)
        older[n], newest[row, column] = newest[row, column], n
