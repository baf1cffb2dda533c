"""Rough poses of a lost target, anywhere in a frame."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.geometry.homographies import IDENTITY, invert, project, zoom
from cvmatch.geometry.polygons import centre, rectangle
from cvmatch.oneway.descriptor import OneWayDescriptor
from cvmatch.patches.keypoints import Detection
from cvmatch.patches.pyramid import Pyramid
from cvmatch.tracking.planar.alignment import Fit, best_of
from cvmatch.tracking.planar.frames import Frame, halvings
from cvmatch.tracking.planar.spots import match_spots
from cvmatch.tracking.planar.target import Target, keypoints_to_target

_KEYPOINTS = 700  # of a frame
_SEARCHED_AREA = 700_000  # pixels
_GUESSES = 3
CONVINCING = 0.9  # merit that ends a search
_PROGRESS = 0.02  # in merit
LOOK_ALIKE = 0.06  # between the merits of poses that cannot be told apart
_ROUNDS = 5
_TOLERANCE = 3.0  # pixels
_CORNERS = np.c_[rectangle(-4, -4, 4, 4), np.ones(4)]  # around a keypoint, where its match's homography holds


class Described(NamedTuple):
    pyramid: Pyramid
    keypoints: Detection
    rows: np.ndarray


def detect(frame: Frame, level: int) -> Described:
    """The keypoints of a level of a frame, found once however many targets ask."""
    if level not in frame.detections:
        features, pyramid = OneWayDescriptor(_KEYPOINTS), Pyramid.of(frame.whole()[level])
        found = features.detectArrays(pyramid)
        frame.detections[level] = Described(pyramid, found, features.computeFrames(pyramid, found.frames))
    return frame.detections[level]


def search(target: Target, frame: Frame, last: Fit | None, closely: bool = False) -> Fit | None:
    """The target wherever it is. Of poses that look alike, the one turned most like `last` is taken."""
    fit, level = None, max(halvings(frame.shape[0] * frame.shape[1], _SEARCHED_AREA) - closely, 0)
    for pose in chain(_spot_poses(target, frame, level), _matched_poses(target, frame, level)):
        fit = best_of(fit, _settle(target, frame, pose))
        if fit and fit.merit >= CONVINCING:
            break
    if fit is None:
        return None
    # On a grid, such as a chessboard, matches can all agree on a pose that is a quarter turn off.
    if drawing := target.draw(fit.pose @ _quarter_turn(target), frame.shape):
        rivals = [_settle(target, frame, shift @ drawing.pose) for shift in drawing.shifts(frame, 2)]
        fit = best_of(fit, *rivals) or fit
    return _choose_turn(target, frame, fit, IDENTITY if last is None else last.pose)


def _quarter_turn(target: Target) -> np.ndarray:
    """Of the target about its middle, taking its region for a rectangle."""
    x, y = target.size[0] / 2, target.size[1] / 2
    flatten = cv2.getPerspectiveTransform(target.quad.astype(np.float32), rectangle(-x, -y, x, y).astype(np.float32))
    return invert(flatten) @ np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) @ flatten


def _settle(target: Target, frame: Frame, pose: np.ndarray) -> Fit | None:
    """Align a rough pose, and keep going while that helps: a repeated pattern also fits one period off."""
    fit = target.align(frame, pose)
    for _ in range(_ROUNDS):
        if fit is None or (drawing := target.draw(fit.pose, frame.shape)) is None:
            break
        before, fit = fit, best_of(*(drawing.align(frame, shift) for shift in [IDENTITY, *drawing.shifts(frame, 3)]))
        if fit is None or fit.merit < before.merit + _PROGRESS:
            break
    return fit


def _choose_turn(target: Target, frame: Frame, fit: Fit, before: np.ndarray) -> Fit:
    """A symmetric target fits several ways up."""
    quad, fits = target.quad.astype(np.float32), [fit]
    for turn in (1, 2, 3):
        pose = fit.pose @ cv2.getPerspectiveTransform(quad, np.roll(quad, turn, axis=0))
        fits += filter(None, [target.align(frame, pose)])
    merit = max(fit.merit for fit in fits)
    wanted = project(target.quad, before)
    return max(
        (fit for fit in fits if fit.merit >= merit - LOOK_ALIKE),
        key=lambda fit: np.vdot(project(target.quad, fit.pose), wanted - centre(wanted)),
    )


def _spot_poses(target: Target, frame: Frame, level: int) -> Iterator[np.ndarray]:
    for own, seen in match_spots(target.spots, detect(frame, level).keypoints.table):
        if (pose := cv2.findHomography(own, seen)[0]) is not None:
            yield zoom(1 << level) @ pose @ invert(keypoints_to_target(target.views[0]))


def _matched_poses(target: Target, frame: Frame, level: int) -> Iterator[np.ndarray]:
    """The poses that most one-way matches agree on. Each match has a homography, so even one makes a guess."""
    matches = target.matcher.matchWithPose(*detect(frame, level))
    if not matches:
        return
    images = np.array([match.imgIdx for match in matches])
    centres = np.array([target.tables[match.imgIdx][match.trainIdx, :2] for match in matches])
    points = _CORNERS + np.pad(centres, ((0, 0), (0, 1)))[:, None]
    to_target = np.array([keypoints_to_target(some) for some in target.views])
    own, seen = (
        (mapped[..., :2] / mapped[..., 2:])
        for mapped in (
            points @ to_target[images].swapaxes(-1, -2),
            points @ np.array([match.homography for match in matches]).swapaxes(-1, -2),
        )
    )
    for _ in range(_GUESSES):
        # Matches that span little of the target say nothing about perspective.
        affine, near = cv2.estimateAffine2D(own.reshape(-1, 2), seen.reshape(-1, 2), None, cv2.RANSAC, _TOLERANCE, 200)
        if affine is None:
            return
        pose, inliers = np.vstack([affine, [0, 0, 1]]), near
        if len(own) >= 6:
            full, kept = cv2.findHomography(own.reshape(-1, 2), seen.reshape(-1, 2), cv2.RANSAC, _TOLERANCE, None, 200)
            if full is not None and kept.sum() >= max(near.sum(), 24):
                pose, inliers = full, kept
        yield zoom(1 << level) @ pose
        rest = ~inliers.reshape(-1, 4).any(axis=1)
        if not rest.any():
            return
        own, seen = own[rest], seen[rest]
