"""Whole images: detect, describe and match, then score the matches against the known geometry."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from cvmatch.core.checks import as_float
from cvmatch.core.errors import error
from cvmatch.evaluation.describing import SIFT_WINDOW, cut_patches, describe_patches
from cvmatch.evaluation.methods import as_methods
from cvmatch.evaluation.metrics import average_precision
from cvmatch.evaluation.overlap import inside, map_frames, overlapping_pairs
from cvmatch.evaluation.reports import ImageReport
from cvmatch.evaluation.scenes import Scene, Warped, image_pairs
from cvmatch.geometry.estimators import fit_robustly
from cvmatch.geometry.homographies import corner_error
from cvmatch.methods import Method
from cvmatch.patches.detection import Detector
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import ANGLE, SIZE, round_frames, to_table
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.sizes import size_factor

MIN_OVERLAP = 0.6
RATIO = 0.8
TOLERANCE = 3.0  # pixels, for a correct match and for RANSAC
MAX_CORNER_ERROR = 10.0  # pixels, where homography accuracy reaches zero


class _Described(NamedTuple):
    frames: np.ndarray
    rows: Any
    ms: float


def evaluate_images(
    scenes: Sequence[Scene],
    methods: Any,
    *,
    nfeatures: int = 1000,
    detector: Any = None,
    magnification: float = 1.0,
    progress: bool = False,
) -> ImageReport:
    """Match each scene's reference image to its other views with each method.

    Methods use their own detectors, unless `detector` gives all of them the same regions, which they then describe
    enlarged by `magnification`. `nfeatures` is the budget of that detector and of methods given by name.
    """
    methods, magnification = as_methods(methods, nfeatures), as_float(magnification, "magnification", 0.05, 20)
    if detector is None and magnification != 1:
        raise error("magnification needs a detector whose regions all methods share")
    if detector is not None and not isinstance(detector, Detector):
        detector = Detector(nfeatures, detector=detector)

    def describe(image: np.ndarray) -> list[_Described]:
        frames = None if detector is None else detector.detectFrames(image)
        return [_describe(method, image, frames, magnification) for method in methods]

    rows, current, firsts = [], None, []
    for scene, change, reference, warped in image_pairs(scenes, progress):
        if current is None:  # compiles kernels and loads models off the clock
            for method, described in zip(methods, describe(reference), strict=True):
                _match(method, described, described)
        if reference is not current:
            current, firsts = reference, describe(reference)
        case = {"scene": scene.name, "transformation": change.transformation, "strength": change.strength}
        for method, first, second in zip(methods, firsts, describe(warped.image), strict=True):
            rows.append({"method": method.name, **case, **_score(method, first, second, warped, reference.shape)})
    shared = None if detector is None else type(inner).__name__ if (inner := detector.getDetector()) else "cvmatch"
    return ImageReport(rows, {"nfeatures": nfeatures, "detector": shared, "magnification": magnification})


def _describe(method: Method, image: np.ndarray, frames: np.ndarray | None, magnification: float) -> _Described:
    features, start = method.features, time.perf_counter()
    if frames is None:
        try:
            keypoints, rows = features.detectAndCompute(image, None)
        except cv2.error as cause:
            if cause.code == cv2.Error.StsNotImplemented:
                raise error(f"{method.name} does not both detect and describe; give a descriptor a detector") from None
            raise error(f"{method.name} failed on an image of {image.shape[::-1]}: {cause.err}") from None
        ms = _since(start)
        return _Described(_frames(features, keypoints), rows, ms)
    if not len(frames):
        rows = None
    elif isinstance(features, Feature2D):
        rows = features.computeFrames(image, _enlarged(frames, magnification))
    else:
        rows = describe_patches(features, cut_patches(build_scale_space(image), frames, SIFT_WINDOW * magnification))
    return _Described(frames, rows, _since(start))


def _frames(features: Any, keypoints: Any) -> np.ndarray:
    """With sizes that mean what SIFT's do, so that no detector's circles overlap more easily than another's."""
    factor = features.getSizeFactor() if isinstance(features, Detector) else size_factor(features)
    table = to_table(tuple(keypoints))
    return round_frames(table, np.maximum(table[:, SIZE] * (factor or 1.0), 1) / 2, table[:, ANGLE])


def _enlarged(frames: np.ndarray, factor: float) -> np.ndarray:
    return frames * (factor, factor, 1)


def _match(method: Method, first: _Described, second: _Described) -> tuple[np.ndarray, np.ndarray, float]:
    """Each query with its nearest row, the distances to that and the next, and the time taken."""
    start = time.perf_counter()
    found = method.matcher.knnMatch(first.rows, second.rows, k=2) if len(first.frames) and len(second.frames) else ()
    ms, found = _since(start), [row for row in found if row]
    pairs = np.array([(row[0].queryIdx, row[0].trainIdx) for row in found], np.int64)
    distances = np.array([(row[0].distance, row[1].distance if row[1:] else np.inf) for row in found])
    return pairs.reshape(-1, 2), distances.reshape(-1, 2), ms


def _score(
    method: Method, first: _Described, second: _Described, warped: Warped, shape: tuple[int, ...]
) -> dict[str, Any]:
    pairs, distances, ms = _match(method, first, second)
    expected = map_frames(first.frames, warped.mapping)
    visible = inside(expected[:, :, 2], warped.image.shape)
    regions = _enlarged(expected[visible], SIFT_WINDOW), _enlarged(second.frames, SIFT_WINDOW)
    ours, theirs = overlapping_pairs(*regions, MIN_OVERLAP).T
    keys = np.flatnonzero(visible)[ours] * len(second.frames) + theirs
    seen = visible[pairs[:, 0]]
    right = np.isin(pairs[seen] @ (len(second.frames), 1), keys)

    queries, trains = pairs[distances[:, 0] < RATIO * distances[:, 1]].T
    sources, targets = first.frames[queries, :, 2], second.frames[trains, :, 2]
    correct = int((np.linalg.norm(expected[queries, :, 2] - targets, axis=1) <= TOLERANCE).sum())
    miss = None if warped.homography is None else corner_error(_fit(sources, targets), warped.homography, shape)
    return {
        "mAP": 100 * average_precision(distances[seen, 0], right, len(set(ours))),
        "precision": 100 * correct / max(len(queries), 1),
        "correct": correct,
        "homography": None if miss is None else 100 * max(1 - miss / MAX_CORNER_ERROR, 0),
        "corner_error": miss,
        "keypoints": (len(first.frames) + len(second.frames)) / 2,
        "describe_ms": (first.ms + second.ms) / 2,
        "match_ms": ms,
        "pair_ms": first.ms + second.ms + ms,
    }


def _fit(sources: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    if len(sources) < 4:
        return None
    return fit_robustly(
        cv2.findHomography, sources, targets, cv2.USAC_MAGSAC, TOLERANCE, maxIters=5000, confidence=0.999
    )[0]


def _since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)
