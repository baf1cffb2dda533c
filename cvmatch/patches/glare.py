"""Small parts of an image that outshine the rest, such as text burnt into a dim scene, or lamps at night.

Ranked by strength, they would take most of the keypoints and outvote the scene. Spreading all keypoints evenly would
prevent that too, but costs matches in every other image, so only these parts are thinned.
"""

import math

import numpy as np

from cvmatch.kernels.jit import kernel
from cvmatch.patches.keypoints import RESPONSE, X, Y

_CELLS = 300
_FEWEST_CELLS = 60  # with peaks; fewer are an object on a blank ground
_GOOD = 0.75  # the quantile of the cells' strongest peaks that stands for the scene
_GLARING = 3.5  # times that; in a photograph, few cells reach it
_FEWEST_GLARING = 8  # cells; fewer cannot outvote anything
_LEAD = 2.0  # the nth peak of a glaring cell is at most _LEAD / n times as strong as the scene


def dim_glare(peaks: np.ndarray, shape: tuple[int, int]) -> None:
    """Lowers the responses in glaring cells, so that each competes as a good cell of the scene does."""
    side = math.sqrt(shape[0] * shape[1] / _CELLS)
    best, cells = (
        np.zeros((int(shape[0] / side) + 1, int(shape[1] / side) + 1), np.float32),
        np.empty(len(peaks), np.intp),
    )
    _strongest_in_cells(peaks, 1 / side, cells, best)
    strengths = np.sort(best[best > 0])
    if len(strengths) < _FEWEST_CELLS:
        return
    scene = strengths[int(_GOOD * len(strengths))]
    glaring = best.ravel() > _GLARING * scene
    if np.count_nonzero(glaring) >= _FEWEST_GLARING:
        rows = np.flatnonzero(glaring[cells])
        rows = rows[np.lexsort([-peaks[rows, RESPONSE], cells[rows]])]
        ranks = np.arange(1, len(rows) + 1) - np.searchsorted(cells[rows], cells[rows])
        peaks[rows, RESPONSE] = np.minimum(peaks[rows, RESPONSE], _LEAD * scene / ranks)


@kernel
def _strongest_in_cells(peaks: np.ndarray, shrink: float, cells: np.ndarray, best: np.ndarray) -> None:
    for n in range(len(peaks)):
        row, column = int(peaks[n, Y] * shrink), int(peaks[n, X] * shrink)
        cells[n], best[row, column] = row * best.shape[1] + column, max(best[row, column], peaks[n, RESPONSE])
