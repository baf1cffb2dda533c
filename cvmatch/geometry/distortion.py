"""OpenCV's standard distortion of points at depth 1, and its inverse.

`terms` are its first 12 coefficients. `tilt` is the homography of a tilted sensor, which comes last.
"""

import numpy as np

from cvmatch.kernels.jit import helper, kernel

_STEPS = 12  # of Newton's method, which mostly needs two
_SETTLED = 1e-9**1.5  # a squared error; the step that follows about squares it again
Terms = tuple[float, ...]


def tilt_of(about_x: float, about_y: float) -> np.ndarray:
    (cos_x, cos_y), (sin_x, sin_y) = np.cos([about_x, about_y]), np.sin([about_x, about_y])
    return np.array([[cos_x, 0, 0], [-sin_x * sin_y, cos_y, 0], [sin_y, -sin_x * cos_y, cos_x * cos_y]])


@helper
def _bend(terms: Terms, x: float, y: float) -> tuple[float, ...]:
    """Where a point lands, and the derivatives of that, row by row."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = terms
    r = x * x + y * y
    below = 1 / (1 + r * (k4 + r * (k5 + r * k6)))
    gain = (1 + r * (k1 + r * (k2 + r * k3))) * below
    growth = (k1 + r * (2 * k2 + 3 * r * k3) - gain * (k4 + r * (2 * k5 + 3 * r * k6))) * below
    shared = gain + 2 * (p1 * y + p2 * x)
    # How each coordinate changes with x and y through r, over x or y.
    across, down = 2 * (x * growth + p2 + s1 + 2 * r * s2), 2 * (y * growth + p1 + s3 + 2 * r * s4)
    return (
        x * shared + r * (p2 + s1 + r * s2),
        y * shared + r * (p1 + s3 + r * s4),
        shared + x * (2 * p2 + across),
        2 * p1 * x + y * across,
        2 * p2 * y + x * down,
        shared + y * (2 * p1 + down),
    )


@helper
def _mapped(h: np.ndarray, x: float, y: float) -> tuple[float, float]:
    scale = 1 / (h[2, 0] * x + h[2, 1] * y + h[2, 2])
    return (h[0, 0] * x + h[0, 1] * y + h[0, 2]) * scale, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) * scale


@kernel
def distort(points: np.ndarray, terms: Terms, tilt: np.ndarray, widest: float) -> np.ndarray:
    """N x 3 points to N x 2, with NaN for those that lie behind, or further than `widest` from the axis at depth 1."""
    landed = np.empty((len(points), 2))
    for n in range(len(points)):
        x, y = points[n, 0] / points[n, 2], points[n, 1] / points[n, 2]
        if not (points[n, 2] > 0 and x * x + y * y <= widest * widest):
            x = y = np.nan
        x, y, _, _, _, _ = _bend(terms, x, y)
        landed[n, 0], landed[n, 1] = _mapped(tilt, x, y)
    return landed


@kernel
def undistort(points: np.ndarray, terms: Terms, untilt: np.ndarray, widest: float, gains: np.ndarray) -> np.ndarray:
    """The reverse, as N x 3 unit vectors. cv2.undistortPoints stops pixels short in the corners of a wide lens.

    `gains` make the first guess for a point that landed at radius r, at even steps of r / (1 + r).
    """
    count = len(points)
    us, vs, xs, ys, errors = np.empty(count), np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for n in range(count):
        us[n], vs[n] = u, v = _mapped(untilt, points[n, 0], points[n, 1])
        place = (1 - 1 / (1 + np.sqrt(u * u + v * v))) * (len(gains) - 1)
        step = min(int(place), len(gains) - 2) if place >= 0 else 0
        gain = gains[step] + (gains[step + 1] - gains[step]) * (place - step)
        xs[n], ys[n], errors[n] = u * gain, v * gain, np.inf
    for _ in range(_STEPS):
        unsettled = 0
        for n in range(count):  # with no branch, so that it runs in vectors
            x, y, a, b, c, d = _bend(terms, xs[n], ys[n])
            x, y, moves = us[n] - x, vs[n] - y, errors[n] > _SETTLED
            scale = moves / (a * d - b * c)
            xs[n], ys[n] = xs[n] + (d * x - b * y) * scale, ys[n] + (a * y - c * x) * scale
            errors[n] = (x * x + y * y) * moves
            unsettled += errors[n] > _SETTLED
        if not unsettled:
            break
    rays = np.empty((count, 3))
    for n in range(count):
        square = xs[n] * xs[n] + ys[n] * ys[n]
        depth = 1 / np.sqrt(1 + square) if errors[n] <= _SETTLED and square <= widest * widest else np.nan
        rays[n, 0], rays[n, 1], rays[n, 2] = xs[n] * depth, ys[n] * depth, depth
    return rays
