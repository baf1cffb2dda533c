"""Video of a picture under known warps."""

from pathlib import Path

import cv2
import numpy as np

from cvmatch.geometry.homographies import project

DATA = Path(__file__).parents[2] / "data"
WALL, COVER = (cv2.imread(str(DATA / name), cv2.IMREAD_GRAYSCALE) for name in ("graf1.png", "box.png"))


def view(x=0.0, y=0.0, turn=0.0, zoom=1.0, tilt=0.0, size=(400, 300)):
    """The homography from the wall to a frame."""
    similarity = np.vstack([cv2.getRotationMatrix2D((0, 0), turn, zoom * size[0] / 500), [0, 0, 1]])
    centred = similarity @ [[1, 0, 0], [0, 1, 0], [tilt / 1000, 0, 1]] @ [[1, 0, -400], [0, 1, -320], [0, 0, 1]]
    return np.array([[1, 0, size[0] / 2 + x], [0, 1, size[1] / 2 + y], [0, 0, 1]]) @ centred


def render(warp, gain=1.0, noise=1.5, seed=0, size=(400, 300)):
    """Supersampled, so that the truth is exact."""
    large = cv2.warpPerspective(WALL, [[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]] @ warp, (2 * size[0], 2 * size[1]))
    frame = cv2.resize(large, size, interpolation=cv2.INTER_AREA) * gain
    return np.uint8((frame + np.random.default_rng(seed).normal(0, noise, frame.shape)).clip(0, 255).round())


def errors(first, first_warp, last, last_warp):
    """The error of each track that the two frames share."""
    now, then = last.common(first)
    return np.linalg.norm(project(first.points[then], last_warp @ np.linalg.inv(first_warp)) - last.points[now], axis=1)


def in_sight(tracks, *warps, size=(400, 300)):
    """Of the tracks of the first view, those that are well inside all the others."""
    places = np.array([project(tracks.points, warp @ np.linalg.inv(warps[0])) for warp in warps])
    return tracks[((places > 8) & (places < np.subtract(size, 9))).all(axis=(0, 2))]
