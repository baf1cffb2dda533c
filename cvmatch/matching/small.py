"""A small search in one kernel. Making an index, and each further call from Python, would take longer than that."""

from typing import Any

import numpy as np

from cvmatch.kernels.jit import helper, kernel
from cvmatch.matching import bounded, hamming
from cvmatch.matching.exact import BIT_NORMS, VALUE_NORMS
from cvmatch.matching.selection import NO_MASK, NOBODY_NEAR, STRIDE, offer, unpack
from cvmatch.matching.tiles import BLOCK, GROUP

_BYTES, _FLOATS = np.dtype(np.uint8), np.dtype(np.float32)
_MOST_BIT_BYTES, _MOST_VALUES = 1 << 23, 1 << 18  # over all pairs
_MOST_K = 2  # such a heap is in order as it is
_FEWEST_PACKED = 16  # train rows that are worth packing, for a group of queries or more
Neighbours = tuple[np.ndarray, np.ndarray]  # as `knnSearch` gives them


def small_search(query: object, train: object, norm: int, k: object) -> Neighbours | None:
    """Each query's k nearest rows. None unless the arguments need no change, and every query has so many."""
    if type(query) is not np.ndarray or type(train) is not np.ndarray or type(k) is not int:
        return None
    if not (query.ndim == train.ndim == 2 and query.dtype is train.dtype and query.flags.carray and train.flags.carray):
        return None
    (count, width), work = query.shape, len(query) * train.size
    if not (work and 0 < k <= _MOST_K and width == train.shape[1]):
        return None
    found = np.empty((count, k), np.int64), np.empty((count, k), np.float32)
    if query.dtype is _BYTES and norm in BIT_NORMS and work <= _MOST_BIT_BYTES and width % 4 == 0:
        return found if _in_bits(BIT_NORMS[norm], query, train, *found) else None
    if query.dtype is _FLOATS and norm in VALUE_NORMS and work <= _MOST_VALUES:
        return found if _in_floats(VALUE_NORMS[norm], query, train, *found) else None
    return None


@helper
def _all_found(heaps: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> bool:
    unpack(heaps, True, indices, distances)
    found = True
    for row in range(len(indices)):
        found &= indices[row, -1] >= 0
    return found


@kernel
def _in_bits(kind: int, query: np.ndarray, train: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> bool:
    heaps, words, train_words = np.full(indices.shape, NOBODY_NEAR), query.view(np.int32), train.view(np.int32)
    if len(query) >= GROUP and len(train) >= _FEWEST_PACKED:
        rows = len(train) + -len(train) % STRIDE
        blocks = np.empty((rows // BLOCK, hamming.SWELLING * words.shape[1], BLOCK), np.int32)
        first: Any = np.int64(0)  # a literal 0 would have both kernels compiled again
        hamming.interleave(train_words, first, blocks)
        hamming.scan(kind, words, first, blocks, len(train), np.empty(NO_MASK.shape, np.uint8), heaps)
    else:
        for row in range(len(query)):
            for other in range(len(train)):
                offer(heaps, row, hamming.measure(kind, words, row, train_words, other), other)
    return _all_found(heaps, indices, distances)


@kernel
def _in_floats(norm: int, query: np.ndarray, train: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> bool:
    heaps = np.full(indices.shape, NOBODY_NEAR)
    for row in range(len(query)):
        for other in range(len(train)):
            offer(heaps, row, bounded.measure(norm, query, row, train, other), other)
    return _all_found(heaps, indices, distances)
