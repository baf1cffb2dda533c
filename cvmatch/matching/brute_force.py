"""cv2.BFMatcher's answers, sooner."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from cvmatch.core.arrays import Array
from cvmatch.core.checks import as_flag
from cvmatch.core.errors import error
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device
from cvmatch.gpu.devices import as_backend
from cvmatch.matching.arguments import plain_rows
from cvmatch.matching.exact import BIT_NORMS, VALUE_NORMS, exact_index
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.search import Index
from cvmatch.matching.small import Neighbours, small_search

MAX_WIDTH = 1 << 20


class BFMatcher(DescriptorMatcher):
    """Exact nearest neighbours, in place of cv2.BFMatcher or cv2.FlannBasedMatcher.

    Args:
        normType: cv2.NORM_L1, NORM_L2, NORM_L2SQR, NORM_HAMMING or NORM_HAMMING2. The Hamming norms take uint8, and the
            others floats too, of any width. Without one, floats get NORM_L2; uint8 descriptors may be bits or numbers,
            so they are refused.
        crossCheck: Match only mutual nearest neighbours, in every method but `radiusMatch`. It needs k=1.
        device: Where to search: "cpu" or "cuda".

    Example:
        pairs, distances = cvmatch.BFMatcher.create(cv2.NORM_HAMMING).matchArrays(descriptors1, descriptors2)
    """

    _relearn = 1 << 18

    def __init__(self, normType: int | None = None, crossCheck: bool = False, *, device: Device = "cpu") -> None:
        if normType is not None and not (
            isinstance(normType, int | np.integer) and normType in VALUE_NORMS | BIT_NORMS
        ):
            raise error(
                f"normType must be cv2.NORM_L1, NORM_L2, NORM_L2SQR, NORM_HAMMING or NORM_HAMMING2, not {normType!r}"
            )
        self._norm = None if normType is None else int(normType)
        self._cross_check = as_flag(crossCheck, "crossCheck")
        self._backend = as_backend(device)
        self._index: Callable[[Array, int], Index] = exact_index
        if self._backend.uses_torch:
            from cvmatch.matching.device import exact_index as on_device

            self._index = on_device

    def _settings(self) -> Settings:
        return {"normType": self._norm, "crossCheck": self._cross_check}

    def _as_rows(self, value: Any, name: str) -> Array:
        rows = plain_rows(value, name)
        if rows.itemsize > 1:
            if self._norm in BIT_NORMS:
                raise error(f"{name} is float32 but the Hamming norms compare uint8; use cv2.NORM_L2 for float rows")
        elif self._norm is None:
            raise error(f"{name} is uint8, so give normType: cv2.NORM_HAMMING for bits or cv2.NORM_L2 for numbers")
        if rows.shape[1] > MAX_WIDTH:
            raise error(f"{name} has rows of {rows.shape[1]:,} values; the limit is {MAX_WIDTH:,}")
        return rows

    def _small(self, query: Any, train: Any, k: Any) -> Neighbours | None:
        if self._cross_check or self._backend.uses_torch:
            return None
        return small_search(query, train, self._norm or cv2.NORM_L2, k)

    def _learn(self, rows: Array) -> Index:
        return self._index(rows, self._norm or cv2.NORM_L2)
