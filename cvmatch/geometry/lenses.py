"""Lens models: between directions in the camera's axes and the image plane of a camera with a focal length of 1."""

from functools import cached_property

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval

_SAMPLES = 1024
_STEPS = 12  # of Newton's method, which mostly needs two
_EXACT = 1e-9  # focal lengths


class Lens:
    """Both ways give NaN past the angle at which the model's polynomial turns back, where it means nothing."""

    widest: float  # radians from the axis

    def __init__(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients

    def project(self, points: np.ndarray) -> np.ndarray:
        """N x 3 points or directions to N x 2."""
        raise NotImplementedError

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """N x 2 to N x 3 unit vectors."""
        raise NotImplementedError

    def _radius(self, angles: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Angles from the axis and the radii at which they land, for as long as those grow."""
        angles = np.linspace(0, self.widest, _SAMPLES)
        radii = self._radius(angles)
        count = 1 + int(np.argmin(np.r_[np.diff(radii) > 0, False]))
        return angles[:count], radii[:count]


class Pinhole(Lens):
    """OpenCV's standard model: radial, tangential, thin prism and tilt terms."""

    widest = np.pi / 2 - 1e-6

    def project(self, points: np.ndarray) -> np.ndarray:
        flat = points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
        if not self.coefficients.any():
            return flat
        flat[np.hypot(*flat.T) > np.tan(self._profile[0][-1])] = np.nan
        return self._distort(flat)[0]

    def unproject(self, points: np.ndarray) -> np.ndarray:
        rays = np.c_[self._undistort(points) if self.coefficients.any() else points, np.ones(len(points))]
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def _radius(self, angles: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = np.r_[self.coefficients, np.zeros(4)][:8]
        plain = np.tan(angles)
        return plain * polyval(plain**2, [1, k1, k2, k3]) / polyval(plain**2, [1, k4, k5, k6])

    def _distort(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where points at depth 1 land, and the N x 2 x 2 derivatives of that."""
        still = np.zeros(3)
        landed, jacobian = cv2.projectPoints(
            np.c_[flat, np.ones(len(flat))], still, still, np.eye(3), self.coefficients
        )
        return landed.reshape(-1, 2), jacobian[:, 3:5].reshape(-1, 2, 2)

    def _undistort(self, points: np.ndarray) -> np.ndarray:
        """By Newton's method: cv2.undistortPoints stops pixels short in the corners of a wide lens."""
        angles, radii = self._profile
        radius = np.maximum(np.hypot(*points.T), _EXACT)
        flat = points * (np.tan(np.interp(radius, radii, angles)) / radius)[:, None]
        unsettled = np.arange(len(points))
        for _ in range(_STEPS):
            landed, slopes = self._distort(flat[unsettled])
            (x, y), (a, b, c, d) = (points[unsettled] - landed).T, slopes.reshape(-1, 4).T
            flat[unsettled] += np.c_[d * x - b * y, a * y - c * x] / (a * d - b * c)[:, None]
            if not len(unsettled := unsettled[x * x + y * y > _EXACT**1.5]):  # a step about squares the error
                break
        flat[unsettled] = np.nan
        flat[np.hypot(*flat.T) > np.tan(angles[-1])] = np.nan
        return flat


class Fisheye(Lens):
    """Kannala and Brandt's model, as in cv2.fisheye, but valid past 90 degrees from the axis as well."""

    widest = np.pi

    def project(self, points: np.ndarray) -> np.ndarray:
        aside = np.hypot(*points[:, :2].T)
        angles = np.arctan2(aside, points[:, 2])
        seen = (angles <= self._profile[0][-1]) & ((aside > 0) | (points[:, 2] > 0))
        return points[:, :2] * np.where(seen, self._radius(angles) / np.where(aside > 0, aside, 1), np.nan)[:, None]

    def unproject(self, points: np.ndarray) -> np.ndarray:
        radius = np.hypot(*points.T)
        angles = np.interp(radius, *self._profile[::-1], right=np.nan)
        slope = np.r_[1, self.coefficients] * (1, 3, 5, 7, 9)
        for _ in range(3):
            angles -= (self._radius(angles) - radius) / polyval(angles**2, slope)
        return np.c_[points * (np.sin(angles) / np.where(radius > 0, radius, 1))[:, None], np.cos(angles)]

    def _radius(self, angles: np.ndarray) -> np.ndarray:
        return angles * polyval(angles**2, np.r_[1, self.coefficients])
