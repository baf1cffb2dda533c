"""cv2.Feature2D's interface, written once. A method only turns patches into descriptors."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

import cv2
import numpy as np
from typing_extensions import Unpack

from cvmatch.core.arrays import Array, into, is_tensor, on_host
from cvmatch.core.checks import as_finite, as_flag
from cvmatch.core.errors import error
from cvmatch.core.types import Device, HostImage, Image, KeyPoints, Mask, Matrix, TensorT
from cvmatch.gpu.devices import Placed, as_backend
from cvmatch.patches.describing import Encoding, describer_for
from cvmatch.patches.detection import Detector, is_batch, one_per_image
from cvmatch.patches.foreign import KeypointFinder
from cvmatch.patches.keypoints import AnyKeyPoints, Detection, as_keypoints, copy_keypoints
from cvmatch.patches.opencv_options import OpenCVOptions
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sampler import BATCH
from cvmatch.patches.sizes import frames_of


class Feature2D(Detector, Placed):
    """The base of every feature class: a Detector that also describes the patch around each keypoint.

    It takes Detector's arguments, and `device`, which is where patches are described: "cpu" or "cuda".
    A subclass sets `_side`, `_window`, `_width` and `_dtype`, and supplies `_rows`.
    """

    _side: int  # pixels across a patch
    _window: float  # keypoint sizes across a patch
    _context: tuple[float, ...] = ()  # the windows of further patches, which follow each keypoint's first
    _width: int  # elements in a descriptor
    _dtype: Any = np.float32
    _batch = BATCH  # patches that `_rows` gets at a time on the CPU
    _never_waits = True  # whether `_rows` on a GPU can be recorded as a CUDA graph

    def __init__(
        self,
        nfeatures: int = 1000,
        *arguments: float,
        spread: bool = False,
        upright: bool = False,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        device: Device = "cpu",
        **options: Unpack[OpenCVOptions],
    ) -> None:
        super().__init__(
            nfeatures, *arguments, spread=spread, upright=upright, detector=detector, sizeFactor=sizeFactor, **options
        )
        if options.get("descriptorType", own := _opencv_type(self._dtype)) != own:
            raise error(f"descriptorType must be {own} for {type(self).__name__}; DeepCD gives bytes, and CNN floats")
        self._backend = as_backend(device)
        self._describer = describer_for(self._backend)

    @overload
    def compute(
        self, image: HostImage, keypoints: AnyKeyPoints, descriptors: Matrix | None = None
    ) -> tuple[KeyPoints, Matrix]: ...
    @overload
    def compute(
        self, image: cv2.UMat, keypoints: AnyKeyPoints, descriptors: cv2.UMat | None = None
    ) -> tuple[KeyPoints, cv2.UMat]: ...
    @overload
    def compute(self, image: TensorT, keypoints: AnyKeyPoints) -> tuple[KeyPoints, TensorT]: ...
    @overload
    def compute(
        self, image: Sequence[Image], keypoints: Sequence[AnyKeyPoints]
    ) -> tuple[tuple[KeyPoints, ...], tuple[Matrix, ...]]: ...
    @overload
    def compute(
        self, *, images: Sequence[Image], keypoints: Sequence[AnyKeyPoints]
    ) -> tuple[tuple[KeyPoints, ...], tuple[Matrix, ...]]: ...
    def compute(self, image: Any = None, keypoints: Any = None, descriptors: Any = None, *, images: Any = None) -> Any:
        """Describe the given keypoints, from any detector.

        Args:
            image: Grey, BGR or BGRA, of any depth, or a Pyramid; or a list of images, with a list of keypoints each.
            keypoints: A sequence of cv2.KeyPoint. An angle of -1 is estimated.
            descriptors: An array to fill and return, if it has the right shape and type.

        Returns:
            Copies of all N keypoints, in order, and their N x descriptorSize() descriptors; for lists, a tuple of each.
        """
        image = image if images is None else images
        if is_batch(image):
            lists = [as_keypoints(found) for found in one_per_image(keypoints, len(image), "keypoints")]
            described = self._describe(map(self._framed, image, lists))
            return tuple(map(copy_keypoints, lists)), tuple(map(self._delivered, described, image))
        keypoints = keypoints if isinstance(keypoints, Detection) else as_keypoints(keypoints)
        (rows,) = self._describe([self._framed(image, keypoints)])
        # A device works on while the keypoints are copied.
        return copy_keypoints(as_keypoints(keypoints)), _as_opencv(self._delivered(rows, image), descriptors, image)

    @overload
    def detectAndCompute(
        self,
        image: HostImage,
        mask: Matrix | None = None,
        descriptors: Matrix | None = None,
        useProvidedKeypoints: bool = False,
    ) -> tuple[KeyPoints, Matrix]: ...
    @overload
    def detectAndCompute(
        self,
        image: cv2.UMat,
        mask: Mask = None,
        descriptors: cv2.UMat | None = None,
        useProvidedKeypoints: bool = False,
    ) -> tuple[KeyPoints, cv2.UMat]: ...
    @overload
    def detectAndCompute(self, image: TensorT, mask: Mask = None) -> tuple[KeyPoints, TensorT]: ...
    def detectAndCompute(
        self, image: Any, mask: Any = None, descriptors: Any = None, useProvidedKeypoints: bool = False
    ) -> tuple[KeyPoints, Any]:
        """Find an image's keypoints and describe them.

        Args:
            image: Grey, BGR or BGRA, of any depth, or a Pyramid.
            mask: H x W; no keypoint lies where it is zero.
            descriptors: An array to fill and return, if it has the right shape and type.
            useProvidedKeypoints: Must be False; `compute` describes given keypoints.

        Returns:
            A tuple of N cv2.KeyPoint, strongest first, and their N x descriptorSize() descriptors. N may be 0.

        Example:
            keypoints, descriptors = cvmatch.DeepCD.create(1000).detectAndCompute(image, None)
        """
        if as_flag(useProvidedKeypoints, "useProvidedKeypoints"):
            raise error("useProvidedKeypoints has no keypoints to use in Python; call compute(image, keypoints)")
        pyramid = self._pyramid(image, mask)
        found = self.detectArrays(pyramid, mask)
        (rows,) = self._describe([(pyramid, found.frames)])
        return found.keypoints(), _as_opencv(self._delivered(rows, image), descriptors, image, mask)

    @overload
    def computeFrames(self, image: HostImage | cv2.UMat, frames: Matrix) -> Matrix: ...
    @overload
    def computeFrames(self, image: TensorT, frames: Matrix | TensorT) -> TensorT: ...
    def computeFrames(self, image: Any, frames: Any) -> Any:
        """N x descriptorSize() descriptors for N x 2 x 3 frames, such as `detectFrames` gives."""
        pyramid, frames = self._pyramid(image, holes=True), as_finite(on_host(frames), "frames", (-1, 2, 3), np.float32)
        return self._delivered(self._describe([(pyramid, frames)])[0], image)

    def descriptorSize(self) -> int:
        """The number of elements in a descriptor."""
        return self._width

    def descriptorType(self) -> int:
        """cv2.CV_32F, or cv2.CV_8U for packed bits."""
        return _opencv_type(self._dtype)

    def defaultNorm(self) -> int:
        """What to match the descriptors with: cv2.NORM_L2 or cv2.NORM_HAMMING."""
        return cv2.NORM_L2 if self._dtype == np.float32 else cv2.NORM_HAMMING

    def getPatchWindow(self) -> float:
        """How many keypoint sizes wide the described patch is."""
        return self._window

    def getModelId(self) -> str:
        """Names what makes these descriptors. Store it with a map: descriptors compare only if their ids are equal."""
        return f"{type(self).__name__}:{self._fingerprint()}" + ":upright" * self._upright

    def _rows(self, patches: Array) -> Array:
        """Descriptors from N x side x side standardised patches. Several threads call it at once.

        On a device, both are tensors, and records are returned as their bytes.
        """
        raise NotImplementedError

    def _fingerprint(self) -> str:
        """Tells this model from the class's others."""
        return f"{self._side}x{self._window:g}x{self._width}"

    def _pyramid(self, image: Image, mask: Mask = None, holes: bool = False) -> Pyramid:
        self._backend.check(image, "image")
        return super()._pyramid(image, mask, holes)

    def _framed(self, image: Image, keypoints: AnyKeyPoints) -> tuple[Pyramid, np.ndarray]:
        pyramid = self._pyramid(image, holes=True)  # `compute` has no mask to put over NaN
        return pyramid, frames_of(keypoints, pyramid, self.getSizeFactor(), self._upright)

    def _describe(self, images: Iterable[tuple[Pyramid, np.ndarray]]) -> list[Array]:
        shape = self._side, (self._window, *self._context), self._width, self._dtype
        return self._describer(Encoding(*shape, self._batch, self._never_waits, self._rows), images)

    def _delivered(self, rows: Array, image: Any) -> Array:
        return self._describer.deliver(rows, self._dtype, image)


def _opencv_type(dtype: Any) -> int:
    return cv2.CV_32F if dtype == np.float32 else cv2.CV_8U


def _as_opencv(rows: Array, buffer: Any, *arguments: Any) -> Any:
    """Descriptors as OpenCV returns them: in the caller's buffer if it fits, and as a UMat if any argument was one."""
    if is_tensor(rows):
        return rows
    if (rows := into(buffer, rows)) is buffer:
        return rows
    if any(isinstance(argument, cv2.UMat) for argument in (buffer, *arguments)) and rows.dtype.kind in "fu":
        return cv2.UMat(rows)
    return rows
