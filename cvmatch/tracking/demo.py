"""A clip to try without a camera: a picture that is tilted, shaken, covered, taken away and brought back."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from cvmatch.core.images import as_bytes, as_image
from cvmatch.geometry.camera import Camera
from cvmatch.geometry.homographies import project, zoom
from cvmatch.geometry.polygons import outline
from cvmatch.io.video import Shot, Source

__all__ = ["DemoClip"]

_SIDE = 0.6  # of the frame's height: the picture's long side, seen from the front
_SHUTTER = 0.4  # of the time between frames
_SKIN = 120, 150, 205
# Frame; tilt about the vertical and the horizontal, and roll, in degrees; place, in frame heights; distance.
_SCRIPT = np.array([
    [0, 0, 0, 0, 0, 0, 1],
    [25, 72, 0, 10, 0.1, 0, 0.85],
    [50, -35, -55, -25, -0.1, 0, 0.8],
    [65, 15, -15, 0, 0, 0, 1],
    [70, 20, -15, 12, 0.3, -0.05, 1],
    [76, 10, -20, -12, -0.3, 0.08, 1],
    [82, 20, -15, 10, 0.25, 0.05, 1],
    [88, 20, -25, 0, 0, 0, 0.9],
    [120, -20, -25, 5, 0, 0, 0.9],
    [140.4, -40, 0, 40, 1.05, -0.1, 1],
    [140.6, 45, 20, 150, -1.05, 0.1, 1.2],
    [163, 45, 20, 120, -0.3, 0, 1.1],
    [190, 0, 0, 0, 0, 0, 1],
])  # fmt: skip
_HAND = 90, 120  # the frames in which it passes


class DemoClip(Source):
    """Without a picture or a background, it draws its own."""

    length: int = int(_SCRIPT[-1, 0])

    def __init__(
        self,
        picture: np.ndarray | None = None,
        background: np.ndarray | None = None,
        size: tuple[int, int] = (640, 480),
    ) -> None:
        self.size, self.camera = size, Camera.guess(*size)
        picture = _colour(_cover() if picture is None else picture)
        scale = 1.25 * _SIDE * size[1] / max(picture.shape[:2])
        shape = max(round(scale * picture.shape[1]), 2), max(round(scale * picture.shape[0]), 2)
        self.picture = cv2.resize(picture, shape, interpolation=cv2.INTER_AREA)
        self._background = cv2.resize(
            _colour(_desk() if background is None else background), size, None, 0, 0, cv2.INTER_AREA
        )

    def __iter__(self) -> Iterator[Shot]:
        return (Shot(number, number / self.rate, self.render(number)) for number in range(self.length))

    def quad(self, number: float) -> np.ndarray:
        """Where the picture's corners truly are."""
        return project(outline(self.picture.shape), self._homography(number))

    def render(self, number: int) -> np.ndarray:
        blur = np.abs(self.quad(number + _SHUTTER / 2) - self.quad(number - _SHUTTER / 2)).max()
        count = min(math.ceil(blur / 2 + 1e-6), 12)
        total = np.zeros(self._background.shape, np.float32)
        for moment in number + _SHUTTER * ((np.arange(count) + 0.5) / count - 0.5):
            view = self._background.copy()
            cv2.warpPerspective(
                self.picture, self._homography(moment), self.size, view, borderMode=cv2.BORDER_TRANSPARENT
            )
            cv2.accumulate(view, total)
        image = cv2.convertScaleAbs(total, alpha=1 / count)
        if _HAND[0] <= number <= _HAND[1]:
            _draw_hand(image, (number - _HAND[0]) / (_HAND[1] - _HAND[0]))
        return image

    def _homography(self, number: float) -> np.ndarray:
        frames = _SCRIPT[:, 0]
        step, part = divmod(float(np.interp(number, frames, range(len(frames)))), 1)
        eased = step + part * part * (3 - 2 * part)
        yaw, pitch, roll, x, y, distance = (np.interp(eased, range(len(frames)), column) for column in _SCRIPT.T[1:])
        rotation = cv2.Rodrigues(np.radians([0, 0, roll]))[0] @ cv2.Rodrigues(np.radians([pitch, yaw, 0]))[0]
        position = distance * np.array([x * self.size[1], y * self.size[1], self.camera.matrix[0, 0]])
        height, width = self.picture.shape[:2]
        centred = zoom(_SIDE * self.size[1] / max(height, width), (width - 1) / 2, (height - 1) / 2)
        return self.camera.matrix @ np.c_[rotation[:, :2], position] @ centred


def _colour(image: np.ndarray) -> np.ndarray:
    image = as_bytes(as_image(image))
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def _scatter(image: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Triangles and discs, the large ones first."""
    rng = np.random.default_rng(seed)
    for radius in np.geomspace(0.2, 0.02, count) * len(image):
        middle, colour = rng.uniform(0, image.shape[1::-1]), rng.integers(20, 256, 3).tolist()
        if rng.random() < 0.3:
            cv2.circle(image, middle.astype(int).tolist(), int(radius / 2), colour, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(image, (middle + rng.normal(0, radius, (3, 2))).astype(np.int32), colour, cv2.LINE_AA)
    return image


def _cover() -> np.ndarray:
    image = _scatter(np.full((400, 300, 3), 235, np.uint8), 120, 1)
    image[40:110] = 60, 35, 25
    cv2.putText(image, "cvmatch", (30, 92), cv2.FONT_HERSHEY_DUPLEX, 1.7, (255, 255, 255), 3, cv2.LINE_AA)
    return image


def _desk() -> np.ndarray:
    return cv2.GaussianBlur(_scatter(np.full((480, 640, 3), 150, np.uint8), 200, 2), (0, 0), 1.5) // 3 + 60


def _draw_hand(image: np.ndarray, progress: float) -> None:
    height, width = image.shape[:2]
    palm = np.array([width * (1.4 * progress - 0.2), 0.68 * height])
    # Each stroke runs from the palm: its far end in frame heights, and its thickness.
    strokes = [(0.05, 0.5, 0.15), (0, -0.03, 0.2), (-0.19, -0.09, 0.055)]
    strokes += [(x, y, 0.05) for x, y in ((-0.1, -0.28), (-0.02, -0.31), (0.06, -0.29), (0.13, -0.22))]
    for x, y, thickness in strokes:
        start, end = (palm + height * np.array([[x / 3, 0], [x, y]])).astype(int).tolist()
        cv2.line(image, start, end, _SKIN, max(round(thickness * height), 1), cv2.LINE_AA)
