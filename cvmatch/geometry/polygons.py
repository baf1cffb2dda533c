"""Convex polygons. A polygon is an N x 2 float64 array of corners."""

import math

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
    corners = polygon.tolist()
    for axis, sign, limit in (
        (0, -1, margin),
        (1, -1, margin),
        (0, 1, shape[1] - 1 + margin),
        (1, 1, shape[0] - 1 + margin),
    ):
        beyond = [sign * corner[axis] - limit for corner in corners]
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
