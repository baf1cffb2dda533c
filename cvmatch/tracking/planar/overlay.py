"""Drawing what a tracker knows."""

import cv2
import numpy as np

from cvmatch.geometry.camera import Camera
from cvmatch.geometry.polygons import rectangle
from cvmatch.io.drawing import AMBER, GREEN, draw_paths
from cvmatch.tracking.planar.tracker import PlanarTracker

_CUBE_PATHS = [0, 1, 2, 3, 0, 4, 5, 6, 7, 4], [1, 5], [2, 6], [3, 7]


def draw_target(
    image: np.ndarray, tracker: PlanarTracker, camera: Camera | None = None, size: tuple[float, float] | None = None
) -> None:
    """Draw the outline, and a cube that stands on the target, on a BGR frame; nothing while it is lost."""
    if (quad := tracker.getQuad()) is None:
        return
    draw_paths(image, [quad[[0, 1, 2, 3, 0]]], GREEN)
    camera, (width, height) = camera or Camera.guess(*image.shape[1::-1]), size or tracker.getSize()
    if (pose := tracker.getPose(camera, size=(width, height))) is None:
        return
    rotation, position, half = cv2.Rodrigues(pose[0])[0], pose[1].ravel(), min(width, height) / 4
    base = rectangle(-half, -half, half, half) + np.array([width, height]) / 2
    top = -2 * half * np.sign(rotation[:, 2] @ position)  # on the side that faces the camera
    cube = np.c_[np.vstack([base, base]), np.repeat([0, top], 4)]
    if np.isfinite(corners := camera.projectPoints(cube, *pose)).all():
        draw_paths(image, [corners[path] for path in _CUBE_PATHS], AMBER)
