"""cv2.Tracker's interface, for a flat target."""

from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_array, as_finite
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.core.types import Image
from cvmatch.finding.inputs import ImageOrFile, as_target
from cvmatch.geometry.camera import Camera
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import outline, rectangle
from cvmatch.io.drawing import GREEN, draw_paths
from cvmatch.tracking.planar import archive
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.overlay import draw_cube
from cvmatch.tracking.planar.places import update_all
from cvmatch.tracking.planar.plane import Plane, inner_points
from cvmatch.tracking.planar.pose import solve_pose
from cvmatch.tracking.planar.pursuit import Pursuit
from cvmatch.tracking.planar.target import Target

Result: TypeAlias = tuple[bool, tuple[int, int, int, int]]
Pose: TypeAlias = tuple[NDArray[np.float64], NDArray[np.float64]]
_NO_POSE = "no pose fits this cameraMatrix, distCoeffs and size"


class PlanarTracker(Algorithm):
    """Follows a flat target through tilt, blur, glare and cover, and finds it again when it is lost.

    It has cv2.Tracker's `init` and `update`, and nothing to set. Use each tracker from one thread at a time.

    Example:
        >>> tracker = cvmatch.PlanarTracker.create()
        >>> tracker.setTarget("data/box.png")
        >>> ok, box = tracker.update(cv2.imread("data/box_in_scene.png"))
        >>> ok, tracker.getQuad().shape
        (True, (4, 2))
    """

    def __init__(self) -> None:
        self._pursuit: Pursuit | None = None

    @classmethod
    def load(cls, filename: StrPath) -> Self:
        """A tracker for the target that `save` wrote. It is lost until `update` finds it."""
        tracker = cls()
        tracker._pursuit = Pursuit(*archive.load(filename))
        return tracker

    @staticmethod
    def updateAll(trackers: Iterable["PlanarTracker"], image: Image) -> tuple[Result, ...]:
        """Update several trackers with one frame, and return each one's `(ok, box)`.

        A place that several targets fit goes to the one that fits it best, and two copies of a target go to two
        trackers. Those that must search share the frame's keypoints. When more than six are lost, a database of
        their features says which to search for, so hundreds take little longer than a few; the first call builds it.
        """
        given = list(trackers) if isinstance(trackers, Iterable) else [None]
        if not all(isinstance(tracker, PlanarTracker) for tracker in given):
            raise error("trackers must be a sequence of PlanarTracker")
        update_all(list(dict.fromkeys(tracker._started() for tracker in given)), Frame(image))
        return tuple(tracker._result() for tracker in given)

    def init(self, image: Image, roi: ArrayLike) -> None:
        """Learn the target that a frame shows, and start to follow it.

        Args:
            image: the frame, grey or colour, of any depth.
            roi: a box (x, y, width, height), or four corners (x, y) in order. If it has nothing to track, the error
                says why, and the old target stays.
        """
        frame = Frame(image)
        target = Target.select(frame, roi)
        self._pursuit = Pursuit(target, Plane(target.quad, frame.shape[1], as_array(roi, "roi").ndim == 1), frame.shape)

    def setTarget(self, picture: ImageOrFile, roi: ArrayLike | None = None) -> None:
        """Learn a picture of the target, as seen from the front. It is lost until `update` finds it.

        Args:
            picture: an array or a file. Its transparent pixels are not part of the target.
            roi: a region of it, as for `init`. By default, all of it.
        """
        known = as_target(picture, name="picture")
        frame = Frame(known.levels[0], "picture")
        whole = outline(frame.shape), str(picture) if isinstance(picture, str | PathLike) else "picture"
        region, name = whole if roi is None else (roi, "roi")
        self._pursuit = Pursuit(Target.select(frame, region, name, known.mask), None)

    def update(self, image: Image) -> Result:
        """Look for the target in the next frame, which may be of another size than the last.

        Returns:
            `(True, (x, y, width, height))` with its bounding box in whole pixels, or `(False, (0, 0, 0, 0))`.
        """
        update_all([self._started()], Frame(image))
        return self._result()

    def getQuad(self) -> NDArray[np.float64] | None:
        """The region's corners in the last frame, 4 x 2 in the order given; None while the target is lost."""
        return self._pursuit.quad(self._pursuit.fit) if self._pursuit and self._pursuit.fit else None

    def getHomography(self) -> NDArray[np.float64] | None:
        """3 x 3, from the image that the target was learned in to the last frame; None while the target is lost."""
        fit = self._pursuit.fit if self._pursuit else None
        return None if fit is None else fit.pose / (fit.pose[2, 2] or 1)

    def getPose(
        self, cameraMatrix: ArrayLike | Camera, distCoeffs: ArrayLike | None = None, size: ArrayLike | None = None
    ) -> Pose | None:
        """Where the target lies before the camera, with x along its width and y along its height.

        Four corners with their `size` (w, h), and a picture, are the rectangle from (0, 0, 0) to (w, h, 0). Any other
        region may have been tilted in the first frame. Its true shape is then worked out from the frames that follow,
        and has that rectangle's middle and area.

        Args:
            cameraMatrix: 3 x 3. Or a `Camera`, pinhole or fisheye, which is scaled to the last frame.
            distCoeffs: as cv2.calibrateCamera gives them; None for no distortion, and with a `Camera`.
            size: the region's real width and height, which set the unit. By default, `getSize()`.

        Returns:
            `(rvec, tvec)`, each 3 x 1, as from cv2.solvePnP. None while the target is lost, or has a corner outside a
            fisheye's circle of view.
        """
        if isinstance(cameraMatrix, Camera) and distCoeffs is not None:
            raise error("distCoeffs must be None with a Camera, which has its own; give the target's size as size=")
        camera = cameraMatrix if isinstance(cameraMatrix, Camera) else Camera(cameraMatrix, distCoeffs)
        given = None if size is None else _as_size(size)
        if (pursuit := self._pursuit) is None or pursuit.fit is None or pursuit.shape is None:
            return None
        seen = project(inner_points(pursuit.target.quad), pursuit.fit.pose)
        camera = camera.resized(pursuit.shape[1], pursuit.shape[0])
        if camera.model == "fisheye" and np.isnan(camera.unprojectPoints(pursuit.quad(pursuit.fit))).any():
            return None
        extent, plane, points = np.array(self.getSize()) if given is None else given, pursuit.plane, None
        with opencv_failing_as(_NO_POSE), np.errstate(all="ignore"):
            if plane:
                with suppress(np.linalg.LinAlgError):
                    points = plane.placed(camera, pursuit.shape[1], extent, given is not None and not plane.is_box)
            points = inner_points(rectangle(0, 0, 1, 1)) * extent if points is None else points
            rvec, tvec = solve_pose(seen, points, camera, pursuit.fit.error / 3, pursuit.rotation)
        if not np.isfinite([rvec, tvec]).all():
            raise error(_NO_POSE)
        pursuit.rotation = rvec.copy()
        return rvec, tvec

    def getSize(self) -> tuple[float, float]:
        """The width and height of the region as it was learned, in pixels."""
        return self._started().target.size

    def getTrackingScore(self) -> float:
        """The share of the target's visible detail that looked as it should in the last frame; 0 while it is lost."""
        return self._pursuit.fit.agreement if self._pursuit and self._pursuit.fit else 0.0

    def draw(self, image: NDArray[np.uint8], camera: Camera | None = None, size: ArrayLike | None = None) -> None:
        """Draw the target's outline, and a cube that stands on it, in place. It draws nothing while the target is lost.

        Args:
            image: the last frame, in 8 bits, such as `cvmatch.io.toCanvas` gives.
            camera: its calibration. By default, that of a usual webcam.
            size: as for `getPose`.
        """
        if not (camera is None or isinstance(camera, Camera)):
            raise error(f"camera must be a cvmatch.Camera, not {type(camera).__name__}")
        quad = self.getQuad()
        draw_paths(image, [] if quad is None else [quad], GREEN, closed=True)
        height, width = image.shape[:2]
        camera = camera.resized(width, height) if camera else Camera.guess(width, height)
        if pose := self.getPose(camera, size=size):
            draw_cube(image, camera, *pose, _as_size(self.getSize() if size is None else size))

    def save(self, filename: StrPath) -> None:
        """Write the target, with what has been learned of it since, as an .npz file for `load`."""
        archive.save(filename, self._started().target, self._started().plane)

    def clear(self) -> None:
        """Forget the target."""
        self._pursuit = None

    def empty(self) -> bool:
        """Whether there is no target."""
        return self._pursuit is None

    def _started(self) -> Pursuit:
        if self._pursuit is None:
            raise error("the tracker has no target; call init or setTarget first")
        return self._pursuit

    def _result(self) -> Result:
        if (quad := self.getQuad()) is None:
            return False, (0, 0, 0, 0)
        xs, ys = quad.T.tolist()
        left, top = round(min(xs)), round(min(ys))
        return True, (left, top, round(max(xs)) - left, round(max(ys)) - top)

    def _settings(self) -> Settings:
        return {}

    def _configure(self, settings: dict[str, Any]) -> None:
        type(self)(**settings)  # there are none to take, but unknown ones are refused


def _as_size(size: ArrayLike) -> np.ndarray:
    if not ((checked := as_finite(size, "size", (2,))) > 0).all():
        raise error(f"size must be the target's width and height, both above 0, not {checked.tolist()}")
    return checked
