"""What a matcher supplies: an index of train rows that can be searched. Results are arrays, or tensors on a device."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvmatch.core.arrays import Array, is_tensor, like, namespace, positions, stable_order
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.matching.selection import (
    NO_MASK,
    claim_columns,
    collect_pairs,
    collect_tile,
    drain,
    empty_heaps,
    padded,
)

Query = Any  # encoded query rows: anything with len() that takes a slice or an index array
Pairs = tuple[np.ndarray, np.ndarray]  # int64 query indices, ascending, and the train index of each


class Request(NamedTuple):
    k: int  # at least 1
    limit: float = math.inf  # the greatest distance wanted
    mask: Array | None = None  # contiguous uint8, queries x train rows; zero forbids a pair
    mutual: bool = False  # whether to fill Found.mutual
    ratio: float | None = None  # a hint: Found.mutual will not be read where `passes_ratio` is false


class Found(NamedTuple):
    indices: Array  # int64, queries x k, nearest first and then lowest index; -1 where there is no neighbour
    distances: Array  # float32, the same shape; infinite where there is no neighbour
    mutual: Array | None = None  # per query: is it, in turn, the nearest allowed query of its nearest row?

    @classmethod
    def nothing(cls, count: int, k: int) -> "Found":
        return cls(np.full((count, k), -1), np.full((count, k), np.inf, np.float32), np.zeros(count, bool))

    def like(self, other: Any) -> "Found":
        """As tensors on the device of `other` if that is a tensor, and otherwise as NumPy arrays."""
        if not (is_tensor(other) or is_tensor(self.indices)):
            return self
        return Found(*(like(column, other) for column in self if column is not None))

    def passes_ratio(self, ratio: float | None) -> Array:
        """Which queries have a neighbour that is nearer than `ratio` times the next one, if there is a next."""
        if ratio is None or self.distances.shape[1] < 2:
            return self.indices[:, 0] >= 0
        xp = namespace(self.distances)
        return self.distances[:, 0] < xp.asarray(self.distances[:, 1], dtype=xp.float64) * ratio

    def with_owners(self, owners: Array) -> "Found":
        """Fill `mutual` from each train row's nearest query."""
        nearest = self.indices[:, 0]
        return self._replace(mutual=(nearest >= 0) & (owners[nearest] == positions(nearest)))


class Index:
    """`count` train rows, at least one, that never change. Threads share it.

    A subclass supplies `fill`, and overrides `search` or `pair_distances` where it knows a quicker way.
    Distances are not negative (rounding below zero counts as zero); NaN and infinity never match.
    """

    count: int
    tile_shape = (64, 1024)  # the most queries and train rows that `fill` gets; the second is a multiple of 64

    def fill(self, query: Query, start: int, stop: int, tile: np.ndarray) -> None:
        """Set `tile[i, j]` to the distance from `query[i]` to train row `start + j`, on the calling thread.

        The tile is contiguous float32 with a row a query. `start` and the tile's width are multiples of 64;
        the columns past `stop` may hold anything.
        """
        raise NotImplementedError

    def search(self, query: Query, request: Request) -> Found:
        """The nearest train rows of one query or more."""
        height, width = self.tile_shape
        heaps = empty_heaps(len(query), request.k, request.limit)
        mask = NO_MASK if request.mask is None else request.mask

        def scan(begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
            buffer, columns = np.empty(height * width, np.float32), np.empty(width, np.int64)
            nearest = np.full(padded(self.count) if request.mutual else 0, np.inf, np.float32)
            owners = np.zeros(len(nearest), np.int32)
            for first in range(0, self.count, width):
                count = min(width, self.count - first)
                for start in range(begin, end, height):
                    rows = min(height, end - start)
                    tile = buffer[: rows * padded(count)].reshape(rows, -1)
                    self.fill(query[start : start + rows], first, first + count, tile)
                    collect_tile(tile, count, start, first, mask, heaps, columns)
                    if request.mutual:
                        claim_columns(tile, start, first, nearest, owners)
            return nearest, owners

        (nearest, owners), *later = parallel_ranges(scan, len(query), height)
        found = Found(*drain(heaps))
        if not request.mutual:
            return found
        for distances, rivals in later:
            owners, nearest = np.where(distances < nearest, rivals, owners), np.minimum(distances, nearest)
        return found.with_owners(owners)

    def pair_distances(self, query: Query, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        """The float32 distance from each `query[queries[i]]` to train row `trains[i]`; `queries` ascends."""
        height, width = self.tile_shape
        distances = np.empty(len(queries), np.float32)
        tiles = queries // height * self.count + trains // width
        order = np.argsort(tiles, kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(order) else ():
            start, first = int(queries[pairs[0]]) // height * height, int(trains[pairs[0]]) // width * width
            rows, stop = query[start : start + height], min(first + width, self.count)
            tile = np.empty((len(rows), padded(stop - first)), np.float32)
            self.fill(rows, first, stop, tile)
            distances[pairs] = tile[queries[pairs] - start, trains[pairs] - first]
        return distances

    def search_pairs(self, query: Query, request: Request, batches: Iterable[Pairs]) -> Found:
        """`search` among listed pairs alone, none listed twice. The request's mask is not applied."""
        heaps, owners = empty_heaps(len(query), request.k, request.limit), empty_heaps(self.count, 1, math.inf)
        for queries, trains in batches:
            collect_pairs(queries, trains, self.pair_distances(query, queries, trains), heaps, owners)
        return Found(*drain(heaps)).with_owners(drain(owners)[0][:, 0])

    def rerank(self, query: Query, request: Request, shortlist: Array) -> Found:
        """`search` within the `indices` that a cheaper index found for the same queries and mask."""
        listed = shortlist >= 0
        return self.search_pairs(query, request, [(np.repeat(np.arange(len(query)), listed.sum(1)), shortlist[listed])])


class Chain(Index):
    """Indexes laid end to end, so that adding rows leaves alone what has been learned."""

    def __init__(self, parts: Sequence[Index]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(part.count for part in parts)]).tolist()
        self.count = self.starts.pop()

    def search(self, query: Query, request: Request) -> Found:
        best, xp = Found.nothing(len(query), request.k).like(query), namespace(query)
        rows = positions(best.indices)[:, None]
        for start, part in zip(self.starts, self.parts, strict=True):
            mask = None if request.mask is None else request.mask[:, start : start + part.count]
            mask = np.ascontiguousarray(mask) if isinstance(mask, np.ndarray) else mask
            found = part.search(query, request._replace(k=min(request.k, part.count), mask=mask))
            distances = xp.hstack([best.distances, found.distances])
            order = stable_order(distances)[:, : request.k]
            indices = xp.hstack([best.indices, found.indices + start])
            mutual = None
            if found.mutual is not None and best.mutual is not None:
                mutual = xp.where(order[:, 0] == 0, best.mutual, found.mutual)
            best = Found(indices[rows, order], distances[rows, order], mutual)
        return best

    def pair_distances(self, query: Query, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        distances = np.empty(len(queries), np.float32)
        for start, part in zip(self.starts, self.parts, strict=True):
            if len(inside := np.flatnonzero((trains >= start) & (trains < start + part.count))):
                distances[inside] = part.pair_distances(query, queries[inside], trains[inside] - start)
        return distances
