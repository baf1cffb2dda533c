"""What is known of a target: a few pictures, and their keypoints. A Target never changes; learning makes another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from cvmatch.core.checks import as_array, as_finite
from cvmatch.core.errors import error
from cvmatch.descriptors.cnn import CNN
from cvmatch.finding.keypoints import Described, describe
from cvmatch.finding.looks import at_level, fitted
from cvmatch.finding.pictures import Levels, halvings
from cvmatch.geometry.homographies import IDENTITY, invert, is_plausible, project, stretches, zoom
from cvmatch.geometry.polygons import area, bounds, centre, clip, rectangle
from cvmatch.oneway.matcher import OneWayDescriptorMatcher
from cvmatch.patches.detection import Detector
from cvmatch.patches.keypoints import to_table
from cvmatch.patches.pyramid import Pyramid
from cvmatch.tracking.planar.alignment import FINEST_AREA, MIN_AREA, Appearance, Drawing, Fit
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.spots import choose_spots

MAX_VIEWS = 5
MAX_PICTURE_AREA = 1 << 20  # pixels; a larger picture of the target is halved
_KEYPOINT_AREA = 1 << 18  # and it is halved to this for its keypoints, since a frame seldom shows more
_KEYPOINTS, _LATER_KEYPOINTS = 200, 120  # of the first view, and of each other one
_DESCRIBED_AREA, _PIXELS_EACH = 120_000, 400  # pixels for learned features, and for each keypoint
_MARGIN = 8  # pixels kept around the target
_MIN_WIDTH = 12
_NOISE = 6  # grey levels, each way
_CLOSER = 1.6  # magnification of every stored view, in some direction, at which a new one is worth learning
_TRUSTED = 0.7  # merit against the first view


class Target:
    """`quad` is the region in the first image, whose coordinates are the target's."""

    def __init__(self, quad: np.ndarray, views: Sequence[Appearance], matcher: OneWayDescriptorMatcher | None = None):
        self.quad, self.views = quad, tuple(views)
        top, right, bottom, left = np.hypot(*(np.roll(quad, -1, axis=0) - quad).T).tolist()
        self.size = (top + bottom) / 2, (left + right) / 2
        self.matcher = matcher or OneWayDescriptorMatcher()
        for position in range(len(self.matcher.getTrainDescriptors()), len(views)):
            _learn_keypoints(self.matcher, views[position], _LATER_KEYPOINTS if position else _KEYPOINTS)
        self.tables = [to_table(keypoints) for keypoints in self.matcher.getTrainKeypoints()]
        self.spots = choose_spots(self.tables[0])

    @cached_property
    def described(self) -> Described | None:
        """Learned features of the first view, for when the one-way matcher finds nothing."""
        first = self.views[0]
        look = fitted(first.picture, _DESCRIBED_AREA)
        return describe(CNN, [look._replace(to_picture=first.to_target @ look.to_picture)], _PIXELS_EACH)

    @classmethod
    def select(cls, frame: Frame, roi: Any, name: str = "roi", mask: Levels | None = None) -> "Target":
        """The target that a region of an image shows, or an error that says why it cannot be tracked."""
        quad = as_quad(roi, name)
        clockwise = quad if cv2.contourArea(quad.astype(np.float32), oriented=True) > 0 else quad[::-1].copy()
        visible = clip(clockwise, frame.shape, 0.5)
        if 2 * area(visible) < area(quad):
            where = "more than half" if area(visible) else "wholly"
            raise error(f"roi lies {where} outside the image, which is {frame.shape[1]} x {frame.shape[0]}")
        view = _cut(frame, visible, np.eye(3), mask, IDENTITY)
        if not _is_trackable(view):
            raise error(f"{name} has nothing to track: it needs contrast, with corners or spots in several places")
        return cls(quad, [view])

    def view_at(self, pose: np.ndarray, shape: tuple[int, ...]) -> Appearance:
        """The first view, unless the camera is so close that a later one shows much more."""
        detail = [_detail(view, pose, shape) for view in self.views] if len(self.views) > 1 else [1.0]
        return self.views[0 if 3 * detail[0] >= max(detail) else detail.index(max(detail))]

    def draw(self, pose: np.ndarray, shape: tuple[int, ...]) -> Drawing | None:
        return Drawing.of(self.view_at(pose, shape), pose, shape) if is_plausible(pose, self.quad) else None

    def align(self, frame: Frame, pose: np.ndarray) -> Fit | None:
        drawing = self.draw(pose, frame.shape)
        return drawing.align(frame) if drawing else None

    def learning(self, frame: Frame, pose: np.ndarray) -> "Target":
        """With this frame's view of the target, if that shows more than the others and the first one vouches for it."""
        first = self.views[0]
        visible = clip(project(first.polygon, pose @ first.to_target), frame.shape)
        if area(visible) < MIN_AREA:
            return self
        middle = project(centre(visible)[None], invert(pose))
        shrink = 0.5 ** halvings(area(visible), MAX_PICTURE_AREA)
        for view in self.views:
            point = project(middle, invert(view.to_target))[0]
            holds = view is first or cv2.pointPolygonTest(view.polygon.astype(np.float32), point.tolist(), False) > 0
            if holds and shrink * stretches(pose @ view.to_target, point)[1] < _CLOSER:
                return self
        drawing = Drawing.of(first, pose, frame.shape)
        fit = drawing.align(frame) if drawing else None
        if fit is None or fit.merit < _TRUSTED:
            return self
        view = _cut(frame, visible, invert(fit.pose), first.mask, fit.pose @ first.to_target)
        if len(self.views) < MAX_VIEWS:
            return Target(self.quad, [*self.views, view], self.matcher.clone())
        return Target(self.quad, [first, *self.views[2:], view])


def as_quad(roi: Any, name: str = "roi") -> np.ndarray:
    """Four corners from a box or from four corners."""
    array = as_array(roi, "roi") if roi is not None else np.empty(0)
    if array.shape == (4,):
        x, y, width, height = as_finite(array, "roi", (4,)).tolist()
        if width <= 0 or height <= 0:
            raise error(f"roi is empty: its width is {width:g} and its height {height:g}")
        quad = rectangle(x, y, x + width, y + height)
    elif array.squeeze().shape == (4, 2):
        quad = as_finite(array.squeeze(), "roi", (4, 2))
    else:
        raise error(f"roi must be (x, y, width, height) or four (x, y) corners, not {roi!r}")
    if np.abs(quad).max() > 1e6:
        raise error("roi lies far outside the image")
    hull = cv2.convexHull(quad.astype(np.float32))[:, 0]
    if area(hull) < MIN_AREA or min(cv2.minAreaRect(hull)[1]) < _MIN_WIDTH:
        raise error(f"{name} is too small or thin to track: it needs {MIN_AREA} pixels, and {_MIN_WIDTH} across")
    sides = np.roll(quad, -1, axis=0) - quad
    turns = sides[:, 0] * np.roll(sides[:, 1], -1) - sides[:, 1] * np.roll(sides[:, 0], -1)
    if not ((turns > 0).all() or (turns < 0).all()):
        raise error("roi's corners must go round a convex region in order, with no three in a line")
    return quad


def keypoints_to_target(view: Appearance) -> np.ndarray:
    """The homography from a view's learned keypoints to the target's first image."""
    return view.to_target @ invert(view.levels.into(_keypoint_level(view)))


def _keypoint_level(view: Appearance) -> int:
    return halvings(area(view.polygon), _KEYPOINT_AREA)


def _cut(
    frame: Frame, polygon: np.ndarray, to_target: np.ndarray, mask: Levels | None, mask_to_frame: np.ndarray
) -> Appearance:
    level = halvings(area(polygon), MAX_PICTURE_AREA)
    part = frame.part(bounds(polygon, _MARGIN << level))
    left, top, right, bottom = (max(side, 0) for side in bounds(project(polygon, part.into(level)), _MARGIN))
    to_picture = zoom(1, left, top) @ part.into(level)
    picture = part[level][top:bottom, left:right].copy()
    opaque = (
        None if mask is None else Levels(cv2.warpPerspective(mask[0], to_picture @ mask_to_frame, picture.shape[::-1]))
    )
    return Appearance(Levels(picture), project(polygon, to_picture), to_target @ invert(to_picture), opaque)


def _is_trackable(view: Appearance) -> bool:
    """Whether a view is found in itself, as a cheap camera would see it. The noise of a bare wall is not."""
    soft = cv2.GaussianBlur(view.levels[0], (3, 3), 0)
    noise = np.random.default_rng(0).integers(-_NOISE, _NOISE + 1, soft.shape, np.int8)
    drawing = Drawing.of(view, invert(view.to_target), soft.shape)
    return bool(drawing and drawing.align(Frame(cv2.add(soft, noise, dtype=cv2.CV_8U))))


def _learn_keypoints(matcher: OneWayDescriptorMatcher, view: Appearance, count: int) -> None:
    grey, mask, _ = at_level(view.picture, _keypoint_level(view))
    image = Pyramid.of(grey)
    matcher.addImages([image], [Detector(count, spread=True).detect(image, mask)])


def _detail(view: Appearance, pose: np.ndarray, shape: tuple[int, ...]) -> float:
    """How many pixels of a view could be compared with a frame."""
    to_frame = pose @ view.to_target
    visible = clip(project(view.polygon, to_frame), shape)
    own = area(project(visible, invert(to_frame))) if len(visible) else 0.0
    return min(area(visible), own, FINEST_AREA) * area(visible)
