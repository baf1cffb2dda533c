"""Exact indexes for OpenCV's norms."""

from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from cvmatch.kernels.threads import parallel_ranges
from cvmatch.matching import bounded, hamming
from cvmatch.matching.search import Found, Index, Pairs, Request
from cvmatch.matching.selection import NO_MASK, drain, empty_heaps, padded
from cvmatch.matching.tiles import BIT_PAIRS, BITS, GROUP, empty_blocks, interleave

BIT_NORMS = {cv2.NORM_HAMMING: BITS, cv2.NORM_HAMMING2: BIT_PAIRS}
VALUE_NORMS = {cv2.NORM_L1: bounded.L1, cv2.NORM_L2: bounded.L2, cv2.NORM_L2SQR: bounded.L2SQR}
_GRAIN_BYTES = 1 << 24  # byte comparisons that are worth waking a thread for
_GRAIN_ROWS = 4096  # likewise, rows to pack
_SPARSE = 0.004  # of a mask's pairs
_MASK_BATCH = 1 << 19  # mask entries listed at a time


def exact_index(rows: np.ndarray, norm: int) -> Index:
    """An index of contiguous uint8 or float32 rows, which it keeps. Queries are rows of the same kind."""
    return (BitIndex if norm in BIT_NORMS else ValueIndex)(rows, norm)


class ExactIndex(Index):
    _packed: Any = None  # made by the first search, since measuring listed pairs does without

    def __init__(self, rows: np.ndarray, norm: int) -> None:
        self.rows, self.norm, self.count = rows, norm, len(rows)

    def pack(self) -> Any:
        raise NotImplementedError

    def _scan(self, query: np.ndarray, begin: int, end: int, mask: np.ndarray, heaps: np.ndarray) -> None:
        raise NotImplementedError

    def _measure(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray, distances: np.ndarray) -> None:
        raise NotImplementedError

    def search(self, query: np.ndarray, request: Request) -> Found:
        if request.mask is not None and _is_sparse(request.mask):
            return self.search_pairs(query, request, _allowed_pairs(request.mask))
        if self._packed is None:
            self._packed = self.pack()
        heaps = empty_heaps(len(query), request.k, request.limit)
        mask = NO_MASK if request.mask is None else request.mask
        grain = GROUP * (_GRAIN_BYTES // (GROUP * max(self.rows.shape[1], 32) * (self.count + 256 * request.k)) + 1)
        _spread(lambda begin, end: self._scan(query, begin, end, mask, heaps), len(query), grain)
        found = Found(*drain(heaps))
        return self._with_mutual(query, request, found) if request.mutual else found

    def _with_mutual(self, query: np.ndarray, request: Request, found: Found) -> Found:
        """The norms are symmetric, so search backward, from only the train rows that were chosen."""
        owners = np.full(self.count, -1)
        owners[found.indices[found.passes_ratio(request.ratio), 0]] = 0
        if len(chosen := np.flatnonzero(owners == 0)):
            mask = None if request.mask is None else cv2.transpose(request.mask.take(chosen, axis=1))
            backward = type(self)(query, self.norm).search(self.rows[chosen], Request(1, mask=mask))
            owners[chosen] = backward.indices[:, 0]
        return found.with_owners(owners)

    def pair_distances(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        distances = np.empty(len(queries), np.float32)
        grain = _GRAIN_BYTES // 8 // max(self.rows[0].nbytes, 64) + 1
        _spread(lambda a, b: self._measure(query, queries[a:b], trains[a:b], distances[a:b]), len(queries), grain)
        return distances


class BitIndex(ExactIndex):
    def __init__(self, rows: np.ndarray, norm: int) -> None:
        super().__init__(rows, norm)
        self.words = hamming.as_words(rows)

    def pack(self) -> np.ndarray:
        blocks = empty_blocks(self.count, hamming.SWELLING * self.words.shape[1])
        _spread(lambda a, b: hamming.interleave(self.words[a:b], a, blocks), self.count, 4 * _GRAIN_ROWS)
        return blocks

    def _scan(self, query: np.ndarray, begin: int, end: int, mask: np.ndarray, heaps: np.ndarray) -> None:
        words = hamming.as_words(query[begin:end])
        hamming.scan(BIT_NORMS[self.norm], words, begin, self._packed, self.count, mask, heaps)

    def _measure(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray, distances: np.ndarray) -> None:
        hamming.measure_pairs(BIT_NORMS[self.norm], hamming.as_words(query), queries, self.words, trains, distances)


class ValueIndex(ExactIndex):
    def pack(self) -> tuple[Any, ...]:
        width = self.rows.shape[1]
        origin, top = np.zeros(padded(width, bounded.CHUNK), np.float32), bounded.top_code(width)
        grid = origin, bounded.fit_grid(self.rows, top, origin), top
        blocks, squares = empty_blocks(self.count, -(-width // 4)), np.zeros(padded(self.count), np.int32)

        def pack(begin: int, end: int) -> float:
            worst = 0.0
            for start in range(begin, end, _GRAIN_ROWS):
                stop = min(start + _GRAIN_ROWS, end)
                words, squares[start:stop], _, error = self.encode(self.rows[start:stop], grid, False)
                interleave(words, start, blocks)
                worst = max(worst, error)
            return worst

        return grid, blocks, squares, max(_spread(pack, self.count, _GRAIN_ROWS))

    def encode(
        self, rows: np.ndarray, grid: tuple[np.ndarray, float, int], is_query: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        codes = np.empty((len(rows), len(grid[0])), np.uint8)
        squares, errors = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
        worst = bounded.encode(VALUE_NORMS[self.norm], rows, *grid, is_query, codes, squares, errors)
        return codes.view(np.int32), squares, errors, worst

    def _scan(self, query: np.ndarray, begin: int, end: int, mask: np.ndarray, heaps: np.ndarray) -> None:
        grid, blocks, squares, error = self._packed
        norm, codes = VALUE_NORMS[self.norm], self.encode(query[begin:end], grid, True)[:3]
        bounded.scan(norm, query, *codes, begin, self.rows, blocks, squares, error, grid[1], mask, heaps)

    def _measure(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray, distances: np.ndarray) -> None:
        bounded.measure_pairs(VALUE_NORMS[self.norm], query, queries, self.rows, trains, distances)


def _is_sparse(mask: np.ndarray) -> bool:
    """Whether measuring the allowed pairs one by one beats scanning them all."""
    sample = mask[:: len(mask) // 32 + 1]
    return int(np.count_nonzero(sample)) < _SPARSE * sample.size


def _allowed_pairs(mask: np.ndarray) -> Iterator[Pairs]:
    step = _MASK_BATCH // mask.shape[1] + 1
    for start in range(0, len(mask), step):
        queries, trains = np.divmod(np.flatnonzero(mask[start : start + step] != 0), mask.shape[1])
        yield queries + start, trains


def _spread(task: Callable[[int, int], Any], count: int, grain: int) -> list[Any]:
    """`parallel_ranges`, without its few microseconds where there is one range."""
    return [task(0, count)] if count <= grain else parallel_ranges(task, count, grain)
