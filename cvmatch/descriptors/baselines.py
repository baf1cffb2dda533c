"""Two descriptors that comparisons expect and OpenCV lacks."""

from typing import Any

import cv2
import numpy as np

from cvmatch.patches.frontend import Feature2D


class Pixels(Feature2D):
    """The patch itself, with zero mean and unit length."""

    _side, _window, _width = 16, 12.0, 256

    def _rows(self, patches: np.ndarray) -> np.ndarray:
        return patches.reshape(len(patches), -1) / self._side


class RootSIFT:
    """SIFT under the Hellinger distance (Arandjelović and Zisserman, 2012)."""

    def __init__(self, nfeatures: int = 1000) -> None:
        self._sift = cv2.SIFT.create(nfeatures)

    def detect(self, image: Any, mask: Any = None) -> Any:
        return self._sift.detect(image, mask)

    def compute(self, image: Any, keypoints: Any) -> tuple[Any, Any]:
        return _rooted(*self._sift.compute(image, keypoints))

    def detectAndCompute(self, image: Any, mask: Any = None) -> tuple[Any, Any]:
        return _rooted(*self._sift.detectAndCompute(image, mask))

    def defaultNorm(self) -> int:
        return cv2.NORM_L2


def _rooted(keypoints: Any, rows: Any) -> tuple[Any, Any]:
    return keypoints, None if rows is None else np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1))
