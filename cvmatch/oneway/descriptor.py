"""The one-way descriptor as a Feature2D."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from typing_extensions import Self, Unpack

from cvmatch.core.arrays import Array
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device
from cvmatch.oneway.base import OneWayDescriptorBase, as_base
from cvmatch.oneway.basis import Basis
from cvmatch.oneway.poses import SIDE, WINDOW
from cvmatch.patches.foreign import KeypointFinder
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.opencv_options import OpenCVOptions, own_argument


class OneWayDescriptor(Feature2D):
    """Describes a keypoint by its patch's principal components, as 128 float32.

    OneWayDescriptorMatcher learns every pose of a keypoint from that. Under cv2.NORM_L2 they match without that search.

    Args:
        nfeatures: The most keypoints to return, or 0 for all.
        *arguments: `base`; or ORB's or SIFT's arguments, in their order.
        base: A OneWayDescriptorBase or its file, to use in place of the shipped components.
        spread, upright, detector, sizeFactor, **options: As for Detector. The options are ORB's and SIFT's keywords.
        device: Where patches are described: "cpu" or "cuda".
    """

    _side, _window = SIDE, WINDOW
    _favours = "large"

    def __init__(
        self,
        nfeatures: int = 500,
        *arguments: OneWayDescriptorBase | StrPath | float | None,
        base: OneWayDescriptorBase | StrPath | None = None,
        spread: bool = False,
        upright: bool = False,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        device: Device = "cpu",
        **options: Unpack[OpenCVOptions],
    ) -> None:
        chosen, rest = own_argument(arguments, base, None)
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
        self._base = as_base(chosen)._bare()
        self._width = self._base._basis.width
        self._project: Callable[[Basis, Array], Array] = Basis.rows
        if self._backend.uses_torch:
            from cvmatch.oneway.device import patch_rows

            self._project = patch_rows

    def _rows(self, patches: Array) -> Array:
        return self._project(self._base._basis, patches)

    def _fingerprint(self) -> str:
        return f"{self._base._basis.checksum:08x}"

    def _written(self) -> Settings:
        return super()._written() | self._base._written()

    def _configure(self, settings: dict[str, Any]) -> None:
        base = self._base._named_in(settings)
        super()._configure(settings | {"base": base})

    def _contents(self) -> dict[str, np.ndarray]:
        return self._base._basis.arrays()

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        if not isinstance(base := settings.get("base"), OneWayDescriptorBase):
            base = as_base(OneWayDescriptorBase._of(Basis.from_arrays(contents)) if contents else None)._named_in(
                settings
            )
        return super()._restore(settings | {"base": base}, contents)
