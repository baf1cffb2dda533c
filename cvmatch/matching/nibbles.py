"""Hamming tiles for AVX2, which has no instruction to count bits.

A vector holds the same half byte of 32 train rows. Each half of a query byte becomes a table of its distances to the 16
possible halves, and one shuffle looks up 32 of them: about half the work of counting the bits that differ.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import (
    Vec,
    call_llvm,
    convert,
    gather_words,
    has_feature,
    load,
    minimum,
    ramp,
    reinterpret,
    splat,
    store,
)
from cvmatch.matching.tiles import COUNTS_WORDS, GROUP

IS_QUICKEST = has_feature("avx2") and not COUNTS_WORDS
SWELLING = 2  # packed words for each of a row
_ROWS = 32  # in a vector
_RUN = 48  # bytes of a row at a time, so that sums of halves fit in 8 bits
_BOTH = 2 * _ROWS  # the tables of the two halves of a byte
_TABLE_BYTES = GROUP * _BOTH  # for one byte of each query
_HALVES = np.array([(byte & 15, byte >> 4) for byte in range(256)], np.uint8)
_DIFFERENCES = _HALVES[..., None] ^ np.arange(_ROWS, dtype=np.uint8) % 16
_ONES = np.array([nibble.bit_count() for nibble in range(16)], np.uint8)
_TABLES = _ONES[np.stack([_DIFFERENCES, (_DIFFERENCES | _DIFFERENCES >> 1) & 0b0101])]  # for BITS and BIT_PAIRS


@intrinsic
def _look_up(typing: Any, table: Any, indices: Any) -> Any:
    return table(table, indices), lambda context, builder, _, values: call_llvm(
        builder, "llvm.x86.avx2.pshuf.b", values[0].type, list(values)
    )


@kernel
def interleave(words: np.ndarray, first: int, blocks: np.ndarray) -> None:
    """As `tiles.interleave`, in this file's layout. `first` is a multiple of 64."""
    count, depth = words.shape
    for row in range(0, count, _ROWS):
        starts = minimum(convert(ramp(_ROWS), np.int32), count - 1 - row) * depth
        origin = (first + row - row % _BOTH) * SWELLING * depth + row % _BOTH // 4
        for word in range(depth):
            gathered = gather_words(words, row * depth + word, starts)
            for byte in range(4):
                column, at = convert(gathered >> 8 * byte, np.uint8), origin + 32 * (4 * word + byte)
                store(blocks, at, reinterpret(column & 15, np.int32))
                store(blocks, at + 16, reinterpret(column >> 4, np.int32))


@helper
def _add(sums: tuple[Vec, Vec], table: Vec, train: tuple[Vec, Vec]) -> tuple[Vec, Vec]:
    return sums[0] + _look_up(table, train[0]), sums[1] + _look_up(table, train[1])


@helper
def _halves(blocks: np.ndarray, origin: int, length: int, tables: np.ndarray, half: int) -> tuple[Any, ...]:
    """For each query, the distances over the low or the high halves of `length` bytes, to two vectors of train rows."""
    s0 = s1 = s2 = s3 = splat(np.uint8(0), _ROWS), splat(np.uint8(0), _ROWS)
    for byte in range(length):
        here, at = origin + 32 * byte + 16 * half, byte * _TABLE_BYTES + half * _ROWS
        train = reinterpret(load(blocks, here, 8), np.uint8), reinterpret(load(blocks, here + 8, 8), np.uint8)
        s0, s1 = _add(s0, load(tables, at, _ROWS), train), _add(s1, load(tables, at + _BOTH, _ROWS), train)
        s2 = _add(s2, load(tables, at + 2 * _BOTH, _ROWS), train)
        s3 = _add(s3, load(tables, at + 3 * _BOTH, _ROWS), train)
    return s0, s1, s2, s3


@helper
def _put(tile: np.ndarray, at: int, lows: tuple[Vec, Vec], highs: tuple[Vec, Vec], is_first_run: bool) -> None:
    for side in range(2):
        sums, place = convert(lows[side], np.uint16) + convert(highs[side], np.uint16), at + side * _ROWS
        distances = convert(convert(sums, np.int32), np.float32)
        store(tile, place, distances if is_first_run else distances + load(tile, place, _ROWS))


@helper
def fill_bits(
    kind: int, words: np.ndarray, query: int, blocks: np.ndarray, first: int, width: int, tile: np.ndarray
) -> None:
    """As `tiles.fill_bits`."""
    depth, pitch, tables = 4 * words.shape[1], tile.shape[1], scratch(np.uint8, _RUN, _TABLE_BYTES)
    for start in range(0, depth, _RUN):
        length = min(_RUN, depth - start)
        for member in range(GROUP):
            row = words[min(query + member, len(words) - 1)]
            for word in range(length >> 2):
                for byte in range(4):
                    at = (256 * kind + (row[np.uint64((start >> 2) + word)] >> 8 * byte & 255)) * _BOTH
                    store(tables, (4 * word + byte) * _TABLE_BYTES + member * _BOTH, load(_TABLES, at, _BOTH))
        for column in range(0, width, _BOTH):
            origin = ((first + column) * depth + start * _BOTH) >> 1
            l0, l1, l2, l3 = _halves(blocks, origin, length, tables, 0)
            h0, h1, h2, h3 = _halves(blocks, origin, length, tables, 1)
            _put(tile, column, l0, h0, start == 0)
            _put(tile, column + pitch, l1, h1, start == 0)
            _put(tile, column + 2 * pitch, l2, h2, start == 0)
            _put(tile, column + 3 * pitch, l3, h3, start == 0)
