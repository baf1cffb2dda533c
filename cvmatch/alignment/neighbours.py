"""What the points that are already aligned say about where another one should be."""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel, routine

NEIGHBOURS = 8
MAX_SOURCES = 0xFFFF
_DISTANCE_BITS, _NOWHERE = 0x7FFF0000, 0x7F800000  # of a float32, and its infinity
_LANES = 16  # on every processor, so that all find the same neighbours
_PLANAR = 0.6  # pixels by which points on one plane may miss an affine fit
_PATCH_SPAN = 8.0  # pixels: two points this far apart say as much about the map as all the patches
COLUMNS = 4
TO_X, TO_Y, TOLERANCE, SOURCE = range(COLUMNS)  # the columns of proposals
_AGREEMENT, _AGREEMENT_PER_PIXEL = 1.5, 0.06  # how far a proposal may be off, near its source and farther from it


class Field(NamedTuple):
    """The motion between two images, as far as it is known."""

    sources: np.ndarray  # 2 x N float32, and then infinities up to a whole vector
    motions: np.ndarray  # N x 2 x 3: the linear map about each source, and in the last column where it goes


@kernel
def new_field(count: int) -> Field:
    """For the caller to fill."""
    sources = np.empty((2, count + _LANES), np.float32)
    for n in range(count, count + _LANES):
        sources[0, n] = sources[1, n] = np.inf
    return Field(sources, np.empty((count, 2, 3)))


@routine
def propose(field: Field, x: float, y: float, own: int, proposals: np.ndarray, linear: np.ndarray) -> int:
    """Where each of the nearest points but `own` would take (x, y), nearest first, and their 2 x 2 map.

    Returns how many proposals there are.
    """
    count = _list_nearest(field, x, y, own, proposals)
    for i in range(2):
        for j in range(2):
            linear[i, j] = 0.0 if count or i != j else 1.0
            for k in range(count):
                linear[i, j] += field.motions[int(proposals[k, SOURCE]), i, j]
            linear[i, j] /= max(count, 1)
    _fit_to_positions(field, proposals, count, linear)
    for k in range(count):
        n = int(proposals[k, SOURCE])
        dx, dy = x - field.sources[0, n], y - field.sources[1, n]
        for i in range(2):
            proposals[k, i] = field.motions[n, i, 2] + linear[i, 0] * dx + linear[i, 1] * dy
        proposals[k, TOLERANCE] = _AGREEMENT + _AGREEMENT_PER_PIXEL * math.sqrt(dx * dx + dy * dy)
    return count


@helper
def _fit_to_positions(field: Field, proposals: np.ndarray, count: int, linear: np.ndarray) -> None:
    """Correct the points' mean map by their positions, which say it far more exactly if they move as one plane."""
    x = y = u = v = xx = xy = yy = xu = xv = yu = yv = squares = 0.0
    for k in range(count):
        n = int(proposals[k, SOURCE])
        a, b = np.float64(field.sources[0, n]), np.float64(field.sources[1, n])
        c = field.motions[n, 0, 2] - linear[0, 0] * a - linear[0, 1] * b
        d = field.motions[n, 1, 2] - linear[1, 0] * a - linear[1, 1] * b
        x, y, u, v, xx, xy, yy = x + a, y + b, u + c, v + d, xx + a * a, xy + a * b, yy + b * b
        xu, xv, yu, yv, squares = xu + a * c, xv + a * d, yu + b * c, yv + b * d, squares + c * c + d * d
    share = 1 / max(count, 1)
    xx, xy, yy = xx - x * x * share + _PATCH_SPAN**2, xy - x * y * share, yy - y * y * share + _PATCH_SPAN**2
    xu, xv, yu, yv = xu - x * u * share, xv - x * v * share, yu - y * u * share, yv - y * v * share
    scale = 1 / (xx * yy - xy * xy)
    ux, uy = (yy * xu - xy * yu) * scale, (xx * yu - xy * xu) * scale
    vx, vy = (yy * xv - xy * yv) * scale, (xx * yv - xy * xv) * scale
    if squares - (u * u + v * v) * share - (ux * xu + uy * yu + vx * xv + vy * yv) < _PLANAR**2 * (count - 3):
        linear[0, 0], linear[0, 1] = linear[0, 0] + ux, linear[0, 1] + uy
        linear[1, 0], linear[1, 1] = linear[1, 0] + vx, linear[1, 1] + vy


@helper
def _list_nearest(field: Field, x: float, y: float, own: int, proposals: np.ndarray) -> int:
    """Without a branch: each lane keeps its three least keys, which are distances with the index in their low bits.

    Once in fifty times, four of the nearest share a lane, and the next nearest stands in for one.
    """
    first = second = third = simd.splat(np.int32(_NOWHERE), _LANES)
    indices = simd.convert(simd.ramp(_LANES), np.int32)
    for start in range(0, len(field.motions), _LANES):
        across = simd.load(field.sources, start, _LANES) - x
        down = simd.load(field.sources, field.sources.shape[1] + start, _LANES) - y
        keys = simd.reinterpret(simd.fma(across, across, down * down), np.int32) & _DISTANCE_BITS | indices
        keys, indices = simd.select(indices == own, _NOWHERE, keys), indices + _LANES
        first, keys = simd.minimum(first, keys), simd.maximum(first, keys)
        second, third = simd.minimum(second, keys), simd.minimum(third, simd.maximum(second, keys))
    for count in range(NEIGHBOURS):
        key = simd.least(first)
        if key >= _NOWHERE:
            return count
        proposals[count, SOURCE], taken = key & MAX_SOURCES, first == key
        first, second = simd.select(taken, second, first), simd.select(taken, third, second)
        third = simd.select(taken, _NOWHERE, third)
    return NEIGHBOURS


@routine
def support(proposals: np.ndarray, count: int, x: float, y: float) -> int:
    """How many proposals agree with (x, y)."""
    agreeing = 0
    for k in range(count):
        agreeing += (proposals[k, TO_X] - x) ** 2 + (proposals[k, TO_Y] - y) ** 2 < proposals[k, TOLERANCE] ** 2
    return agreeing


@routine
def take_likeliest(proposals: np.ndarray, count: int, x: float, y: float) -> tuple[float, float, int]:
    """The proposal that most others agree with, and if possible one near the expected (x, y).

    Those that agree are removed with it, and the number left is returned too.
    """
    best, most = 0, 0
    for k in range(count):
        agreeing = support(proposals, count, proposals[k, TO_X], proposals[k, TO_Y])
        agreeing += count * ((proposals[k, TO_X] - x) ** 2 + (proposals[k, TO_Y] - y) ** 2 < _AGREEMENT**2)
        if agreeing > most:
            best, most = k, agreeing
    x, y, left = proposals[best, TO_X], proposals[best, TO_Y], 0
    for k in range(count):
        if (proposals[k, TO_X] - x) ** 2 + (proposals[k, TO_Y] - y) ** 2 >= proposals[k, TOLERANCE] ** 2:
            for column in range(COLUMNS):
                proposals[left, column] = proposals[k, column]
            left += 1
    return x, y, left
