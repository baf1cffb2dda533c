"""Sparse codes as a Feature2D."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from typing_extensions import Self, Unpack

from cvmatch.core.arrays import Array
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device
from cvmatch.descriptors.sparse import runtime
from cvmatch.descriptors.sparse.model import with_embedded
from cvmatch.patches.foreign import KeypointFinder
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.opencv_options import OpenCVOptions, own_argument


class SparseCode(Feature2D):
    """Float32 descriptors with a value for each atom of a dictionary, most of them zero, for SparseCodeMatcher.

    Args:
        nfeatures: The most keypoints to return, or 0 for all.
        *arguments: `model`; or ORB's or SIFT's arguments, in their order.
        model: A file from `cvmatch train sparse`, to use in place of the shipped dictionary.
        spread, upright, detector, sizeFactor, **options: As for Detector. The options are ORB's and SIFT's keywords.
        device: Where patches are described: "cpu" or "cuda".
    """

    _batch = 64
    _never_waits = False

    def __init__(
        self,
        nfeatures: int = 1000,
        *arguments: StrPath | float | None,
        model: StrPath | None = None,
        spread: bool = False,
        upright: bool = False,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        device: Device = "cpu",
        **options: Unpack[OpenCVOptions],
    ) -> None:
        chosen, rest = own_argument(arguments, model, None)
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
        self._model = runtime.find_sparse_model(chosen)
        self._side, self._window, self._width = (
            self._model.shape.side,
            self._model.shape.window,
            self._model.shape.atoms,
        )
        self._encode: Callable[..., Array] = runtime.sparse_codes
        if self._backend.uses_torch:
            from cvmatch.descriptors.sparse.device import sparse_codes

            self._encode = sparse_codes

    def _rows(self, patches: Array) -> Array:
        return self._encode(self._model, patches)

    def _fingerprint(self) -> str:
        return self._model.checksum[:16].decode()

    def _settings(self) -> Settings:
        return super()._settings() | {"model": self._model.path}

    def _contents(self) -> dict[str, np.ndarray]:
        return self._model.to_arrays()

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        return super()._restore(with_embedded(settings, contents), contents)
