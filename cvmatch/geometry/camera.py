"""A calibrated camera."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvmatch.core.checks import as_array, as_choice, as_finite, as_int, is_sequence
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.storage import writing_storage
from cvmatch.geometry.lenses import Fisheye, Pinhole
from cvmatch.io.calibration import PINHOLE_COUNTS, LensModel, read_calibration

Pixels = ArrayLike | Sequence[cv2.KeyPoint]
_LENSES = {"pinhole": Pinhole, "fisheye": Fisheye}


class Camera:
    """A camera's intrinsics and lens. It does not change once it is made.

    Args:
        cameraMatrix: 3 x 3, [[fx, 0, cx], [0, fy, cy], [0, 0, 1]].
        distCoeffs: the 4, 5, 8, 12 or 14 of cv2.calibrateCamera, the 4 of cv2.fisheye.calibrate, or None for none.
        size: the (width, height) that it was calibrated at, which `resized` needs.
        model: "pinhole" for OpenCV's standard lens, or "fisheye" for that of cv2.fisheye (equidistant, Kannala-Brandt).

    The camera's axes are x to the right, y down and z ahead. A point that the lens cannot see comes back as NaN.
    """

    def __init__(
        self,
        cameraMatrix: ArrayLike,
        distCoeffs: ArrayLike | None = None,
        size: tuple[int, int] | None = None,
        model: LensModel = "pinhole",
    ) -> None:
        matrix = as_finite(cameraMatrix, "cameraMatrix", (3, 3))
        if min(matrix[0, 0], matrix[1, 1]) <= 0 or matrix[1, 0] or matrix[2].tolist() != [0, 0, 1]:
            raise error("cameraMatrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0")
        if size is not None and not (is_sequence(size) and len(size) == 2):
            raise error(f"size must be (width, height), not {size!r}")
        self._matrix, self._model = matrix, model
        self._centre, self._inverse = complex(*matrix[:2, 2]), np.linalg.inv(matrix[:2, :2]).T
        self._size = None if size is None else (as_int(size[0], "the width", 1), as_int(size[1], "the height", 1))
        self._lens = _LENSES[as_choice(model, "model", _LENSES)](_as_coefficients(distCoeffs, model))

    @classmethod
    def create(
        cls,
        cameraMatrix: ArrayLike,
        distCoeffs: ArrayLike | None = None,
        size: tuple[int, int] | None = None,
        model: LensModel = "pinhole",
    ) -> "Camera":
        """The same as the constructor."""
        return cls(cameraMatrix, distCoeffs, size, model)

    @classmethod
    def guess(cls, width: int, height: int) -> "Camera":
        """For frames with no calibration: a webcam's usual 58 degrees across the long side."""
        focal = 0.9 * max(as_int(width, "width", 1), as_int(height, "height", 1))
        matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        return cls(matrix, None, (width, height))

    @classmethod
    def read(cls, path: StrPath, name: str | None = None, *, model: LensModel | None = None) -> "Camera":
        """The camera in a file from OpenCV, ROS, Kalibr, EuRoC, ORB-SLAM or KITTI, or in plain YAML, JSON or NumPy.

        Args:
            path: the file. Its content tells its format.
            name: which camera of several, such as "cam1", "Camera2", "M2" or "P2". By default, the first.
            model: the lens model, for a file that does not state it, such as cv2.fisheye's K and D in an .npz.
        """
        if name is not None and not isinstance(name, str):
            raise error(f'name must be text, such as "cam1", not {name!r}')
        stored = read_calibration(path, name)
        try:
            return cls(stored.matrix, stored.distortion, stored.size, model or stored.model)
        except error as cause:
            raise error(f"{path} is not a usable calibration: {cause}") from None

    def write(self, path: StrPath) -> None:
        """Store the camera for `read` or cv2.FileStorage, as YAML, or as XML or JSON if the name ends so."""
        with writing_storage(path) as storage:
            if self._size:
                storage.write("image_width", self._size[0])
                storage.write("image_height", self._size[1])
            storage.write("distortion_model", self._model)
            storage.write("camera_matrix", self._matrix)
            storage.write("distortion_coefficients", self._lens.coefficients[None])

    @property
    def matrix(self) -> NDArray[np.float64]:
        """The 3 x 3 camera matrix."""
        return self._matrix.copy()

    @property
    def distortion(self) -> NDArray[np.float64]:
        """The coefficients of `model`: at least four."""
        return self._lens.coefficients.copy()

    @property
    def size(self) -> tuple[int, int] | None:
        """The (width, height) of the frames that it describes, if that is known."""
        return self._size

    @property
    def model(self) -> LensModel:
        """Either "pinhole" or "fisheye"."""
        return self._model

    def resized(self, width: int, height: int) -> "Camera":
        """The camera for frames that show the same field at another size. With no `size`, it is taken to fit them."""
        size = as_int(width, "width", 1), as_int(height, "height", 1)
        if self._size is None or self._size == size:
            return self
        x, y = width / self._size[0], height / self._size[1]
        if abs(x / y - 1) > 0.01:
            raise error(
                f"the calibration is for frames of {self._size[0]} x {self._size[1]}, and these have another shape, "
                f"{width} x {height}; calibrate the camera at that size"
            )
        scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return Camera(scaling @ self._matrix, self._lens.coefficients, size, self._model)

    def projectPoints(
        self, points: ArrayLike, rvec: ArrayLike | None = None, tvec: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """The N x 2 pixels at which N x 3 points appear.

        The points are in the camera's axes, or in those of an object whose pose cv2.solvePnP gave as `rvec`, `tvec`.
        """
        placed = _as_points(points, 3)
        if rvec is not None:
            placed = placed @ cv2.Rodrigues(as_finite(as_array(rvec, "rvec").ravel(), "rvec", (3,)))[0].T
        if tvec is not None:
            placed = placed + as_finite(as_array(tvec, "tvec").ravel(), "tvec", (3,))
        return self._to_pixels(_through(self._lens.project, placed, 2))

    def unprojectPoints(self, points: Pixels) -> NDArray[np.float64]:
        """The N x 3 unit vectors, in the camera's axes, along which N x 2 pixels or N keypoints look."""
        return _through(self._lens.unproject, self._from_pixels(_as_points(points, 2)), 3)

    def undistortPoints(self, points: Pixels) -> NDArray[np.float64]:
        """Where N x 2 pixels or N keypoints would lie with the same `matrix` and no distortion, as N x 2 pixels.

        Those that a fisheye sees 90 degrees or more from its axis have no such place; `unprojectPoints` keeps them.
        """
        rays = self.unprojectPoints(points)
        return self._to_pixels((np.divide(rays.T[:2], np.where(rays[:, 2] > 0, rays[:, 2], np.nan), order="C")).T)

    def distortPoints(self, points: Pixels) -> NDArray[np.float64]:
        """The reverse of `undistortPoints`."""
        flat = self._from_pixels(_as_points(points, 2))
        return self.projectPoints(np.c_[flat, np.ones(len(flat))])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Camera({self._matrix.tolist()}, {self.distortion.tolist()}, {self._size}, {self._model!r})"

    def _to_pixels(self, flat: np.ndarray) -> np.ndarray:
        return _moved(flat @ self._matrix[:2, :2].T, self._centre)

    def _from_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return _moved(pixels, -self._centre) @ self._inverse


def _moved(points: np.ndarray, shift: complex) -> np.ndarray:
    """As complex numbers, since NumPy is slow along an axis of two."""
    return (points.view(np.complex128) + shift).view(np.float64)


def _through(lens: Callable[[np.ndarray], np.ndarray], points: np.ndarray, width: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        return lens(points) if len(points) else np.empty((0, width))


def _as_coefficients(given: ArrayLike | None, model: LensModel) -> np.ndarray:
    numbers = as_finite([] if given is None else as_array(given, "distCoeffs").ravel(), "distCoeffs", (-1,))
    if not len(numbers):
        return np.zeros(4)
    if model == "fisheye":
        if len(numbers) < 4 or numbers[4:].any():  # some drivers pad them with zeros
            raise error(f"distCoeffs of a fisheye must be None or hold 4 numbers, not {len(numbers)}")
        return numbers[:4]
    if len(numbers) not in PINHOLE_COUNTS:
        raise error(f"distCoeffs must be None or hold 4, 5, 8, 12 or 14 numbers, not {len(numbers)}")
    return numbers


def _as_points(points: Pixels, width: int) -> np.ndarray:
    """N x `width`, from that shape, cv2's N x 1 x `width`, one point, or keypoints. NaN passes through."""
    if isinstance(points, list | tuple) and points and all(isinstance(point, cv2.KeyPoint) for point in points):
        points = cv2.KeyPoint.convert(points)
    array = as_array(points, "points")
    if array.size and (array.shape[-1:] != (width,) or array.ndim > 3):
        raise error(f"points must be an array of N x {width}, not of shape {array.shape}")
    array = array.reshape(-1, width).astype(np.float64, order="C")
    if not (finite := np.isfinite(array)).all():
        array[~finite.all(axis=1)] = np.nan
    return array
