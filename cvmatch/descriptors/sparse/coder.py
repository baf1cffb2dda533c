"""Non-negative elastic-net codes of many signals at once.

A signal x gets the a >= 0 that minimises |x - a @ atoms|^2 / 2 + penalty * sum(a) + ridge * |a|^2 / 2. Few atoms end
up in use, so coordinate descent runs on a small working set. Between descents, one matrix product for the whole
batch finds the atoms that should join it; a signal is done when there are none.
"""

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import aligned_words
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import LANES

TOLERANCE = 1e-3  # of the optimality conditions, for signals of unit length
_SPAN = 2 * LANES
_ROWS = 4  # signals that share each load of the atoms
_CLASSES = 64  # each round, the best atom of every remainder modulo this may join; that needs no sorting
_MAX_ROUNDS, _MAX_SWEEPS = 100, 30


class Coder:
    """`atoms` has unit rows, whose length is a multiple of 16. Threads may share it."""

    def __init__(self, atoms: np.ndarray, penalty: float, ridge: float) -> None:
        self._count, self._penalty, self._ridge = len(atoms), np.float32(penalty), np.float32(ridge)
        self._atoms = aligned(np.pad(atoms, ((0, -len(atoms) % _CLASSES), (0, 0))))
        self._panels = aligned(self._atoms.reshape(-1, _SPAN, atoms.shape[1]).swapaxes(-1, -2))

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        """N x atoms float32 codes, on the calling thread."""
        return self._solve(signals)[0][:, : self._count]

    def packed(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same without the zeros: how many atoms each signal uses, and all those atoms and values in a row."""
        codes, members, sizes = self._solve(signals)
        rows, places = np.nonzero(np.arange(sizes.max(initial=0)) < sizes[:, None])
        used = members[rows, places]
        return sizes, used, codes[rows, used]

    def _solve(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = len(signals), len(self._atoms)
        result = np.zeros(shape, np.float32), np.empty(shape, np.int16), np.zeros(len(signals), np.int64)
        _encode(self._atoms, self._panels, self._penalty, self._ridge, aligned(signals), *result)
        return result


def aligned(values: np.ndarray) -> np.ndarray:
    """A float32 copy that starts on a cache line."""
    copy = aligned_words(values.size).view(np.float32).reshape(values.shape)
    copy[:] = values
    return copy


@kernel
def _encode(
    atoms: np.ndarray,
    panels: np.ndarray,
    penalty: np.float32,
    ridge: np.float32,
    residuals: np.ndarray,
    codes: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
) -> None:
    count = len(codes)
    pulls, best = np.empty((count, _CLASSES), np.float32), np.empty((count, _CLASSES), np.float32)
    waiting, rough = np.arange(count), np.zeros(count, np.bool_)
    for _ in range(_MAX_ROUNDS):
        _find_best(panels, residuals, codes, ridge, waiting, count, pulls, best)
        unfinished = 0
        for position in range(count):
            row = waiting[position]
            size, worst = sizes[row], 0.0
            for group in range(_CLASSES):
                atom, excess = int(best[row, group]), pulls[row, group] - penalty
                worst = max(worst, excess)
                if excess > TOLERANCE and codes[row, atom] == 0:
                    members[row, size] = atom
                    size += 1
            if worst > TOLERANCE or rough[row]:
                # While the set is far from right, a rough descent is enough to sort it.
                enough = max(worst / 32, TOLERANCE / 4)
                rough[row] = enough > TOLERANCE / 4
                sizes[row] = _descend(atoms, penalty, ridge, residuals, codes, members, row, size, enough)
                waiting[unfinished] = row
                unfinished += 1
        count = unfinished
        if count == 0:
            break


@helper
def _find_best(
    panels: np.ndarray,
    residuals: np.ndarray,
    codes: np.ndarray,
    ridge: np.float32,
    waiting: np.ndarray,
    count: int,
    pulls: np.ndarray,
    best: np.ndarray,
) -> None:
    """For each waiting signal and class, the atom whose growth would cut the quadratic terms fastest."""
    length, last = residuals.shape[1], count - 1
    for panel in range(len(panels)):
        for n in range(0, count, _ROWS):
            a, b, c, d = waiting[n], waiting[min(n + 1, last)], waiting[min(n + 2, last)], waiting[min(n + 3, last)]
            dot_a = dot_b = dot_c = dot_d = simd.splat(np.float32(0), _SPAN)
            for i in range(length):
                column = simd.load(panels, (panel * length + i) * _SPAN, _SPAN)
                dot_a = simd.fma(column, residuals[a, np.uint64(i)], dot_a)
                dot_b = simd.fma(column, residuals[b, np.uint64(i)], dot_b)
                dot_c = simd.fma(column, residuals[c, np.uint64(i)], dot_c)
                dot_d = simd.fma(column, residuals[d, np.uint64(i)], dot_d)
            _keep_best(dot_a, a, panel * _SPAN, codes, ridge, pulls, best)
            _keep_best(dot_b, b, panel * _SPAN, codes, ridge, pulls, best)
            _keep_best(dot_c, c, panel * _SPAN, codes, ridge, pulls, best)
            _keep_best(dot_d, d, panel * _SPAN, codes, ridge, pulls, best)


@helper
def _keep_best(
    dots: simd.Vec, row: int, first: int, codes: np.ndarray, ridge: np.float32, pulls: np.ndarray, best: np.ndarray
) -> None:
    place = row * _CLASSES + first % _CLASSES
    pull, atom = dots - simd.load(codes, row * codes.shape[1] + first, _SPAN) * ridge, simd.ramp(_SPAN) + first
    if first >= _CLASSES:
        earlier = simd.load(pulls, place, _SPAN)
        atom = simd.select(pull > earlier, atom, simd.load(best, place, _SPAN))
        pull = simd.maximum(pull, earlier)
    simd.store(pulls, place, pull)
    simd.store(best, place, atom)


@helper
def _descend(
    atoms: np.ndarray,
    penalty: np.float32,
    ridge: np.float32,
    residuals: np.ndarray,
    codes: np.ndarray,
    members: np.ndarray,
    row: int,
    size: int,
    enough: float,
) -> int:
    """Sweep a signal's working set until no step exceeds `enough`, dropping atoms at zero. Returns its new size."""
    length, shrink = atoms.shape[1], np.float32(1) / (np.float32(1) + ridge)
    for _ in range(_MAX_SWEEPS):
        kept, largest = 0, np.float32(0)
        for position in range(size):
            atom = members[row, position]
            dots = simd.splat(np.float32(0), 16)
            for i in range(0, length, 16):
                dots = simd.fma(
                    simd.load(atoms, atom * length + i, 16), simd.load(residuals, row * length + i, 16), dots
                )
            value = max((codes[row, atom] + simd.total(dots) - penalty) * shrink, np.float32(0))
            step = codes[row, atom] - value
            for i in range(0, length, 16):
                moved = simd.fma(
                    simd.load(atoms, atom * length + i, 16), step, simd.load(residuals, row * length + i, 16)
                )
                simd.store(residuals, row * length + i, moved)
            codes[row, atom], members[row, kept], largest = value, atom, max(largest, abs(step))
            kept += int(value > 0)
        size = kept
        if largest <= enough:
            break
    return size
