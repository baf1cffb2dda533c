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
from cvmatch.kernels.dots import dot_in_run, end_run, longest_run, start_run
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.products import COLUMNS, ROWS
from cvmatch.nets.stages import TOP

SLACK = 3  # bytes that a last tap may read past the end of the maps


class Convolution:
    """Gives (`weight` times input + `bias`) * `scale`, held within `limits`, with no padding.

    `weight` is width x rows x columns x channels, and `shape` is a map's height and width. It takes int8 weights up
    to 31 with an int32 bias and uint8 maps up to 127, or float32 throughout.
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
        run = len(taps) if per_tap == 1 else longest_run(panels[..., None].view(np.int8), TOP)
        self.weights = taps, run, panels, np.pad(bias, (0, spare)), np.pad(scale, (0, spare))
        y, x = np.ogrid[: shape[0] - rows + 1 : stride, : shape[1] - columns + 1 : stride]
        self.places = (y * line + x * channels).ravel()

    def __call__(self, maps: np.ndarray, count: int, dtype: type) -> np.ndarray:
        """`count` maps from as many. Both are flat, with at least SLACK elements to spare at the end."""
        out = np.empty((count * len(self.places) + ROWS) * self.width, dtype)
        _convolve(maps, count, self.map_size, self.places, *self.weights, *self.limits, out)
        return out


def _accumulate(run: simd.Vec, maps: np.ndarray, index: int, weights: simd.Vec) -> simd.Vec:
    """Add the products at one tap."""
    raise NotImplementedError


@overload(_accumulate, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _accumulate_by_type(run: Any, maps: Any, index: Any, weights: Any) -> Any:
    def in_bytes(run: Any, maps: Any, index: Any, weights: Any) -> Any:
        word = simd.total(simd.reinterpret(simd.load(maps, index, 4), np.int32))
        return dot_in_run(run, simd.splat(word, COLUMNS), weights)

    def in_floats(run: Any, maps: Any, index: Any, weights: Any) -> Any:
        return simd.fma(weights, maps[np.uint64(index)], run)

    return in_bytes if maps.dtype == types.uint8 else in_floats


@helper
def _three(values: np.ndarray, first: int) -> tuple[int, int, int]:
    return values[np.uint64(first)], values[np.uint64(first + 1)], values[np.uint64(first + 2)]


@helper
def _block(
    maps: np.ndarray,
    starts: np.ndarray,
    row: int,
    taps: np.ndarray,
    run: int,
    panels: np.ndarray,
    panel: int,
    bias: simd.Vec,
) -> tuple[simd.Vec, ...]:
    (r0, r1, r2), (r3, r4, r5) = _three(starts, row), _three(starts, row + 3)
    s0 = s1 = s2 = s3 = s4 = s5 = bias
    k = 0
    while k < len(taps):
        a0, a1, a2, a3, a4, a5 = (
            start_run(s0),
            start_run(s1),
            start_run(s2),
            start_run(s3),
            start_run(s4),
            start_run(s5),
        )
        end = min(k + run, len(taps))
        while k < end:
            tap, weights = taps[np.uint64(k)], simd.load(panels, (panel * len(taps) + k) * COLUMNS, COLUMNS)
            a0, a1 = _accumulate(a0, maps, r0 + tap, weights), _accumulate(a1, maps, r1 + tap, weights)
            a2, a3 = _accumulate(a2, maps, r2 + tap, weights), _accumulate(a3, maps, r3 + tap, weights)
            a4, a5 = _accumulate(a4, maps, r4 + tap, weights), _accumulate(a5, maps, r5 + tap, weights)
            k += 1
        s0, s1, s2 = end_run(s0, a0), end_run(s1, a1), end_run(s2, a2)
        s3, s4, s5 = end_run(s3, a3), end_run(s4, a4), end_run(s5, a5)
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
    run: int,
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
            s0, s1, s2, s3, s4, s5 = _block(maps, starts, row, taps, run, panels, panel, bias)
            index = row * width + panel * COLUMNS
            _finish(s0, scale, low, high, out, index)
            _finish(s1, scale, low, high, out, index + width)
            _finish(s2, scale, low, high, out, index + 2 * width)
            _finish(s3, scale, low, high, out, index + 3 * width)
            _finish(s4, scale, low, high, out, index + 4 * width)
            _finish(s5, scale, low, high, out, index + 5 * width)
