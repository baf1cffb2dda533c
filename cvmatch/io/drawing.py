"""Lines and labels that show on any picture."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvmatch.core.checks import as_array, as_finite, as_utf8
from cvmatch.core.errors import error
from cvmatch.core.images import as_bytes, as_image

Colour = tuple[int, int, int]
GREEN, AMBER, RED, WHITE = (60, 255, 60), (0, 215, 255), (70, 70, 255), (255, 255, 255)
_SUBPIXEL_BITS = 4


def to_canvas(image: np.ndarray) -> NDArray[np.uint8]:
    """A copy to draw on: H x W x 3 BGR of 8 bits, from a grey or colour image of any depth."""
    shown = as_bytes(as_image(image))
    return np.dstack([shown] * 3) if shown.ndim == 2 else shown.copy()


def draw_paths(image: np.ndarray, paths: Iterable[ArrayLike], colour: Colour = GREEN, closed: bool = False) -> None:
    """Draw lines, in place, with a dark edge that makes them show on any picture.

    Args:
        image: an 8-bit image, such as `toCanvas` gives.
        paths: each is N x 2 points (x, y) to join. One that has a NaN point is left out.
        colour: blue, green and red.
        closed: whether to join each path's end to its start, as for an outline.
    """
    _check_canvas(image, colour)
    if not isinstance(paths, Iterable):
        raise error(f"paths must be a sequence of N x 2 arrays, not {type(paths).__name__}")
    lines = [as_array(path, "each path") for path in paths]
    if any(line.ndim < 2 or line.shape[-1] != 2 for line in lines):
        raise error("paths must be a sequence of N x 2 arrays")
    fixed = [
        np.rint(line.astype(float).clip(-1e5, 1e5) * (1 << _SUBPIXEL_BITS)).astype(np.int32).reshape(-1, 2)
        for line in lines
        if line.size and not np.isnan(line).any()
    ]
    thickness = max(round(len(image) / 240), 1)
    for ink, width in ((0, 0, 0), thickness + 2), (tuple(map(float, colour)), thickness):
        cv2.polylines(image, fixed, bool(closed), ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_label(image: np.ndarray, text: str, colour: Colour = WHITE, bottom: bool = False) -> None:
    """Draw one line of text, in place, on a dark strip in the top or the `bottom` left corner of an 8-bit image."""
    _check_canvas(image, colour)
    scale = max(image.shape[1] / 1000, 0.35)
    font = cv2.FONT_HERSHEY_SIMPLEX, scale
    thickness, height = max(round(1.5 * scale), 1), round(46 * scale)
    top, width = len(image) - height if bottom else 0, cv2.getTextSize(as_utf8(text, "text"), *font, thickness)[0][0]
    cv2.rectangle(image, (0, top, width + height // 2, height), (25, 25, 25), -1)
    place = height // 4, top + round(0.72 * height)
    cv2.putText(image, text, place, *font, tuple(map(float, colour)), thickness, cv2.LINE_AA)


def _check_canvas(image: np.ndarray, colour: Colour) -> None:
    as_finite(colour, "colour", (3,))
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.ndim not in (2, 3) or not image.size:
        raise error("image must be an 8-bit array to draw on; toCanvas makes one")
    if not (image.flags.writeable and image[0].flags.c_contiguous and image.strides[0] > 0):
        raise error("image must be writable, with its rows in order, to draw on; toCanvas makes such a copy")
