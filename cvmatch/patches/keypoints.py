"""Keypoints as one float32 table, and the conversions between that, affine frames and cv2.KeyPoint."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.types import KeyPoints, Matrix
from cvmatch.kernels.objects import Fields

COLUMNS = 6
X, Y, SIZE, ANGLE, RESPONSE, LEVEL = range(COLUMNS)  # LEVEL is cv2's `octave`
FIELDS = Fields(cv2.KeyPoint, "fffffii", "pt", "size", "angle", "response", "octave", "class_id")


class Detection:
    """Keypoints as float32 arrays, strongest first. It goes wherever a sequence of cv2.KeyPoint does in cvmatch.

    Attributes:
        table: N x 6: x, y, size, angle, response and octave, as in cv2.KeyPoint.
        frames: N x 2 x 3 matrices, each mapping the unit circle onto its keypoint's outline.
    """

    def __init__(self, table: Matrix, frames: Matrix, originals: KeyPoints | None = None) -> None:
        self.table, self.frames, self._originals = table, frames, originals

    @property
    def points(self) -> Matrix:
        """N x 2, (x, y)."""
        return self.table[:, :SIZE].copy()

    def keypoints(self) -> KeyPoints:
        """As cv2.KeyPoint objects."""
        if self._originals is None:
            return to_keypoints(self.table)
        for keypoint, angle in zip(self._originals, self.table[:, ANGLE].tolist(), strict=True):
            keypoint.angle = angle
        return self._originals

    def __len__(self) -> int:
        return len(self.table)


AnyKeyPoints: TypeAlias = Sequence[cv2.KeyPoint] | Detection | Matrix | None  # an array is of cv2.KeyPoint objects


def as_keypoints(keypoints: Any, name: str = "keypoints") -> KeyPoints:
    """None is no keypoints, as in OpenCV."""
    if isinstance(keypoints, Detection):
        return keypoints.keypoints()
    try:
        found = () if keypoints is None else tuple(keypoints)
    except TypeError:
        found = (keypoints, None)
    if not set(map(type, found)) <= {cv2.KeyPoint}:
        raise error(f"{name} must be a sequence of cv2.KeyPoint; cv2.KeyPoint_convert makes one from an N x 2 array")
    return found


def to_table(keypoints: KeyPoints, name: str = "keypoints") -> np.ndarray:
    words, table = FIELDS.read(keypoints), np.empty((len(keypoints), COLUMNS), np.float32)
    table[:, :LEVEL], table[:, LEVEL] = words[:LEVEL].view(np.float32).T, words[LEVEL]
    geometry = words[:RESPONSE].view(np.float32).T
    if not (np.isfinite(geometry).all() and (table[:, SIZE] >= 0).all()):
        first = int(np.argmin(np.isfinite(geometry).all(axis=1) & (table[:, SIZE] >= 0)))
        x, y, size, angle = geometry[first]
        raise error(
            f"{name}[{first}] is at ({x:g}, {y:g}) with size {size:g} and angle {angle:g}; "
            "none may be NaN or infinite, and a size cannot be negative"
        )
    return table


def point_table(points: np.ndarray, size: float) -> np.ndarray:
    """Keypoints of one size, without angles, at N x 2 positions."""
    table = np.zeros((len(points), COLUMNS), np.float32)
    table[:, :SIZE], table[:, SIZE], table[:, ANGLE] = points, size, -1
    return table


def to_keypoints(table: np.ndarray, class_ids: np.ndarray | None = None) -> KeyPoints:
    words = FIELDS.empty(len(table))
    words.view(np.float32)[:LEVEL], words[LEVEL] = table[:, :LEVEL].T, table[:, LEVEL]
    words[COLUMNS] = -1 if class_ids is None else class_ids
    return FIELDS.build(words)


def copy_keypoints(keypoints: KeyPoints) -> KeyPoints:
    return FIELDS.build(FIELDS.read(keypoints))


def round_frames(table: np.ndarray, radii: np.ndarray, angles: np.ndarray | float) -> np.ndarray:
    """N x 2 x 3 frames at the table's positions."""
    frames = np.empty((len(table), 2, 3), np.float32)
    radians = np.radians(angles)
    frames[:, 0, 0] = frames[:, 1, 1] = radii * np.cos(radians)
    frames[:, 1, 0] = radii * np.sin(radians)
    frames[:, 0, 1] = -frames[:, 1, 0]
    frames[:, :, 2] = table[:, :SIZE]
    return frames
