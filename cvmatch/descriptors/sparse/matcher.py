"""Matching sparse codes: a cheap distance draws a shortlist, and a network judges each pair on it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import Self

from cvmatch.core.arrays import Array, contiguous, type_name
from cvmatch.core.checks import as_flag, as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device
from cvmatch.descriptors.sparse import search
from cvmatch.descriptors.sparse.model import with_embedded
from cvmatch.descriptors.sparse.runtime import find_sparse_model
from cvmatch.gpu.devices import as_backend
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.search import Index
from cvmatch.matching.shortlist import MAX_SHORTLIST, Shortlisted


class SparseCodeMatcher(DescriptorMatcher):
    """Matches SparseCode's descriptors by a learned distance.

    Args:
        crossCheck: Match only mutual nearest neighbours.
        model: The file that the SparseCode was given, if any.
        shortlist: How many of each query's likeliest candidates the network judges, or k if that is more.
        device: Where to search: "cpu" or "cuda".
    """

    _prepare: Callable[..., Array]
    _indexes: Callable[..., tuple[Index, Index]]

    def __init__(
        self, crossCheck: bool = False, model: StrPath | None = None, shortlist: int = 16, *, device: Device = "cpu"
    ) -> None:
        self._cross_check = as_flag(crossCheck, "crossCheck")
        self._shortlist = as_int(shortlist, "shortlist", 1, MAX_SHORTLIST)
        self._model = find_sparse_model(model)
        self._backend = as_backend(device)
        self._prepare, self._indexes = search.prepare, search.judged_indexes
        if self._backend.uses_torch:
            from cvmatch.descriptors.sparse.device import judged_indexes, prepare

            self._prepare, self._indexes = prepare, judged_indexes

    def _as_rows(self, value: Any, name: str) -> Array:
        rows, atoms = super()._as_rows(value, name), self._model.shape.atoms
        if type_name(rows) != "float32" or rows.shape[1] != atoms:
            raise error(
                f"{name} has rows of {rows.shape[1]} {type_name(rows)}, and this matcher's model has {atoms} atoms; "
                "pass the float32 rows of a SparseCode with the same model"
            )
        return rows

    def _encode(self, rows: Array) -> Array:
        return self._prepare(self._model, rows)

    def _learn(self, rows: Array) -> Index:
        projections = partial(_projections, self._model.shape.projection)
        prepared = self._encode(rows)
        return Shortlisted(*self._indexes(self._model, prepared, projections(prepared)), projections, self._shortlist)

    def _settings(self) -> Settings:
        return {"crossCheck": self._cross_check, "model": self._model.path, "shortlist": self._shortlist}

    def _contents(self) -> dict[str, np.ndarray]:
        return super()._contents() | self._model.to_arrays()

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        return super()._restore(with_embedded(settings, contents), contents)


def _projections(width: int, prepared: Array) -> Array:
    return contiguous(prepared[:, :width])
