"""Whether two images show the same place, judged from their matches."""

from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.geometry.estimators import fit_robustly
from cvmatch.geometry.homographies import project
from cvmatch.matching.exact import exact_index
from cvmatch.matching.search import Request
from cvmatch.retrieval.support import supported

_RATIO = 0.95
_TOLERANCE, _TOLERANCE_PER_PIXEL = 3.0, 1 / 300  # in pixels, or of the keypoints' extent if that is more
_STILL = 0.4  # tolerances that a match may move and still be burnt into the picture
_GRID = 8  # cells across the keypoints' bounding box
_LEAST_STILL_COVER = 0.5  # of the cells that have keypoints
_LEAST_INLIERS, _LEAST_COVER = 20, 0.25
_LEAST_AGREEMENT = 0.5  # of the supported matches, on one camera motion
_PLANAR = 0.8  # of them, on one homography
_ITERATIONS = 200


class Keyframe(NamedTuple):
    points: np.ndarray  # N x 2 float32
    descriptors: np.ndarray
    name: str = ""


class Comparison:
    """A query against one stored image. Making it matches them; `fit` then finds their geometry."""

    def __init__(self, query: Keyframe, stored: Keyframe, norm: int) -> None:
        request = Request(min(2, len(stored.points)), mutual=True, ratio=_RATIO)
        found = exact_index(stored.descriptors, norm).search(query.descriptors, request)
        kept = np.flatnonzero(found.passes_ratio(_RATIO) & found.mutual)
        kept = kept[np.argsort(found.distances[kept, 0], kind="stable")]
        self._everywhere = query.points, stored.points
        self._tolerance = max(_TOLERANCE, _TOLERANCE_PER_PIXEL * max(map(_extent, self._everywhere)))
        pairs = np.column_stack([kept, found.indices[kept, 0]])
        first, second = query.points[pairs[:, 0]], stored.points[pairs[:, 1]]
        # A timestamp, a logo or a bonnet stays where it is. So does a whole scene, if the camera has not moved.
        moves = np.hypot(*(first - second).T) > _STILL * self._tolerance
        if not moves.all() and _cover(first[~moves], query.points) < _LEAST_STILL_COVER:
            pairs, first, second = pairs[moves], first[moves], second[moves]
        self._pairs, self._first, self._second = pairs, first, second
        self._supported, is_best = supported(first, second, self._tolerance)
        self._independent = self._supported & is_best
        self.support = int(np.count_nonzero(self._independent))

    def fit(self) -> tuple[np.ndarray, np.ndarray | None, bool]:
        """The matched pairs that fit, the homography from the stored image if one explains them, and the verdict."""
        inliers, homography = self._supported, None
        if self.support < _LEAST_INLIERS:
            return self._in_order(inliers), None, False
        first, second = self._first[self._independent], self._second[self._independent]
        plane, agree = fit_robustly(cv2.findHomography, second, first, cv2.USAC_FAST, self._tolerance, maxIters=30)
        if plane is not None and np.count_nonzero(agree) >= _PLANAR * self.support:
            homography, inliers = plane, np.hypot(*(project(self._second, plane) - self._first).T) <= self._tolerance
        else:
            motion, _ = fit_robustly(
                cv2.findFundamentalMat, first, second, cv2.USAC_FAST, self._tolerance / 2, 0.99, _ITERATIONS
            )
            if motion is None:
                return self._in_order(inliers), None, False
            inliers = inliers & (_epipolar(motion[:3], self._first, self._second) <= self._tolerance)
        counted = inliers & self._independent
        enough = np.count_nonzero(counted) >= max(_LEAST_INLIERS, _LEAST_AGREEMENT * self.support)
        # One sign, or one make of cupboard, can be in two places, so the matches must take in much of either image.
        cover = max(map(_cover, (self._first[counted], self._second[counted]), self._everywhere))
        return self._in_order(inliers), homography, bool(enough and cover >= _LEAST_COVER)

    def _in_order(self, chosen: np.ndarray) -> np.ndarray:
        pairs = self._pairs[chosen]
        return pairs[np.argsort(pairs[:, 0])]


def _extent(points: np.ndarray) -> float:
    return max(cv2.boundingRect(points)[2:])


def _cover(some: np.ndarray, points: np.ndarray) -> float:
    """The share of a grid's cells that hold some of an image's points, of those that hold any."""
    left, top, width, height = cv2.boundingRect(points)
    origin, scale = np.array([left, top], np.float32), np.array([_GRID / (width + 1), _GRID / (height + 1)], np.float32)
    cells = (((these - origin) * scale).astype(np.intp) @ (1, _GRID) for these in (some, points))
    filled, possible = (np.count_nonzero(np.bincount(these)) for these in cells)
    return int(filled) / int(possible)


def _epipolar(fundamental: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance of each second point from its line."""
    a, b, c = cv2.computeCorrespondEpilines(first, 1, fundamental).reshape(-1, 3).T
    return np.abs(a * second[:, 0] + b * second[:, 1] + c)
