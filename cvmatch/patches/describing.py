"""From keypoints' frames to descriptors, on the back end that a feature object has picked."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from cvmatch.core.arrays import Array
from cvmatch.gpu.devices import Backend
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sampler import describe_patches


class Encoding(NamedTuple):
    """What a feature class says of its descriptor. Feature2D explains the fields."""

    side: int
    windows: tuple[float, ...]
    width: int
    dtype: Any
    batch: int
    never_waits: bool
    to_rows: Callable[[Array], Array]


class Describer:
    """The compiled CPU path. patches/device.py has its twin."""

    def __call__(self, encoding: Encoding, images: Iterable[tuple[Pyramid, np.ndarray]]) -> list[Array]:
        """The descriptors of each image's frames. Here, one pyramid at a time need be alive."""
        described = []
        for pyramid, frames in images:
            described.append(rows := np.empty((len(frames), encoding.width), encoding.dtype))
            if len(frames):
                side, windows, _, _, batch, _, to_rows = encoding
                describe_patches(pyramid.patch_space, frames, side, windows, to_rows, rows, batch)
        return described

    def deliver(self, rows: Array, dtype: Any, image: Any) -> Array:
        """Descriptors as the caller who gave this image gets them."""
        return rows


def describer_for(backend: Backend) -> Describer:
    if not backend.uses_torch:
        return Describer()
    from cvmatch.patches.device import DeviceDescriber

    return DeviceDescriber(backend.device)
