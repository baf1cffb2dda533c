"""Kernels for NORM_HAMMING and NORM_HAMMING2."""

import numpy as np

from cvmatch.kernels.buffers import load_row, scratch
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import popcount, splat, total
from cvmatch.matching import nibbles, tiles
from cvmatch.matching.selection import collect_row
from cvmatch.matching.tiles import GROUP, PANEL, differing, panel_width

_layout = nibbles if nibbles.IS_QUICKEST else tiles
interleave, fill_bits = _layout.interleave, _layout.fill_bits


def as_words(rows: np.ndarray) -> np.ndarray:
    """Contiguous uint8 rows as int32, padded with zeros."""
    return (np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))) if rows.shape[1] % 4 else rows).view(np.int32)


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
    for first in range(0, count, panel_width(blocks)):
        width = min(panel_width(blocks), count - first)
        for query in range(0, len(words), GROUP):
            fill_bits(kind, words, query, blocks, first, width, tile)
            for row in range(min(GROUP, len(words) - query)):
                collect_row(tile, row, width, begin + query + row, first, mask, heaps, columns)


@kernel
def measure_pairs(
    kind: int, words: np.ndarray, queries: np.ndarray, train: np.ndarray, trains: np.ndarray, distances: np.ndarray
) -> None:
    for pair in range(len(distances)):
        counts = splat(np.int32(0), 8)
        for word in range(0, words.shape[1], 8):
            left, right = load_row(words, queries[pair], word, 8), load_row(train, trains[pair], word, 8)
            counts += popcount(differing(kind, left, right))
        distances[pair] = total(counts)
