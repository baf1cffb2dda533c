"""What the protocols run on: a reference image and other views of it, with known geometry."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from cvmatch.core.checks import as_finite
from cvmatch.core.errors import error
from cvmatch.core.images import as_bytes, as_grey
from cvmatch.geometry.homographies import project
from cvmatch.io.images import read_image


class Warped(NamedTuple):
    """A view of a scene: its `image`, the `mapping` of points into it, and its `homography` if it has one."""

    image: np.ndarray
    mapping: Callable[[np.ndarray], np.ndarray]  # N x 2 points of the reference image to this one
    homography: np.ndarray | None = None  # the same, where a homography can express it

    @classmethod
    def planar(cls, image: np.ndarray, homography: np.ndarray) -> "Warped":
        """The view into which a 3 x 3 homography maps the reference image."""
        homography = as_finite(homography, "homography", (3, 3))
        return cls(image, partial(project, homography=homography), homography)


class Change(NamedTuple):
    """A named `transformation` at some `strength`, and the function to `apply` to the reference image."""

    transformation: str
    strength: int  # 1 is the mildest
    apply: Callable[[np.ndarray], Warped]  # from the reference image


class Scene(NamedTuple):
    """A `name`, a function that gives the `reference` image, and its `changes`.

    Images are made on demand, so a data set of any size takes the memory of one pair.
    """

    name: str
    reference: Callable[[], np.ndarray]
    changes: Sequence[Change]


def read_grey(path: Path) -> np.ndarray:
    """In 8 bits, which is all that OpenCV's detectors take."""
    return as_bytes(as_grey(read_image(path)))


def image_pairs(scenes: Sequence[Scene], progress: bool) -> Iterator[tuple[Scene, Change, np.ndarray, Warped]]:
    """Each change of each scene, with its two images in 8-bit grey. A scene's reference is one object throughout."""
    if not isinstance(scenes, Sequence) or not scenes or not all(isinstance(scene, Scene) for scene in scenes):
        raise error("scenes must be a list from read_sequences or warp_photos")
    with tqdm(total=sum(len(scene.changes) for scene in scenes), unit="pair", disable=not progress, leave=False) as bar:
        for scene in scenes:
            bar.set_description(scene.name)
            reference = as_bytes(as_grey(scene.reference(), f"the reference of {scene.name}"))
            for change in scene.changes:
                warped = change.apply(reference)
                image = as_bytes(as_grey(warped.image, f"a view of {scene.name}"))
                yield scene, change, reference, warped._replace(image=image)
                bar.update()
