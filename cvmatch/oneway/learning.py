"""Between images and a basis: what the base and the matcher both do."""

from collections.abc import Iterable, Iterator
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np

from cvmatch.alignment.references import References
from cvmatch.core.errors import error
from cvmatch.io.images import read_image
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.search import Query
from cvmatch.matching.store import Store
from cvmatch.oneway.basis import Basis, second_moments
from cvmatch.oneway.poses import SIDE, WINDOW
from cvmatch.patches.detection import Detector
from cvmatch.patches.keypoints import Detection, as_keypoints
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sampler import describe_patches, sample_patches
from cvmatch.patches.sizes import frames_of

RELEARN = 128  # rows of small additions that are merged, so that a search has few parts
_TRAINING_KEYPOINTS, _TRAINING_IMAGES = 200, 32  # keypoints an image, and images at a time


def patch_moments(images: Iterable[Any]) -> np.ndarray:
    """Of the patches at the keypoints of images, which are arrays or file names."""
    detector = Detector(_TRAINING_KEYPOINTS)

    def patches(image: Any) -> np.ndarray:
        pyramid = Pyramid.of(read_image(image) if isinstance(image, str | PathLike) else image, "an image")
        if not len(frames := detector.detectFrames(pyramid)):
            return np.empty((0, SIDE, SIDE), np.float32)
        return sample_patches(pyramid.scale_space, frames, SIDE, WINDOW, standardise=True)

    def batches(waiting: Iterator[Any]) -> Iterator[np.ndarray]:
        while some := list(islice(waiting, _TRAINING_IMAGES)):
            yield np.concatenate(parallel_map(patches, some))

    if (moments := second_moments(batches(iter(images)))) is None:
        raise error("the images have no keypoints to learn a basis from")
    return moments


def describe(basis: Basis, pyramid: Pyramid, frames: np.ndarray) -> np.ndarray:
    rows = np.empty((len(frames), basis.width), np.float32)
    if len(frames):
        describe_patches(pyramid.scale_space, frames, SIDE, (WINDOW,), basis.rows, rows)
    return rows


def study(basis: Basis, pyramid: Pyramid, keypoints: Any, size_factor: float | None) -> tuple[np.ndarray, References]:
    """The rows and the references of a train image."""
    keypoints = keypoints if isinstance(keypoints, Detection) else as_keypoints(keypoints)
    frames = frames_of(keypoints, pyramid, size_factor)
    return describe(basis, pyramid, frames), References.cut(pyramid, as_keypoints(keypoints), frames)


def best_poses(store: Store, query: Query, indices: np.ndarray) -> np.ndarray:
    """The coarse pose of each encoded query against the stored row of that index; -1 where the index is -1."""
    poses, start = np.full(len(query), -1), 0
    part: Any  # a PoseIndex, or its twin on a device
    for part in store.parts:
        inside = np.flatnonzero((indices >= start) & (indices < start + part.count))
        poses[inside] = part.best_poses(query[inside], indices[inside] - start)
        start += part.count
    return poses
