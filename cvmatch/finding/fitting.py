"""The small homography that explains the shifts of the blocks, most of which may be wrong."""

from typing import NamedTuple

import numpy as np

from cvmatch.geometry.homographies import invert, zoom
from cvmatch.geometry.polygons import bounds

# The eight terms are scaled to the pixels that each moves the rim. These are their deviations before looking, which
# for all but the shift are less on a small target.
_DEVIATIONS = np.array([4.0, 4.0, 6.0, 4.0, 4.0, 6.0, 3.0, 3.0])
_IS_SHIFT, _FULL_RADIUS = np.arange(8) % 3 == 2, 60
_TOLERANCES = 4.0, 3.0, 2.0, 1.5, 1.0, 1.0  # pixels, in turn: first the rough trend, then only what fits it well


class Correction(NamedTuple):
    homography: np.ndarray
    residuals: np.ndarray  # N x 2: what it leaves of each shift
    moved: float  # the farthest that it moves a corner
    covariances: np.ndarray  # of where it puts each corner, N x 2 x 2


def fit_shifts(points: np.ndarray, shifts: np.ndarray, precisions: np.ndarray, corners: np.ndarray) -> Correction:
    """`precisions` holds the inverse covariance of each shift, N x 2 x 2, so that a line counts only across itself."""
    left, top, right, bottom = bounds(corners)
    radius = max(right - left, bottom - top) / 2
    to_unit = zoom(1 / radius, (left + right) / 2, (top + bottom) / 2)
    terms, at_corners = (_terms(some * to_unit[0, 0] + to_unit[:2, 2]) for some in (points, corners))
    flat, pulls = terms.reshape(-1, 8), precisions @ terms
    shapes = precisions / (precisions[:, 0, 0] + precisions[:, 1, 1] + 1e-12)[:, None, None]
    residuals, prior = shifts, np.diag((_DEVIATIONS * np.where(_IS_SHIFT, 1, min(radius / _FULL_RADIUS, 1) ** 2)) ** -2)
    for tolerance in _TOLERANCES:
        misses = 2 * np.einsum("ni,nij,nj->n", residuals, shapes, residuals)
        weighted = (pulls / ((1 + misses / tolerance**2) ** 2)[:, None, None]).reshape(-1, 8).T
        normal = weighted @ flat
        step = np.linalg.solve(normal + prior, weighted @ shifts.ravel())
        residuals = shifts - (flat @ step).reshape(-1, 2)
    covariances = at_corners @ np.linalg.inv(normal + 1e-5 * np.eye(8)) @ np.swapaxes(at_corners, 1, 2)
    homography = invert(to_unit) @ (np.eye(3) + np.append(step, 0).reshape(3, 3) / radius) @ to_unit
    return Correction(homography, residuals, float(np.abs(at_corners @ step).max()), covariances)


def _terms(points: np.ndarray) -> np.ndarray:
    """N x 2 x 8: how far each term moves each point."""
    terms = np.zeros((len(points), 2, 8))
    terms[:, 0, 0:2] = terms[:, 1, 3:5] = points
    terms[:, 0, 2] = terms[:, 1, 5] = 1
    terms[:, :, 6:] = -points[:, :, None] * points[:, None]
    return terms
