"""A keypoint's angle: the direction from it to the weighted centroid of the brightness around it.

A symmetric pattern, such as a chessboard's corner or square, has its centroid in the middle. It gets the nearest
of its axes instead, any of which gives the same patch.
"""

from functools import cache

import numpy as np

from cvmatch.geometry.scale_space import patch_grid
from cvmatch.kernels.products import RightFactor
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import ScaleSpace
from cvmatch.patches.sampler import sample_patches

_SIDE, _WINDOW = 8, 6.0
_FOLDS = np.array([1, 2, 4], np.float32)  # the angular harmonics; the first is the centroid
_TRUST = np.array([1, 0.3, 0.2])  # a higher one decides only where it is several times stronger


@cache
def _harmonics() -> RightFactor:
    """From a patch to the real and imaginary part of each."""
    u, v = patch_grid(_SIDE, _WINDOW)[..., None]
    radii = np.hypot(u, v)
    weights = radii * np.maximum(1 - (radii / _WINDOW) ** 2, 0)
    waves = _TRUST * ((u + 1j * v) / radii) ** _FOLDS
    return RightFactor((weights * (waves - np.average(waves, 0, weights[:, 0]))).view(np.float64))


def estimate_angles(pyramid: ScaleSpace, frames: np.ndarray) -> np.ndarray:
    """Degrees in [0, 360) to turn each frame by, clockwise on screen."""
    parts = np.empty((len(frames), 2 * len(_FOLDS)), np.float32)

    def measure(start: int, stop: int) -> None:
        patches = sample_patches(pyramid, frames[start:stop], _SIDE, _WINDOW)
        parts[start:stop] = _harmonics().times(patches.reshape(stop - start, -1))

    parallel_ranges(measure, len(frames), grain=2000)
    harmonics = parts.view(np.complex64)
    angles, strongest = np.angle(harmonics[:, 0]), np.abs(harmonics).argmax(axis=1)
    symmetric = np.flatnonzero(strongest)
    folds, phases = _FOLDS[strongest[symmetric]], np.angle(harmonics[symmetric, strongest[symmetric]])
    angles[symmetric] += ((phases - folds * angles[symmetric] + np.pi) % (2 * np.pi) - np.pi) / folds
    return (np.degrees(angles) + 360) % 360
