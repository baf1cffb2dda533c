"""Two images side by side, with few enough matches drawn that each can be judged."""

from typing import Any

import cv2
import numpy as np

from cvmatch.core.images import as_bytes, as_image
from cvmatch.finding.pair import PairResult, placed_outline
from cvmatch.geometry.homographies import project

RIGHT, WRONG, OUTLINE = (60, 230, 60), (50, 50, 255), (0, 215, 255)  # BGR
_PANEL = (800, 600)  # each image is scaled to fit this
_CAPTION = 56  # pixels
_SHOWN = 16  # matches with lines and quadrilaterals; the others are dots
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 20  # in the picture's pixels
_FRACTION_BITS = 4


def draw_pair(
    target: Any, scene: Any, result: PairResult, right: np.ndarray | None = None, caption: str = "", lines: bool = True
) -> np.ndarray:
    """Matches are green where `right` and red elsewhere, as a two-line `caption` says; by default inliers are right."""
    if right is None:
        right, caption = result.inliers, f"{result.summary()}\ngreen: agrees with the outline, red: does not"
    target, scene = as_image(target, "target"), as_image(scene, "scene")
    canvas, to_left, to_right = _side_by_side(target, scene)
    sources, destinations = project(result.sources, to_left), project(result.destinations, to_right)
    colours = [RIGHT if good else WRONG for good in right]
    if result.homography is not None and (corners := placed_outline(result.homography, target.shape)) is not None:
        left = int(to_right[0, 2] - to_right[0, 0] / 2 + 1)
        _polyline(canvas[:, left:], project(corners, to_right) - (left, 0), OUTLINE, 3)
    for point, colour in zip([*sources, *destinations], 2 * colours, strict=True):
        _polyline(canvas, np.array([point, point]), colour, 3)
    for match in _spread_out(sources, right):
        if lines:
            _polyline(canvas, np.array([sources[match], destinations[match]]), colours[match], 1)
        if result.poses is not None:
            square = sources[match] + _SQUARE
            _polyline(canvas, square, colours[match], 2)
            _polyline(
                canvas, project(square, to_right @ result.poses[match] @ np.linalg.inv(to_left)), colours[match], 2
            )
    canvas = cv2.copyMakeBorder(canvas, 0, _CAPTION, 0, max(0, 1000 - canvas.shape[1]), cv2.BORDER_CONSTANT)
    for row, text in enumerate(caption.splitlines()):
        origin = (10, len(canvas) - _CAPTION + 22 * (row + 1))
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    return canvas


def _side_by_side(*images: np.ndarray) -> tuple[Any, ...]:
    """The canvas, and the matrix from each image onto it."""
    scales = [min(_PANEL[0] / image.shape[1], _PANEL[1] / image.shape[0], 2) for image in images]
    height = max(max(round(len(image) * scale) for image, scale in zip(images, scales, strict=True)), 1)
    panels, placements, left = [], [], 0
    for image, scale in zip(images, scales, strict=True):
        size = np.maximum(np.rint(np.multiply(image.shape[1::-1], scale)), 1).astype(int).tolist()
        panel = cv2.resize(as_bytes(image), size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        panel = cv2.cvtColor(panel if panel.ndim == 2 else cv2.cvtColor(panel, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        top = (height - size[1]) // 2
        panels.append(cv2.copyMakeBorder(panel, top, height - size[1] - top, 0, 0, cv2.BORDER_CONSTANT))
        placements.append(np.array([[scale, 0, left + (scale - 1) / 2], [0, scale, top + (scale - 1) / 2], [0, 0, 1]]))
        left += size[0]
    return cv2.convertScaleAbs(np.hstack(panels), alpha=0.75), *placements


def _spread_out(points: np.ndarray, right: np.ndarray) -> list[int]:
    """Up to _SHOWN points far apart, right and wrong in proportion."""
    chosen = []
    for group in (np.flatnonzero(right), np.flatnonzero(~right)):
        gaps = np.full(len(group), np.inf)
        for _ in range(min(len(group), -(-_SHOWN * len(group) // max(len(points), 1)))):
            chosen.append(int(group[gaps.argmax()]))
            gaps = np.minimum(gaps, np.linalg.norm(points[group] - points[chosen[-1]], axis=1))
    return chosen


def _polyline(canvas: np.ndarray, points: np.ndarray, colour: tuple[int, int, int], thickness: int) -> None:
    if (np.abs(points) < 1e6).all():
        fixed = np.rint(points * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(canvas, [fixed], len(points) > 2, colour, thickness, cv2.LINE_AA, _FRACTION_BITS)
