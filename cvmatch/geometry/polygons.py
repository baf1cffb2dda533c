"""Convex polygons. A polygon is an N x 2 float64 array of corners."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Clockwise on screen from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


def outline(shape: tuple[int, ...], margin: float = 0.0) -> np.ndarray:
    """Through the centres of an image's corner pixels, or `margin` outside them."""
    return rectangle(-margin, -margin, shape[1] - 1 + margin, shape[0] - 1 + margin)


def bounds(polygon: np.ndarray, margin: float = 0.0) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the pixels that a polygon touches; the last two are exclusive."""
    xs, ys = polygon.T.tolist()
    return (
        math.floor(min(xs) - margin),
        math.floor(min(ys) - margin),
        math.ceil(max(xs) + margin) + 1,
        math.ceil(max(ys) + margin) + 1,
    )


def area(polygon: np.ndarray) -> float:
    return cv2.contourArea(polygon.astype(np.float32)) if len(polygon) else 0.0


def centre(polygon: np.ndarray) -> np.ndarray:
    return polygon.sum(axis=0) / len(polygon)


def clip(polygon: np.ndarray, shape: tuple[int, ...], margin: float = 0.0) -> np.ndarray:
    """The part of a polygon that lies on an image, with no corners if there is none."""
    return cut(polygon, borders(shape, margin))


def borders(shape: tuple[int, ...], margin: float = 0.0) -> list[list[float]]:
    """An image's four sides, as lines for `cut`."""
    return [[1, 0, margin], [0, 1, margin], [-1, 0, shape[1] - 1 + margin], [0, -1, shape[0] - 1 + margin]]


def cut(polygon: np.ndarray, lines: Iterable[Sequence[float]]) -> np.ndarray:
    """The part of a polygon where a x + b y + c is not negative for any line (a, b, c)."""
    corners = polygon.tolist()
    for a, b, c in lines:
        beyond = [-(a * x + b * y + c) for x, y in corners]
        if max(beyond, default=0) <= 0:
            continue
        kept = []
        for i, (x, y) in enumerate(corners):
            if beyond[i - 1] * beyond[i] < 0:
                part = beyond[i] / (beyond[i] - beyond[i - 1])
                kept.append([x + part * (corners[i - 1][0] - x), y + part * (corners[i - 1][1] - y)])
            if beyond[i] <= 0:
                kept.append([x, y])
        corners = kept
    return np.array(corners, np.float64).reshape(-1, 2)


def hull(points: np.ndarray) -> np.ndarray:
    """Clockwise on screen."""
    return cv2.convexHull(points.astype(np.float32))[:, 0].astype(np.float64) if len(points) else np.empty((0, 2))


def shared_area(first: np.ndarray, second: np.ndarray) -> float:
    return area(cut(hull(first), _sides(second).tolist()))


def coincide(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two polygons are much the same place, and not one inside or across the other."""
    if not (np.isfinite([*first, *second]).all() and _boxes_meet(first, second)):
        return False
    return shared_area(first, second) > 0.85 * max(area(first), area(second))


def contains(polygon: np.ndarray, points: np.ndarray) -> np.ndarray:
    sides = _sides(polygon)
    return (points @ sides[:, :2].T + sides[:, 2] >= 0).all(axis=1)


def _sides(polygon: np.ndarray) -> np.ndarray:
    """As lines for `cut`."""
    corners = hull(polygon)
    normals = (np.roll(corners, -1, axis=0) - corners)[:, ::-1] * (-1, 1)
    return np.column_stack([normals, -(normals * corners).sum(axis=1)])


def _boxes_meet(first: np.ndarray, second: np.ndarray) -> bool:
    a, b = bounds(first), bounds(second)
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def filled(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A uint8 image that is 255 inside the polygon and 0 outside."""
    corners = np.rint(16 * polygon.clip(-1e6, 1e6)).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), corners, (255,), shift=4)
