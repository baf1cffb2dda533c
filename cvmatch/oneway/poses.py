"""The coarse poses, and the average of many warps around each.

A pose is a 2 x 2 matrix from the reference keypoint's frame to the query keypoint's. The detector has already
removed scale and rotation, so poses need only cover tilt.
"""

import numpy as np

from cvmatch.geometry.rotations import rotations
from cvmatch.geometry.scale_space import patch_grid

SIDE = 32  # of a reference patch; a query is compared on the middle half of it
QUERY_SIDE = SIDE // 2
WINDOW = 26.0  # keypoint sizes across a reference patch
WARPS = 200  # in one mean
MAX_TILT = 4.0  # 1 / cos(75.5 degrees)
_TURN_ERROR, _SCALE_ERROR = 0.25, 0.07  # the detector's, at the steepest tilt; radians and log
_TURN_SCATTER, _SCALE_SCATTER, _TILT_SCATTER, _SHIFT_SCATTER = 0.1, 0.08, 0.06, 0.3  # radians, log, log, pixels


def stretches(log_tilts: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Warps that keep area and stretch along `directions`."""
    axes = rotations(directions)
    return axes * np.exp(np.multiply.outer(log_tilts, [0.5, -0.5]))[:, None] @ axes.swapaxes(-1, -2)


def make_poses(count: int) -> np.ndarray:
    """The frontal pose, then tilts spread evenly over a disc whose radius is log tilt, as seeds on a sunflower."""
    steps = np.arange(count)
    steepness = np.sqrt(steps / (count - 0.5))
    poses = stretches(np.log(MAX_TILT) * steepness, steps * np.pi * (3 - np.sqrt(5)) / 2)
    # A keypoint's angle follows the brightness gradient, which lies along x in both frames.
    gradients = np.linalg.inv(poses)[:, 0]
    turns = -np.arctan2(gradients[:, 1], gradients[:, 0])
    # Tilt also upsets the detected angle and size, so neighbouring poses err in different ways.
    turns += _TURN_ERROR * steepness * (steps % 3 - 1)
    scales = np.exp(_SCALE_ERROR * steepness * (steps // 3 % 2 * 2 - 1.5))
    return scales[:, None, None] * rotations(turns) @ poses


def scatter(pose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """WARPS x 2 x 3 maps from query pixels to reference pixels, both about their centres, scattered around a pose."""
    turns = rotations(rng.normal(0, _TURN_SCATTER, WARPS)) * np.exp(rng.normal(0, _SCALE_SCATTER, (WARPS, 1, 1)))
    tilts = stretches(rng.normal(0, 2 * _TILT_SCATTER, WARPS), rng.uniform(0, np.pi, WARPS))
    shifts = rng.normal(0, _SHIFT_SCATTER, (WARPS // 2, 2, 1))
    return np.linalg.inv(pose) @ np.concatenate([turns @ tilts, np.concatenate([shifts, -shifts])], axis=2)


def mean_warp(warps: np.ndarray) -> np.ndarray:
    """The QUERY_SIDE**2 x SIDE**2 matrix that turns a reference patch into the mean of its bilinear warps."""
    grid = patch_grid(QUERY_SIDE, QUERY_SIDE / 2)
    points = (warps[:, :, :2] @ grid + warps[:, :, 2:] + (SIDE - 1) / 2).clip(0, SIDE - 1)
    corners = np.minimum(points.astype(np.intp), SIDE - 2)
    across, down = (points - corners).swapaxes(0, 1)
    first = np.arange(QUERY_SIDE**2) * SIDE**2 + corners[:, 1] * SIDE + corners[:, 0]
    cells = np.stack([first, first + 1, first + SIDE, first + SIDE + 1])
    weights = np.stack([(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down])
    sums = np.bincount(cells.ravel(), weights.ravel(), minlength=(QUERY_SIDE * SIDE) ** 2)
    return sums.reshape(QUERY_SIDE**2, SIDE**2) / len(warps)
