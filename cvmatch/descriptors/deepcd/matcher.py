"""Matching by the product of DeepCD's leading and complementary distances."""

from typing import Any

import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.arrays import Array, is_tensor
from cvmatch.core.checks import as_flag, as_int, for_kernels
from cvmatch.descriptors.deepcd.features import as_fused_rows
from cvmatch.descriptors.deepcd.search import FusedIndex, split
from cvmatch.gpu.devices import as_device
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.search import MAX_SHORTLIST, Found, Index, Request


class DeepCDMatcher(DescriptorMatcher):
    """For DeepCD's "real" and "binary" rows.

    With h differing complementary bits, the distance is (L2² (h + 1))^¼, or (leading bits (h + 1))^½ for binary rows.
    The search is exact, unless `shortlist` limits it to that many rows, the nearest by their complementary bits.
    """

    _relearn = 1 << 18

    def __init__(self, crossCheck: bool = False, shortlist: int | None = None, *, device: Any = "cpu") -> None:
        self._device = as_device(device)
        self._cross_check = as_flag(crossCheck, "crossCheck")
        self._shortlist = None if shortlist is None else as_int(shortlist, "shortlist", 1, MAX_SHORTLIST)

    def _settings(self) -> dict[str, Setting]:
        return {"crossCheck": self._cross_check, "shortlist": self._shortlist}

    def _as_rows(self, value: Any, name: str) -> Array:
        rows = as_fused_rows(value, name)
        return rows if is_tensor(rows) else for_kernels(rows)

    def _encode(self, rows: np.ndarray) -> np.ndarray:
        return rows.view(np.uint8)

    def _learn(self, rows: np.ndarray) -> Index:
        exact = FusedIndex(self._encode(rows))
        return exact if self._shortlist is None else _Shortlisted(exact, self._shortlist)

    def _learn_tensor(self, rows: Any) -> Index:
        from cvmatch.descriptors.deepcd.device import COMPLEMENTARY, FusedTable
        from cvmatch.gpu.norms import BitTable
        from cvmatch.matching.device import DeviceIndex, ShortlistIndex

        if self._shortlist is None:
            return DeviceIndex(FusedTable(rows))
        return ShortlistIndex(FusedTable(rows), BitTable, COMPLEMENTARY, self._shortlist)


class _Shortlisted(Index):
    def __init__(self, exact: FusedIndex, length: int) -> None:
        self.count, self._exact, self._length = exact.count, exact, length

    def search(self, query: np.ndarray, request: Request) -> Found:
        wanted = Request(min(max(self._length, request.k), self.count), mask=request.mask)
        return self.rerank(query, request, self._exact.complementary.search(split(query)[1], wanted).indices)

    def pair_distances(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        return self._exact.pair_distances(query, queries, trains)
