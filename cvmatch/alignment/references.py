"""What is kept of a train image to rectify against: a small picture around each keypoint, not the image itself."""

from typing import NamedTuple

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.core.types import KeyPoints
from cvmatch.kernels.threads import parallel_map
from cvmatch.patches.keypoints import to_table
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sampler import sample_patches

PICTURE = 64  # pixels across a picture
_STEP_PER_RADIUS = 0.5
_BATCH = 32


class References(NamedTuple):
    table: np.ndarray  # the keypoints as given
    class_ids: np.ndarray  # int32
    frames: np.ndarray  # N x 2 x 3 float32
    steps: np.ndarray  # float32: image pixels to a pixel of each picture, which is upright and centred
    pictures: np.ndarray  # (N + 1) x PICTURE x PICTURE uint16; the last is there to be read past the end
    size: np.ndarray  # the image's width and height, int64

    @classmethod
    def cut(cls, pyramid: Pyramid, keypoints: KeyPoints, frames: np.ndarray) -> "References":
        steps = np.maximum(_STEP_PER_RADIUS * np.hypot(frames[:, 0, 0], frames[:, 1, 0]), 1)
        upright = frames.copy()
        upright[:, :, :2] = steps[:, None, None] * np.eye(2)
        pictures = np.empty((len(frames) + 1, PICTURE, PICTURE), np.uint16)
        pictures[-1] = 0

        def fill(start: int) -> None:
            patches = sample_patches(pyramid.scale_space, upright[start : start + _BATCH], PICTURE, PICTURE / 2)
            np.multiply(patches, WIDEN, out=pictures[start : start + len(patches)], casting="unsafe")

        parallel_map(fill, range(0, len(frames), _BATCH))
        class_ids = np.array([keypoint.class_id for keypoint in keypoints], np.int32)
        return cls(to_table(keypoints), class_ids, frames, steps, pictures, np.array(pyramid.shape[::-1], np.int64))
