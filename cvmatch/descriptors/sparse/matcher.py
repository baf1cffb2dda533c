"""Matching sparse codes: a cheap distance draws a shortlist, and a network judges each pair on it."""

import os
from typing import Any

import cv2
import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.arrays import Array, type_name
from cvmatch.core.checks import as_flag, as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.descriptors.sparse.runtime import Judge, find_sparse_model, judge_of
from cvmatch.gpu.devices import as_device
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.exact import exact_index
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.search import MAX_SHORTLIST, Found, Index, Request

_BATCH = 256  # rows or pairs that a thread takes at a time; their hidden layers stay in its cache


class SparseCodeMatcher(DescriptorMatcher):
    """For SparseCode's rows; give both the same `model`. The network judges each query's `shortlist` likeliest rows."""

    def __init__(
        self, crossCheck: bool = False, model: StrPath | None = None, shortlist: int = 16, *, device: Any = "cpu"
    ) -> None:
        self._cross_check = as_flag(crossCheck, "crossCheck")
        self._shortlist = as_int(shortlist, "shortlist", 1, MAX_SHORTLIST)
        self._model = find_sparse_model(model)
        self._path = None if model is None else os.fspath(model)
        self._device = as_device(device)

    def _as_rows(self, value: Any, name: str) -> Array:
        rows, atoms = super()._as_rows(value, name), self._model.shape.atoms
        if type_name(rows) != "float32" or rows.shape[1] != atoms:
            raise error(
                f"{name} has rows of {rows.shape[1]} {type_name(rows)}, and this matcher's model has {atoms} atoms; "
                "pass the float32 rows of a SparseCode with the same model"
            )
        return rows

    def _encode(self, rows: np.ndarray) -> np.ndarray:
        batches = [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]
        return np.concatenate(parallel_map(judge_of(self._model).prepare, batches))

    def _learn(self, rows: np.ndarray) -> Index:
        return _JudgedIndex(judge_of(self._model), self._encode(rows), self._shortlist)

    def _encode_tensor(self, rows: Any) -> Any:
        from cvmatch.descriptors.sparse.device import project

        return project(self._model, rows)

    def _learn_tensor(self, rows: Any) -> Index:
        from cvmatch.descriptors.sparse.device import JudgedTable
        from cvmatch.gpu.norms import EuclideanTable
        from cvmatch.matching.device import ShortlistIndex

        table = JudgedTable(self._model, self._encode_tensor(rows))
        return ShortlistIndex(table, EuclideanTable, slice(None), self._shortlist)

    def _settings(self) -> dict[str, Setting]:
        return {"crossCheck": self._cross_check, "model": self._path, "shortlist": self._shortlist}


class _JudgedIndex(Index):
    def __init__(self, judge: Judge, prepared: np.ndarray, shortlist: int) -> None:
        self.count, self._judge, self._prepared, self._shortlist = len(prepared), judge, prepared, shortlist
        self._coarse = exact_index(self._projections(prepared), cv2.NORM_L2)

    def search(self, query: np.ndarray, request: Request) -> Found:
        length = min(max(self._shortlist, request.k), self.count)
        listed = self._coarse.search(self._projections(query), Request(length, mask=request.mask))
        return self.rerank(query, request, listed.indices)

    def pair_distances(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        distances = np.empty(len(queries), np.float32)

        def fill(start: int) -> None:
            batch = slice(start, start + _BATCH)
            distances[batch] = self._judge(query, self._prepared, queries[batch], trains[batch])

        parallel_map(fill, range(0, len(queries), _BATCH))
        return distances

    def _projections(self, prepared: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(prepared[:, : self._judge.width])
