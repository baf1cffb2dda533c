"""Which points and ellipses of two views coincide under a known warp."""

from collections.abc import Callable

import numpy as np

_SLICES = 48  # lines across an intersection of ellipses
_BATCH = 2048


def inside(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which of N x 2 points lie on an image."""
    x, y = points.T
    return (x >= -0.5) & (y >= -0.5) & (x <= shape[1] - 0.5) & (y <= shape[0] - 0.5)


def map_frames(frames: np.ndarray, mapping: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """N x 2 x 3 frames through a smooth mapping of points, taken to be affine around each centre."""
    centres, step = frames[:, :, 2].astype(np.float64), 0.01
    with np.errstate(invalid="ignore"):
        axes = [
            mapping(centres + step * axis) - mapping(centres - step * axis) for axis in frames.T[:2].swapaxes(-1, -2)
        ]
    return np.stack([axes[0] / (2 * step), axes[1] / (2 * step), mapping(centres)], axis=2)


def ellipse_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of the ellipses of `first[i]` and `second[i]`, to within 0.005."""
    # Where the first is the unit circle, a horizontal line cuts each of the two in one interval.
    inverse = np.linalg.inv(first[:, :, :2])
    axes = inverse @ second[:, :, :2]
    centre_x, centre_y = np.einsum("nij,nj->in", inverse, second[:, :, 2] - first[:, :, 2])[..., None]
    area = np.abs(np.linalg.det(axes))[:, None]
    reach = np.linalg.norm(axes[:, 1], axis=1, keepdims=True)
    lean = (axes[:, 0] * axes[:, 1]).sum(axis=1, keepdims=True) / reach**2
    low, high = np.clip(centre_y - reach, -1, 1), np.clip(centre_y + reach, -1, 1)
    y = low + (high - low) * (np.arange(_SLICES) + 0.5) / _SLICES
    circle = np.sqrt(np.maximum(1 - y**2, 0))
    half = area / reach * np.sqrt(np.maximum(1 - ((y - centre_y) / reach) ** 2, 0))
    middle = centre_x + lean * (y - centre_y)
    widths = np.maximum(np.minimum(circle, middle + half) - np.maximum(-circle, middle - half), 0)
    shared = (high - low) * widths.mean(axis=1, keepdims=True)
    return np.minimum(shared / (np.pi * (1 + area) - shared), 1).ravel()


def overlapping_pairs(first: np.ndarray, second: np.ndarray, least: float) -> np.ndarray:
    """K x 2 indices of the frames whose ellipses overlap by more than `least`, which is 0.5 or more."""
    areas = [np.abs(np.linalg.det(frames[:, :, :2])) for frames in (first, second)]
    # Beyond half, each ellipse holds the other's centre.
    pairs = nearby_pairs(first[:, :, 2], second[:, :, 2], np.linalg.norm(first[:, :, :2], 2, axis=(1, 2)))
    ours, theirs = areas[0][pairs[:, 0]], areas[1][pairs[:, 1]]
    pairs = pairs[np.minimum(ours, theirs) > least * np.maximum(ours, theirs)]
    batches = np.array_split(pairs, len(pairs) // _BATCH + 1)
    return np.vstack([some[ellipse_overlap(first[some[:, 0]], second[some[:, 1]]) > least] for some in batches])


def nearby_pairs(first: np.ndarray, second: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """K x 2 indices of the points of `second` within `radii[i]` of `first[i]`."""
    order = np.argsort(second[:, 0], kind="stable")
    starts, stops = np.searchsorted(second[order, 0], [first[:, 0] - radii, first[:, 0] + radii])
    counts = stops - starts
    ours = np.repeat(np.arange(len(first)), counts)
    theirs = order[np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)]
    return np.column_stack([ours, theirs])[np.hypot(*(first[ours] - second[theirs]).T) <= radii[ours]]
