"""Readers for the layouts that several measurements share."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cvmatch.evaluation import read_sequences
from cvmatch.evaluation.scenes import image_pairs, read_grey

SAMPLES = Path(__file__).parents[2] / "data"


class Pair(NamedTuple):
    sequence: str
    first: np.ndarray  # one object for all the pairs of a sequence
    second: np.ndarray
    homography: np.ndarray  # from the first to the second


class Trajectory(NamedTuple):
    """A camera's way through a scene."""

    name: str
    frames: list[np.ndarray]
    camera: np.ndarray  # 3 x 3
    poses: list[np.ndarray]  # 4 x 4, from the camera to the world

    def motion(self, first: int, second: int) -> np.ndarray:
        """3 x 4, from one frame's axes to another's."""
        return (np.linalg.inv(self.poses[second]) @ self.poses[first])[:3]


def sequence_pairs(data: Path) -> list[Pair]:
    found = image_pairs(read_sequences(data / "sequences"), progress=False)
    return [Pair(scene.name, first, view.image, view.homography) for scene, _, first, view in found]


def first_images(data: Path) -> list[np.ndarray]:
    return [scene.reference() for scene in read_sequences(data / "sequences")]


def photographs(data: Path) -> list[Path]:
    return sorted((data / "photos").rglob("*.jpg"))


def folders(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if path.is_dir())


def marked_views(marks: Path) -> list[Path]:
    """The two images that a file of marked points belongs to."""
    return [marks.with_name(f"{marks.stem}_{number}.jpg") for number in (0, 1)]


def trajectories(root: Path) -> Iterator[Trajectory]:
    for folder in folders(root):
        frames = [read_grey(path) for path in sorted(folder.glob("*.jpg"))]
        poses = [np.vstack([row.reshape(3, 4), [0, 0, 0, 1]]) for row in np.loadtxt(folder / "poses.txt")]
        yield Trajectory(folder.name, frames, np.loadtxt(folder / "K.txt"), poses)
