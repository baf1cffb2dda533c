"""Lines and labels that show on any picture."""

import cv2
import numpy as np

GREEN, AMBER, RED, WHITE = (60, 255, 60), (0, 215, 255), (70, 70, 255), (255, 255, 255)
_SUBPIXEL_BITS = 4


def draw_paths(image: np.ndarray, paths: list[np.ndarray], colour: tuple[int, int, int]) -> None:
    """With a dark edge, so that they show on any picture."""
    fixed = [np.rint(path.clip(-1e5, 1e5) * (1 << _SUBPIXEL_BITS)).astype(np.int32) for path in paths]
    thickness = max(round(len(image) / 240), 1)
    for ink, width in ((0, 0, 0), thickness + 2), (colour, thickness):
        cv2.polylines(image, fixed, False, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_label(image: np.ndarray, text: str, colour: tuple[int, int, int] = WHITE, bottom: bool = False) -> None:
    """One line, in the top or bottom left corner."""
    scale = max(image.shape[1] / 1000, 0.35)
    font = cv2.FONT_HERSHEY_SIMPLEX, scale
    thickness, height = max(round(1.5 * scale), 1), round(46 * scale)
    top = len(image) - height if bottom else 0
    cv2.rectangle(
        image, (0, top, cv2.getTextSize(text, *font, thickness)[0][0] + height // 2, height), (25, 25, 25), -1
    )
    cv2.putText(image, text, (height // 4, top + round(0.72 * height)), *font, colour, thickness, cv2.LINE_AA)
