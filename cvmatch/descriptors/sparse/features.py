"""Patches as sparse codes over an over-complete dictionary (after Pemasiri, Nguyen, Sridharan and Fookes 2018)."""

import os
from typing import Any

import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.files import StrPath
from cvmatch.descriptors.sparse.runtime import encoder_of, find_sparse_model
from cvmatch.patches.frontend import Feature2D


class SparseCode(Feature2D):
    """Float32 rows with a value for each atom, most of them zero. Match them with SparseCodeMatcher.

    `model` is a file from `cvmatch train sparse`, to use in place of the shipped dictionary.
    """

    _batch = 64
    _never_waits = False

    def __init__(
        self,
        nfeatures: int = 1000,
        model: StrPath | None = None,
        *,
        spread: bool = False,
        detector: Any = None,
        scaleFactor: float | None = None,
        device: Any = "cpu",
    ) -> None:
        super().__init__(nfeatures, spread=spread, detector=detector, scaleFactor=scaleFactor, device=device)
        self._model = find_sparse_model(model)
        self._path = None if model is None else os.fspath(model)
        self._side, self._window, self._width = (
            self._model.shape.side,
            self._model.shape.window,
            self._model.shape.atoms,
        )

    def _rows(self, patches: np.ndarray) -> np.ndarray:
        return encoder_of(self._model)(patches)

    def _tensor_rows(self, patches: Any) -> Any:
        from cvmatch.descriptors.sparse.device import sparse_codes

        return sparse_codes(self._model, patches)

    def _settings(self) -> dict[str, Setting]:
        return super()._settings() | {"model": self._path}
