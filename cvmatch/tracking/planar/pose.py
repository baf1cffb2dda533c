"""Where a flat target lies before a camera."""

import math

import cv2
import numpy as np

from cvmatch.geometry.camera import Camera

_CLEARLY_WORSE = 1.25  # ratio of reprojection errors
_LEAST_NOISE = 0.02  # pixels
_SAME = 1e-6  # in likeness: from near, both starts end at one pose


def solve_pose(
    quad: np.ndarray, corners: np.ndarray, camera: Camera, noise: float, before: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rotation and translation vectors of a plane on which four points, `corners`, are seen as `quad`.

    A small or distant plane looks the same tilted one way or the other. The tilt nearer to the rotation vector `before`
    is kept until the other fits better by more than `noise`, in pixels, can explain.
    """
    if camera.model == "fisheye":
        return _through_fisheye(quad, corners, camera, noise, before)
    unit = float(np.ptp(corners, axis=0).max())  # the solver's tolerances are absolute
    points = np.c_[corners / unit, np.zeros(4)]
    lens = camera.matrix, camera.distortion

    def refined(rvec: np.ndarray, tvec: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        rvec, tvec = cv2.solvePnPRefineLM(points, quad, *lens, rvec.copy(), tvec.copy())
        residuals = cv2.projectPoints(points, rvec, tvec, *lens)[0][:, 0] - quad
        return math.sqrt(np.vdot(residuals, residuals) / 4), rvec.reshape(3, 1), tvec.reshape(3, 1)

    first = refined(*cv2.solvePnP(points, quad, *lens)[1:])
    better, worse = sorted([first, refined(*_other_tilt(*first[1:], points.mean(axis=0)))], key=lambda pose: pose[0])
    close = worse[0] < _CLEARLY_WORSE * better[0] + max(noise, _LEAST_NOISE)
    if before is not None and close and _likeness(worse[1], before) > _likeness(better[1], before) + _SAME:
        better = worse
    return better[1], better[2] * unit


def _through_fisheye(
    quad: np.ndarray, corners: np.ndarray, camera: Camera, noise: float, before: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Solved in a pinhole camera that is turned to face the target, which may lie over 90 degrees from the axis."""
    rays, pinhole = camera.unprojectPoints(quad), Camera(camera.matrix)
    ahead = rays.sum(axis=0)
    axis = np.cross(ahead, (0, 0, 1))
    turn = cv2.Rodrigues(axis * math.atan2(np.linalg.norm(axis), ahead[2]) / (np.linalg.norm(axis) or 1))[0]
    before = None if before is None else cv2.Rodrigues(turn @ cv2.Rodrigues(before)[0])[0]
    rvec, tvec = solve_pose(pinhole.projectPoints(rays @ turn.T), corners, pinhole, noise, before)
    return cv2.Rodrigues(turn.T @ cv2.Rodrigues(rvec)[0])[0], turn.T @ tvec


def _other_tilt(rvec: np.ndarray, tvec: np.ndarray, middle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plane mirrored in depth about its middle."""
    rotation = cv2.Rodrigues(rvec)[0]
    position = rotation @ middle + tvec.ravel()
    mirrored = (np.eye(3) - 2 * np.outer(position, position) / (position @ position)) @ rotation * (1, 1, -1)
    return cv2.Rodrigues(mirrored)[0], (position - mirrored @ middle)[:, None]


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(cv2.Rodrigues(first)[0], cv2.Rodrigues(second)[0]))
