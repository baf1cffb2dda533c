"""Hamming tiles for AVX2, which has no instruction to count bits.

A vector holds the same byte of 32 train rows. Each half of a query byte becomes a table of its distances to the 16
possible halves, and one shuffle looks up 32 of them: about half the work of counting the bits that differ.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import Vec, call_llvm, convert, has_feature, load, reinterpret, splat, store
from cvmatch.matching.tiles import COUNTS_WORDS, GROUP

IS_QUICKEST = has_feature("avx2") and not COUNTS_WORDS
_ROWS = 32  # in a vector
_RUN = 48  # bytes of a row at a time, so that sums of halves fit in 8 bits
_TABLE_BYTES = 2 * GROUP * _ROWS  # for one byte of each query
_DIFFERENCES = np.arange(16, dtype=np.uint8)[:, None] ^ np.arange(_ROWS, dtype=np.uint8) % 16
_ONES = np.array([nibble.bit_count() for nibble in range(16)], np.uint8)
_TABLES = _ONES[np.stack([_DIFFERENCES, (_DIFFERENCES | _DIFFERENCES >> 1) & 0b0101])]  # for BITS and BIT_PAIRS


@intrinsic
def _look_up(typing: Any, table: Any, indices: Any) -> Any:
    return table(table, indices), lambda context, builder, _, values: call_llvm(
        builder, "llvm.x86.avx2.pshuf.b", values[0].type, list(values)
    )


@kernel
def _interleave(rows: np.ndarray, first: int, blocks: np.ndarray) -> None:
    for row in range(len(rows)):
        block, lane = np.uint64(first + row) // np.uint64(_ROWS), np.uint64(first + row) % np.uint64(_ROWS)
        for byte in range(rows.shape[1]):
            blocks[block, byte, lane] = rows[row, byte]


def interleave(words: np.ndarray, first: int, blocks: np.ndarray) -> None:
    """As `tiles.interleave`, in this file's layout."""
    _interleave(words.view(np.uint8), first, blocks.view(np.uint8).reshape(-1, 4 * words.shape[1], _ROWS))


@helper
def _put(tile: np.ndarray, at: int, lows: Vec, highs: Vec, is_first_run: bool) -> None:
    distances = convert(convert(lows, np.int32) + convert(highs, np.int32), np.float32)
    store(tile, at, distances if is_first_run else distances + load(tile, at, _ROWS))


@helper
def fill_bits(
    kind: int, words: np.ndarray, query: int, blocks: np.ndarray, first: int, width: int, tile: np.ndarray
) -> None:
    """As `tiles.fill_bits`."""
    depth, pitch, tables = 4 * words.shape[1], tile.shape[1], scratch(np.uint8, _RUN, _TABLE_BYTES)
    for start in range(0, depth, _RUN):
        length = min(_RUN, depth - start)
        for member in range(GROUP):
            for half in range(2 * length):
                nibble = words[min(query + member, len(words) - 1), (2 * start + half) >> 3] >> 4 * (half & 7) & 15
                store(tables, (half * GROUP + member) * _ROWS, load(_TABLES, (16 * kind + nibble) * _ROWS, _ROWS))
        for column in range(0, width, _ROWS):
            l0 = l1 = l2 = l3 = h0 = h1 = h2 = h3 = splat(np.uint8(0), _ROWS)
            origin = ((first + column) * depth + start * _ROWS) >> 2
            for byte in range(length):
                train, at = reinterpret(load(blocks, origin + 8 * byte, 8), np.uint8), byte * _TABLE_BYTES
                low, high = train & 15, train >> 4
                l0 += _look_up(load(tables, at, _ROWS), low)
                l1 += _look_up(load(tables, at + _ROWS, _ROWS), low)
                l2 += _look_up(load(tables, at + 2 * _ROWS, _ROWS), low)
                l3 += _look_up(load(tables, at + 3 * _ROWS, _ROWS), low)
                h0 += _look_up(load(tables, at + 4 * _ROWS, _ROWS), high)
                h1 += _look_up(load(tables, at + 5 * _ROWS, _ROWS), high)
                h2 += _look_up(load(tables, at + 6 * _ROWS, _ROWS), high)
                h3 += _look_up(load(tables, at + 7 * _ROWS, _ROWS), high)
            _put(tile, column, l0, h0, start == 0)
            _put(tile, column + pitch, l1, h1, start == 0)
            _put(tile, column + 2 * pitch, l2, h2, start == 0)
            _put(tile, column + 3 * pitch, l3, h3, start == 0)
