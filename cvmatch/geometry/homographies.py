"""Homographies: 3 x 3 matrices that map the points (x, y) of one view of a plane onto another's."""

import math

import cv2
import numpy as np

from cvmatch.core.checks import for_kernels
from cvmatch.geometry.polygons import centre, outline
from cvmatch.kernels.jit import kernel

IDENTITY = np.eye(3)
MAX_TILT = 12.0  # 1 / cos(85 degrees)
_MAX_DEPTH_RATIO = 20.0  # between the farthest corner and the nearest


def project(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """N x 2 points through a 3 x 3 matrix. Those that it sends to infinity come back as infinity or NaN."""
    mapped = np.array(points, np.float64, order="C").reshape(-1, 2)
    _project(mapped, for_kernels(np.asarray(homography, np.float64).reshape(3, 3)))
    return mapped


@kernel
def _project(points: np.ndarray, h: np.ndarray) -> None:
    for n in range(len(points)):
        x, y = points[n, 0], points[n, 1]
        depth = h[2, 0] * x + h[2, 1] * y + h[2, 2]
        points[n, 0] = (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth
        points[n, 1] = (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth


def invert(homography: np.ndarray) -> np.ndarray:
    return cv2.invert(homography)[1]


def zoom(scale: float, x: float = 0.0, y: float = 0.0) -> np.ndarray:
    """Moves (x, y) to the origin, then scales."""
    return np.array([[scale, 0, -scale * x], [0, scale, -scale * y], [0, 0, 1]])


def jacobian(homography: np.ndarray, point: np.ndarray) -> tuple[float, float, float, float]:
    """The 2 x 2 matrix that a homography amounts to near a point, row by row."""
    (a, b, c), (d, e, f), (g, h, i) = homography.tolist()
    x, y = point.tolist()
    w = g * x + h * y + i
    u, v = (a * x + b * y + c) / w, (d * x + e * y + f) / w
    return (a - u * g) / w, (b - u * h) / w, (d - v * g) / w, (e - v * h) / w


def stretches(homography: np.ndarray, point: np.ndarray) -> tuple[float, float]:
    """How much a homography magnifies at a point, at least and at most. The first is negative for a mirror image."""
    a, b, d, e = jacobian(homography, point)
    turning, mirroring = math.hypot(a + e, d - b) / 2, math.hypot(a - e, d + b) / 2
    return turning - mirroring, turning + mirroring


def lifted(matrix: np.ndarray) -> np.ndarray:
    """The homography of a 2 x 2 or 2 x 3 matrix."""
    homography = np.eye(3)
    homography[:2, : matrix.shape[1]] = matrix
    return homography


def is_plausible(homography: np.ndarray, polygon: np.ndarray) -> bool:
    """Whether a camera could see the polygon so: all of it ahead, from its front, and not edge on."""
    depths = (polygon @ homography[2, :2] + homography[2, 2]).tolist()
    near, far = min(depths, key=abs), max(depths, key=abs)
    if not (min(depths) * max(depths) > 0 and far / near < _MAX_DEPTH_RATIO):
        return False
    least, most = stretches(homography, centre(polygon))
    return 0 < most < MAX_TILT * least


def corner_error(estimate: np.ndarray | None, truth: np.ndarray, shape: tuple[int, ...]) -> float:
    """The mean distance between where two homographies put an image's corners; infinite for no estimate."""
    if estimate is None:
        return np.inf
    corners = outline(shape)
    mean = np.linalg.norm(project(corners, estimate) - project(corners, truth), axis=1).mean()
    return float(mean) if np.isfinite(mean) else np.inf
