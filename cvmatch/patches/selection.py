"""Which keypoints to keep."""

import numpy as np

from cvmatch.patches.keypoints import RESPONSE, X, Y

_KEYPOINTS_PER_CELL = 4


def select(table: np.ndarray, budget: int, mask: np.ndarray | None, spread: bool) -> np.ndarray:
    """Indices of the best `budget` keypoints inside the mask, or of all if it is 0, strongest first."""
    chosen = np.arange(len(table)) if mask is None else np.flatnonzero(inside(table, mask))
    weakness = -np.nan_to_num(table[:, RESPONSE])[chosen]
    if not spread and 0 < budget < len(chosen):
        strong = weakness <= np.partition(weakness, budget - 1)[budget - 1]
        chosen, weakness = chosen[strong], weakness[strong]
    chosen = chosen[np.argsort(weakness, kind="stable")]
    if spread and 0 < budget < len(chosen):
        turns = _rank_within_cell(table[chosen, X], table[chosen, Y], budget / _KEYPOINTS_PER_CELL)
        chosen = chosen[np.sort(np.argsort(turns, kind="stable")[:budget])]
    return chosen[: budget or None]


def inside(table: np.ndarray, mask: np.ndarray) -> np.ndarray:
    columns = np.rint(table[:, X]).clip(0, mask.shape[1] - 1).astype(np.intp)
    rows = np.rint(table[:, Y]).clip(0, mask.shape[0] - 1).astype(np.intp)
    return mask[rows, columns]


def _rank_within_cell(x: np.ndarray, y: np.ndarray, cells: float) -> np.ndarray:
    """How many earlier points share each point's cell, on a square grid over their bounding box."""
    x, y = x - x.min(), y - y.min()
    side = np.sqrt((x.max() + 1) * (y.max() + 1) / cells)
    cell = (y / side).astype(np.int64) * (int(x.max() / side) + 1) + (x / side).astype(np.int64)
    order = np.argsort(cell.astype(np.min_scalar_type(cell.max())), kind="stable")
    counts = np.bincount(cell)
    ranks = np.empty(len(cell), np.min_scalar_type(len(cell)))
    ranks[order] = np.arange(len(cell)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks
