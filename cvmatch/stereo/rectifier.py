"""From the raw views of a calibrated rig to rectified ones, and from their disparities to points in space."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvmatch.core.checks import as_array, as_finite, as_int, is_sequence
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath
from cvmatch.core.images import as_pixels
from cvmatch.core.types import Image, Matrix
from cvmatch.geometry.camera import Camera
from cvmatch.io.calibration import LensModel
from cvmatch.io.stereo_calibration import read_stereo_calibration
from cvmatch.stereo.output import in_pixels

_MAX_SIDE = 32_766  # cv2.remap's
_PARALLEL = 0.02  # of the baseline: KITTI's rectified cameras stand a few millimetres off their common axis


class StereoRectifier:
    """Rectifies the views of a calibrated pair of cameras, pinhole or fisheye, and turns disparities into points.

    Views that are rectified already keep their pixels. Others keep their size, and are zoomed until they have no
    empty border. A fisheye keeps the middle of its field, which a pinhole camera of its focal length would see.

    Args:
        left, right: The two cameras.
        R, T: As cv2.stereoCalibrate gives them: a point at X in the left camera's axes is at R X + T in the right
            one's. Points and depths come in the units of T.
        imageSize: The (width, height) of the views, if that is not the size that the cameras state.
    """

    def __init__(
        self, left: Camera, right: Camera, R: ArrayLike, T: ArrayLike, imageSize: tuple[int, int] | None = None
    ) -> None:
        if not isinstance(left, Camera) or not isinstance(right, Camera):
            raise error("left and right must be cvmatch.Camera objects")
        size = left.size if imageSize is None else imageSize
        if size is None or not is_sequence(size) or len(size) != 2:
            raise error(f"imageSize must be the views' (width, height), as the cameras do not state it, not {size!r}")
        self._size = as_int(size[0], "the width", 1, _MAX_SIDE), as_int(size[1], "the height", 1, _MAX_SIDE)
        cameras = [camera.resized(*self._size) for camera in (left, right)]
        rotation, shift = as_finite(R, "R", (3, 3)), as_finite(as_array(T, "T").ravel(), "T", (3,))
        _check_pose(rotation, shift)

        self._baseline, matrices = float(np.linalg.norm(shift)), [camera.matrix for camera in cameras]
        self._maps: list[tuple[np.ndarray, np.ndarray]] = []
        self._rotation: np.ndarray = np.eye(3)
        if not _are_rectified(cameras, rotation, shift):
            with opencv_failing_as("these cameras cannot be rectified"):
                matrices = self._rectify(cameras, rotation, shift)
        self._camera = Camera(matrices[0], None, self._size)
        self._at_infinity = float(matrices[0][0, 2] - matrices[1][0, 2])

    @classmethod
    def create(
        cls, left: Camera, right: Camera, R: ArrayLike, T: ArrayLike, imageSize: tuple[int, int] | None = None
    ) -> "StereoRectifier":
        """The same as the constructor."""
        return cls(left, right, R, T, imageSize)

    @classmethod
    def read(
        cls,
        *paths: StrPath,
        imageSize: tuple[int, int] | None = None,
        names: Sequence[str] = (),
        model: LensModel | None = None,
    ) -> "StereoRectifier":
        """The rig in a calibration from OpenCV, ROS, Kalibr, EuRoC, ORB-SLAM, KITTI or Middlebury.

        Args:
            paths: One file; or the left camera's and the right one's; or OpenCV's intrinsics and extrinsics.
            imageSize: The (width, height) of the views, if the files state another or none.
            names: The left and the right camera of a file that has more than two, such as ("P2", "P3").
            model: The lens model, for files that do not state it.
        """
        if len(paths) not in (1, 2):
            raise error(f"a stereo calibration is one file or two, not {len(paths)}")
        if not isinstance(names, list | tuple) or [type(name) for name in names] not in ([], [str, str]):
            raise error(f'names must be those of the left and the right camera, such as ("P2", "P3"), not {names!r}')
        *stored, pose = read_stereo_calibration(paths, names)
        left, right = (Camera(*(one if model is None else one._replace(model=model))) for one in stored)
        return cls(left, right, pose[:3, :3], pose[:3, 3], imageSize)

    @property
    def camera(self) -> Camera:
        """The left camera as it is after rectification."""
        return self._camera

    @property
    def rotation(self) -> NDArray[np.float64]:
        """The 3 x 3 rotation from the raw left camera's axes to the rectified one's."""
        return self._rotation.copy()

    @property
    def baseline(self) -> float:
        """The distance between the cameras."""
        return self._baseline

    def rectify(self, left: Image, right: Image) -> tuple[Matrix, Matrix]:
        """Both views, rectified, with the size and channels that they have. Wide integers become float64."""
        views = [as_pixels(left, "left"), as_pixels(right, "right")]
        if any(view.shape[1::-1] != self._size for view in views):
            sizes = " and ".join("{1} x {0}".format(*view.shape) for view in views)
            raise error(f"the views are {sizes}, but this rectifier is for {self._size[0]} x {self._size[1]}")
        for side, (x, y) in enumerate(self._maps):
            view = views[side] if views[side].dtype in ("u1", "u2", "i2", "f4") else views[side].astype(np.float64)
            views[side] = cv2.remap(view, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return views[0], views[1]

    def reproject(self, disparity: NDArray[np.int16], minDisparity: int = 0, shrunk: int = 1) -> NDArray[np.float32]:
        """H x W x 3 points in the axes of `camera`, NaN where there is none. The last coordinate is the depth.

        Args:
            disparity: The H x W map that a stereo matcher's `compute` made of the rectified views.
            minDisparity: That matcher's.
            shrunk: How many times smaller the rectified views were made before matching.
        """
        pixels, factor = in_pixels(disparity, minDisparity), as_int(shrunk, "shrunk", 1)
        if np.abs(np.array(self._size) / factor - pixels.shape[::-1]).max() >= 1:
            raise error("the disparities are {1} x {0}, but the views are {2} x {3}".format(*pixels.shape, *self._size))
        (fx, _, cx), (_, fy, cy), _ = self._camera.matrix
        parallax = pixels * factor - self._at_infinity
        depth = fx * self._baseline / np.where(np.isfinite(parallax) & (parallax > 0), parallax, np.nan)
        y, x = (np.arange(side) * factor + (factor - 1) / 2 for side in pixels.shape)
        return np.stack([(x - cx) / fx * depth, (y[:, None] - cy) / fy * depth, depth], axis=-1, dtype=np.float32)

    def _rectify(self, cameras: list[Camera], rotation: np.ndarray, shift: np.ndarray) -> list[np.ndarray]:
        """Make the maps, and return the rectified cameras' matrices."""
        left, right = ((one.matrix, one.distortion * (one.model == "pinhole")) for one in cameras)
        *turns, first, second = cv2.stereoRectify(*left, *right, self._size, rotation, shift[:, None], alpha=0)[:4]
        matrices, self._rotation = [np.array(first[:, :3]), np.array(second[:, :3])], turns[0]
        for camera, turn, matrix in zip(cameras, turns, matrices, strict=True):
            make = cv2.fisheye.initUndistortRectifyMap if camera.model == "fisheye" else cv2.initUndistortRectifyMap
            self._maps.append(make(camera.matrix, camera.distortion, turn, matrix, self._size, cv2.CV_32FC1))
        return matrices


def _check_pose(rotation: np.ndarray, shift: np.ndarray) -> None:
    if np.abs(rotation).max() > 1.01 or not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2):
        raise error("R must be a rotation matrix")
    if not 0 < np.abs(shift).max() < 1e12 or abs(shift[0]) < np.abs(shift[1:]).max():
        raise error(f"the cameras must stand side by side, but T is {shift.tolist()}")
    if shift[0] > 0:
        raise error("the calibration's second camera stands to the left of its first; name the left one first")


def _are_rectified(cameras: list[Camera], rotation: np.ndarray, shift: np.ndarray) -> bool:
    plain = all(camera.model == "pinhole" and not camera.distortion.any() for camera in cameras)
    differences = np.delete((cameras[0].matrix - cameras[1].matrix).ravel(), 2)  # the principal points' x may differ
    in_line = np.allclose(rotation, np.eye(3)) and np.hypot(*shift[1:]) < _PARALLEL * abs(shift[0])
    return bool(plain and in_line and np.allclose(differences, 0, atol=1e-3))
