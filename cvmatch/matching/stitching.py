"""Features and matches for OpenCV's stitching pipeline, whose own functions can only call what is written in C++."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple, Protocol, overload

import cv2
import numpy as np

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_array, as_flag, as_float
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.images import as_mask
from cvmatch.core.settings import Settings
from cvmatch.core.types import Image, Mask
from cvmatch.geometry.estimators import fit_robustly
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.arguments import plain_rows, unwrap
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.matching.dmatches import as_dmatches
from cvmatch.matching.store import Store

_FEWEST_MATCHES = 6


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
    features = _blank_features()
    features.img_idx, features.img_size = index, shape[1::-1]
    features.keypoints, features.descriptors = keypoints, plain_rows(rows, "each descriptor")
    return features


def _blank_features() -> Any:
    """OpenCV 4 crashes on an ImageFeatures or a MatchesInfo that it did not make itself."""
    return cv2.detail.computeImageFeatures2(cv2.ORB.create(), np.zeros((8, 8), np.uint8))


def _blank_infos(images: int) -> list[Any]:
    """A MatchesInfo with no matches for each ordered pair of images."""
    return list(cv2.detail.BestOf2NearestMatcher().apply2([_blank_features()] * images)) if images else []


class StitchingMatcher(Algorithm):
    """Matches every pair of images for cv2.detail, in place of its BestOf2NearestMatcher: exactly, and alike every run.

    Args:
        ratio: For the ratio test; cv2's `match_conf` is 1 minus this. Matches must be mutual too.
        affine: Fit a similarity, as AffineBestOf2NearestMatcher does for scans, in place of a homography.

    Example:
        pairs = cvmatch.StitchingMatcher.create().apply2(cvmatch.computeImageFeatures(features, images))
    """

    def __init__(self, ratio: float = 0.8, affine: bool = False) -> None:
        self._ratio, self._affine = as_float(ratio, "ratio", 0.01, 1), as_flag(affine, "affine")

    def apply(
        self, features1: "cv2.detail.ImageFeatures", features2: "cv2.detail.ImageFeatures"
    ) -> "cv2.detail.MatchesInfo":
        """The matches from one image to another, with their homography and its confidence."""
        (info,) = _blank_infos(1)
        _fill(info, self._match(*map(_Described.of, (features1, features2))), -1, -1)
        return info

    def apply2(
        self, features: "Sequence[cv2.detail.ImageFeatures]", mask: Mask = None
    ) -> "tuple[cv2.detail.MatchesInfo, ...]":
        """For N images, N x N MatchesInfo, row by row. `mask` is N x N, and zero above its diagonal skips a pair."""
        if not isinstance(features, list | tuple):
            raise error(f"features must be a list from computeImageFeatures, not {type(features).__name__}")
        images = list(map(_Described.of, features))
        allowed = as_mask(mask, (len(images), len(images)))
        wanted = [pair for pair in combinations(range(len(images)), 2) if allowed is None or allowed[pair]]
        infos = _blank_infos(len(images))
        fits = parallel_map(lambda pair: self._match(images[pair[0]], images[pair[1]]), wanted)
        for (first, second), fit in zip(wanted, fits, strict=True):
            _fill(infos[first * len(images) + second], fit, first, second)
            _fill(infos[second * len(images) + first], fit.reversed(), second, first)
        return tuple(infos)

    def collectGarbage(self) -> None:
        """Does nothing: no memory is held between calls."""

    def isThreadSafe(self) -> bool:
        """Always true."""
        return True

    def _match(self, first: "_Described", second: "_Described") -> "_Fit":
        if not len(first.points) or not len(second.points):
            return _NO_FIT
        matcher = BFMatcher(cv2.NORM_HAMMING if first.rows.dtype == np.uint8 else cv2.NORM_L2)
        pairs, distances = matcher.matchArrays(first.rows, second.rows, self._ratio)
        fit = _NO_FIT._replace(pairs=pairs, distances=distances)
        if len(pairs) < _FEWEST_MATCHES:
            return fit
        source, target = first.points[pairs[:, 0]], second.points[pairs[:, 1]]
        if self._affine:
            matrix, inliers = cv2.estimateAffinePartial2D(source, target)
            matrix = None if matrix is None else np.vstack([matrix, [0, 0, 1]])
        else:  # cv2.detail measures from each image's centre
            matrix, inliers = fit_robustly(
                cv2.findHomography, source - first.centre, target - second.centre, cv2.USAC_MAGSAC, 3.0
            )
        if matrix is None or np.count_nonzero(inliers) < _FEWEST_MATCHES or abs(np.linalg.det(matrix)) < 1e-12:
            return fit
        return fit._replace(inliers=inliers.ravel(), homography=matrix)

    def _settings(self) -> Settings:
        return {"ratio": self._ratio, "affine": self._affine}


class _Described(NamedTuple):
    points: np.ndarray
    rows: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, features: Any) -> "_Described":
        if not hasattr(features, "img_size"):
            raise error(f"features must come from computeImageFeatures, and this is a {type(features).__name__}")
        points, rows = np.reshape(cv2.KeyPoint.convert(features.keypoints), (-1, 2)), unwrap(features.descriptors)
        if len(points) != (0 if rows is None else len(rows)):
            raise error(f"the features of image {features.img_idx} do not have one descriptor for each keypoint")
        return cls(points, rows, np.divide(features.img_size, 2, dtype=np.float32))


class _Fit(NamedTuple):
    pairs: np.ndarray
    distances: np.ndarray
    inliers: np.ndarray  # uint8, for each pair; empty without a homography
    homography: np.ndarray | None

    def reversed(self) -> "_Fit":
        inverse = None if self.homography is None else np.linalg.inv(self.homography)
        return self._replace(pairs=self.pairs[:, ::-1], homography=inverse)


_NO_FIT = _Fit(np.empty((0, 2), np.int64), np.empty(0, np.float32), np.empty(0, np.uint8), None)


def _fill(info: Any, fit: _Fit, source: int, target: int) -> None:
    info.src_img_idx, info.dst_img_idx = source, target
    info.matches = as_dmatches(Store(), fit.pairs[:, 0], fit.pairs[:, 1], fit.distances)
    info.num_inliers = count = int(np.count_nonzero(fit.inliers))
    # Brown and Lowe's measure. OpenCV zeroes it above 3, which drops the images that match best.
    info.confidence = count / (8 + 0.3 * len(fit.pairs))
    if fit.homography is not None:
        info.inliers_mask, info.H = fit.inliers.tolist(), fit.homography
