"""`cvmatch.warmup`: each part run once on a small made-up picture, so that its kernels are ready."""

from collections.abc import Callable

import cv2
import numpy as np

from cvmatch.alignment.flow import calcOpticalFlowPyrLK
from cvmatch.alignment.refine import refineMatches
from cvmatch.core.checks import as_choice
from cvmatch.core.images import rehearsal_picture
from cvmatch.descriptors.cnn import CNN
from cvmatch.descriptors.deepcd.features import DeepCD
from cvmatch.descriptors.deepcd.matcher import DeepCDMatcher
from cvmatch.descriptors.sparse.features import SparseCode
from cvmatch.descriptors.sparse.matcher import SparseCodeMatcher
from cvmatch.finding.search import findTarget
from cvmatch.geometry.camera import Camera
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.oneway.descriptor import OneWayDescriptor
from cvmatch.oneway.matcher import OneWayDescriptorMatcher
from cvmatch.patches.detection import Detector
from cvmatch.patches.frontend import Feature2D
from cvmatch.retrieval.database import ImageDatabase
from cvmatch.stereo.matcher import StereoMRF
from cvmatch.stereo.solvers import METHODS
from cvmatch.tracking.planar.tracker import PlanarTracker
from cvmatch.tracking.points.tracker import PointTracker


def _detectors() -> None:
    Detector(1).detect(np.tile(rehearsal_picture(), (2, 2)))  # enough peaks for a shortlist
    Detector(upright=True).detect(rehearsal_picture())


def _match(features: Feature2D, matcher: DescriptorMatcher) -> None:
    keypoints, rows = features.compute(rehearsal_picture(), features.detect(rehearsal_picture()))
    matcher.knnMatch(rows, rows, 2)
    matcher.knnMatch(rows[:2], rows[:2], 2)
    matcher.matchArrays(rows, rows)
    # Guided search, and search under a mask that allows little, list pairs and measure them one by one.
    matcher.matchArrays(rows, rows, mask=np.pad([[1]], (0, len(rows) - 1)))
    matcher.matchArrays(rows, rows, queryPoints=keypoints, trainPoints=keypoints, radius=8)


def _features() -> None:
    _match(CNN(), BFMatcher())
    for norm in (cv2.NORM_HAMMING, cv2.NORM_L2):
        _match(DeepCD(), BFMatcher(norm))


def _oneway() -> None:
    features, matcher = OneWayDescriptor(), OneWayDescriptorMatcher()
    _match(features, matcher)
    matcher.addImages([rehearsal_picture()], [keypoints := features.detect(rehearsal_picture())])
    matcher.matchWithPose(rehearsal_picture(), keypoints)


def _finding() -> None:
    findTarget(rehearsal_picture(), rehearsal_picture()[::-1])  # a mirror image takes it through every stage
    findTarget(rehearsal_picture(), rehearsal_picture(), method="oneway")


def _lens() -> None:
    camera = Camera(np.eye(3), (0.1, 0, 0, 0))
    camera.projectPoints(camera.unprojectPoints((0.1, 0.1)))


def _tracking() -> None:
    _lens()
    _finding()
    dots = np.zeros((120, 160), np.uint8)
    for x, y, radius in (40, 30, 5), (120, 30, 5), (40, 90, 5), (120, 90, 5), (80, 60, 14):
        cv2.circle(dots, (x, y), radius, (255,), -1)
    for picture in dots, rehearsal_picture():
        tracker = PlanarTracker()
        tracker.setTarget(picture)
        tracker.update(picture)
        tracker.update(picture[::-1])


def _points() -> None:
    _lens()
    picture, tracker = rehearsal_picture(), PointTracker(50)
    moved = np.roll(picture, 2, axis=1)
    for frame in picture, moved, np.vstack([moved[:100], picture[:60]]), 0 * picture, picture:
        tracks = tracker.update(frame)
    tracker.computeDisparities(np.roll(picture, -2, axis=1))
    calcOpticalFlowPyrLK(picture, moved, tracks.points)
    refineMatches(picture, tracker.describe()[0], moved, tracks.points, np.array([[0, 0]]))


def _fused() -> None:
    for mode in ("binary", "real"):
        for shortlist in (None, 2):
            _match(DeepCD(mode=mode), DeepCDMatcher(shortlist=shortlist))


def _retrieval() -> None:
    for features in CNN(), DeepCD():
        database, picture = ImageDatabase(), rehearsal_picture()
        database.add(*features.detectAndCompute(picture))
        database.query(*features.detectAndCompute(np.roll(picture, 9, axis=1)))


def _stereo() -> None:
    for method in METHODS:
        StereoMRF(method=method, iterations=1).solve(rehearsal_picture()[:48, :-4], rehearsal_picture()[:48, 4:])


_PARTS: dict[str, Callable[[], None]] = {
    "features": _features,
    "oneway": _oneway,
    "finding": _finding,
    "tracking": _tracking,
    "points": _points,
    "fused": _fused,
    "sparse": lambda: _match(SparseCode(100), SparseCodeMatcher()),
    "retrieval": _retrieval,
    "stereo": _stereo,
}


def warmup(*parts: str) -> None:
    """Compile kernels, or load them from the cache, now and not on the first frame.

    The parts are "features" (CNN, DeepCD and BFMatcher), "oneway", "finding" and "tracking", which are the default,
    and "points" (PointTracker, calcOpticalFlowPyrLK and refineMatches), "fused" (DeepCDMatcher), "sparse",
    "retrieval" (ImageDatabase) and "stereo".
    """
    chosen = [as_choice(part, "part", _PARTS) for part in parts or ("features", "oneway", "tracking")]
    if set(chosen) - {"points", "stereo"}:
        _detectors()
    for part in chosen:
        _PARTS[part]()
