"""Finding one image in another with any method: what `cvmatch match` and the samples report."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cvmatch.core.images import as_bytes, as_grey, rehearsal_picture
from cvmatch.core.types import KeyPoints
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import outline
from cvmatch.methods import Method
from cvmatch.oneway.matcher import OneWayDescriptorMatcher, PoseMatch
from cvmatch.patches.keypoints import SIZE, to_table

_TOLERANCE, _TOLERANCE_PER_PIXEL = 3.0, 1 / 600  # of an inlier: in pixels, or of the scene's long side if that is more
_MIN_VERIFIED_INLIERS, _MIN_INLIERS = 6, 12  # unverified matches can agree by chance in tens


@dataclass(frozen=True)
class PairResult:
    keypoint_counts: tuple[int, int]
    sources: np.ndarray  # N x 2, in the target
    destinations: np.ndarray  # N x 2, in the scene
    poses: np.ndarray | None  # N x 3 x 3, each match's own homography, if the method gives one
    homography: np.ndarray | None  # from the target to the scene, if it was found
    inliers: np.ndarray
    learn_ms: float
    find_ms: float

    def summary(self) -> str:
        found = f"{self.inliers.sum()} agree on one homography" if self.homography is not None else "target not found"
        return (
            f"{self.keypoint_counts[0]} and {self.keypoint_counts[1]} keypoints, {len(self.sources)} matches, {found}; "
            f"learn {self.learn_ms:.1f} ms, find {self.find_ms:.1f} ms"
        )


def match_pair(target: Any, scene: Any, method: Method) -> PairResult:
    """The times leave out compiling and loading, which happen once in a process."""
    target, scene = as_grey(target, "target"), as_grey(scene, "scene")
    verifies = isinstance(method.matcher, OneWayDescriptorMatcher)
    if not hasattr(method.features, "detectFrames"):
        target, scene = as_bytes(target), as_bytes(scene)
    rehearsal = rehearsal_picture()
    run = _with_poses if verifies else _with_ratio_test
    run(rehearsal, rehearsal, method)
    counts, sources, destinations, poses, times = run(target, scene, method)
    homography, inliers = _fit(sources, destinations, scene.shape, verifies)
    return PairResult(counts, sources, destinations, poses, homography, inliers, *(1e3 * np.diff(times)))


def pose_arrays(matches: Sequence[PoseMatch], learned: KeyPoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each match's train keypoint is, where its pose puts it, and the pose."""
    sources = _positions(learned)[[match.trainIdx for match in matches]]
    poses = np.array([match.homography for match in matches]).reshape(-1, 3, 3)
    mapped = np.einsum("nij,nj->ni", poses, np.column_stack([sources, np.ones(len(sources))]))
    return sources, mapped[:, :2] / mapped[:, 2:], poses


def _with_poses(target: np.ndarray, scene: np.ndarray, method: Method) -> tuple[Any, ...]:
    matcher, times = method.matcher.clone(emptyTrainData=True), [time.perf_counter()]
    learned = method.features.detect(target)
    matcher.addImages([target], [learned])
    times.append(time.perf_counter())
    keypoints = method.features.detect(scene)
    matches = matcher.matchWithPose(scene, keypoints)
    times.append(time.perf_counter())
    return (len(learned), len(keypoints)), *pose_arrays(matches, learned), times


def _with_ratio_test(target: np.ndarray, scene: np.ndarray, method: Method) -> tuple[Any, ...]:
    def features(image: np.ndarray) -> tuple[KeyPoints, Any]:
        return method.features.detectAndCompute(image, None) if min(image.shape) > 2 else ((), None)  # ORB raises

    times = [time.perf_counter()]
    learned, learned_rows = features(target)
    times.append(time.perf_counter())
    keypoints, rows = features(scene)
    pairs, _ = method.matcher.matchArrays(rows, learned_rows)
    times.append(time.perf_counter())
    sources, destinations = _positions(learned)[pairs[:, 1]], _positions(keypoints)[pairs[:, 0]]
    return (len(learned), len(keypoints)), sources, destinations, None, times


def _positions(keypoints: KeyPoints) -> np.ndarray:
    return to_table(tuple(keypoints))[:, :SIZE].astype(np.float64)


def _fit(
    sources: np.ndarray, destinations: np.ndarray, scene: tuple[int, ...], verified: bool
) -> tuple[np.ndarray | None, np.ndarray]:
    least = _MIN_VERIFIED_INLIERS if verified else _MIN_INLIERS
    if len(sources) >= least:
        tolerance = max(_TOLERANCE, _TOLERANCE_PER_PIXEL * max(scene))
        homography, agree = cv2.findHomography(sources, destinations, cv2.USAC_MAGSAC, tolerance, maxIters=5000)
        if homography is not None and agree.sum() >= least:
            return homography, agree.ravel() > 0
    return None, np.zeros(len(sources), bool)


def placed_outline(homography: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The target's corners in the scene, or None if some lie behind the camera."""
    corners = outline(shape)
    depths = corners @ homography[2, :2] + homography[2, 2]
    return project(corners, homography) if abs(np.sign(depths).sum()) == len(corners) else None
