"""Matches between looks at a target and looks at a scene."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvmatch.finding.consensus import Matches
from cvmatch.finding.looks import Look
from cvmatch.geometry.homographies import invert
from cvmatch.kernels.threads import parallel_map
from cvmatch.oneway.matcher import PoseMatch
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import ANGLE, COLUMNS, SIZE, round_frames, to_table
from cvmatch.patches.pyramid import Pyramid

_MOST_MATCHES = 1000
_FEWEST = 80  # keypoints that even a small look may have


class Described(NamedTuple):
    keypoints: np.ndarray  # N x 2 x 3, in the picture
    radii: np.ndarray  # in the pixels of the look that each was found in
    descriptors: np.ndarray


def describe(features: Callable[[int], Any], looks: Sequence[Look], pixels_each: float) -> Described | None:
    """`features(n)` makes a Feature2D for n keypoints. None if no look has any."""

    def one(look: Look) -> Described | None:
        describer = features(budget(look, pixels_each))
        if isinstance(describer, Feature2D):
            pyramid = Pyramid.of(look.image)
            found = describer.detectArrays(pyramid, look.mask)
            table, descriptors = found.table, describer.computeFrames(pyramid, found.frames)
        else:
            mask = None if look.mask is None else look.mask.view(np.uint8)
            keypoints, descriptors = describer.detectAndCompute(look.image, mask)
            table = to_table(tuple(keypoints))
        return Described(*placed(table, look.to_picture), descriptors) if len(table) else None

    return joined(parallel_map(one, looks))


def joined(parts: Sequence[Described | None]) -> Described | None:
    columns = [np.concatenate(column) for column in zip(*filter(None, parts), strict=True)]
    return Described(*columns) if columns else None


def budget(look: Look, pixels_each: float) -> int:
    return max(int((look.image.size if look.mask is None else np.count_nonzero(look.mask)) / pixels_each), _FEWEST)


def placed(table: np.ndarray, to_picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keypoints as matrices in the picture, and their radii as they were found."""
    radii = table[:, SIZE] / 2
    shapes = to_picture[:2, :2] @ round_frames(table, radii, table[:, ANGLE])
    shapes[:, :, 2] += to_picture[:2, 2]
    return shapes, radii


def match(matcher: Any, own: Described, seen: Described, ratio: float | None = None) -> Matches:
    """Mutual nearest neighbours. By default there is no ratio test, since several looks may show the same corner."""
    pairs, distances = matcher.matchArrays(own.descriptors, seen.descriptors, ratio=ratio, mutual=True)
    first, second = pairs[np.argsort(distances, kind="stable")[:_MOST_MATCHES]].T
    return Matches(own.keypoints[first], seen.keypoints[second], np.minimum(own.radii[first], seen.radii[second]))


def from_poses(
    found: Sequence[PoseMatch], learned: Sequence[np.ndarray], to_target: Sequence[np.ndarray], to_scene: np.ndarray
) -> Matches:
    """The one-way matcher's matches. `learned` holds each learned image's keypoint table, and `to_target` its place."""
    found = sorted(found, key=lambda match: -match.score)
    shapes, radii = placed(
        np.reshape([learned[match.imgIdx][match.trainIdx] for match in found], (-1, COLUMNS)), np.eye(3)
    )
    images = [match.imgIdx for match in found]
    poses = np.array([match.homography for match in found]).reshape(-1, 3, 3)
    radii = np.sqrt(np.abs(np.linalg.det(_carried(shapes, poses)[:, :, :2])).clip(1e-6, radii**2))
    poses, back = to_scene @ poses, np.array([invert(some) for some in to_target])[images]
    return Matches(_carried(shapes, np.array(to_target)[images]), _carried(shapes, poses), radii, poses @ back)


def _carried(shapes: np.ndarray, homographies: np.ndarray) -> np.ndarray:
    """Each keypoint through its own homography."""
    mapped = homographies[:, :, :2] @ shapes
    mapped[:, :, 2] += homographies[:, :, 2]
    mapped /= mapped[:, 2:, 2:].copy()
    mapped[:, :2, :2] -= mapped[:, :2, 2:] * mapped[:, 2:, :2]
    return mapped[:, :2]
