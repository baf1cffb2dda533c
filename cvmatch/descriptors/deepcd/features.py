"""DeepCD (Yang, Hsu, Lin and Chuang 2017): a leading descriptor, and bits trained to mend its mistakes."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.arrays import Array, is_tensor, namespace, type_name
from cvmatch.core.checks import as_choice
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.nets.architecture import BITS, LEADING
from cvmatch.nets.runtime import find_model, run_model
from cvmatch.patches.frontend import Feature2D

CODE_BYTES = BITS // 8
# OpenCV refuses records, so no stock matcher can take the bits for numbers or the numbers for bits.
REAL = np.dtype([("leading", np.float32, LEADING), ("complementary", np.uint8, CODE_BYTES)])
_ROWS = {"binary": (np.uint8, 2 * CODE_BYTES), "compact": (np.uint8, CODE_BYTES), "real": (REAL, 1)}


class DeepCD(Feature2D):
    """Rows in one of three modes.

    "binary" is 256 leading and then 256 complementary bits, and "compact" the leading bits alone; both are for
    NORM_HAMMING. "real" is one record a row, of 128 float32 and the complementary bits, for DeepCDMatcher.
    `model` is "deepcd", the shipped one, or a file from `cvmatch train deepcd`.
    """

    def __init__(
        self,
        nfeatures: int = 1000,
        mode: str = "binary",
        *,
        model: StrPath = "deepcd",
        spread: bool = False,
        detector: Any = None,
        scaleFactor: float | None = None,
        device: Any = "cpu",
    ) -> None:
        super().__init__(nfeatures, spread=spread, detector=detector, scaleFactor=scaleFactor, device=device)
        self._mode = as_choice(mode, "mode", _ROWS)
        self._network = find_model(model, "deepcd", ("deepcd",))
        self._model = os.fspath(model)
        self._side, self._window = self._network.architecture.side, self._network.architecture.window
        self._dtype, self._width = _ROWS[self._mode]

    @staticmethod
    def split(descriptors: Any) -> tuple[Array, Array]:
        """Views of the leading and the complementary part of "real" or "binary" rows."""
        rows = as_fused_rows(descriptors, "descriptors")
        if rows.shape[1] == 1:
            return rows["leading"][:, 0], rows["complementary"][:, 0]
        return rows[:, :CODE_BYTES], rows[:, CODE_BYTES:]

    def descriptorType(self) -> int:
        self._refuse_real("type")
        return super().descriptorType()

    def defaultNorm(self) -> int:
        self._refuse_real("norm")
        return super().defaultNorm()

    def _refuse_real(self, what: str) -> None:
        if self._mode == "real":
            raise error(f'rows of mode="real" have no OpenCV {what}; match them with cvmatch.DeepCDMatcher')

    def _rows(self, patches: np.ndarray) -> np.ndarray:
        return encode(self._mode, *run_model(self._network, patches))

    def _tensor_rows(self, patches: Any) -> Any:
        from cvmatch.gpu.tensors import pack_signs
        from cvmatch.nets.networks import run_network

        return _row_bytes(self._mode, pack_signs, *run_network(self._network, patches))

    def _settings(self) -> dict[str, Setting]:
        return super()._settings() | {"mode": self._mode, "model": self._model}


def encode(mode: str, leading: np.ndarray, leading_bits: np.ndarray, complementary_bits: np.ndarray) -> np.ndarray:
    """Rows from the network's outputs."""
    rows = _row_bytes(mode, lambda values: np.packbits(values > 0, axis=1), leading, leading_bits, complementary_bits)
    return rows.view(_ROWS[mode][0])


def _row_bytes(mode: str, pack: Callable[[Array], Array], leading: Array, leading_bits: Array, others: Array) -> Array:
    if mode == "compact":
        return pack(leading_bits)
    xp = namespace(leading)
    return xp.hstack([pack(leading_bits) if mode == "binary" else leading.view(xp.uint8), pack(others)])


def as_fused_rows(value: Any, name: str) -> Array:
    """N x 1 records or N x 64 uint8, which may be a tensor."""
    try:
        rows = value if is_tensor(value) else np.asarray(value)
    except ValueError as cause:
        raise error(f"{name} is not an array: {cause}") from None
    if not is_tensor(rows) and rows.dtype == REAL and rows.shape[1:] in ((), (1,)):
        return rows.reshape(-1, 1)
    if type_name(rows) == "uint8" and rows.shape[1:] == (2 * CODE_BYTES,):
        return rows
    raise error(
        f'{name} must be rows of cvmatch.DeepCD in mode "real" or "binary", not {rows.dtype} of shape {rows.shape}; '
        'other rows, and those of mode "compact", are for BFMatcher'
    )
