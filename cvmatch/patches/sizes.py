"""What any detector's keypoint sizes mean, and the frames that follow from them."""

from typing import Any

import cv2
import numpy as np

from cvmatch.core.checks import as_float
from cvmatch.patches.keypoints import ANGLE, LEVEL, RESPONSE, SIZE, Detection, as_keypoints, round_frames, to_table
from cvmatch.patches.orientation import estimate_angles
from cvmatch.patches.pyramid import Pyramid

# What turns a detector's size into SIFT's. Detectors that are not listed agree with SIFT.
SIZE_FACTORS = {
    "AKAZE": 0.7,
    "AgastFeatureDetector": 0.55,
    "BRISK": 0.35,
    "FastFeatureDetector": 0.55,
    "GFTTDetector": 1.3,
    "KAZE": 0.7,
    "MSER": 0.3,
    "ORB": 0.12,
    "SimpleBlobDetector": 0.5,
    "SURF": 0.25,
}
_ORB_PATCH, _ORB_RATIO = 31, 1.2  # its defaults
_LEAST_ORB_PATCH, _MOST_ORB_RATIO = 9, 2.5
_MIN_SIZE = 1.0  # below it, a patch is a few pixels stretched


def size_factor(detector: Any, given: float | None = None) -> float | None:
    """What to multiply a detector's sizes by, or None to tell from the keypoints."""
    if given is not None:
        return as_float(given, "sizeFactor", 0.001, 1000)
    if isinstance(detector, cv2.ORB):
        return _orb_factor(detector.getPatchSize())
    return SIZE_FACTORS.get(type(detector).__name__)


def frames_of(keypoints: Any, pyramid: Pyramid, factor: float | None, upright: bool = False) -> np.ndarray:
    """The N x 2 x 3 frames of a Detection, or of any detector's keypoints as a caller gave them."""
    if isinstance(keypoints, Detection) and not (upright and keypoints.table[:, ANGLE].any()):
        return keypoints.frames
    return to_frames(to_table(as_keypoints(keypoints)), pyramid, factor, upright)


def to_frames(table: np.ndarray, pyramid: Pyramid, factor: float | None, upright: bool = False) -> np.ndarray:
    """Angles of -1 are estimated, or all are made 0 if `upright`, and written into the table."""
    if factor is None:
        factor = _orb_factor(patch) if (patch := _orb_patch(table)) else 1.0
    radii = np.clip(table[:, SIZE].astype(np.float64) * factor, _MIN_SIZE, 1e9).astype(np.float32) / 2
    if upright:
        table[:, ANGLE] = 0
    elif len(unknown := np.flatnonzero(table[:, ANGLE] == -1)):
        table[unknown, ANGLE] = estimate_angles(pyramid.patch_space, round_frames(table[unknown], radii[unknown], 0.0))
    return round_frames(table, radii, table[:, ANGLE])


def _orb_factor(patch: float) -> float:
    """ORB's size is its patch's at the keypoint's level, but the corner that it found is the same with any patch."""
    return SIZE_FACTORS["ORB"] * _ORB_PATCH / max(patch, 1)


def _orb_patch(table: np.ndarray) -> float | None:
    """The size at level 0, if these look like ORB's keypoints: one size a level, growing by a constant ratio."""
    if not len(table) or table[:, SIZE].min() < _LEAST_ORB_PATCH:
        return None
    levels, first, inverse = np.unique(table[:, LEVEL].astype(np.float64), return_index=True, return_inverse=True)
    sizes = table[first, SIZE].astype(np.float64)
    if not 0 <= levels[0] <= levels[-1] < 64 or not np.allclose(table[:, SIZE], sizes[inverse], rtol=1e-5):
        return None
    whole = bool((sizes % 1 == 0).all())  # ORB-SLAM truncates them
    slack = 1.5 * whole + 1e-5 * sizes

    ratio = (sizes[-1] / _ORB_PATCH) ** (1 / levels[-1]) if levels[-1] else _ORB_RATIO
    usual = _ORB_PATCH * (ratio if whole else round(ratio, 3)) ** levels
    if 1 < ratio <= _MOST_ORB_RATIO and (np.abs(usual - sizes) <= np.where(levels, slack, 0)).all():
        return _ORB_PATCH
    # Other sizes could be a caller's own, or any detector's by chance, unless they repeat and the angles were measured.
    angles = table[:, ANGLE]
    if len(table) == len(levels) or not 0 <= angles.min() < angles.max():
        return None
    if len(levels) == 1:
        return float(sizes[0] / _ORB_RATIO ** levels[0]) if (table[:, RESPONSE] != 0).all() else None
    ratio = (sizes[-1] / sizes[0]) ** (1 / (levels[-1] - levels[0]))
    fits = (
        1.01 < ratio <= _MOST_ORB_RATIO
        and (np.abs(sizes[0] * ratio ** (levels - levels[0]) - sizes) <= 2 * slack).all()
    )
    return float(sizes[0] / ratio ** levels[0]) if fits else None
