"""DeepCD as a Feature2D."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from typing_extensions import Self, Unpack

from cvmatch.core.arrays import Array, is_tensor, namespace, pack_signs, type_name
from cvmatch.core.checks import as_choice
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.core.types import Descriptors, Device, Matrix
from cvmatch.nets.architecture import BITS, LEADING
from cvmatch.nets.model_file import embedded, with_embedded
from cvmatch.nets.runtime import batch_for, find_model, runner_for
from cvmatch.patches.foreign import KeypointFinder
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.opencv_options import OpenCVOptions, own_argument

CODE_BYTES = BITS // 8
# OpenCV refuses records, so no stock matcher can take the bits for numbers or the numbers for bits.
REAL = np.dtype([("leading", np.float32, LEADING), ("complementary", np.uint8, CODE_BYTES)])
Mode = Literal["binary", "compact", "real"]
_ROWS = {"binary": (np.uint8, 2 * CODE_BYTES), "compact": (np.uint8, CODE_BYTES), "real": (REAL, 1)}
_UNUSED = {"binary": ("leading",), "compact": ("leading", "complementary_bits"), "real": ("leading_bits",)}


class DeepCD(Feature2D):
    """Learned binary features in place of ORB, to match with cv2.NORM_HAMMING.

    Args:
        nfeatures: The most keypoints to return, or 0 for all.
        *arguments: `mode`; or ORB's or SIFT's arguments, in their order.
        mode: "binary" gives 64 bytes a keypoint: 256 leading and then 256 complementary bits. "compact" gives the first
            32, as many as ORB has. "real" gives a record of 128 float32 and the complementary bits, for DeepCDMatcher;
            OpenCV has no norm or type for that, so `defaultNorm` and `descriptorType` raise.
        model: "deepcd", the shipped one, or a file from `cvmatch train deepcd`.
        spread, upright, detector, sizeFactor, **options: As for Detector. The options are ORB's and SIFT's keywords.
        device: Where patches are described: "cpu" or "cuda".

    Example:
        keypoints, descriptors = cvmatch.DeepCD.create(1000, scaleFactor=1.2, nlevels=8).detectAndCompute(image, None)
    """

    _dtype: Any = np.uint8

    def __init__(
        self,
        nfeatures: int = 1000,
        *arguments: Mode | float,
        mode: Mode = "binary",
        model: StrPath = "deepcd",
        spread: bool = False,
        upright: bool = False,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        device: Device = "cpu",
        **options: Unpack[OpenCVOptions],
    ) -> None:
        chosen, rest = own_argument(arguments, mode, "binary")
        super().__init__(
            nfeatures,
            *rest,
            spread=spread,
            upright=upright,
            detector=detector,
            sizeFactor=sizeFactor,
            device=device,
            **options,
        )
        self._mode = as_choice(chosen, "mode", _ROWS)
        self._network = find_model(model, "deepcd", ("deepcd",), self._upright)
        shape = self._network.architecture
        self._side, self._window, self._context = shape.side, shape.window, shape.context
        self._dtype, self._width = _ROWS[self._mode]
        self._batch = batch_for(self._network)
        self._run = runner_for(self._network, self._backend, _UNUSED[self._mode])

    @staticmethod
    def split(descriptors: Descriptors) -> tuple[Matrix, Matrix]:
        """Views of the leading and the complementary part of "real" or "binary" descriptors."""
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

    def _rows(self, patches: Array) -> Array:
        return encode(self._mode, *self._run(patches))

    def _fingerprint(self) -> str:
        return f"{self._network.checksum[:16].decode()}:{self._mode}"

    def _settings(self) -> Settings:
        return super()._settings() | {"mode": self._mode, "model": self._network.name}

    def _contents(self) -> dict[str, np.ndarray]:
        return embedded(self._network)

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        return super()._restore(with_embedded(settings, contents, "deepcd"), contents)


def encode(mode: str, leading: Array, leading_bits: Array, complementary_bits: Array) -> Array:
    """Descriptors from the network's outputs. A tensor cannot hold records, so it holds their bytes."""
    if mode == "compact":
        return pack_signs(leading_bits)
    xp = namespace(complementary_bits)
    rows = xp.hstack(
        [pack_signs(leading_bits) if mode == "binary" else leading.view(xp.uint8), pack_signs(complementary_bits)]
    )
    return rows if is_tensor(rows) else rows.view(_ROWS[mode][0])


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
