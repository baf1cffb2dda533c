"""Searching by a cheap distance first, and measuring only what it finds by the dear one."""

from collections.abc import Callable

import numpy as np

from cvmatch.matching.search import Found, Index, Query, Request

MAX_SHORTLIST = 4096  # rows a query


class Shortlisted(Index):
    """`fine` measures each query's `length` nearest rows in `coarse`, which is asked with `part` of the query."""

    def __init__(self, fine: Index, coarse: Index, part: Callable[[Query], Query], length: int) -> None:
        self.count, self._fine, self._coarse, self._part, self._length = fine.count, fine, coarse, part, length

    def search(self, query: Query, request: Request) -> Found:
        wanted = Request(min(max(self._length, request.k), self.count), mask=request.mask)
        return self._fine.rerank(query, request, self._coarse.search(self._part(query), wanted).indices)

    def pair_distances(self, query: Query, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        return self._fine.pair_distances(query, queries, trains)
