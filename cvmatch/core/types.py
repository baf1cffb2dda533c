"""The types that public signatures are written in. None of them needs torch to be installed."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import cv2
from numpy.typing import NDArray


class Tensor(Protocol):
    """A torch.Tensor."""

    @property
    def is_cuda(self) -> bool: ...


class TorchDevice(Protocol):
    """A torch.device."""

    @property
    def type(self) -> str: ...


class SharedImage(Protocol):
    """A cvmatch.Pyramid."""

    @property
    def grey(self) -> NDArray[Any]: ...


TensorT = TypeVar("TensorT", bound=Tensor)
Device: TypeAlias = str | TorchDevice
Matrix: TypeAlias = NDArray[Any]
# None is what cv2.imread gives when it fails, and what OpenCV's detectors give for no descriptors.
HostImage: TypeAlias = Matrix | SharedImage | None
Image: TypeAlias = HostImage | cv2.UMat | Tensor
Mask: TypeAlias = Matrix | cv2.UMat | Tensor | None
HostDescriptors: TypeAlias = Matrix | cv2.UMat | Sequence[Matrix] | Sequence[Sequence[float]] | None
Descriptors: TypeAlias = HostDescriptors | Tensor
KeyPoints: TypeAlias = tuple[cv2.KeyPoint, ...]
Matches: TypeAlias = tuple[cv2.DMatch, ...]
Points: TypeAlias = Matrix | Tensor | Sequence[cv2.KeyPoint] | Sequence[Sequence[float]]
