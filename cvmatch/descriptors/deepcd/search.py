"""Exact search by the product of DeepCD's two distances, with matching's tiles.

Real rows are searched as matching/bounded.py does it: byte arithmetic bounds the leading distance from below, which
bounds the product, and only the few pairs that this cannot rule out are measured.
"""

from typing import Any

import cv2
import numpy as np

from cvmatch.descriptors.deepcd.features import CODE_BYTES, REAL
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import LANES
from cvmatch.matching import bounded, hamming
from cvmatch.matching.exact import BitIndex, ExactIndex, ValueIndex
from cvmatch.matching.search import Index
from cvmatch.matching.selection import (
    FARTHEST,
    collect_row,
    columns_within,
    distance_of,
    first_ceiling,
    forbid,
    offer,
)
from cvmatch.matching.tiles import BITS, GROUP, PANEL, PRODUCTS, fill_group

_ALLOWANCE = 1.06  # by which true products usually exceed their bounds


def fuse(leading_squares: np.ndarray, complementary: np.ndarray) -> np.ndarray:
    """The distance of real rows: it grows like a length, so that ratio tests hold, and survives equal bits."""
    return np.sqrt(np.sqrt(leading_squares * (complementary + 1)))


def split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Contiguous leading and complementary parts of rows given as bytes."""
    leading, complementary = (np.ascontiguousarray(part) for part in np.hsplit(rows, [-CODE_BYTES]))
    return leading.view(np.float32) if rows.shape[1] == REAL.itemsize else leading, complementary


def fused_indexes(rows: np.ndarray) -> tuple[Index, Index]:
    """By the product, and by the complementary bits alone."""
    fused = FusedIndex(rows)
    return fused, fused.complementary


class FusedIndex(ExactIndex):
    """Rows and queries are the bytes of real or of binary rows. None of OpenCV's norms applies."""

    def __init__(self, rows: np.ndarray, norm: int = -1) -> None:
        super().__init__(rows, norm)
        leading, complementary = split(rows)
        is_real = leading.dtype == np.float32
        self.leading = ValueIndex(leading, cv2.NORM_L2SQR) if is_real else BitIndex(leading, cv2.NORM_HAMMING)
        self.complementary = BitIndex(complementary, cv2.NORM_HAMMING)

    def pair_distances(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        leading, complementary = split(query)
        first = self.leading.pair_distances(leading, queries, trains)
        second = self.complementary.pair_distances(complementary, queries, trains)
        if isinstance(self.leading, BitIndex):
            return np.sqrt(first * (second + 1))  # in bits, where ratio tests on binary rows are made
        with np.errstate(over="ignore"):
            return fuse(first, second)

    def pack(self) -> tuple[Any, Any]:
        return self.leading.pack(), self.complementary.pack()

    def _scan(self, query: np.ndarray, begin: int, end: int, mask: np.ndarray, heaps: np.ndarray) -> None:
        leading, complementary = split(query[begin:end])
        packed, bit_blocks = self._packed
        common = hamming.as_words(complementary), bit_blocks, begin, mask, heaps
        if isinstance(self.leading, BitIndex):
            _scan_binary(hamming.as_words(leading), packed, self.count, *common)
            return
        grid, blocks, squares, error = packed
        codes, terms, errors, _ = self.leading.encode(leading, grid, True)
        _scan_real(
            leading, codes, terms, errors + np.float32(error), self.leading.rows, blocks, squares, grid[1], *common
        )


@kernel
def _scan_binary(
    words: np.ndarray,
    blocks: np.ndarray,
    count: int,
    bit_words: np.ndarray,
    bit_blocks: np.ndarray,
    begin: int,
    mask: np.ndarray,
    heaps: np.ndarray,
) -> None:
    tile, bit_tile = scratch(np.float32, GROUP, PANEL), scratch(np.float32, GROUP, PANEL)
    columns = scratch(np.int32, 1, PANEL)[0]
    for first in range(0, count, PANEL):
        width = min(PANEL, count - first)
        for group in range(0, len(words), GROUP):
            hamming.fill_bits(BITS, words, group, blocks, first, width, tile)
            hamming.fill_bits(BITS, bit_words, group, bit_blocks, first, width, bit_tile)
            for row in range(min(GROUP, len(words) - group)):
                for at in range(row * PANEL, row * PANEL + width, LANES):
                    product = simd.load(tile, at, LANES) * (simd.load(bit_tile, at, LANES) + 1)
                    simd.store(tile, at, simd.sqrt(product))
                collect_row(tile, row, width, begin + group + row, first, mask, heaps, columns)


@helper
def _reach(heaps: np.ndarray, query: int, scale: float) -> np.float32:
    """The largest bound that could still enter a heap."""
    return np.float32(min((float(distance_of(heaps[query, 0])) ** 2 * scale * 1.0001 + 1e-9) ** 2, FARTHEST))


@kernel
def _scan_real(
    query: np.ndarray,
    codes: np.ndarray,
    terms: np.ndarray,
    slacks: np.ndarray,
    train: np.ndarray,
    blocks: np.ndarray,
    train_terms: np.ndarray,
    scale: float,
    bit_words: np.ndarray,
    bit_blocks: np.ndarray,
    begin: int,
    mask: np.ndarray,
    heaps: np.ndarray,
) -> None:
    tile, bit_tile = scratch(np.float32, GROUP, PANEL), scratch(np.float32, GROUP, PANEL)
    columns = scratch(np.int32, 1, PANEL)[0]
    for first in range(0, len(train), PANEL):
        width = min(PANEL, len(train) - first)
        for group in range(0, len(query), GROUP):
            fill_group(PRODUCTS, codes, terms, group, blocks, train_terms, first, width, tile)
            hamming.fill_bits(BITS, bit_words, group, bit_blocks, first, width, bit_tile)
            for row in range(min(GROUP, len(query) - group)):
                for at in range(row * PANEL, row * PANEL + width, LANES):
                    steps = simd.maximum(simd.sqrt(simd.load(tile, at, LANES)) - slacks[group + row], 0)
                    simd.store(tile, at, steps * steps * (simd.load(bit_tile, at, LANES) + 1))
                owner = begin + group + row
                forbid(tile, row, width, mask, owner, first)
                # An empty heap bounds nothing, so guess from the bounds, and go round again if that fell short.
                done, reach = np.float32(-1), _reach(heaps, owner, scale)
                ceiling = min(np.float32(first_ceiling(tile, row, width, heaps, owner) * _ALLOWANCE), reach)
                while ceiling > done:
                    for found in range(columns_within(tile, row, width, ceiling, columns)):
                        column = columns[found]
                        if done < tile[row, column] <= reach:
                            square = bounded.measure(bounded.L2SQR, query, group + row, train, first + column)
                            distance = np.sqrt(np.sqrt(square * (bit_tile[row, column] + np.float32(1))))
                            if offer(heaps, owner, distance, first + column):
                                reach = _reach(heaps, owner, scale)
                    done, ceiling = ceiling, reach
