"""Matching by the product of DeepCD's leading and complementary distances."""

from collections.abc import Callable
from typing import Any

from cvmatch.core.arrays import Array, contiguous, is_tensor, namespace
from cvmatch.core.checks import as_flag, as_int, for_kernels
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device
from cvmatch.descriptors.deepcd.features import CODE_BYTES, as_fused_rows
from cvmatch.descriptors.deepcd.search import fused_indexes
from cvmatch.gpu.devices import as_backend
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.search import Index
from cvmatch.matching.shortlist import MAX_SHORTLIST, Shortlisted


class DeepCDMatcher(DescriptorMatcher):
    """Matches DeepCD's "real" and "binary" descriptors by the product of their two parts' distances.

    With h differing complementary bits, the distance is (L2² (h + 1))^¼, or (leading bits (h + 1))^½ for binary ones.

    Args:
        crossCheck: Match only mutual nearest neighbours.
        shortlist: Measure only this many candidates a query, the nearest by complementary bits. None is exact.
            It is at least k, and `crossCheck` then compares the listed pairs alone.
        device: Where to search: "cpu" or "cuda".
    """

    _relearn = 1 << 18

    def __init__(self, crossCheck: bool = False, shortlist: int | None = None, *, device: Device = "cpu") -> None:
        self._cross_check = as_flag(crossCheck, "crossCheck")
        self._shortlist = None if shortlist is None else as_int(shortlist, "shortlist", 1, MAX_SHORTLIST)
        self._backend = as_backend(device)
        self._indexes: Callable[[Array], tuple[Index, Index]] = fused_indexes
        if self._backend.uses_torch:
            from cvmatch.descriptors.deepcd.device import fused_indexes as on_device

            self._indexes = on_device

    def _settings(self) -> Settings:
        return {"crossCheck": self._cross_check, "shortlist": self._shortlist}

    def _as_rows(self, value: Any, name: str) -> Array:
        rows = as_fused_rows(value, name)
        return rows if is_tensor(rows) else for_kernels(rows)

    def _encode(self, rows: Array) -> Array:
        return rows.view(namespace(rows).uint8)

    def _learn(self, rows: Array) -> Index:
        fused, complementary = self._indexes(self._encode(rows))
        return fused if self._shortlist is None else Shortlisted(fused, complementary, _complementary, self._shortlist)


def _complementary(rows: Array) -> Array:
    return contiguous(rows[:, -CODE_BYTES:])
