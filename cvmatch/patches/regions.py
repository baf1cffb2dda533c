"""Regions, such as MSER's, as affine frames: the ellipse with the region's moments, turned to a repeatable angle."""

from collections.abc import Sequence

import cv2
import numpy as np

from cvmatch.geometry.rotations import rotations
from cvmatch.patches.keypoints import COLUMNS, RESPONSE, SIZE
from cvmatch.patches.orientation import estimate_angles
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.selection import select

_PIXEL_VARIANCE = 1 / 12  # of a unit square; it keeps the ellipse of a one-pixel line from being flat
_SURROUND = np.array([1.5, 1.5, 1], np.float32)  # a region is flat inside, so its angle comes from further out
_DIVERSITY = 0.8  # the most that a region may fill of one around it


def region_frames(
    pyramid: Pyramid,
    regions: Sequence[np.ndarray],
    factor: float,
    budget: int,
    mask: np.ndarray | None,
    spread: bool,
    upright: bool,
) -> np.ndarray:
    """The frames of the largest distinct regions, scaled by `factor` as keypoint sizes are."""
    if not len(regions):
        return np.empty((0, 2, 3), np.float32)
    areas = np.array([len(region) for region in regions])
    kept = _distinct(regions, areas)
    frames = fit_ellipses([regions[n] for n in kept])
    table = np.zeros((len(frames), COLUMNS), np.float32)
    table[:, :SIZE], table[:, RESPONSE] = frames[:, :, 2], areas[kept]
    frames = frames[select(table, budget, mask, spread)]
    frames[:, :, :2] *= factor
    if upright:
        return frames
    # The angle is measured where the ellipse is a circle, so it does not depend on the viewpoint.
    radians = np.radians(estimate_angles(pyramid.scale_space, frames * _SURROUND))
    frames[:, :, :2] = frames[:, :, :2] @ rotations(radians)
    return frames


def _distinct(regions: Sequence[np.ndarray], areas: np.ndarray) -> list[int]:
    """OpenCV gives one blob at many thresholds. Such copies would use up the budget and fail every ratio test."""
    right, bottom = np.max([np.add(box[:2], box[2:]) for box in map(cv2.boundingRect, regions)], axis=0)
    covering = np.full((bottom, right), np.inf, np.float32)  # the area of the least kept region at each pixel
    kept = []
    for n in np.argsort(-areas, kind="stable").tolist():
        x, y = regions[n].T
        if areas[n] <= _DIVERSITY * covering[y, x].max():
            covering[y, x] = areas[n]
            kept.append(n)
    return kept


def fit_ellipses(regions: Sequence[np.ndarray]) -> np.ndarray:
    """For each K x 2 array of pixels, the symmetric frame of the filled ellipse with the same mean and covariance."""
    frames = np.empty((len(regions), 2, 3), np.float32)
    covariances = np.empty((len(regions), 2, 2))
    for n, region in enumerate(regions):
        offsets = np.array(region.T, np.float64, order="C")
        frames[n, :, 2] = centre = offsets.mean(axis=1)
        offsets -= centre[:, None]
        covariances[n] = np.dot(offsets, offsets.T) / len(region)
    variances, axes = np.linalg.eigh(covariances)
    frames[:, :, :2] = axes * 2 * np.sqrt(variances + _PIXEL_VARIANCE)[:, None] @ axes.swapaxes(-1, -2)
    return frames
