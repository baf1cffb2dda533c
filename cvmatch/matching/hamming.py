"""Kernels for NORM_HAMMING and NORM_HAMMING2."""

import numpy as np

from cvmatch.kernels.buffers import load_row, scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import (
    LANES,
    convert,
    fma,
    least,
    load,
    maximum,
    minimum,
    popcount,
    ramp,
    select,
    splat,
    total,
)
from cvmatch.matching import nibbles, tiles
from cvmatch.matching.selection import collect_row, offer
from cvmatch.matching.tiles import GROUP, PANEL, differing, panel_width

_layout = nibbles if nibbles.IS_QUICKEST else tiles
interleave, fill_bits = _layout.interleave, _layout.fill_bits
SWELLING = nibbles.SWELLING if nibbles.IS_QUICKEST else 1
_SPAN, _FAR = 2 * LANES, np.float32(1 << 24)
_MOST_KEYED = 768  # train rows; with more, a wrongly guessed branch matters less than the keys cost
_MOST_KEYED_WORDS = (1 << 24) // PANEL // 32 - 1


def as_words(rows: np.ndarray) -> np.ndarray:
    """Contiguous uint8 rows as int32, padded with zeros."""
    return (np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))) if rows.shape[1] % 4 else rows).view(np.int32)


@helper
def _take_two(tile: np.ndarray, row: int, width: int, heaps: np.ndarray, query: int) -> None:
    """Offer the nearest two of a tile's row to an empty heap, with no branch that depends on the distances.

    Each is keyed by its distance times PANEL plus its column, which float32 holds exactly.
    """
    best = second = splat(_FAR, _SPAN)
    origin, columns = row * tile.shape[1], ramp(_SPAN)
    for column in range(0, width, _SPAN):
        keys = fma(load(tile, origin + column, _SPAN), PANEL, columns)
        if column + _SPAN > width:
            keys = select(columns < width, keys, _FAR)
        best, second, columns = minimum(best, keys), minimum(second, maximum(best, keys)), columns + _SPAN
    firsts = convert(best, np.int32)
    nearest = least(firsts)
    following = least(select(firsts > nearest, firsts, convert(second, np.int32)))
    for key in (following, nearest):
        if key < _FAR:
            offer(heaps, query, np.float32(key // PANEL), key % PANEL)


@kernel
def scan(
    kind: int,
    words: np.ndarray,
    begin: int,
    blocks: np.ndarray,
    count: int,
    mask: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """Offer all `count` train rows to the heaps of the queries from `begin` on, which are `words`."""
    tile, columns = scratch(np.float32, GROUP, PANEL), scratch(np.int32, 1, PANEL)[0]
    only_two = heaps.shape[1] <= 2 and not len(mask) and count <= _MOST_KEYED and words.shape[1] <= _MOST_KEYED_WORDS
    for first in range(0, count, panel_width(blocks)):
        width = min(panel_width(blocks), count - first)
        for query in range(0, len(words), GROUP):
            fill_bits(kind, words, query, blocks, first, width, tile)
            for row in range(min(GROUP, len(words) - query)):
                if first == 0 and only_two:
                    _take_two(tile, row, width, heaps, begin + query + row)
                else:
                    collect_row(tile, row, width, begin + query + row, first, mask, heaps, columns)


@helper
def measure(kind: int, words: np.ndarray, query: int, train: np.ndarray, row: int) -> np.float32:
    counts = splat(np.int32(0), 8)
    for word in range(0, words.shape[1], 8):
        counts += popcount(differing(kind, load_row(words, query, word, 8), load_row(train, row, word, 8)))
    return np.float32(total(counts))


@kernel
def measure_pairs(
    kind: int, words: np.ndarray, queries: np.ndarray, train: np.ndarray, trains: np.ndarray, distances: np.ndarray
) -> None:
    for pair in range(len(distances)):
        distances[pair] = measure(kind, words, queries[pair], train, trains[pair])
