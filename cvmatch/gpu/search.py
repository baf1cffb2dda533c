"""Exact nearest neighbours on a device, in bounded memory.

A table estimates a tile of distances with one matrix product, and says how wrong it can be. Only the few pairs that
might be among a query's k nearest are then measured exactly. As on the CPU, a neighbour is one int64 key, the bits of
its float32 distance above its index, so ties go to the lowest index in any order of arrival.
"""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from cvmatch.core.arrays import joined
from cvmatch.gpu import tensors

GROUP = 32  # the most scores that one minimum stands for while candidates are sought
TILE = {"cuda": 1 << 27, "cpu": 1 << 22}  # float32 values of working memory
_FARTHEST = torch.finfo(torch.float32).max
_NOBODY = 0x7F800000 << 32  # at an infinite distance
_FEW = 2  # neighbours that are quicker to pick one by one than by sorting

Pairs = tuple[Tensor, Tensor]  # int64 query indices, and the train index of each


class Formula(NamedTuple):
    """`Table.measure` in the terms of the fused kernel.

    Sum the squared or absolute gaps between `rows`, or without them take `gain * score + offset`. Multiply by one more
    than the number of `bits` that differ, take `roots` square roots, and divide.
    """

    rows: tuple[Tensor, Tensor] | None = None  # the queries', and the train rows'
    absolute: bool = False
    gain: float = 1.0
    offset: float = 0.0
    bits: tuple[Tensor, Tensor] | None = None
    roots: int = 0
    divisor: float = 1.0


class Estimate(NamedTuple):
    """If k rows score at most s, none above `growth * s + margin + share * squares` is as near as the kth nearest."""

    scores: Tensor  # float32, contiguous, a row a query and a column a row of `padded`; infinite if it cannot match
    formula: Formula
    growth: float = 1.0
    margin: float = 0.0
    share: float = 0.0
    squares: Tensor | None = None  # one for each query


class Table:
    """Train rows on a device, at least one, that never change. Queries are rows of the same kind."""

    cost = 1  # values of working memory that `estimate` takes for a pair

    def __init__(self, rows: Tensor) -> None:
        self.rows, self.count = rows, len(rows)

    def estimate(self, query: Tensor) -> Estimate:
        raise NotImplementedError

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        """The float32 distance from each `query[queries[i]]` to train row `trains[i]`."""
        raise NotImplementedError

    def backward(self, query: Tensor, trains: Tensor) -> tuple["Table", Tensor]:
        """A table of the queries, and these train rows as its queries. This one suits a symmetric distance."""
        return type(self)(query), self.rows[trains]

    @property
    def pair_cost(self) -> int:
        """Values of working memory that `measure` takes for a pair."""
        return 4 * self.rows.shape[1] + 32


def padded(rows: Tensor, width: int, dtype: torch.dtype = torch.float16) -> Tensor:
    """Zeros to hold a table's codes: whole groups of rows, as wide as matrix units like them."""
    return rows.new_zeros((len(rows) + -len(rows) % GROUP, width + -width % 8), dtype=dtype)


def nearest(
    table: Table, query: Tensor, k: int, mask: Tensor | None = None, limit: float = math.inf
) -> tuple[Tensor, Tensor]:
    """Indices and distances, as `unpack` gives them. Zero in the mask forbids a pair."""
    group = min(GROUP, 1 << max(table.count // (4 * k), 1).bit_length() - 1)
    values = (table.count + GROUP) * (table.cost + 4 // group) + 4 * query.shape[1]
    step = max(TILE[query.device.type] // values, 1)
    step -= step % 64 if step > 64 else 0
    if len(query) > step:
        some = [slice(start, start + step) for start in range(0, len(query), step)]
        tiles = [nearest(table, query[rows], k, None if mask is None else mask[rows], limit) for rows in some]
        return torch.cat([indices for indices, _ in tiles]), torch.cat([distances for _, distances in tiles])
    if (kernels := tensors.fused_kernels(query.device)) and k <= kernels.MAX_K:
        return kernels.select(table.estimate(query), table.count, k, mask, min(limit, _FARTHEST))
    picks = (
        pick(queries, as_keys(table.measure(query, queries, trains), trains), len(query), k)
        for queries, trains in _batches(table, _candidates(table, query, k, mask, group))
    )
    return unpack(reduce(_merge, picks), limit)


def measure_pairs(table: Table, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
    return joined([table.measure(query, *pairs) for pairs in _batches(table, [(queries, trains)])])


def as_keys(distances: Tensor, indices: Tensor) -> Tensor:
    return torch.add(indices, distances.nan_to_num(math.inf, math.inf).view(torch.int32), alpha=1 << 32)


def unpack(keys: Tensor, limit: float = math.inf) -> tuple[Tensor, Tensor]:
    """Indices and distances, with -1 and infinity where there is no neighbour within `limit`."""
    distances = (keys >> 32).int().view(torch.float32)
    missing = distances > min(limit, _FARTHEST)
    return (keys & 0xFFFFFFFF).masked_fill_(missing, -1), distances.masked_fill_(missing, math.inf)


def pick(owners: Tensor, keys: Tensor, count: int, k: int) -> Tensor:
    """The k least keys of each of `count` owners, ascending."""
    if k <= _FEW:
        best = keys.new_full((k, count), _NOBODY)
        for rank in range(k):
            if rank:
                keys = keys.masked_fill(keys == best[rank - 1][owners], _NOBODY)
            best[rank].scatter_reduce_(0, owners, keys, "amin")
        return best.T.contiguous()
    keys, order = keys.sort()
    owners, order = owners[order].sort(stable=True)
    ranks = torch.arange(len(keys), device=keys.device) - torch.searchsorted(owners, owners)
    best = keys.new_full((count, k + 1), _NOBODY)
    best[owners, ranks.clamp_max_(k)] = keys[order]
    return best[:, :k].contiguous()


def _merge(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([first, second], 1).sort(1).values[:, : first.shape[1]]


def _candidates(table: Table, query: Tensor, k: int, mask: Tensor | None, group: int) -> Iterator[Pairs]:
    """The tile is read once, for the minimum of each group; only the few groups that hold a candidate are opened."""
    scores, _, growth, margin, share, squares = table.estimate(query)
    if scores.shape[1] > table.count:
        scores[:, table.count :].fill_(math.inf)
    if mask is not None:
        scores[:, : table.count].masked_fill_(mask == 0, math.inf)
    groups = scores.view(len(query), group, -1)
    minima = groups.amin(1)
    ceilings = _kth_least(minima, k).mul_(growth).add_(margin if squares is None else squares * share + margin)
    ceilings = ceilings.clamp_max_(_FARTHEST)[:, None]
    for hits in (minima <= ceilings).nonzero().split(TILE[query.device.type] // (16 * group) + 1):
        queries, columns = hits.unbind(1)
        opened, members = (groups[queries, :, columns] <= ceilings[queries]).nonzero().unbind(1)
        queries, columns = hits[opened].unbind(1)
        yield queries, columns.add(members, alpha=groups.shape[2])


def _kth_least(values: Tensor, k: int) -> Tensor:
    if k > _FEW:
        return values.topk(k, 1, largest=False, sorted=False).values.amax(1)
    for _ in range(k - 1):
        values = values.scatter(1, values.argmin(1, keepdim=True), math.inf)
    return values.amin(1)


def _batches(table: Table, listed: Iterable[Pairs]) -> Iterator[Pairs]:
    size = TILE[table.rows.device.type] // table.pair_cost + 1
    for queries, trains in listed:
        yield from zip(queries.split(size), trains.split(size), strict=True)
