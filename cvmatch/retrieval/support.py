"""Which matches their neighbours vouch for.

Over a small part of any scene, flat or not, two views differ by an affine map. Wrong matches almost never agree on one,
so this tells far more from a few matches than an epipolar line does, which any point has a fair chance to lie near.
"""

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.retrieval.nodes import ENTRIES, NOTHING, pop

_NEIGHBOURS = ENTRIES
_INDEX_BITS = 18
MAX_MATCHES = 1 << _INDEX_BITS
_WITNESSES = 3  # that must agree, besides the three matches that make the map
_BEND = 0.08  # of a neighbour's distance: how far it may lie from its place
_MOST_BEND = 3.0  # the same in tolerances; wrong matches lie far apart, and would otherwise be allowed the most
_LEAST_SINE = 0.35  # of the angle between the two neighbours that make the map
_MAX_TILT, _MAX_ZOOM = 4.0, 10.0
_LANES = np.arange(_NEIGHBOURS, dtype=np.int32)


def supported(first: np.ndarray, second: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """For matched N x 2 points, best first: which are supported, and which are the best match at their place."""
    leaders, flags = np.empty(len(first), np.int64), np.zeros(len(first), bool)
    distinct = np.full((4, len(first) + _NEIGHBOURS), np.inf, np.float32)
    is_best = np.empty(len(first), bool)
    _support(np.hstack([first, second]), float(tolerance), distinct, leaders, is_best, flags)
    return flags[leaders] & (leaders >= 0), is_best


@kernel
def _support(
    matches: np.ndarray,
    tolerance: float,
    distinct: np.ndarray,
    leaders: np.ndarray,
    is_best: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Keypoints at one place and several scales are one piece of evidence, so only the first is judged."""
    count = 0
    for n in range(len(matches)):
        near = both = 0
        for start in range(0, count, _NEIGHBOURS):
            here = simd.bitmask(_squares(distinct, 0, start, matches[n, 0], matches[n, 1]) < tolerance**2)
            there = simd.bitmask(_squares(distinct, 2, start, matches[n, 2], matches[n, 3]) < tolerance**2)
            near, both = here | there, here & there
            if near:
                leaders[n] = start + simd.lowest_bit(both) if both else -1
                break
        is_best[n] = not near
        if not near:
            for row in range(4):
                distinct[row, count] = matches[n, row]
            leaders[n] = count
            count += 1
    for n in range(count):
        if not flags[n]:
            _vouch(distinct, count, n, tolerance, flags)


@helper
def _squares(distinct: np.ndarray, row: int, start: int, x: float, y: float) -> simd.Vec:
    dx = simd.load(distinct, row * distinct.shape[1] + start, _NEIGHBOURS) - x
    dy = simd.load(distinct, (row + 1) * distinct.shape[1] + start, _NEIGHBOURS) - y
    return simd.fma(dx, dx, dy * dy)


@routine
def _vouch(distinct: np.ndarray, count: int, n: int, tolerance: float, flags: np.ndarray) -> None:
    """Flag match `n` and its witnesses, if two of its neighbours make a map with it that others agree with."""
    first = second = simd.splat(np.int32(NOTHING), _NEIGHBOURS)
    for start in range(0, count, _NEIGHBOURS):
        indices = simd.load(_LANES, 0, _NEIGHBOURS) + start
        squares = simd.reinterpret(_squares(distinct, 0, start, distinct[0, n], distinct[1, n]), np.int32)
        keys = simd.select(indices < count, squares >> 1 & -MAX_MATCHES | indices, NOTHING)
        first, second = simd.minimum(first, keys), simd.minimum(second, simd.maximum(first, keys))
    offsets, members, found = scratch(np.float32, 4, _NEIGHBOURS), scratch(np.int32, 1, _NEIGHBOURS)[0], 0
    while found < _NEIGHBOURS:
        key, first, second = pop(first, second)
        if key == NOTHING:
            break
        members[found] = key & MAX_MATCHES - 1
        for row in range(4):
            offsets[row, found] = distinct[row, members[found]] - distinct[row, n]
        found += members[found] != n
    x, y = simd.load(offsets, 0, _NEIGHBOURS), simd.load(offsets, _NEIGHBOURS, _NEIGHBOURS)
    u, v = simd.load(offsets, 2 * _NEIGHBOURS, _NEIGHBOURS), simd.load(offsets, 3 * _NEIGHBOURS, _NEIGHBOURS)
    slack = simd.minimum(simd.fma(u, u, v * v) * _BEND**2 + (tolerance / 2) ** 2, (_MOST_BEND * tolerance) ** 2)
    for j in range(1, found):
        for i in range(j):
            x1, y1, x2, y2 = offsets[0, i], offsets[1, i], offsets[0, j], offsets[1, j]
            area = x1 * y2 - x2 * y1
            a, b = (offsets[2, i] * y2 - offsets[2, j] * y1) / area, (offsets[2, j] * x1 - offsets[2, i] * x2) / area
            c, d = (offsets[3, i] * y2 - offsets[3, j] * y1) / area, (offsets[3, j] * x1 - offsets[3, i] * x2) / area
            zoom = a * d - b * c  # negative for a mirror image
            is_view = (a * a + b * b + c * c + d * d < (_MAX_TILT + 1 / _MAX_TILT) * zoom) & (
                _MAX_ZOOM**-2 < zoom < _MAX_ZOOM**2
            )
            if not (is_view & (area * area > _LEAST_SINE**2 * (x1 * x1 + y1 * y1) * (x2 * x2 + y2 * y2))):
                continue
            du, dv = simd.fma(x, a, y * b) - u, simd.fma(x, c, y * d) - v
            agreeing = simd.bitmask(simd.fma(du, du, dv * dv) < slack) & (1 << found) - 1
            if simd.total(simd.popcount(simd.splat(agreeing, 1))) >= _WITNESSES + 2:
                flags[n] = True
                while agreeing:
                    flags[members[simd.lowest_bit(agreeing)]] = True
                    agreeing &= agreeing - 1
                return
