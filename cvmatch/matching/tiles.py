"""The inner loop of exact search: four queries against a panel of train rows, all as 32-bit words of bits or bytes.

Train rows are packed in blocks of BLOCK rows, word by word, so that one vector holds the same word of many rows and
no distance needs a sum across lanes.
"""

import numpy as np

from cvmatch.kernels.buffers import aligned_words
from cvmatch.kernels.dots import dot_bytes
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import (
    LANES,
    Vec,
    convert,
    has_feature,
    load,
    maximum,
    minimum,
    popcount,
    reinterpret,
    splat,
    store,
)
from cvmatch.matching.selection import STRIDE, padded

BITS, BIT_PAIRS, ABSOLUTE, PRODUCTS = range(4)  # what is summed over two words
GROUP = 4  # queries that share each load of train words
BLOCK = 64 if LANES == 16 else 2 * LANES  # with GROUP, fills half of the registers with sums
PANEL = 2048  # the most train rows in a tile
_PANEL_WORDS = 1 << 16  # a panel stays in the second-level cache while the queries pass over it
COUNTS_WORDS = has_feature("avx512vpopcntdq")  # other processors count bits a byte at a time
_RUN = 1 << 30 if COUNTS_WORDS else 31  # words whose bit counts cannot overflow
_ONES = 0x01010101


def empty_blocks(count: int, depth: int) -> np.ndarray:
    """Room for `count` rows of `depth` words."""
    return aligned_words(padded(count) * depth).reshape(-1, depth, BLOCK)


@kernel
def interleave(words: np.ndarray, first: int, blocks: np.ndarray) -> None:
    """Pack rows as the train rows from `first` on."""
    for row in range(len(words)):
        block, lane = np.uint64(first + row) // np.uint64(BLOCK), np.uint64(first + row) % np.uint64(BLOCK)
        for word in range(blocks.shape[1]):
            blocks[block, word, lane] = words[row, word]


@helper
def panel_width(blocks: np.ndarray) -> int:
    return max(STRIDE, min(PANEL, _PANEL_WORDS // blocks.shape[1] // STRIDE * STRIDE))


@helper
def differing(kind: int, left: Vec, right: Vec) -> Vec:
    """One bit for each bit, or pair of bits, in which words differ."""
    bits = left ^ right
    return (bits | bits >> 1) & 0x55555555 if kind == BIT_PAIRS else bits


@helper
def _add_word(kind: int, sums: Vec, train: Vec, word: np.int32) -> Vec:
    query = splat(word, BLOCK)
    if kind == PRODUCTS:
        return dot_bytes(sums, train, query)
    if kind == ABSOLUTE:
        left, right = reinterpret(train, np.uint8), reinterpret(query, np.uint8)
        gaps = reinterpret(maximum(left, right) - minimum(left, right), np.int32)
        return dot_bytes(sums, gaps, splat(np.int32(_ONES), BLOCK))
    if COUNTS_WORDS:
        return sums + popcount(differing(kind, train, query))
    return sums + reinterpret(popcount(reinterpret(differing(kind, train, query), np.uint8)), np.int32)


@helper
def _put(kind: int, tile: np.ndarray, at: int, sums: Vec, squares: Vec, is_first_run: bool) -> None:
    if kind == PRODUCTS:
        sums = squares - sums - sums
    elif kind != ABSOLUTE and not COUNTS_WORDS:
        sums = (sums & 0x00FF00FF) + (sums >> 8 & 0x00FF00FF)
        sums = (sums + (sums >> 16)) & 0xFFFF
    distances = convert(sums, np.float32)
    store(tile, at, distances if is_first_run else distances + load(tile, at, BLOCK))


@helper
def fill_group(
    kind: int,
    words: np.ndarray,
    squares: np.ndarray,
    query: int,
    blocks: np.ndarray,
    train_squares: np.ndarray,
    first: int,
    width: int,
    tile: np.ndarray,
) -> None:
    """Fill GROUP rows of a tile for the queries from `query` on; the last query stands in for any past the end.

    PRODUCTS gives `squares + train_squares - 2 * products`; the other kinds ignore both.
    """
    depth, last, pitch = blocks.shape[1], len(words) - 1, tile.shape[1]
    q0, q1, q2, q3 = (
        np.uint64(query),
        np.uint64(min(query + 1, last)),
        np.uint64(min(query + 2, last)),
        np.uint64(min(query + 3, last)),
    )
    run = depth if kind >= ABSOLUTE else _RUN
    for start in range(0, depth, run):
        for column in range(0, width, BLOCK):
            s0 = s1 = s2 = s3 = n0 = n1 = n2 = n3 = splat(np.int32(0), BLOCK)
            for step in range(start, min(start + run, depth)):
                train, word = load(blocks, (first + column) * depth + step * BLOCK, BLOCK), np.uint64(step)
                s0 = _add_word(kind, s0, train, words[q0, word])
                s1 = _add_word(kind, s1, train, words[q1, word])
                s2 = _add_word(kind, s2, train, words[q2, word])
                s3 = _add_word(kind, s3, train, words[q3, word])
            if kind == PRODUCTS:
                norms = load(train_squares, first + column, BLOCK)
                n0, n1, n2, n3 = norms + squares[q0], norms + squares[q1], norms + squares[q2], norms + squares[q3]
            _put(kind, tile, column, s0, n0, start == 0)
            _put(kind, tile, column + pitch, s1, n1, start == 0)
            _put(kind, tile, column + 2 * pitch, s2, n2, start == 0)
            _put(kind, tile, column + 3 * pitch, s3, n3, start == 0)


@helper
def fill_bits(
    kind: int, words: np.ndarray, query: int, blocks: np.ndarray, first: int, width: int, tile: np.ndarray
) -> None:
    """`fill_group` for BITS or BIT_PAIRS, with a loop compiled for each."""
    if kind == BITS:
        fill_group(BITS, words, words[0], query, blocks, words[0], first, width, tile)
    else:
        fill_group(BIT_PAIRS, words, words[0], query, blocks, words[0], first, width, tile)
