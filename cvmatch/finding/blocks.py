"""The kernel that compares two images on one grid, block by block.

Each block of the target is tried at every shift nearby. How much its best shift beats the others says how well it pins
the target down: a corner or a letter does, while a line, a rim and a fine repeated pattern fit as well elsewhere.
"""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.finding.edges import edge_field, softened
from cvmatch.finding.grid import Grid
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel, routine

REACH = 7  # pixels that a block is shifted, each way
MARGIN = REACH + 2  # pixels that a grid needs around its blocks
MAX_SIDE = 32
_SHIFTS, _LANES, _MOST_SAMPLES = 2 * REACH + 1, 16, (MAX_SIDE // 2) ** 2
_APART = 3  # pixels from the best shift to its rivals
_MIN_COVER = 0.4
_FLAT = 0.004  # added to the variance of a field, so that one without edges correlates with nothing
_SLIGHT = 0.05  # of a block's gradients; a direction that has less says nothing


class Blocks(NamedTuple):
    """A value for each block, in rows and columns. All are 0 for a block that lies mostly outside the overlap."""

    cover: np.ndarray  # the share of its pixels that count
    x: np.ndarray  # the middle of its edges
    y: np.ndarray
    dx: np.ndarray  # its best shift
    dy: np.ndarray
    best: np.ndarray  # the correlation of the edge fields there
    rival: np.ndarray  # the highest at a clearly different shift
    xx: np.ndarray  # how sharply the correlation falls around the best shift
    xy: np.ndarray
    yy: np.ndarray
    likeness: np.ndarray  # unshifted: the correlation of the gradients, in the direction where it is lowest
    shifted_likeness: np.ndarray  # the same at the best shift
    target_detail: np.ndarray  # the mean squared gradient
    scene_detail: np.ndarray
    target_mean: np.ndarray
    scene_mean: np.ndarray
    scene_peak: np.ndarray  # its brightest pixel


_COVER, _X, _Y, _DX, _DY, _BEST, _RIVAL, _XX, _XY, _YY, _LIKENESS, _SHIFTED, _DETAIL, _, _MEAN, _, _PEAK = range(17)


def compare(grid: Grid, side: int) -> Blocks:
    """A target whose contrast the scene reverses throughout is compared as its negative."""
    target, scene = softened(grid.target), softened(grid.scene)
    own, seen = (np.sign(some[2::4, 2::4] - some[:-2:4, :-2:4]) for some in (target, scene))
    if np.vdot(own, seen * (grid.counted[2::4, 2::4] > 0)) < 0:
        target = 255 - target
    facts = np.zeros((len(Blocks._fields), *((length - 2 * MARGIN) // side for length in target.shape)))
    _compare(target, scene, edge_field(target), edge_field(scene), grid.counted, side, facts)
    return Blocks(*facts)


@kernel
def _compare(
    target: np.ndarray,
    scene: np.ndarray,
    target_field: np.ndarray,
    scene_field: np.ndarray,
    counted: np.ndarray,
    side: int,
    facts: np.ndarray,
) -> None:
    places, pattern = scratch(np.int64, 1, _MOST_SAMPLES), scratch(np.float32, 2, _MOST_SAMPLES)
    scores = scratch(np.float32, _SHIFTS, _LANES)
    step = 1 if side <= 8 else 2  # the fields are smooth, so every other pixel will do
    for row in range(facts.shape[1]):
        for column in range(facts.shape[2]):
            left, top, own = MARGIN + column * side, MARGIN + row * side, facts[:, row, column]
            count = _cut(target_field, counted, left, top, side, step, places, pattern, own)
            if count:
                _correlate(scene_field, places, pattern, count, scores)
                dx, dy = _read_peak(scores, own)
                own[_SHIFTED] = _liken(target, scene, counted, left, top, side, dx, dy, own)
                own[_LIKENESS] = (
                    _liken(target, scene, counted, left, top, side, 0, 0, own) if dx or dy else own[_SHIFTED]
                )


@routine
def _cut(
    field: np.ndarray,
    counted: np.ndarray,
    left: int,
    top: int,
    side: int,
    step: int,
    places: np.ndarray,
    pattern: np.ndarray,
    own: np.ndarray,
) -> int:
    """List the samples of a block that count, with the field there as a unit vector without its mean."""
    count, cosines, sines = 0, 0.0, 0.0
    for y in range(top, top + side, step):
        for x in range(left + (y - top) // step % step, left + side, step):
            if counted[y, x]:
                places[0, count] = y * counted.shape[1] + x
                pattern[0, count], pattern[1, count] = field[0, y, x], field[1, y, x]
                count, cosines, sines = count + 1, cosines + field[0, y, x], sines + field[1, y, x]
    if count < _MIN_COVER * (side // step) ** 2:
        return 0
    energy = middle_x = middle_y = 0.0
    for n in range(count):
        pattern[0, n] -= cosines / count
        pattern[1, n] -= sines / count
        weight, row = (
            pattern[0, n] ** 2 + pattern[1, n] ** 2 + 1e-9,
            np.uint32(places[0, n]) // np.uint32(counted.shape[1]),
        )
        energy, middle_x, middle_y = (
            energy + weight,
            middle_x + weight * (places[0, n] - np.int64(row) * counted.shape[1]),
            middle_y + weight * row,
        )
    gain = 1 / math.sqrt(energy + _FLAT * count)
    for n in range(count):
        pattern[0, n] *= gain
        pattern[1, n] *= gain
    own[_COVER], own[_X], own[_Y] = count / (side // step) ** 2, middle_x / energy, middle_y / energy
    return count


@routine
def _correlate(field: np.ndarray, places: np.ndarray, pattern: np.ndarray, count: int, scores: np.ndarray) -> None:
    stride, plane = field.shape[2], field.shape[1] * field.shape[2]
    for y in range(_SHIFTS):
        first = second = cosines = sines = cosine_squares = sine_squares = simd.splat(np.float32(0), _LANES)
        for n in range(count):
            at = places[0, n] + (y - REACH) * stride - REACH
            cosine, sine = simd.load(field, at, _LANES), simd.load(field, plane + at, _LANES)
            first, second = simd.fma(cosine, pattern[0, n], first), simd.fma(sine, pattern[1, n], second)
            cosine_squares, sine_squares = simd.fma(cosine, cosine, cosine_squares), simd.fma(sine, sine, sine_squares)
            cosines, sines = cosines + cosine, sines + sine
        energy = cosine_squares + sine_squares - (cosines * cosines + sines * sines) / count
        simd.store(scores, y * _LANES, (first + second) / simd.sqrt(energy + _FLAT * count))


@routine
def _read_peak(scores: np.ndarray, own: np.ndarray) -> tuple[int, int]:
    """Note the best shift, its rival and its sharpness. Returns the shift in whole pixels."""
    best, x, y = -1.0, REACH, REACH
    for row in range(_SHIFTS):
        for column in range(_SHIFTS):
            # Of shifts that are about as good, as along a line, the shortest.
            score = scores[row, column] * (1 - 5e-4 * ((row - REACH) ** 2 + (column - REACH) ** 2))
            if score > best:
                best, x, y = score, column, row
    rivals, across = simd.splat(np.float32(0), _LANES), simd.ramp(_LANES) - x
    for row in range(_SHIFTS):
        apart = (across * across + (row - y) ** 2 >= _APART**2) & (simd.ramp(_LANES) < _SHIFTS)
        rivals = simd.maximum(rivals, simd.select(apart, simd.load(scores, row * _LANES, _LANES), 0))
    best = scores[y, x]
    own[_DX], own[_DY], own[_BEST], own[_RIVAL] = x - REACH, y - REACH, best, best
    if min(x, y) > 0 and max(x, y) < _SHIFTS - 1:
        slope_x, slope_y = (scores[y, x + 1] - scores[y, x - 1]) / 2, (scores[y + 1, x] - scores[y - 1, x]) / 2
        xx = max(2 * best - scores[y, x + 1] - scores[y, x - 1], 0.0)
        yy = max(2 * best - scores[y + 1, x] - scores[y - 1, x], 0.0)
        xy = (scores[y - 1, x + 1] + scores[y + 1, x - 1] - scores[y - 1, x - 1] - scores[y + 1, x + 1]) / 4
        xy = min(max(xy, -math.sqrt(xx * yy)), math.sqrt(xx * yy))
        slack = 0.01 * (xx + yy) + 1e-6
        determinant = (xx + slack) * (yy + slack) - xy * xy
        dx = min(max(((yy + slack) * slope_x - xy * slope_y) / determinant, -0.7), 0.7)
        dy = min(max(((xx + slack) * slope_y - xy * slope_x) / determinant, -0.7), 0.7)
        own[_DX], own[_DY], own[_XX], own[_XY], own[_YY] = own[_DX] + dx, own[_DY] + dy, xx, xy, yy
        own[_BEST], own[_RIVAL] = best + (slope_x * dx + slope_y * dy) / 2, simd.greatest(rivals)
    return x - REACH, y - REACH


@helper
def _gradients(image: np.ndarray, at: int, weights: simd.Vec) -> tuple[simd.Vec, simd.Vec]:
    across = simd.load(image, at + 1, 8) - simd.load(image, at - 1, 8)
    down = simd.load(image, at + image.shape[1], 8) - simd.load(image, at - image.shape[1], 8)
    return across * weights, down * weights


@routine
def _liken(
    target: np.ndarray,
    scene: np.ndarray,
    counted: np.ndarray,
    left: int,
    top: int,
    side: int,
    dx: int,
    dy: int,
    own: np.ndarray,
) -> float:
    """The correlation of the gradients in the worst of four directions. It also notes detail and brightness.

    Two lines of text agree across the line whatever they say; only the same words agree along it too.
    """
    count = a = b = peak = axx = axy = ayy = bxx = bxy = byy = xx = xy = yy = simd.splat(np.float32(0), 8)
    for y in range(top, top + side):
        for x in range(left, left + side, 8):
            at = y * target.shape[1] + x
            to = at + dy * target.shape[1] + dx
            weights = simd.minimum(simd.convert(simd.load(counted, at, 8), np.float32), 1)
            ax, ay = _gradients(target, at, weights)
            bx, by = _gradients(scene, to, weights)
            axx, axy, ayy = axx + ax * ax, axy + ax * ay, ayy + ay * ay
            bxx, bxy, byy = bxx + bx * bx, bxy + bx * by, byy + by * by
            xx, xy, yy = xx + ax * bx, xy + (ax * by + ay * bx) * 0.5, yy + ay * by
            seen = simd.load(scene, to, 8) * weights
            count, a, b, peak = (
                count + weights,
                a + simd.load(target, at, 8) * weights,
                b + seen,
                simd.maximum(peak, seen),
            )
    pixels, first, second = simd.total(count), simd.total(axx + ayy), simd.total(bxx + byy)
    own[_DETAIL], own[_DETAIL + 1] = first / (4 * pixels), second / (4 * pixels)
    own[_MEAN], own[_MEAN + 1], own[_PEAK] = simd.total(a) / pixels, simd.total(b) / pixels, simd.greatest(peak)
    slight, worst = _SLIGHT * math.sqrt(first * second), 1.0
    for p, q, r in (1.0, 0.0, 0.0), (0.0, 0.0, 1.0), (0.5, 1.0, 0.5), (0.5, -1.0, 0.5):
        lengths = simd.total(axx * p + axy * q + ayy * r) * simd.total(bxx * p + bxy * q + byy * r)
        worst = min(worst, (simd.total(xx * p + xy * q + yy * r) + slight) / (math.sqrt(abs(lengths)) + slight + 1e-6))
    return worst
