"""A cube that stands on a target."""

import cv2
import numpy as np

from cvmatch.geometry.camera import Camera
from cvmatch.geometry.polygons import rectangle
from cvmatch.io.drawing import AMBER, draw_paths

_CUBE_PATHS = [0, 1, 2, 3, 0, 4, 5, 6, 7, 4], [1, 5], [2, 6], [3, 7]


def draw_cube(image: np.ndarray, camera: Camera, rvec: np.ndarray, tvec: np.ndarray, size: np.ndarray) -> None:
    """In the middle of a target of this size, on the side that faces the camera."""
    half = float(size.min()) / 4
    base = rectangle(-half, -half, half, half) + size / 2
    top = -2 * half * np.sign(cv2.Rodrigues(rvec)[0][:, 2] @ tvec.ravel())
    cube = np.c_[np.vstack([base, base]), np.repeat([0, top], 4)]
    if np.isfinite(corners := camera.projectPoints(cube, rvec, tvec)).all():
        draw_paths(image, [corners[path] for path in _CUBE_PATHS], AMBER)
