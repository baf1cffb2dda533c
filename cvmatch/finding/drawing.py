"""A target and a scene side by side, with few enough matches drawn that each can be judged."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cvmatch.core.checks import as_flag, as_utf8
from cvmatch.core.errors import error
from cvmatch.core.images import as_bytes, as_image, split_alpha
from cvmatch.finding.inputs import ImageOrFile, pixels_of
from cvmatch.finding.result import TargetResult
from cvmatch.geometry.homographies import invert, project

RIGHT, WRONG, OUTLINE = (60, 230, 60), (50, 50, 255), (0, 215, 255)  # BGR
_PANEL = (800, 600)  # each image is scaled to fit this
_CAPTION = 56  # pixels
_SHOWN = 16  # matches with lines and quadrilaterals; the others are dots
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 20  # in the picture's pixels
_FRACTION_BITS = 4


def drawTarget(
    target: ImageOrFile, scene: ImageOrFile, result: TargetResult, *, caption: str | None = None, lines: bool = True
) -> NDArray[np.uint8]:
    """A picture of what `findTarget` answered: both images, the outline, and the matches, green if they are inliers.

    Args:
        target: the array or file that was given to `findTarget`.
        scene: likewise.
        result: its answer.
        caption: up to two lines to write below, in place of a summary of the result.
        lines: whether to join a few of the matches with lines.

    Returns:
        An 8-bit BGR image, in which each of the two is scaled to fit 800 x 600.
    """
    if not isinstance(result, TargetResult):
        raise error(f"result must be what findTarget returned, not {type(result).__name__}")
    lines = as_flag(lines, "lines")
    legend = "green: agrees with the outline, red: does not" if result.found and not result.inliers.all() else ""
    caption = f"{result}\n{legend}" if caption is None else as_utf8(caption, "caption")
    own, seen, right = pixels_of(target, "target"), pixels_of(scene, "scene"), result.inliers
    own = split_alpha(own, "target")[0] if own.ndim == 3 and own.shape[2] == 4 else own
    canvas, to_left, to_right = _side_by_side(as_image(own, "target", holes=True), as_image(seen, "scene", holes=True))
    sources, destinations = project(result.targetPoints, to_left), project(result.scenePoints, to_right)
    colours = [RIGHT if good else WRONG for good in right]
    if result.outline is not None:
        left = int(to_right[0, 2] - to_right[0, 0] / 2 + 1)
        _polyline(canvas[:, left:], project(result.outline, to_right) - (left, 0), OUTLINE, 3)
    for point, colour in zip([*sources, *destinations], 2 * colours, strict=True):
        _polyline(canvas, np.array([point, point]), colour, 3)
    for match in _spread_out(sources, right):
        if lines and right[match]:
            _polyline(canvas, np.array([sources[match], destinations[match]]), colours[match], 1)
        if result.localHomographies is not None:
            square = sources[match] + _SQUARE
            _polyline(canvas, square, colours[match], 2)
            _polyline(
                canvas, project(square, to_right @ result.localHomographies[match] @ invert(to_left)), colours[match], 2
            )
    canvas = cv2.copyMakeBorder(canvas, 0, _CAPTION, 0, max(0, 1000 - canvas.shape[1]), cv2.BORDER_CONSTANT)
    for row, text in enumerate(caption.splitlines()):
        origin = (10, len(canvas) - _CAPTION + 22 * (row + 1))
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    return np.asarray(canvas, np.uint8)


def _side_by_side(*given: np.ndarray) -> tuple[np.ndarray, ...]:
    """The canvas, and the matrix from each image onto it."""
    images = [image if image.size else np.zeros((1, 1), np.uint8) for image in given]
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
