"""How far matches, and the poses fitted to them, lie from the truth."""

import cv2
import numpy as np

from cvmatch.geometry.homographies import project

TOLERANCE = 3.0  # pixels
MIN_BASELINE = 0.08  # metres; below it, the true direction of travel is itself noise


def area(error: float, limit: float) -> float:
    """One case's share of the area under an error curve that ends at `limit`."""
    return max(0.0, 1 - error / limit)


def transfer_errors(homography: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.norm(project(source, homography) - target, axis=1)


def epipolar_errors(fundamental: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The mean distance of each pair's two points from their epipolar lines."""
    source, target = (np.c_[points, np.ones(len(points))] for points in (source, target))
    lines, back = source @ fundamental.T, target @ fundamental
    return np.abs((lines * target).sum(1)) * (1 / np.hypot(*lines[:, :2].T) + 1 / np.hypot(*back[:, :2].T)) / 2


def fit_homography(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    if len(source) < 4:
        return None
    return cv2.findHomography(source, target, cv2.USAC_MAGSAC, TOLERANCE, maxIters=10000, confidence=0.9999)[0]


def pose_error(
    source: np.ndarray, target: np.ndarray, camera: np.ndarray, motion: np.ndarray, most: int | None = None
) -> float:
    """Degrees: the larger error of the rotation and of the direction of travel. `most` inliers choose their signs."""
    if len(source) < 8:
        return np.inf
    essential, inliers = cv2.findEssentialMat(source, target, camera, cv2.USAC_MAGSAC, 0.9999, 1.0, 5000)
    if essential is None:
        return np.inf
    kept = np.flatnonzero(inliers)[:most]
    _, rotation, direction, _ = cv2.recoverPose(essential[:3], source[kept], target[kept], camera)
    turn = np.linalg.norm(cv2.Rodrigues(rotation.T @ motion[:, :3])[0])
    heading = np.arccos(min(1.0, abs(direction.ravel() @ motion[:, 3]) / np.linalg.norm(motion[:, 3])))
    return float(np.degrees(max(turn, heading)))


def has_baseline(motion: np.ndarray) -> bool:
    return bool(np.linalg.norm(motion[:, 3]) >= MIN_BASELINE)
