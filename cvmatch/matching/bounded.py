"""Kernels for NORM_L1, NORM_L2 and NORM_L2SQR: exact search at the cost of byte arithmetic.

Rows are clipped to a box and rounded to a grid of bytes. Clipping brings no two rows farther apart, and rounding
moves each by a known error, so

    distance in grid steps >= distance between the codes - both rounding errors.

Only the few pairs that this bound cannot rule out are measured on the rows themselves. A poor grid costs time, never
accuracy.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from cvmatch.kernels.buffers import load_row, scratch
from cvmatch.kernels.dots import BYTE_TOP
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import Vec, absolute, convert, load, maximum, minimum, select, splat, store, total
from cvmatch.matching.selection import FARTHEST, columns_within, distance_of, first_ceiling, forbid, offer
from cvmatch.matching.tiles import ABSOLUTE, GROUP, PANEL, PRODUCTS, fill_group, panel_width

L1, L2, L2SQR = range(3)
CHUNK = 16  # columns handled at once; the same everywhere, so that sums are taken in the same order
_SAMPLE = 128  # rows that decide the grid
_LARGEST = np.float32(FARTHEST)


def top_code(width: int) -> int:
    """The largest code: as large as `dot_bytes` and a 32-bit squared distance allow."""
    return min(BYTE_TOP, math.isqrt((2**31 - 1) // width))


@helper
def _floats(rows: np.ndarray, row: int, column: int) -> Vec:
    return convert(load_row(rows, row, column, CHUNK), np.float32)


@helper
def _add_size(norm: int, sums: Vec, gaps: Vec) -> Vec:
    # Not fused, so that every processor, and gpu/norms.py, rounds alike.
    return sums + (absolute(gaps) if norm == L1 else gaps * gaps)


@intrinsic
def _folded(typing: Any, vector: Any) -> Any:
    """`total` in a fixed order: the upper half of the lanes is added to the lower until one is left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, index = values[0], ir.IntType(32)
        while half := sums.type.count // 2:
            lanes = (ir.Constant(ir.VectorType(index, half), list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*[builder.shuffle_vector(sums, sums, chosen) for chosen in lanes])
        return builder.extract_element(sums, index(0))

    return vector.dtype(vector), emit


@helper
def measure(norm: int, query: np.ndarray, row: int, train: np.ndarray, other: int) -> np.float32:
    sums = splat(np.float32(0), CHUNK)
    for column in range(0, query.shape[1], CHUNK):
        sums = _add_size(norm, sums, _floats(query, row, column) - _floats(train, other, column))
    return np.float32(math.sqrt(_folded(sums))) if norm == L2 else _folded(sums)


@kernel
def measure_pairs(
    norm: int, query: np.ndarray, queries: np.ndarray, train: np.ndarray, trains: np.ndarray, distances: np.ndarray
) -> None:
    for pair in range(len(distances)):
        distances[pair] = measure(norm, query, queries[pair], train, trains[pair])


@kernel
def fit_grid(rows: np.ndarray, top: int, origin: np.ndarray) -> float:
    """Set the corner of a cube that holds most rows, and return its steps per unit. One wild row does not count."""
    side = 0.0
    extremes = scratch(np.float32, 2, CHUNK)
    for column in range(0, rows.shape[1], CHUNK):
        lowest = low = splat(_LARGEST, CHUNK)
        highest = high = splat(-_LARGEST, CHUNK)
        for row in range(0, len(rows), len(rows) // _SAMPLE + 1):
            values = _floats(rows, row, column)
            is_finite = absolute(values) <= _LARGEST
            above, below = select(is_finite, values, _LARGEST), select(is_finite, values, -_LARGEST)
            low, lowest = minimum(maximum(above, lowest), low), minimum(above, lowest)
            high, highest = maximum(minimum(below, highest), high), maximum(below, highest)
        store(origin, column, low * 0.5 + high * 0.5)
        store(extremes, 0, high - low)
        for lane in range(CHUNK):
            side = max(side, extremes[0, lane])
    scale = min(max(top / side, 1e-30), 1e30) if side > 0 else 1.0
    for column in range(rows.shape[1]):
        # Zero is a common value, and on the grid it has no rounding error.
        origin[column] = max(np.rint(origin[column] * scale - top / 2) / scale, -FARTHEST)
    return scale


@kernel
def encode(
    norm: int,
    rows: np.ndarray,
    origin: np.ndarray,
    scale: float,
    top: int,
    is_query: bool,
    codes: np.ndarray,
    squares: np.ndarray,
    errors: np.ndarray,
) -> float:
    """Fill in each row's codes, its term of the squared distance and its rounding error; return the worst error.

    The error of a row that is not finite is NaN.
    """
    # Products need signed query bytes: (q - t)^2 = q^2 + t (t - 2 shift) - 2 t (q - shift).
    shift, worst = 0 if norm == L1 else (top + 1) // 2, 0.0
    for row in range(len(rows)):
        sums, terms = splat(np.float32(0), CHUNK), splat(np.int32(0), CHUNK)
        for column in range(0, rows.shape[1], CHUNK):
            values = _floats(rows, row, column)
            steps = minimum(maximum((values - load(origin, column, CHUNK)) * scale, 0), top)
            code = convert(steps + 0.5, np.int32)
            sums = _add_size(norm, sums, steps - convert(code, np.float32) + (values - values))
            terms += code * (code if is_query else code - 2 * shift)
            store(codes, row * codes.shape[1] + column, convert(code - shift if is_query else code, np.uint8))
        squares[row] = total(terms)
        errors[row] = (total(sums) if norm == L1 else math.sqrt(total(sums))) + 1e-4 * rows.shape[1]
        if errors[row] > worst:
            worst = errors[row]
    return worst


@helper
def _ceiling(norm: int, steps: float) -> np.float32:
    """What a tile holds for codes `steps` apart: finite, so that it leaves out masked pairs, or NaN for NaN."""
    value = np.float32(steps if norm == L1 else steps * steps)
    return _LARGEST if value > _LARGEST else value


@helper
def _reach(norm: int, heaps: np.ndarray, row: int, scale: float, slack: float) -> np.float32:
    """The largest tile entry that could still enter a heap. The small term covers squares that underflow."""
    distance = distance_of(heaps[row, 0])
    return _ceiling(norm, ((math.sqrt(distance) if norm == L2SQR else float(distance)) + 1e-18) * scale + slack)


@kernel
def scan(
    norm: int,
    query: np.ndarray,
    words: np.ndarray,
    squares: np.ndarray,
    errors: np.ndarray,
    begin: int,
    train: np.ndarray,
    blocks: np.ndarray,
    train_squares: np.ndarray,
    train_error: float,
    scale: float,
    mask: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """Offer all train rows to the heaps of the queries from `begin` on, whose codes are `words`."""
    tile, columns = scratch(np.float32, GROUP, PANEL), scratch(np.int32, 1, PANEL)[0]
    scale *= 1 + 1e-5 + 1e-8 * query.shape[1]  # for the rounding of float32 sums
    for first in range(0, len(train), panel_width(blocks)):
        width = min(panel_width(blocks), len(train) - first)
        for group in range(0, len(words), GROUP):
            if norm == L1:
                fill_group(ABSOLUTE, words, squares, group, blocks, train_squares, first, width, tile)
            else:
                fill_group(PRODUCTS, words, squares, group, blocks, train_squares, first, width, tile)
            for row in range(min(GROUP, len(words) - group)):
                owner, slack = begin + group + row, errors[group + row] + train_error
                forbid(tile, row, width, mask, owner, first)
                # An empty heap bounds nothing, so guess from the codes, and go round again if that fell short.
                seed = float(first_ceiling(tile, row, width, heaps, owner))
                guess = _ceiling(norm, (seed if norm == L1 else math.sqrt(seed)) + 1.2 * slack)
                done, reach = np.float32(-1), _reach(norm, heaps, owner, scale, slack)
                ceiling = guess if guess < reach else reach
                while ceiling > done:
                    for found in range(columns_within(tile, row, width, ceiling, columns)):
                        if done < tile[row, columns[found]] <= reach:
                            other = first + columns[found]
                            if offer(heaps, owner, measure(norm, query, owner, train, other), other):
                                reach = _reach(norm, heaps, owner, scale, slack)
                    done, ceiling = ceiling, reach
