"""cv2.Tracker's interface, for a flat target."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
from typing_extensions import Self

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_finite
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.geometry.camera import Camera
from cvmatch.geometry.homographies import IDENTITY, invert, project, zoom
from cvmatch.geometry.polygons import outline
from cvmatch.io.images import read_image
from cvmatch.tracking.planar import archive
from cvmatch.tracking.planar.alignment import Fit
from cvmatch.tracking.planar.following import follow
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.pose import solve_pose
from cvmatch.tracking.planar.search import CONVINCING, LOOK_ALIKE, search
from cvmatch.tracking.planar.target import Target

Result = tuple[bool, tuple[int, int, int, int]]
_DOUBTFUL = 0.6  # merit, below which the tracker may be holding on to a look-alike
_SUDDEN = 0.85  # of the merit of the frame before; a fall to below it raises the same doubt
_FIRST_CHECK, _CHECK_EVERY = 8, 64  # doubtful frames before a search makes sure, and between later ones
_LEARNING_PAUSE = 5  # frames between looks at whether a view is worth learning
_NO_POSE = "no pose fits this cameraMatrix, distCoeffs and size"


class PlanarTracker(Algorithm):
    """Follows a flat target through tilt, blur and cover, and finds it again when it is lost."""

    _rotation: np.ndarray | None  # what getPose last answered

    def __init__(self) -> None:
        self._start(None, None)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """A tracker for the target that `save` wrote. It is lost until `update` finds it."""
        tracker = cls()
        tracker._start(archive.load(path), None)
        return tracker

    @staticmethod
    def updateAll(trackers: Iterable["PlanarTracker"], image: Any) -> tuple[Result, ...]:
        """`update` of each tracker. Those that must search share one detection."""
        given = list(trackers) if isinstance(trackers, Iterable) else [None]
        if not all(isinstance(tracker, PlanarTracker) for tracker in given):
            raise error("trackers must be a sequence of PlanarTracker")
        targets, frame = [tracker._learned() for tracker in given], Frame(image)
        return tuple(tracker._update(target, frame) for tracker, target in zip(given, targets, strict=True))

    def init(self, image: Any, roi: Any) -> None:
        """Learn the target that a frame shows in `roi`: (x, y, width, height), or four corners in order."""
        frame = Frame(image)
        self._start(Target.select(frame, roi), frame)

    def setTarget(self, picture: Any, roi: Any = None) -> None:
        """Learn a picture of the target, an array or a file, or a region of it. It is lost until `update` finds it."""
        named = isinstance(picture, str | PathLike)
        frame = Frame(read_image(picture) if named else picture, "picture")
        whole = outline(frame.shape), str(picture) if named else "picture"
        self._start(Target.select(frame, *whole if roi is None else (roi, "roi")), None)

    def update(self, image: Any) -> Result:
        """Whether the next frame shows the target, and its bounding box; (0, 0, 0, 0) if it does not."""
        return self._update(self._learned(), Frame(image))

    def getQuad(self) -> np.ndarray | None:
        """The region's corners, 4 x 2 in the order given; None while the target is lost."""
        return None if self._fit is None else project(self._learned().quad, self._fit.pose)

    def getHomography(self) -> np.ndarray | None:
        """From the image that the target was learned in to the last frame; None while the target is lost."""
        return None if self._fit is None else self._fit.pose / (self._fit.pose[2, 2] or 1)

    def getPose(
        self, cameraMatrix: Any, distCoeffs: Any = None, size: Any = None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """(rvec, tvec) as from cv2.solvePnP; None while the target is lost.

        The corners are taken to be (0, 0, 0), (w, 0, 0), (w, h, 0) and (0, h, 0) for `size` = (w, h), by default
        `getSize()`. A `Camera`, pinhole or fisheye, may stand for `cameraMatrix` and `distCoeffs`; it is scaled to the
        last frame. There is no pose either while a corner lies outside a fisheye's circle of view.
        """
        if isinstance(cameraMatrix, Camera) and distCoeffs is not None:
            raise error("distCoeffs must be None with a Camera, which has its own; give the target's size as size=")
        camera = cameraMatrix if isinstance(cameraMatrix, Camera) else Camera(cameraMatrix, distCoeffs)
        if size is not None and not ((size := as_finite(size, "size", (2,))) > 0).all():
            raise error(f"size must be the target's width and height, both above 0, not {size.tolist()}")
        if (quad := self.getQuad()) is None or self._fit is None:
            return None
        camera = camera.resized(self._shape[1], self._shape[0]) if self._shape else camera
        if camera.model == "fisheye" and np.isnan(camera.unprojectPoints(quad)).any():
            return None
        size = np.array(self.getSize()) if size is None else size
        with opencv_failing_as(_NO_POSE), np.errstate(all="ignore"):
            rvec, tvec = solve_pose(quad, size, camera, self._fit.error, self._rotation)
        if not np.isfinite([rvec, tvec]).all():
            raise error(_NO_POSE)
        self._rotation = rvec.copy()
        return rvec, tvec

    def getSize(self) -> tuple[float, float]:
        """The width and height of the region as it was learned, in pixels."""
        return self._learned().size

    def getTrackingScore(self) -> float:
        """The share of the target's visible detail that looked as it should in the last frame; 0 while it is lost."""
        return 0.0 if self._fit is None else self._fit.agreement

    def save(self, filename: StrPath) -> None:
        """Write the target, with the views learned since, for `load`."""
        archive.save(filename, self._learned())

    def clear(self) -> None:
        self._start(None, None)

    def empty(self) -> bool:
        return self._target is None

    def _start(self, target: Target | None, frame: Frame | None) -> None:
        self._target = target
        self._fit = self._last = Fit(IDENTITY, 1.0, 0.0, 1.0) if frame else None  # of this frame; of the last with one
        self._shape = frame.shape if frame else None
        self._motion = IDENTITY
        self._rotation = None
        self._frames = self._doubts = 0

    def _learned(self) -> Target:
        if self._target is None:
            raise error("the tracker has no target; call init or setTarget first")
        return self._target

    def _update(self, target: Target, frame: Frame) -> Result:
        if self._last and self._shape and self._shape != frame.shape:
            self._last = self._last._replace(pose=zoom(frame.shape[1] / self._shape[1]) @ self._last.pose)
            self._motion = IDENTITY
        last, held = self._last, self._fit is not None
        fit = followed = last and follow(target, frame, last, self._motion)
        if fit and not held and fit.merit < _DOUBTFUL:  # the place where it was last seen is weak evidence
            fit = None
        self._doubts = self._doubts + 1 if fit is None or fit.merit < _DOUBTFUL else 0
        expected = _SUDDEN * last.merit if last and held else CONVINCING
        if fit is None or fit.merit < expected or self._doubts % _CHECK_EVERY == _FIRST_CHECK:
            # A large frame is searched at a reduced size, and now and then more closely, for a small target.
            found = search(target, frame, last, closely=self._doubts % 4 == 3)
            if fit is None or (found and found.merit > fit.merit + LOOK_ALIKE):
                fit = found
        if fit and last and held and fit is followed:
            self._motion = fit.pose @ invert(last.pose)
        else:
            self._motion, self._rotation = IDENTITY, None
        self._fit, self._last, self._shape, self._frames = fit, fit or last, frame.shape, self._frames + 1
        if fit is None:
            return False, (0, 0, 0, 0)
        if self._frames % _LEARNING_PAUSE == 0:
            self._target = target.learning(frame, fit.pose)
        xs, ys = project(target.quad, fit.pose).T.tolist()
        left, top = round(min(xs)), round(min(ys))
        return True, (left, top, round(max(xs)) - left, round(max(ys)) - top)

    def _settings(self) -> Settings:
        return {}

    def _configure(self, settings: dict[str, Any]) -> None:
        type(self)(**settings)  # there are none to take, but unknown ones are refused
