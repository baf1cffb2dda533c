"""How the target was tilted in the frame that it was selected in, from how it looks in later ones.

A rigid plane keeps its right angles and its proportions. Under a wrong guess at its tilt, each later view would have
to shear or stretch it; the right guess is the one that leaves them all undistorted.
"""

import math
from collections.abc import Callable

import numpy as np

from cvmatch.geometry.camera import Camera
from cvmatch.geometry.polygons import area, rectangle

_MOST = 16  # sightings
_NEW = 0.03  # of the target's size: how far a corner must lie from where every kept sighting has it
_NOISE = 0.25  # pixels that a corner may be off, beyond its standard error
_USUAL_TILT = math.radians(25)  # from the first guess
_STARTS = np.array(
    [(0, 0), (0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5), (0.8, 0.8), (-0.8, 0.8), (-0.8, -0.8), (0.8, -0.8)]
)
_STEPS, _NUDGE = 8, 1e-4
_EDGE_ON = 0.1  # cosine
_SQUARE, _INNER = np.column_stack([rectangle(-1, -1, 1, 1), np.ones(4)]), 1 / math.sqrt(3)  # Gauss's points


def inner_points(quad: np.ndarray) -> np.ndarray:
    """Four points well inside a region, where a homography misses far less of a lens's bending than at the corners."""
    homographies = _basis(np.concatenate([quad, np.ones_like(quad[..., :1])], -1)) @ np.linalg.inv(_basis(_SQUARE))
    points = (_SQUARE * (_INNER, _INNER, 1)) @ np.swapaxes(homographies, -1, -2)
    return points[..., :2] / points[..., 2:]


class Plane:
    """The region in the first frame, which is `width` pixels wide, and its corners in some later ones at that size."""

    def __init__(
        self,
        quad: np.ndarray,
        width: int,
        is_box: bool,
        sightings: np.ndarray | None = None,
        errors: np.ndarray | None = None,
    ) -> None:
        self.quad, self.width, self.is_box = quad, width, is_box
        self.sightings = np.empty((0, 4, 2)) if sightings is None else sightings
        self.errors = np.empty(0) if errors is None else errors
        self._solved: tuple[tuple[Camera, bool], np.ndarray | None] | None = None

    def note(self, quad: np.ndarray, error: float, shape: tuple[int, ...]) -> None:
        """Keep a sighting if it is unlike the others. When there are too many, one of the two most alike goes."""
        if quad.min() < 0 or (quad.max(axis=0) > shape[::-1]).any():
            return
        scale = self.width / shape[1]
        every = np.concatenate([self.quad[None], self.sightings, (quad[None] + 0.5) * scale - 0.5])
        if np.abs(every[:-1] - every[-1]).max(axis=(1, 2)).min() < _NEW * math.sqrt(area(self.quad)):
            return
        kept = np.ones(len(every) - 1, bool)
        if len(kept) > _MOST:
            gaps = np.abs(every[1:, None] - every).max(axis=(2, 3))
            kept[np.where(np.tri(len(gaps), len(every)) > 0, gaps, np.inf).min(axis=1).argmin()] = False
        if kept[-1]:
            self.sightings, self.errors, self._solved = (
                every[1:][kept],
                np.append(self.errors, error * scale)[kept],
                None,
            )

    def placed(self, camera: Camera, width: int, size: np.ndarray, rectangular: bool) -> np.ndarray | None:
        """Where the region's `inner_points` lie on the target; None if the lens cannot see them.

        The region is the rectangle of `size` if it is `rectangular`, and otherwise has its area and its middle.
        `camera` is for frames `width` pixels wide.
        """

        def rays(points: np.ndarray) -> np.ndarray:
            pixels = (points.reshape(-1, 2) + 0.5) * width / self.width - 0.5
            return camera.unprojectPoints(pixels).reshape(*points.shape[:-1], 3)

        if self._solved is None or self._solved[0] != (camera, rectangular):
            self._solved = (camera, rectangular), self._flatten(rays, rectangular)
        if (flat := self._solved[1]) is None:
            return None
        return flat[4:] * (size / 2 if rectangular else math.sqrt(size.prod() / area(flat[:4]))) + size / 2

    def _flatten(self, rays: Callable[[np.ndarray], np.ndarray], rectangular: bool) -> np.ndarray | None:
        """The corners and then the inner points, about their middle and at any scale."""
        first = rays(np.vstack([self.quad, inner_points(self.quad)]))
        if not np.isfinite(first).all():
            return None
        if rectangular:
            points = first @ (_basis(_SQUARE) @ np.linalg.inv(_basis(first[:4]))).T
            return points[:, :2] / points[:, 2:]
        normal = _facing(first[:4])
        # Each sighting, and then the same with each coordinate off by its error, to see what that does.
        nudges = np.vstack([np.zeros(8), np.eye(8)]).reshape(9, 4, 2) * (_NOISE + self.errors)[:, None, None, None]
        later = rays(inner_points(self.sightings[:, None] + nudges))
        if len(later := later[np.isfinite(later).all(axis=(1, 2, 3))]):
            normal = _likeliest_normal(_basis(later) @ np.linalg.inv(_basis(first[4:])), normal, first)
        points = first / (first @ normal)[:, None]
        across, down = points[1] - points[0] + points[2] - points[3], points[3] - points[0] + points[2] - points[1]
        across /= np.linalg.norm(across)
        down -= across * (down @ across)
        return (points - points[:4].mean(axis=0)) @ np.column_stack([across, down / np.linalg.norm(down)])


def _basis(rays: np.ndarray) -> np.ndarray:
    """The matrices that take the three axes and their sum to four rays."""
    columns = np.swapaxes(rays[..., :3, :], -1, -2)
    return columns * np.swapaxes(np.linalg.solve(columns, rays[..., 3, :, None]), -1, -2)


def _facing(rays: np.ndarray) -> np.ndarray:
    """The normal of the plane on which four rays make a parallelogram. For a box, it is the camera's axis."""
    sides = np.cross(rays, np.roll(rays, -1, axis=0))
    normal = np.cross(np.cross(sides[0], sides[2]), np.cross(sides[1], sides[3]))
    return normal / np.linalg.norm(normal) * np.sign(normal @ rays.sum(axis=0))


def _likeliest_normal(homographies: np.ndarray, guess: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Gauss-Newton from several starts, since one movement can always be explained by two planes."""
    axes = np.vstack([np.linalg.svd(guess[None])[2][1:], guess])
    homographies, slopes = homographies @ axes.T, _STARTS.copy()
    for _ in range(_STEPS):
        here, *nudged = _distortions(homographies, slopes + _NUDGE * np.eye(3, 2, -1)[:, None])
        changes = (np.stack(nudged, -1) - here[..., None]) / _NUDGE
        transposed = np.swapaxes(changes, 1, 2)
        slopes -= np.linalg.solve(transposed @ changes, transposed @ here[..., None])[..., 0].clip(-0.4, 0.4)
    normals = np.column_stack([slopes, np.ones(len(slopes))]) @ axes
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    costs = np.where(
        (normals @ rays.T).min(axis=1) > _EDGE_ON, (_distortions(homographies, slopes) ** 2).sum(-1), np.inf
    )
    return normals[np.nanargmin(costs)] if np.isfinite(costs).any() else guess


def _distortions(homographies: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """For planes with the normals (x, y, 1): each view's stretch and shear, in standard errors, and then the tilt."""
    x, y = slopes[..., 0], slopes[..., 1]
    length = np.sqrt(1 + x * x + y * y)
    across = np.stack([np.ones_like(x), np.zeros_like(x), -x], -1)
    down = np.stack([-x * y, 1 + x * x, -y], -1) / length[..., None]
    u, v = (np.tensordot(axis, homographies, (-1, -1)) for axis in (across, down))
    uu, uv, vv = (np.einsum("...i,...i", a, b) for a, b in ((u, u), (u, v), (v, v)))
    stretch, shear = (uu - vv) / (uu + vv), 2 * uv / (uu + vv)
    a, b = (some[..., 1:] - some[..., :1] for some in (stretch, shear))
    aa, ab, bb = (a * a).sum(-1), (a * b).sum(-1), (b * b).sum(-1)
    first = stretch[..., 0] / np.sqrt(aa)
    second = (shear[..., 0] - stretch[..., 0] * ab / aa) / np.sqrt(np.maximum(bb - ab * ab / aa, 1e-6 * bb))
    softening = (1 + (first**2 + second**2) / 9) ** -0.25  # a badly tracked view must not decide
    tilt = slopes / np.sqrt(length)[..., None] / _USUAL_TILT
    return np.concatenate([first * softening, second * softening, tilt], -1)
