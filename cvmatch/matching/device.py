"""Indexes whose rows and results are on a torch device. Only matchers that were given one import this."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cvmatch.core.arrays import on_host
from cvmatch.gpu.norms import TABLES
from cvmatch.gpu.search import Table, as_keys, measure_pairs, nearest, pick, unpack
from cvmatch.gpu.tensors import upload, without_autocast
from cvmatch.matching.search import Found, Index, Request


class DeviceIndex(Index):
    """The exact search of a table. Guided matching lists its pairs and picks among them on the CPU."""

    def __init__(self, table: Table) -> None:
        self.table, self.count, self.device = table, table.count, table.rows.device

    def search(self, query: Tensor, request: Request) -> Found:
        mask: Any = None if request.mask is None else upload(request.mask, self.device)
        with without_autocast(self.device):
            return self._search(query, request._replace(mask=mask))

    def pair_distances(self, query: Tensor, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        listed = (upload(indices, self.device) for indices in (queries, trains))
        with without_autocast(self.device):
            return on_host(measure_pairs(self.table, query, *listed))

    def rerank(self, query: Tensor, request: Request, shortlist: Tensor) -> Found:
        queries, places = torch.where(shortlist >= 0)
        trains = shortlist[queries, places]
        with without_autocast(self.device):
            distances = measure_pairs(self.table, query, queries, trains)
        found = Found(*unpack(pick(queries, as_keys(distances, trains), len(query), request.k), request.limit))
        if not request.mutual:
            return found
        return found.with_owners(unpack(pick(trains, as_keys(distances, queries), self.count, 1))[0][:, 0])

    def _search(self, query: Tensor, request: Request) -> Found:
        found = Found(*nearest(self.table, query, request.k, request.mask, request.limit))
        if not request.mutual:
            return found
        # Search backward from each query's choice, or from every train row if they are fewer. Listing each chosen row
        # just once would mean waiting for the device.
        chosen, numbers = found.indices[:, 0], torch.arange(len(query), device=self.device)
        trains = chosen if len(query) <= self.count else numbers[: self.count]
        mask = None if request.mask is None else request.mask[:, trains].T
        owners = nearest(*self.table.backward(query, trains), 1, mask)[0][:, 0]
        owners = owners if trains is chosen else owners[chosen]
        return found._replace(mutual=(owners == numbers) & (chosen >= 0))


def exact_index(rows: Tensor, norm: int) -> Index:
    """The twin of matching/exact.py's."""
    return DeviceIndex(TABLES[norm](rows))
