"""A calibrated camera."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from cvmatch.core.checks import as_array, as_finite
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.storage import read_storage

_MATRIX_KEYS = "camera_matrix", "cameraMatrix", "K", "mtx"
_DISTORTION_KEYS = "distortion_coefficients", "distCoeffs", "dist_coeffs", "D", "dist"


class Camera(NamedTuple):
    matrix: np.ndarray
    distortion: np.ndarray
    size: tuple[int, int] | None = None  # the width and height that it was calibrated at

    @classmethod
    def of(cls, matrix: Any, distortion: Any) -> "Camera":
        matrix = as_finite(matrix, "cameraMatrix", (3, 3))
        if min(matrix[0, 0], matrix[1, 1]) <= 0 or matrix[2].tolist() != [0, 0, 1]:
            raise error("cameraMatrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0")
        distortion = as_finite(
            [] if distortion is None else as_array(distortion, "distCoeffs").ravel(), "distCoeffs", (-1,)
        )
        if len(distortion) not in (0, 4, 5, 8, 12, 14):
            raise error(f"distCoeffs must be None or hold 4, 5, 8, 12 or 14 numbers, not {len(distortion)}")
        return cls(matrix, distortion if len(distortion) else np.zeros(4))

    @classmethod
    def guess(cls, width: int, height: int) -> "Camera":
        """A webcam's usual 58 degrees across the long side."""
        focal = 0.9 * max(width, height)
        return cls.of([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]], None)

    @classmethod
    def read(cls, path: StrPath) -> "Camera":
        """From a file that OpenCV's calibration samples, or a FileStorage with the usual names, wrote."""
        storage = read_storage(path)
        try:
            matrix, distortion = _numbers(storage, _MATRIX_KEYS), _numbers(storage, _DISTORTION_KEYS)
            for numbers, keys in ((matrix, _MATRIX_KEYS), (distortion, _DISTORTION_KEYS)):
                if numbers is None:
                    raise error(f"it has no {keys[0]} (or {', '.join(keys[1:])})")
            if storage.getNode("fisheye_model").real() == 1:
                raise error("it describes a fisheye lens, and only OpenCV's standard lens model is supported")
            sides = [storage.getNode(key) for key in ("image_width", "image_height")]
            if not all(side.empty() or ((side.isInt() or side.isReal()) and side.real() >= 1) for side in sides):
                raise error("image_width and image_height must be positive numbers")
            width, height = (0 if side.empty() else int(side.real()) for side in sides)
            assert matrix is not None
            camera = cls.of(matrix.reshape(3, 3) if matrix.size == 9 else matrix, distortion)
        except error as cause:
            raise error(f"{path} is not a usable calibration: {cause}") from None
        return camera._replace(size=(width, height) if width and height else None)

    def resized(self, width: int, height: int) -> "Camera":
        """For frames that show the same field at another size."""
        if self.size is None or self.size == (width, height):
            return self
        x, y = width / self.size[0], height / self.size[1]
        if abs(x / y - 1) > 0.01:
            raise error(
                f"the calibration is for frames of {self.size[0]} x {self.size[1]}, and these have another shape, "
                f"{width} x {height}; calibrate the camera at that size"
            )
        scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return Camera(scaling @ self.matrix, self.distortion, (width, height))


def _numbers(storage: cv2.FileStorage, keys: tuple[str, ...]) -> np.ndarray | None:
    """The first of these entries that is there: an OpenCV matrix, a map with `data`, or a list."""
    for key in keys:
        if not (node := storage.getNode(key)).empty():
            return np.array(_flatten(node.getNode("data") if node.isMap() else node, key))
    return None


def _flatten(node: cv2.FileNode, key: str) -> list[float]:
    if node.isSeq():
        return [number for index in range(node.size()) for number in _flatten(node.at(index), key)]
    if not (node.isInt() or node.isReal()):
        raise error(f"{key} must hold only numbers")
    return [node.real()]
