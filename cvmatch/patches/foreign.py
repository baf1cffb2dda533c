"""Other libraries' detectors: how one is called, shared by threads and stored."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import cv2
import numpy as np

from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.images import as_bytes
from cvmatch.core.settings import read_map, write_map
from cvmatch.core.types import KeyPoints
from cvmatch.patches.keypoints import as_keypoints

_MIN_SIDE = 8  # on a thinner image, ORB, MSER and BRISK raise


class KeypointFinder(Protocol):
    """Such as cv2.ORB, or a cvmatch.Detector."""

    def detect(self, image: Any, mask: Any, /) -> Any: ...


class ForeignDetector:
    """Anything with cv2's `detect(image, mask)`."""

    def __init__(self, detector: Any) -> None:
        if isinstance(detector, type) or not callable(getattr(detector, "detect", None)):
            raise error(f"detector must be an object such as cv2.ORB.create(), not {detector!r}")
        self.detector = detector
        self.name = type(detector).__name__
        self._busy = threading.Lock()  # some, such as MSER, keep their buffers in the object

    def detect(self, grey: np.ndarray, mask: np.ndarray | None) -> KeyPoints:
        if min(grey.shape) < _MIN_SIDE:
            return ()
        with self._busy, opencv_failing_as(f"the detector, {self.name}, fails"):
            found = self.detector.detect(as_bytes(grey), None if mask is None else mask * np.uint8(255))
        return as_keypoints(found, "the detector's result")

    def regions(self, grey: np.ndarray) -> Sequence[np.ndarray] | None:
        """The pixels of each region, or None if the detector finds points and not regions."""
        if not hasattr(self.detector, "detectRegions") or min(grey.shape) < _MIN_SIDE:
            return None
        with self._busy, opencv_failing_as(f"the detector, {self.name}, fails"):
            return self.detector.detectRegions(as_bytes(grey))[0]

    def settings(self) -> dict[str, Any]:
        """Its class as `className`, and what OpenCV writes of it: nothing more if that would not make it again."""
        # The first cannot be made without its backend.
        if self.name == "AffineFeature" or not isinstance(self.detector, cv2.Feature2D):
            return {"className": self.name}
        written = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        self.detector.write(written, "detector")
        storage = _reopened(written)
        return {"className": self.name} | read_map(storage.getNode("detector"))

    def __reduce__(self) -> tuple[Any, ...]:
        if not isinstance(self.detector, cv2.Feature2D):
            return ForeignDetector, (self.detector,)
        if len(settings := self.settings()) == 1:
            raise error(f"cannot pickle or copy the detector: OpenCV does not store all the settings of {self.name}")
        return _unpickle, (settings,)


def make_detector(settings: Mapping[str, Any]) -> cv2.Feature2D:
    """From `ForeignDetector.settings`."""
    name = str(settings.get("className"))
    kind = getattr(cv2, name, None) or getattr(getattr(cv2, "xfeatures2d", None), name, None)
    if len(settings) == 1 or not (isinstance(kind, type) and issubclass(kind, cv2.Feature2D)):
        raise error(f"the detector, {name}, cannot be made from a file; create the object with detector= and `read` it")
    written = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    write_map(written, "detector", settings)
    storage = _reopened(written)
    with opencv_failing_as(f"OpenCV cannot make the detector, {name}"):
        detector = kind.create()  # type: ignore[attr-defined]
        detector.read(storage.getNode("detector"))
    return detector


def _unpickle(settings: Mapping[str, Any]) -> ForeignDetector:
    return ForeignDetector(make_detector(settings))


def _reopened(written: cv2.FileStorage) -> cv2.FileStorage:
    return cv2.FileStorage(written.releaseAndGetString(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
