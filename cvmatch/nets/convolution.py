"""Convolutions and dense layers in bytes or in float32, on maps whose channels come last.

Both are a matrix product whose left rows are never gathered: each output's inputs lie at fixed offsets, its taps,
from a start of its own.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import aligned_words
from cvmatch.kernels.dots import dot_small_bytes
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.products import COLUMNS, ROWS

SLACK = 3  # bytes that a last tap may read past the end of the maps
_AT_ONCE = 4  # taps


class Convolution:
    """Gives (`weight` times input + `bias`) * `scale`, held within `limits`, with no padding.

    `weight` is width x rows x columns x channels, and `shape` is a map's height and width. It takes int8 weights up
    to 32 with an int32 bias and uint8 maps up to 127, or float32 throughout.
    Its output has channels of zeros up to `self.width`.
    """

    def __init__(
        self,
        weight: np.ndarray,
        bias: np.ndarray,
        scale: np.ndarray,
        shape: tuple[int, int],
        stride: int,
        limits: tuple[float, float],
    ) -> None:
        width, rows, columns, channels = weight.shape
        spare, line = -width % COLUMNS, shape[1] * channels
        self.width, self.map_size, self.limits = width + spare, shape[0] * line, (float(limits[0]), float(limits[1]))
        # A tap is a float or four bytes. Each row of the kernel is filled up to whole taps with zero weights.
        per_tap = 4 // weight.itemsize
        lines = np.pad(weight.reshape(width, rows, -1), ((0, spare), (0, 0), (0, -columns * channels % per_tap)))
        taps = (np.arange(rows)[:, None] * line + np.arange(0, lines.shape[2], per_tap)).ravel()
        words = np.ascontiguousarray(lines).view(bias.dtype).reshape(-1, COLUMNS, len(taps)).swapaxes(1, 2)
        panels = aligned_words(words.size).view(bias.dtype).reshape(words.shape)
        panels[:] = words
        self.weights = taps, panels, np.pad(bias, (0, spare)), np.pad(scale, (0, spare))
        y, x = np.ogrid[: shape[0] - rows + 1 : stride, : shape[1] - columns + 1 : stride]
        self.places = (y * line + x * channels).ravel()

    def __call__(self, maps: np.ndarray, count: int, dtype: type) -> np.ndarray:
        """`count` maps from as many. Both are flat, with at least SLACK elements to spare at the end."""
        out = np.empty((count * len(self.places) + ROWS) * self.width, dtype)
        _convolve(maps, count, self.map_size, self.places, *self.weights, *self.limits, out)
        return out


@helper
def _word(maps: np.ndarray, index: int) -> simd.Vec:
    return simd.splat(simd.total(simd.reinterpret(simd.load(maps, index, 4), np.int32)), COLUMNS)


def _accumulate(sums: simd.Vec, maps: np.ndarray, start: int, taps: tuple, weights: tuple) -> simd.Vec:
    """Add the products at one tap or at four."""
    raise NotImplementedError


@overload(_accumulate, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _accumulate_by_type(sums: Any, maps: Any, start: Any, taps: Any, weights: Any) -> Any:
    def in_bytes(sums: Any, maps: Any, start: Any, taps: Any, weights: Any) -> Any:
        a, b, c, d = taps
        words = _word(maps, start + a), _word(maps, start + b), _word(maps, start + c), _word(maps, start + d)
        return dot_small_bytes(sums, words, weights)

    def one_in_bytes(sums: Any, maps: Any, start: Any, taps: Any, weights: Any) -> Any:
        return dot_small_bytes(sums, (_word(maps, start + taps[0]),), weights)

    def in_floats(sums: Any, maps: Any, start: Any, taps: Any, weights: Any) -> Any:
        for k in range(len(taps)):
            sums = simd.fma(weights[k], maps[np.uint64(start + taps[k])], sums)
        return sums

    if maps.dtype != types.uint8:
        return in_floats
    return in_bytes if len(taps) == _AT_ONCE else one_in_bytes


@helper
def _four(values: np.ndarray, first: int) -> tuple[int, int, int, int]:
    return (
        values[np.uint64(first)],
        values[np.uint64(first + 1)],
        values[np.uint64(first + 2)],
        values[np.uint64(first + 3)],
    )


@helper
def _block(
    maps: np.ndarray, starts: np.ndarray, row: int, taps: np.ndarray, panels: np.ndarray, panel: int, bias: simd.Vec
) -> tuple[simd.Vec, ...]:
    (r0, r1, r2, r3), (_, _, r4, r5) = _four(starts, row), _four(starts, row + 2)
    s0 = s1 = s2 = s3 = s4 = s5 = bias
    whole = len(taps) - len(taps) % _AT_ONCE
    for k in range(0, whole, _AT_ONCE):
        first, at = (panel * len(taps) + k) * COLUMNS, _four(taps, k)
        weights = (
            simd.load(panels, first, COLUMNS),
            simd.load(panels, first + COLUMNS, COLUMNS),
            simd.load(panels, first + 2 * COLUMNS, COLUMNS),
            simd.load(panels, first + 3 * COLUMNS, COLUMNS),
        )
        s0, s1 = _accumulate(s0, maps, r0, at, weights), _accumulate(s1, maps, r1, at, weights)
        s2, s3 = _accumulate(s2, maps, r2, at, weights), _accumulate(s3, maps, r3, at, weights)
        s4, s5 = _accumulate(s4, maps, r4, at, weights), _accumulate(s5, maps, r5, at, weights)
    for k in range(whole, len(taps)):
        tap, weight = (taps[np.uint64(k)],), (simd.load(panels, (panel * len(taps) + k) * COLUMNS, COLUMNS),)
        s0, s1 = _accumulate(s0, maps, r0, tap, weight), _accumulate(s1, maps, r1, tap, weight)
        s2, s3 = _accumulate(s2, maps, r2, tap, weight), _accumulate(s3, maps, r3, tap, weight)
        s4, s5 = _accumulate(s4, maps, r4, tap, weight), _accumulate(s5, maps, r5, tap, weight)
    return s0, s1, s2, s3, s4, s5


@helper
def _finish(sums: simd.Vec, scale: simd.Vec, low: float, high: float, out: np.ndarray, index: int) -> None:
    # One rounded product and no sum, so that it cannot matter whether the processor fuses them.
    values = simd.minimum(simd.maximum(simd.convert(sums, np.float32) * scale, low), high)
    simd.store(out, index, simd.convert(values, out.dtype))


@kernel
def _convolve(
    maps: np.ndarray,
    count: int,
    map_size: int,
    places: np.ndarray,
    taps: np.ndarray,
    panels: np.ndarray,
    biases: np.ndarray,
    scales: np.ndarray,
    low: float,
    high: float,
    out: np.ndarray,
) -> None:
    rows, width = count * len(places), len(biases)
    starts = np.zeros(rows + ROWS, np.int64)
    for n in range(count):
        for i in range(len(places)):
            starts[np.uint64(n * len(places) + i)] = n * map_size + places[i]
    for panel in range(len(panels)):
        bias, scale = simd.load(biases, panel * COLUMNS, COLUMNS), simd.load(scales, panel * COLUMNS, COLUMNS)
        for row in range(0, rows, ROWS):
            s0, s1, s2, s3, s4, s5 = _block(maps, starts, row, taps, panels, panel, bias)
            index = row * width + panel * COLUMNS
            _finish(s0, scale, low, high, out, index)
            _finish(s1, scale, low, high, out, index + width)
            _finish(s2, scale, low, high, out, index + 2 * width)
            _finish(s3, scale, low, high, out, index + 3 * width)
            _finish(s4, scale, low, high, out, index + 4 * width)
            _finish(s5, scale, low, high, out, index + 5 * width)
