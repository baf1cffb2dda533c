"""Features for OpenCV's stitching pipeline, whose own functions can only call detectors written in C++."""

from collections.abc import Sequence
from typing import Any, Protocol, overload

import cv2
import numpy as np

from cvmatch.core.checks import as_array
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.types import Image, Mask
from cvmatch.matching.arguments import plain_rows, unwrap


class FeaturesFinder(Protocol):
    """Such as cvmatch.CNN or cv2.SIFT."""

    def detectAndCompute(self, image: Any, mask: Any, /) -> Any: ...


@overload
def computeImageFeatures(
    featuresFinder: FeaturesFinder, image: Image, mask: Mask = None
) -> "cv2.detail.ImageFeatures": ...
@overload
def computeImageFeatures(
    featuresFinder: FeaturesFinder, image: Sequence[Image], mask: Sequence[Mask] | None = None
) -> "tuple[cv2.detail.ImageFeatures, ...]": ...
def computeImageFeatures(featuresFinder: Any, image: Any, mask: Any = None) -> Any:
    """The cv2.detail.ImageFeatures of an image, or a tuple of them for a list of images and a list of masks.

    It stands in for cv2.detail.computeImageFeatures2 and computeImageFeatures, with any detector, OpenCV's included.
    """
    if isinstance(featuresFinder, type) or not hasattr(featuresFinder, "detectAndCompute"):
        raise error(f"featuresFinder must be an object with a detectAndCompute method, not {featuresFinder!r}")
    if not isinstance(image, list | tuple):
        return _features(featuresFinder, image, mask, 0)
    masks = [None] * len(image) if unwrap(mask) is None else mask
    if not isinstance(masks, list | tuple) or len(masks) != len(image):
        raise error(f"mask must be a list with one entry for each of the {len(image)} images")
    return tuple(_features(featuresFinder, one, masks[index], index) for index, one in enumerate(image))


def _features(finder: Any, image: Any, mask: Any, index: int) -> "cv2.detail.ImageFeatures":
    shape = as_array(image, "image").shape
    if len(shape) not in (2, 3):
        raise error(f"image must be one image or a list of them, not an array of shape {shape}")
    with opencv_failing_as(f"{type(finder).__name__} fails on image {index}"):
        keypoints, rows = finder.detectAndCompute(image, mask)
    if unwrap(rows) is None:
        rows = np.empty((0, finder.descriptorSize()), np.uint8 if finder.descriptorType() == cv2.CV_8U else np.float32)
    # OpenCV 4 crashes on setting the descriptors of an ImageFeatures that it did not make itself.
    features: Any = cv2.detail.computeImageFeatures2(cv2.ORB.create(), np.zeros((8, 8), np.uint8))
    features.img_idx, features.img_size = index, shape[1::-1]
    features.keypoints, features.descriptors = keypoints, plain_rows(rows, "each descriptor")
    return features
