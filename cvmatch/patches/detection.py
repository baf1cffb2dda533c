"""The detector as a class of its own, which every feature class builds on."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np
from typing_extensions import Self, Unpack

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.arrays import is_tensor, on_host
from cvmatch.core.checks import as_flag, as_int, is_sequence
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.images import as_mask
from cvmatch.core.settings import Settings
from cvmatch.core.types import Image, KeyPoints, Mask, Matrix
from cvmatch.patches.foreign import ForeignDetector, KeypointFinder, make_detector
from cvmatch.patches.keypoints import COLUMNS, RESPONSE, SIZE, Detection, to_table
from cvmatch.patches.opencv_options import OpenCVOptions, Tuned, Tuning
from cvmatch.patches.peaks import find_peaks
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.ranking import EXACT_SIZE
from cvmatch.patches.regions import region_frames
from cvmatch.patches.selection import select
from cvmatch.patches.sizes import size_factor, to_frames
from cvmatch.patches.upright import find_upright_peaks

_MOST_CHANNELS = 16  # a last axis longer than this is the width of a stack of grey images
_BUILT_IN, _OURS = "built-in", "cvmatch.Detector"  # as a stored detector


class Detector(Tuned, Algorithm):
    """Finds keypoints: blobs and saddles across position and scale, to a fraction of a pixel, with their angles.

    Args:
        nfeatures: The most keypoints to return, or 0 for all. A mask applies first.
        spread: Share them over the image, in place of taking only the strongest.
        upright: For a camera that stays level. Every angle is 0, and a network finds keypoints that outlast changes of
            light and season better, though they land less exactly.
        detector: Any cv2 detector, or another Detector, to find the keypoints in place of the built-in one. Its
            keypoints come back as it made them, with angles filled in. It is not run on images under 8 px a side.
        sizeFactor: Multiplies keypoint sizes, to make them mean what SIFT's do. By default it is worked out.
        *arguments, **options: Those of cv2.ORB.create and cv2.SIFT.create, such as `scaleFactor=1.2, nlevels=8`.
    """

    _dtype: Any = np.uint8  # of a subclass's descriptors, which say whether it stands in for ORB or for SIFT
    # Which keypoints rank higher: large ones bear steep views, and upright ones on lasting things another day.
    _favours: Literal["large", "lasting"] | None = None

    def __init__(
        self,
        nfeatures: int = 1000,
        *arguments: float,
        spread: bool = False,
        upright: bool = False,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        **options: Unpack[OpenCVOptions],
    ) -> None:
        self._tuning = Tuning(arguments, options, binary=self._dtype != np.float32)
        self._nfeatures = as_int(nfeatures, "nfeatures")
        self._spread, self._upright = as_flag(spread, "spread"), as_flag(upright, "upright")
        self._detector = None if detector is None else ForeignDetector(detector)
        self._size_factor = size_factor(None, sizeFactor)

    @overload
    def detect(self, image: Image, mask: Mask = None) -> KeyPoints: ...
    @overload
    def detect(
        self, image: Sequence[Image], mask: Sequence[Mask] | None = None, *, masks: Sequence[Mask] | None = None
    ) -> tuple[KeyPoints, ...]: ...
    @overload
    def detect(self, *, images: Sequence[Image], masks: Sequence[Mask] | None = None) -> tuple[KeyPoints, ...]: ...
    def detect(self, image: Any = None, mask: Any = None, *, images: Any = None, masks: Any = None) -> Any:
        """The keypoints of an image, as a tuple of cv2.KeyPoint, strongest first.

        Args:
            image: Grey, BGR or BGRA, of any depth, or a Pyramid. For a list of images, the result is a tuple of tuples.
            mask: H x W; no keypoint lies where it is zero. For a list of images, a list of masks.
        """
        image, mask = image if images is None else images, mask if masks is None else masks
        if is_batch(image):
            return tuple(map(self.detect, image, one_per_image(mask, len(image), "masks")))
        return self.detectArrays(image, mask).keypoints()

    def detectArrays(self, image: Image, mask: Mask = None) -> Detection:
        """`detect` without the cv2.KeyPoint objects: the result has `points`, `frames` and a `table` of all fields."""
        pyramid = self._pyramid(image, mask)
        if pyramid.grey.size == 0:
            return Detection(np.empty((0, COLUMNS), np.float32), np.empty((0, 2, 3), np.float32))
        allowed, factor = as_mask(on_host(mask), pyramid.shape), self.getSizeFactor()
        if self._detector is None:
            table = self._peaks(pyramid, allowed)
            if self._favours == "large":
                table[:, RESPONSE] *= np.sqrt(np.sqrt(table[:, SIZE] / EXACT_SIZE))
            table = table[select(table, self._nfeatures, allowed, self._spread)]
            return Detection(table, to_frames(table, pyramid, factor or 1.0, self._upright))
        inner = self._detector.detector
        found = (
            inner.detect(pyramid, allowed)
            if isinstance(inner, Detector)
            else self._detector.detect(pyramid.grey, allowed)
        )
        table = to_table(found)
        chosen = select(table, self._nfeatures, allowed, self._spread)
        table = table[chosen]
        return Detection(table, to_frames(table, pyramid, factor, self._upright), tuple(found[i] for i in chosen))

    def detectFrames(self, image: Image, mask: Mask = None) -> Matrix:
        """Keypoints as N x 2 x 3 float32 matrices, each mapping the unit circle onto its keypoint's outline.

        With cv2.MSER as the detector, the outlines are its regions' ellipses: the largest, less near-duplicates.
        """
        pyramid = self._pyramid(image, mask)
        if self._detector is None or (regions := self._detector.regions(pyramid.grey)) is None:
            return self.detectArrays(pyramid, mask).frames
        allowed, factor = as_mask(on_host(mask), pyramid.shape), self.getSizeFactor() or 1.0
        return region_frames(pyramid, regions, factor, self._nfeatures, allowed, self._spread, self._upright)

    def setMaxFeatures(self, maxFeatures: int) -> None:
        """Change `nfeatures`."""
        self._nfeatures = as_int(maxFeatures, "maxFeatures")

    def getMaxFeatures(self) -> int:
        """The most keypoints that an image gets, or 0 for all."""
        return self._nfeatures

    setNFeatures, getNFeatures = setMaxFeatures, getMaxFeatures  # SIFT's spelling

    def getUpright(self) -> bool:
        """Whether every angle is taken to be 0."""
        return self._upright

    def getDetector(self) -> KeypointFinder | None:
        """What was given as `detector`."""
        return self._detector and self._detector.detector

    def getSizeFactor(self) -> float | None:
        """What keypoint sizes are multiplied by, or None if that is told from the keypoints of each call."""
        inner = self.getDetector()
        if isinstance(inner, Detector):
            return self._size_factor or inner.getSizeFactor()
        return size_factor(inner, self._size_factor)

    def empty(self) -> bool:
        """True, as for OpenCV's detectors: nothing is stored."""
        return True

    def clear(self) -> None:
        """Does nothing, as for OpenCV's detectors."""

    def save(self, filename: StrPath) -> None:
        """Write the whole object, with its model and its `detector`, as an .npz file for `load`."""
        if isinstance(stored := self._stored_detector(), dict):
            _as_detector(stored, None)  # what could not be loaded is refused now
        super().save(filename)

    def _peaks(self, pyramid: Pyramid, mask: np.ndarray | None) -> np.ndarray:
        """The built-in detector's keypoints, from which the best are to be chosen."""
        tuning = self._tuning
        if self._upright:
            peaks = find_upright_peaks(pyramid, tuning.contrast, self._favours == "lasting")
            return tuning.allowed(peaks, pyramid.patch_space)
        space, budget = pyramid.scale_space, 0 if self._spread else self._nfeatures
        return find_peaks(space, tuning.contrast, budget, mask, lambda peaks: tuning.allowed(peaks, space))

    def _pyramid(self, image: Image, mask: Mask = None, holes: bool = False) -> Pyramid:
        return Pyramid.of(image, "image", mask, holes)

    def _settings(self) -> Settings:
        own = {"nfeatures": self._nfeatures, "spread": self._spread, "upright": self._upright}
        return {**own, "sizeFactor": self._size_factor, **self._tuning.given}

    def _written(self) -> Settings:
        return self._settings() | {"detector": self._stored_detector()}

    def _stored_detector(self) -> str | dict[str, Any]:
        if self._detector is None:
            return _BUILT_IN
        if isinstance(inner := self._detector.detector, Detector):
            settings = Detector._settings(inner) | {"detector": inner._stored_detector(), "favours": inner._favours}
            return {"className": _OURS} | {key: value for key, value in settings.items() if value is not None}
        return self._detector.settings()

    def _configure(self, settings: dict[str, Any]) -> None:
        present = self.getDetector()
        super()._configure(settings | {"detector": _as_detector(settings.get("detector", present), present)})

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        return cls(**settings | {"detector": _as_detector(settings.get("detector"), None)})


def _as_detector(stored: Any, present: Any) -> Any:
    """From `_stored_detector`. One that a file can only name is the `present` one, if that is of the same class."""
    if not isinstance(stored, dict):
        return None if stored == _BUILT_IN else stored
    if stored.get("className") == _OURS:
        own = {key: value for key, value in stored.items() if key not in ("className", "favours")}
        detector = Detector._restore(own, {})
        detector._favours = stored.get("favours")
        return detector
    return present if stored == {"className": type(present).__name__} else make_detector(stored)


def is_batch(image: Any) -> bool:
    if isinstance(image, np.ndarray) or is_tensor(image):
        return image.ndim == 4 or (image.ndim == 3 and image.shape[2] > _MOST_CHANNELS)
    return isinstance(image, list | tuple)


def one_per_image(values: Any, count: int, name: str) -> Any:
    if values is None or (isinstance(values, list | tuple) and not values):
        return [None] * count
    if not is_sequence(values := on_host(values)) or len(values) != count:
        raise error(f"{name} must be a list with one entry for each of the {count} images")
    return values
