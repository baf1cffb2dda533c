"""Lens models: between directions in the camera's axes and the image plane of a camera with a focal length of 1."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from cvmatch.geometry.distortion import distort, tilt_of, undistort

_SAMPLES = 1024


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
        if self._is_plain:
            return points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
        terms, tilt, _, widest, _ = self._model
        return distort(points, terms, tilt, widest)

    def unproject(self, points: np.ndarray) -> np.ndarray:
        if self._is_plain:
            rays = np.c_[points, np.ones(len(points))]
            return rays / np.sqrt(np.einsum("ni,ni->n", rays, rays))[:, None]
        terms, _, *inverse = self._model
        return undistort(points, terms, *inverse)

    @cached_property
    def _is_plain(self) -> bool:
        return not self.coefficients.any()

    @cached_property
    def _model(self) -> tuple[Any, ...]:
        """The terms, the tilt, its inverse, the widest radius and the gains that distortion.py takes."""
        *terms, about_x, about_y = np.pad(self.coefficients, (0, 14 - len(self.coefficients))).tolist()
        (angles, radii), tilt = self._profile, tilt_of(about_x, about_y)
        landed = 1 / (1 - np.linspace(1e-9, 1 - 1e-9, _SAMPLES)) - 1
        gains = np.tan(np.interp(landed, radii, angles)) / landed
        return tuple(terms), tilt, np.linalg.inv(tilt), float(np.tan(angles[-1])), gains

    def _radius(self, angles: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = np.r_[self.coefficients, np.zeros(4)][:8]
        plain = np.tan(angles)
        return plain * polyval(plain**2, [1, k1, k2, k3]) / polyval(plain**2, [1, k4, k5, k6])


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
