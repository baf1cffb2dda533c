"""Which of a scan's peaks are worth ranking, when only so many keypoints are wanted.

A frame has about ten peaks for each keypoint. The network's merit seldom lifts one from beyond the first three.
"""

from collections.abc import Sequence

import numpy as np

from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import LANES
from cvmatch.patches.glare import has_glare
from cvmatch.patches.keypoints import COLUMNS, RESPONSE, X, Y
from cvmatch.patches.scan import CENTRE, COLUMN, FIELDS, OCTAVE, ROW
from cvmatch.patches.selection import inside

_PER_KEYPOINT, _SPARE = 3, 400
Scanned = tuple[np.ndarray, int]  # as `scan` gives them


def shortlist(
    scans: Sequence[Scanned], budget: int, mask: np.ndarray | None, shape: tuple[int, int]
) -> list[Scanned] | None:
    """The peaks of the most contrast inside the mask. None if all are needed, as when glare would fill the list."""
    counts, length = [count for _, count in scans], _PER_KEYPOINT * budget + _SPARE
    if not budget or sum(counts) <= length:
        return None
    table = np.empty((sum(counts), COLUMNS), np.float32)
    parts = np.split(table, np.cumsum(counts[:-1]))
    for (peaks, _), part in zip(scans, parts, strict=True):
        _outline(peaks, part)
    contrasts = table[:, RESPONSE].copy()
    if has_glare(table, contrasts, shape):
        return None
    if mask is not None:
        table[:, RESPONSE] = contrasts = contrasts * inside(table, mask)
    least = np.partition(contrasts, -length)[-length]
    return [_at_least(peaks, part, least) for (peaks, _), part in zip(scans, parts, strict=True)]


@kernel
def _outline(peaks: np.ndarray, table: np.ndarray) -> None:
    """Each peak's pixel in the image, and its contrast there as its response."""
    for n in range(len(table)):
        block, lane = np.uint64(n) // np.uint64(LANES), np.uint64(n) % np.uint64(LANES)
        pixel = 1 << int(peaks[block, OCTAVE, lane])
        table[n, X], table[n, Y] = peaks[block, COLUMN, lane] * pixel, peaks[block, ROW, lane] * pixel
        table[n, RESPONSE] = np.sqrt(peaks[block, CENTRE, lane])


@kernel
def _at_least(peaks: np.ndarray, table: np.ndarray, least: float) -> Scanned:
    chosen, count = np.zeros(len(table) + LANES, np.uint64), 0
    for n in range(len(table)):
        chosen[count] = n
        count += table[n, RESPONSE] >= least
    kept, lanes = np.empty((-(-count // LANES), FIELDS, LANES), np.float32), np.uint64(LANES)
    for n in range(len(kept) * LANES):
        source, target = chosen[min(n, count - 1)], np.uint64(n)
        for field in range(FIELDS):
            kept[target // lanes, field, target % lanes] = peaks[source // lanes, field, source % lanes]
    return kept, count
