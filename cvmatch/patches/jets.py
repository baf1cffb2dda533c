"""Derivatives of a plane, to the third order, at a vector of points between its pixels.

They are those of the quintic spline whose coefficients are the pixels. That spline is nearly a Gaussian, so they
hardly depend on where the point lies in its pixel or on which way the image is turned.
"""

import math

import numpy as np
from numpy.polynomial import Polynomial

from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper
from cvmatch.kernels.simd import LANES

TAPS, ORDERS = 6, 4


def _spline() -> np.ndarray:
    """For each order of derivative and each tap, a polynomial in the point's fraction, highest power first."""
    table = np.zeros((ORDERS, TAPS, TAPS), np.float32)
    for tap in range(TAPS):
        terms = ((-1) ** k * math.comb(6, k) / 120 * Polynomial([5 - tap - k, 1]) ** 5 for k in range(TAPS - tap))
        piece = sum(terms, Polynomial([0]))
        for order in range(ORDERS):
            table[order, tap, order:] = piece.deriv(order).coef[::-1]
    return table


_SPLINE = _spline()


@helper
def weigh(position: simd.Vec, length: simd.Vec, weights: np.ndarray) -> simd.Vec:
    """Fills ORDERS * TAPS vectors of weights along one axis, and returns the first tap's pixel.

    A point too near the edge is moved inwards.
    """
    position = simd.maximum(simd.minimum(position, length - 3), 2)
    whole = simd.maximum(simd.minimum(simd.floor(position), length - 4), 2)
    for order in range(ORDERS):
        for tap in range(TAPS):
            weight = simd.splat(_SPLINE[order, tap, order], LANES)
            for power in range(order + 1, TAPS):
                weight = simd.fma(weight, position - whole, _SPLINE[order, tap, power])
            simd.store(weights, (order * TAPS + tap) * LANES, weight)
    return simd.convert(whole - 2, np.int32)


@helper
def _weight(weights: np.ndarray, order: int, tap: int) -> simd.Vec:
    return simd.load(weights, (order * TAPS + tap) * LANES, LANES)


@helper
def _pair(pixels: np.ndarray, offset: int, index: simd.Vec) -> tuple[simd.Vec, simd.Vec]:
    words = simd.gather_words(pixels, offset, index)
    first, second = simd.reinterpret(words & 0xFFFF, np.int32), simd.reinterpret(words >> 16, np.int32)
    return simd.convert(first, np.float32), simd.convert(second, np.float32)


@helper
def _along(row: tuple[simd.Vec, ...], weights: np.ndarray, order: int) -> simd.Vec:
    total = row[0] * _weight(weights, order, 0)
    for tap in range(1, TAPS):
        total = simd.fma(row[tap], _weight(weights, order, tap), total)
    return total


@helper
def derivatives(
    pixels: np.ndarray, corner: simd.Vec, stride: simd.Vec, height: simd.Vec, across: np.ndarray, down: np.ndarray
) -> tuple[simd.Vec, ...]:
    """x, y, xx, xy, yy, xxx, xxy, xyy and yyy, from the squares of pixels that start at `corner`.

    A plane that is smaller than a square has its last row repeated, and its last column is repeated in its padding.
    """
    x = y = xx = xy = yy = xxx = xxy = xyy = yyy = simd.splat(np.float32(0), LANES)
    for tap in range(TAPS):
        index = corner + stride * simd.minimum(height - 1, tap)
        row = _pair(pixels, 0, index) + _pair(pixels, 2, index) + _pair(pixels, 4, index)
        r0, r1, r2, r3 = _along(row, across, 0), _along(row, across, 1), _along(row, across, 2), _along(row, across, 3)
        w0, w1, w2, w3 = _weight(down, 0, tap), _weight(down, 1, tap), _weight(down, 2, tap), _weight(down, 3, tap)
        x, xx, xxx = simd.fma(r1, w0, x), simd.fma(r2, w0, xx), simd.fma(r3, w0, xxx)
        y, xy, xxy = simd.fma(r0, w1, y), simd.fma(r1, w1, xy), simd.fma(r2, w1, xxy)
        yy, xyy, yyy = simd.fma(r0, w2, yy), simd.fma(r1, w2, xyy), simd.fma(r0, w3, yyy)
    return x, y, xx, xy, yy, xxx, xxy, xyy, yyy
