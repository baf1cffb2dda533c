"""The detector's network, which says how well a peak will be found again, and corrects its position and size.

`cvmatch train keypoints` makes its weights. Each layer is a matrix whose last row is the bias.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from cvmatch.core.files import MODELS, load_arrays
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import LANES
from cvmatch.patches import shapes
from cvmatch.patches.keypoints import ANGLE, COLUMNS, LEVEL, RESPONSE, SIZE, X, Y
from cvmatch.patches.shapes import ANCHORS, DEPTH, clamp, field

KIND, VERSION = "keypoint network", 1
_GROUP = 8  # outputs that are summed at once; widths are multiples of it
WIDTHS = shapes.INPUTS, 40, 16, _GROUP
# The outputs in use: logarithms of factors for the response and the size, and how far to move along the peak's
# drift, along the gradient and across it. None may exceed its limit.
MERIT, GROWTH, DRIFT, ALONG, ACROSS = range(5)
LIMITS = 3.0, 0.4, 2.0, 2.0, 2.0
# The network prefers exact peaks, even faint ones. Darkness and blur call for strong ones, so its merit is raised to
# a power below 1. Peaks over a size make most of the error in position, and lose by the fourth root.
TRUST, EXACT_SIZE = 0.65, 6.5
_FIRST, _SECOND = WIDTHS[1:3]


class Network(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    last: np.ndarray


@cache
def shipped_network() -> Network:
    arrays = load_arrays(MODELS / "keypoints.npz", KIND, VERSION)
    return Network(*(arrays[name] for name in Network._fields))


def rank(measured: np.ndarray, count: int, network: Network, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The keypoint table and the contrasts of the first `count` measured peaks, in an image of this shape."""
    table, contrasts = np.empty((count, COLUMNS), np.float32), np.empty(count, np.float32)
    _rank(measured, *network, *shape, table, contrasts)
    return table, contrasts


@helper
def _layer(source: np.ndarray, start: int, weights: np.ndarray, least: float, out: np.ndarray) -> None:
    inputs, outputs = weights.shape[0] - 1, weights.shape[1]
    for group in range(0, outputs, _GROUP):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.splat(np.float32(0), LANES)
        for i in range(inputs):
            value, w = simd.load(source, (start + i) * LANES, LANES), weights[np.uint64(i), np.uint64(group) :]
            s0, s1, s2 = simd.fma(value, w[0], s0), simd.fma(value, w[1], s1), simd.fma(value, w[2], s2)
            s3, s4, s5 = simd.fma(value, w[3], s3), simd.fma(value, w[4], s4), simd.fma(value, w[5], s5)
            s6, s7 = simd.fma(value, w[6], s6), simd.fma(value, w[7], s7)
        sums = s0, s1, s2, s3, s4, s5, s6, s7
        for k in range(_GROUP):
            simd.store(out, (group + k) * LANES, simd.maximum(sums[k] + weights[inputs, group + k], least))


@helper
def _exp(values: simd.Vec) -> simd.Vec:
    """To a part in a thousand, up to 3."""
    small = values * (1 / 64)
    power = simd.fma(simd.fma(small, 0.5, 1), small, 1)
    for _ in range(6):
        power *= power
    return power


@helper
def _output(outputs: np.ndarray, index: int) -> simd.Vec:
    return clamp(simd.load(outputs, index * LANES, LANES), LIMITS[index])


@kernel
def _rank(
    measured: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    last: np.ndarray,
    height: int,
    width: int,
    table: np.ndarray,
    contrasts: np.ndarray,
) -> None:
    wide, narrow = scratch(np.float32, _FIRST, LANES), scratch(np.float32, _SECOND, LANES)
    outputs, columns = scratch(np.float32, _GROUP, LANES), scratch(np.float32, COLUMNS, LANES)
    for block in range(len(measured)):
        _layer(measured, block * DEPTH + ANCHORS, first, 0, wide)
        _layer(wide, 0, second, 0, narrow)
        _layer(narrow, 0, last, -np.inf, outputs)
        drift, along, across = _output(outputs, DRIFT), _output(outputs, ALONG), _output(outputs, ACROSS)
        slope_x, slope_y = field(measured, block, shapes.SLOPE_X), field(measured, block, shapes.SLOPE_Y)
        x = field(measured, block, shapes.X) + drift * field(measured, block, shapes.DRIFT_X)
        y = field(measured, block, shapes.Y) + drift * field(measured, block, shapes.DRIFT_Y)
        x, y = x + along * slope_x - across * slope_y, y + along * slope_y + across * slope_x
        simd.store(columns, X * LANES, simd.minimum(simd.maximum(x, 0), width - 1))
        simd.store(columns, Y * LANES, simd.minimum(simd.maximum(y, 0), height - 1))
        size = field(measured, block, shapes.SIZE) * _exp(_output(outputs, GROWTH))
        merit = _exp(_output(outputs, MERIT) * TRUST) * simd.sqrt(simd.sqrt(simd.minimum(EXACT_SIZE / size, 1)))
        simd.store(columns, SIZE * LANES, size)
        simd.store(columns, RESPONSE * LANES, field(measured, block, shapes.CONTRAST) * merit)
        for lane in range(min(LANES, len(table) - block * LANES)):
            n = np.uint64(block * LANES + lane)
            table[n, X], table[n, Y], table[n, SIZE] = columns[X, lane], columns[Y, lane], columns[SIZE, lane]
            table[n, ANGLE], table[n, RESPONSE] = -1, columns[RESPONSE, lane]
            table[n, LEVEL], contrasts[n] = measured[block, shapes.OCTAVE, lane], measured[block, shapes.CONTRAST, lane]
