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
_GLARING, _FEWEST_GLARING = 3.2, 100  # a photograph rarely has this many peaks of this many times the scene's contrast
_BRIGHT = 2.0  # once it has, cells are thinned from this many times the scene's contrast up
_LEAD = 2.0  # the nth peak of a thinned cell responds at most _LEAD / n times as strongly as the scene


def has_glare(peaks: np.ndarray, contrasts: np.ndarray, shape: tuple[int, int]) -> bool:
    return _find_glare(peaks, contrasts, shape) is not None


def dim_glare(peaks: np.ndarray, contrasts: np.ndarray, shape: tuple[int, int]) -> None:
    """Lowers the responses in glaring cells, so that each competes as a good cell of the scene does."""
    if (glare := _find_glare(peaks, contrasts, shape)) is not None:
        cells, rows, response = glare
        rows = rows[np.lexsort([-peaks[rows, RESPONSE], cells[rows]])]
        ranks = np.arange(1, len(rows) + 1) - np.searchsorted(cells[rows], cells[rows])
        peaks[rows, RESPONSE] = np.minimum(peaks[rows, RESPONSE], _LEAD * response / ranks)


def _find_glare(
    peaks: np.ndarray, contrasts: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Each peak's cell, the peaks of the glaring cells, and the response that stands for the scene."""
    side = math.sqrt(shape[0] * shape[1] / _CELLS)
    columns, cells = int(shape[1] / side) + 1, np.empty(len(peaks), np.intp)
    best = np.zeros((2, (int(shape[0] / side) + 1) * columns), np.float32)
    _strongest_in_cells(peaks, contrasts, side, columns, cells, best)
    ranked = np.sort(best[:, best[0] > 0])
    if ranked.shape[1] < _FEWEST_CELLS:
        return None
    contrast, response = ranked[:, int(_GOOD * ranked.shape[1])]
    if np.count_nonzero(contrasts > _GLARING * contrast) < _FEWEST_GLARING:
        return None
    return cells, np.flatnonzero(best[0, cells] > _BRIGHT * contrast), response


@kernel
def _strongest_in_cells(
    peaks: np.ndarray, contrasts: np.ndarray, side: float, columns: int, cells: np.ndarray, best: np.ndarray
) -> None:
    """Each peak's cell, and each cell's highest contrast and highest response."""
    for n in range(len(peaks)):
        cell = cells[n] = int(peaks[n, Y] / side) * columns + int(peaks[n, X] / side)
        best[0, cell], best[1, cell] = max(best[0, cell], contrasts[n]), max(best[1, cell], peaks[n, RESPONSE])
