"""A model file's network on the CPU, in 8 bits or in float32."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import load_row, scratch
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.products import COLUMNS
from cvmatch.nets.convolution import SLACK, Convolution
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.stages import FAINT, FINE_TOP, PATCH_GAIN, PATCH_ZERO, PATCHES, TOP, Stage, Weights

_LIMITS = {"relu": (0, math.inf), "contrast": (0, math.inf), "clip": (0, 1)}
_LANES = 16  # the same on every processor, so that sums round alike
_SPARE = 16  # bytes after the last patch
_RUN = 64  # rows that are summed before any is divided, so that no division is waited for


class Runner:
    """Keeps no state between calls, so threads may share it."""

    def __init__(self, model: ModelFile, unused: Collection[str] = ()) -> None:
        """Outputs that are `unused` may be left empty."""
        self._skipped = {s.name for s in model.stages if s.output in unused} - {s.source for s in model.stages}
        self._in_bytes, self._windows = model.architecture.bits == 8, len(model.architecture.windows)
        self._side, first = model.architecture.side, model.architecture.layers[0]
        # In squares of 2 x 2 pixels, a kernel of 6 x 6 fills its taps of four bytes. In rows, a quarter would be idle.
        is_even = first.type == "conv" and not (first.kernel % 2 or first.stride % 2 or first.pad)
        self._in_squares = self._in_bytes and is_even
        self._steps: list[_Step] = []
        channels = {PATCHES: 4 if self._in_squares else 1}
        for stage in model.stages:
            parts = stage, model.weights.get(stage.name)
            if stage.source == PATCHES and self._in_squares:
                parts = _on_squares(stage, model.weights[stage.name])
            self._steps.append(_Step(*parts, channels[stage.source], self._in_bytes))
            channels[stage.name] = self._steps[-1].shape[-1]

    def __call__(self, patches: np.ndarray) -> list[np.ndarray]:
        """The outputs for standardised patches, side x side, of which each keypoint has one for each window."""
        count, flat = len(patches) // self._windows, np.ascontiguousarray(patches, np.float32).reshape(-1)
        maps = {PATCHES: _to_bytes(flat) if self._in_bytes else flat}
        if self._in_squares:
            maps[PATCHES] = _to_squares(maps[PATCHES], len(flat), self._side)
        outputs: list[np.ndarray] = []
        for step in self._steps:
            if step.stage.name in self._skipped:
                outputs.append(flat[:0])
                continue
            maps[step.stage.name] = values = step(maps[step.stage.source], count)
            if step.stage.output:
                if not outputs:
                    _normalise(values[: count * step.size].reshape(count, step.size))
                outputs.append(step.as_rows(values, count))
        return outputs


class _Step:
    """One stage. Its maps are flat: keypoints, windows, rows, columns and then channels, which may be padded."""

    def __init__(self, stage: Stage, weights: Weights | None, channels: int, in_bytes: bool) -> None:
        self.stage, layer = stage, stage.layer
        self._source = (*_places(stage.shape), channels)
        self._dtype = np.uint8 if in_bytes and not stage.output else np.float32
        self._border = -np.inf if layer.type == "pool" else 0
        if in_bytes:
            self._border = PATCH_ZERO * (stage.source == PATCHES)
        if weights is not None:
            self._convolution = self._lay_out(weights)
            channels = self._convolution.width
        self.shape = (*_places(stage.output_shape), channels)
        self.size = math.prod(self.shape)

    def __call__(self, maps: np.ndarray, count: int) -> np.ndarray:
        layer = self.stage.layer
        if layer.type == "pool":
            squares = sliding_window_view(self._padded(maps, count), (layer.kernel, layer.kernel), (1, 2))
            squares = squares[:, :: layer.stride, :: layer.stride]
            greatest = squares[..., 0, 0].copy()
            for y, x in np.ndindex(layer.kernel, layer.kernel):
                np.maximum(greatest, squares[..., y, x], out=greatest)
            return _with_slack(greatest)
        if layer.type == "conv":
            maps, count = _with_slack(self._padded(maps, count)) if layer.pad else maps, count * self._source[0]
        if layer.activation == "contrast":
            return self._contrast(maps, count)
        values = self._convolution(maps, count, self._dtype)
        return np.tanh(values, out=values) if layer.activation == "tanh" else values

    def as_rows(self, values: np.ndarray, count: int) -> np.ndarray:
        """In torch's order, with channels before rows and columns."""
        maps = values[: count * self.size].reshape(count, *self.shape)[..., : _channels(self.stage.output_shape)]
        return maps.transpose(0, 1, 4, 2, 3).reshape(count, math.prod(self.stage.output_shape))

    def _contrast(self, maps: np.ndarray, count: int) -> np.ndarray:
        convolution, width = self._convolution, self.stage.layer.width
        levels = convolution(maps, count, np.float32 if self._gain is None else np.uint16)
        shares, rows = np.empty(len(levels), self._dtype), count * len(convolution.places)
        if self._gain is None:
            _share(levels, rows, convolution.width, FAINT * width, width / 2, 0.0, math.inf, shares)
        else:
            _share(levels, rows, convolution.width, self.stage.faintness, self._gain.item(), 0.5, float(TOP), shares)
        return shares

    def _padded(self, maps: np.ndarray, count: int) -> np.ndarray:
        pad, (windows, side, _, channels) = self.stage.layer.pad, self._source
        inner = maps[: count * math.prod(self._source)].reshape(-1, side, side, channels)
        if not pad:
            return inner
        padded = np.full((count * windows, side + 2 * pad, side + 2 * pad, channels), self._border, maps.dtype)
        padded[:, pad:-pad, pad:-pad] = inner
        return padded

    def _lay_out(self, weights: Weights) -> Convolution:
        layer, (windows, side, _, channels) = self.stage.layer, self._source
        weight, bias, scale, self._gain = weights
        if layer.type == "dense":
            weight = weight.reshape(layer.width, windows, -1, side * side).swapaxes(2, 3)
        else:
            weight = weight.transpose(0, 2, 3, 1)
        weight = np.pad(weight, ((0, 0), (0, 0), (0, 0), (0, channels - weight.shape[3])))
        limits = _LIMITS.get(layer.activation, (-math.inf, math.inf))
        if scale is None:
            scale = np.ones_like(bias)
        else:
            bias = bias - self._border * weight.sum((1, 2, 3), np.int32)
            limits = limits if self.stage.output else (0, TOP if self._gain is None else FINE_TOP)
        if layer.type == "dense":
            return Convolution(weight.reshape(layer.width, 1, 1, -1), bias, scale, (1, 1), 1, limits)
        return Convolution(weight, bias, scale, (side + 2 * layer.pad,) * 2, layer.stride, limits)


def _on_squares(stage: Stage, weights: Weights) -> tuple[Stage, Weights]:
    """The same convolution, for patches whose squares of 2 x 2 pixels are places of four channels."""
    layer, (windows, _, side, _) = stage.layer, stage.shape
    half = layer.kernel // 2
    weight = weights.weight.reshape(-1, half, 2, half, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 4, half, half)
    halved = replace(layer, kernel=half, stride=layer.stride // 2)
    return replace(stage, layer=halved, shape=(windows, 4, side // 2, side // 2)), weights._replace(weight=weight)


def _places(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Windows, rows and columns."""
    return (shape[0], *shape[2:]) if len(shape) > 1 else (1, 1, 1)


def _channels(shape: tuple[int, ...]) -> int:
    return shape[len(shape) > 1]


def _with_slack(maps: np.ndarray) -> np.ndarray:
    return np.append(maps, np.zeros(SLACK, maps.dtype)) if maps.dtype == np.uint8 else maps.reshape(-1)


@kernel
def _to_bytes(patches: np.ndarray) -> np.ndarray:
    levels = np.empty(len(patches) + _SPARE, np.uint8)
    for i in range(0, len(patches), _LANES):
        values = simd.load(patches, i, _LANES) * PATCH_GAIN + (PATCH_ZERO + 0.5)
        simd.store(levels, i, simd.convert(simd.minimum(simd.maximum(values, 0), TOP), np.uint8))
    return levels


@kernel
def _to_squares(levels: np.ndarray, count: int, side: int) -> np.ndarray:
    squares = np.empty(count + 2 * _SPARE, np.uint8)
    for row in range(0, count, 2 * side):
        for x in range(0, side, _SPARE):  # what goes past the end of a row is written over by the next
            upper = simd.convert(simd.reinterpret(simd.load(levels, row + x, _SPARE), np.uint16), np.uint32)
            lower = simd.convert(simd.reinterpret(simd.load(levels, row + side + x, _SPARE), np.uint16), np.uint32)
            simd.store(squares, row + 2 * x, simd.reinterpret(upper | lower << 16, np.uint8))
    return squares


@kernel
def _share(
    levels: np.ndarray, rows: int, width: int, faint: float, gain: float, half: float, top: float, out: np.ndarray
) -> None:
    """Each row times `gain` over its sum and `faint`, plus `half`, up to `top`."""
    factors = scratch(np.float32, 1, _RUN)
    for first in range(0, rows, _RUN):
        starts = range(first * width, min(first + _RUN, rows) * width, width)
        for row, start in enumerate(starts):
            sums = simd.convert(simd.load(levels, start, COLUMNS), np.float32)
            for i in range(start + COLUMNS, start + width, COLUMNS):
                sums += simd.convert(simd.load(levels, i, COLUMNS), np.float32)
            factors[0, np.uint64(row)] = simd.total(sums)
        for row in range(0, _RUN, _LANES):
            simd.store(factors, row, gain / (simd.load(factors, row, _LANES) + faint))
        for column in range(0, width, COLUMNS):
            for row, start in enumerate(starts):
                shares = simd.convert(simd.load(levels, start + column, COLUMNS), np.float32)
                shares = simd.minimum(shares * factors[0, np.uint64(row)] + half, top)
                simd.store(out, start + column, simd.convert(shares, out.dtype))


@kernel
def _normalise(rows: np.ndarray) -> None:
    """To unit length. A row of zeros stays so."""
    lanes = scratch(np.float32, 1, _LANES)
    for n in range(len(rows)):
        squares = simd.splat(np.float32(0), _LANES)
        for i in range(0, rows.shape[1], _LANES):
            values = load_row(rows, n, i, _LANES)
            squares += values * values
        simd.store(lanes, 0, squares)
        total = np.float32(1e-24)
        for lane in range(_LANES):
            total += lanes[0, lane]
        gain = np.float32(1) / np.sqrt(total)
        for i in range(rows.shape[1]):
            rows[n, i] *= gain
