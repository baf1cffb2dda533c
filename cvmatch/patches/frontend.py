"""cv2.Feature2D's interface, written once. A descriptor only turns patches into rows."""

from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any

import cv2
import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.arrays import Array, is_tensor, like, on_host
from cvmatch.core.checks import as_finite, as_flag, as_int, is_sequence
from cvmatch.core.errors import error
from cvmatch.core.images import as_mask
from cvmatch.gpu.devices import Placed, as_device, check_placed
from cvmatch.patches.detector import find_peaks
from cvmatch.patches.foreign import ForeignDetector, size_factor, to_frames
from cvmatch.patches.keypoints import ANGLE, COLUMNS, KeyPoints, as_keypoints, copy_keypoints, to_keypoints, to_table
from cvmatch.patches.regions import region_frames
from cvmatch.patches.sampler import BATCH, describe_patches
from cvmatch.patches.selection import select
from cvmatch.patches.view import View

_MOST_CHANNELS = 16  # a last axis longer than this is the width of a stack of grey images


class Feature2D(Placed):
    """Detects keypoints and describes their patches.

    `nfeatures` is the most keypoints to return, or 0 for all. `spread` shares them evenly over the image in place of
    taking the strongest. `detector` is any cv2 detector to use in place of the built-in one, and `scaleFactor`
    multiplies the sizes of keypoints to make them mean what SIFT's do. `device` is where patches are described.

    A subclass sets the four attributes below and supplies `_rows`, and `_tensor_rows` if it takes a device.
    """

    _side: int  # pixels across a patch
    _window: float  # keypoint sizes across a patch
    _width: int  # elements in a row
    _dtype: Any = np.float32
    _batch = BATCH
    _never_waits = True  # whether `_tensor_rows` can be recorded as a CUDA graph

    def __init__(
        self,
        nfeatures: int,
        *,
        spread: bool = False,
        detector: Any = None,
        scaleFactor: float | None = None,
        device: Any = "cpu",
    ) -> None:
        self._nfeatures = as_int(nfeatures, "nfeatures")
        self._spread = as_flag(spread, "spread")
        self._detector = None if detector is None else ForeignDetector(detector)
        self._scale_factor = None if scaleFactor is None else size_factor(None, scaleFactor)
        self._device = as_device(device)

    def detect(self, image: Any = None, mask: Any = None, *, images: Any = None, masks: Any = None) -> Any:
        """The keypoints of an image, strongest first; or a tuple of those for a list of images and of masks."""
        image, mask = image if images is None else images, mask if masks is None else masks
        if _is_batch(image):
            return tuple(map(self.detect, image, _one_per_image(mask, len(image), "masks")))
        return self._detect(self._view(image), mask).keypoints()

    def compute(self, image: Any = None, keypoints: Any = None, descriptors: Any = None, *, images: Any = None) -> Any:
        """(keypoints, rows) with every keypoint, in order; or (tuple of keypoints, tuple of rows) for lists."""
        image = image if images is None else images
        if _is_batch(image):
            lists = [as_keypoints(found) for found in _one_per_image(keypoints, len(image), "keypoints")]
            views = [self._view(one) for one in image]
            frames = [view.frames(found, self._size_factor) for view, found in zip(views, lists, strict=True)]
            rows = self._describe_all(views, frames)
            return tuple(map(copy_keypoints, lists)), tuple(map(self._placed, rows, image))
        view, keypoints = self._view(image), as_keypoints(keypoints)
        rows = self._describe(view, view.frames(keypoints, self._size_factor))
        # A device works on while the keypoints are copied.
        return copy_keypoints(keypoints), _deliver(self._placed(rows, image), descriptors, image)

    def detectAndCompute(
        self, image: Any, mask: Any = None, descriptors: Any = None, useProvidedKeypoints: bool = False
    ) -> tuple[KeyPoints, Any]:
        if as_flag(useProvidedKeypoints, "useProvidedKeypoints"):
            raise error("useProvidedKeypoints has no keypoints to use in Python; call compute(image, keypoints)")
        view = self._view(image)
        found = self._detect(view, mask)
        rows = self._describe(view, found.frames)
        return found.keypoints(), _deliver(self._placed(rows, image), descriptors, image, mask)

    def detectFrames(self, image: Any, mask: Any = None) -> np.ndarray:
        """Keypoints as N x 2 x 3 float32 matrices, each mapping the unit circle onto its keypoint's outline.

        With cv2.MSER as the detector, the outlines are its regions' ellipses.
        """
        view = self._view(image)
        if self._detector is None or (regions := self._detector.regions(view.grey)) is None:
            return self._detect(view, mask).frames
        mask = as_mask(on_host(mask), view.grey.shape)
        return region_frames(view, regions, self._size_factor or 1.0, self._nfeatures, mask, self._spread)

    def computeFrames(self, image: Any, frames: Any) -> Array:
        """A row for each frame."""
        view, frames = self._view(image), as_finite(on_host(frames), "frames", (-1, 2, 3), np.float32)
        return self._placed(self._describe(view, frames), image)

    def setMaxFeatures(self, maxFeatures: int) -> None:
        self._nfeatures = as_int(maxFeatures, "maxFeatures")

    def getMaxFeatures(self) -> int:
        return self._nfeatures

    setNFeatures, getNFeatures = setMaxFeatures, getMaxFeatures  # SIFT's spelling

    def descriptorSize(self) -> int:
        return self._width

    def descriptorType(self) -> int:
        return cv2.CV_32F if self._dtype == np.float32 else cv2.CV_8U

    def defaultNorm(self) -> int:
        return cv2.NORM_L2 if self._dtype == np.float32 else cv2.NORM_HAMMING

    def empty(self) -> bool:
        """True, as for OpenCV's detectors: nothing is stored."""
        return True

    def clear(self) -> None:
        """Does nothing, as for OpenCV's detectors."""

    def _rows(self, patches: np.ndarray) -> np.ndarray:
        """Rows from N x side x side standardised patches. Several threads call it at once."""
        raise NotImplementedError

    def _tensor_rows(self, patches: Any) -> Any:
        """`_rows` on the device. Records are returned as their bytes."""
        raise NotImplementedError

    def _view(self, image: Any) -> View:
        check_placed(image, "image", self._device)
        return View(image)

    def _placed(self, rows: Array, image: Any) -> Array:
        """Rows from a device stay tensors if the image was one, unless they are records."""
        if self._device is None:
            return rows
        if is_tensor(image) and not np.dtype(self._dtype).names:
            return like(rows, image)
        return on_host(rows).view(self._dtype)

    @property
    def _size_factor(self) -> float | None:
        return size_factor(self._detector, self._scale_factor)

    def _detect(self, view: View, mask: Any) -> "Detection":
        if view.grey.size == 0:
            return Detection(np.empty((0, COLUMNS), np.float32), np.empty((0, 2, 3), np.float32))
        mask = as_mask(on_host(mask), view.grey.shape)
        if self._detector is None:
            table = find_peaks(view.pyramid)
            table = table[select(table, self._nfeatures, mask, self._spread)]
            return Detection(table, to_frames(table, self._size_factor or 1.0, lambda: view.pyramid))
        found = self._detector.detect(view.grey, mask)
        table = to_table(found)
        chosen = select(table, self._nfeatures, mask, self._spread)
        table = table[chosen]
        return Detection(table, to_frames(table, self._size_factor, lambda: view.pyramid), [found[i] for i in chosen])

    def _describe(self, view: View, frames: np.ndarray) -> Array:
        if self._device is not None and len(frames):
            return self._describe_on_device([view], [frames])
        rows = np.empty((len(frames), self._width), self._dtype)
        if len(frames):
            describe_patches(view.pyramid, frames, self._side, self._window, self._rows, rows, self._batch)
        return rows

    def _describe_all(self, views: list[View], frames: list[np.ndarray]) -> list[Array]:
        counts = [len(some) for some in frames]
        if self._device is None or not any(counts):
            # Each view is dropped once described, so that one pyramid is alive at a time.
            return [self._describe(views.pop(0), some) for some in frames]
        rows = self._describe_on_device(list(compress(views, counts)), list(compress(frames, counts)))
        return [rows[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]

    def _describe_on_device(self, views: list[View], frames: list[np.ndarray]) -> Any:
        return self._describer([view.source for view in views], frames, self._tensor_rows)

    @cached_property
    def _describer(self) -> Any:
        from cvmatch.patches.device import Describer

        return Describer(self._side, self._window, self._batch, self._never_waits, self._device)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_describer"}

    def _settings(self) -> dict[str, Setting]:
        return {"nfeatures": self._nfeatures, "spread": self._spread, "scaleFactor": self._scale_factor}

    def _configure(self, settings: dict[str, Any]) -> None:
        super()._configure({"detector": self._detector and self._detector.detector} | settings | self._placement())


class Detection:
    """Keypoints as arrays, until someone asks for objects."""

    def __init__(self, table: np.ndarray, frames: np.ndarray, originals: list[cv2.KeyPoint] | None = None) -> None:
        self.table, self.frames, self.originals = table, frames, originals

    def keypoints(self) -> KeyPoints:
        if self.originals is None:
            return to_keypoints(self.table)
        for keypoint, angle in zip(self.originals, self.table[:, ANGLE].tolist(), strict=True):
            keypoint.angle = angle
        return tuple(self.originals)


def _is_batch(image: Any) -> bool:
    if isinstance(image, np.ndarray) or is_tensor(image):
        return image.ndim == 4 or (image.ndim == 3 and image.shape[2] > _MOST_CHANNELS)
    return isinstance(image, list | tuple)


def _one_per_image(values: Any, count: int, name: str) -> Any:
    if values is None or (isinstance(values, list | tuple) and not values):
        return [None] * count
    if not is_sequence(values := on_host(values)) or len(values) != count:
        raise error(f"{name} must be a list with one entry for each of the {count} images")
    return values


def _deliver(rows: Array, buffer: Any, *arguments: Any) -> Any:
    """Rows as OpenCV returns them: in the caller's buffer if it fits, and as a UMat if any argument was one."""
    if is_tensor(rows):
        return rows
    if isinstance(buffer, np.ndarray) and (buffer.shape, buffer.dtype) == (rows.shape, rows.dtype):
        if buffer.flags.writeable:
            buffer[:] = rows
            return buffer
    elif any(isinstance(argument, cv2.UMat) for argument in (buffer, *arguments)) and rows.dtype.kind in "fu":
        return cv2.UMat(rows)
    return rows
