"""Images at halving sizes, made only where and when they are needed. Level n has one pixel for 2**n."""

import math
from typing import Any

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.images import as_bytes, as_image
from cvmatch.geometry.homographies import zoom

Box = tuple[int, int, int, int]  # left, top, right, bottom


def halvings(pixels: float, limit: float) -> int:
    """The first level at which an area is within a limit."""
    return max(math.ceil(math.log(max(pixels, 1) / limit, 4)), 0)


class Levels:
    """A grey image whose top left pixel lies at `corner` of a larger one, and is at level `first` of it."""

    def __init__(self, grey: np.ndarray, corner: tuple[int, int] = (0, 0), first: int = 0) -> None:
        self.corner, self._first, self._images = corner, first, {first: grey}

    def __getitem__(self, level: int) -> np.ndarray:
        if level not in self._images:
            assert level > self._first
            self._images[level] = cv2.pyrDown(self[level - 1])
        return self._images[level]

    def into(self, level: int) -> np.ndarray:
        """The homography from the larger image to a level."""
        return zoom(0.5**level, *self.corner)


class Frame:
    """One image of a video. Every target that looks at it shares the work done on it."""

    def __init__(self, image: Any, name: str = "image") -> None:
        self.image = as_bytes(as_image(image, name))
        if self.image.size == 0:
            raise error(f"{name} is empty")
        self.shape = self.image.shape[:2]
        self.detections: dict[int, Any] = {}  # by level
        self._parts: list[tuple[Box, Levels]] = []

    def part(self, box: Box, spare: int = 0) -> Levels:
        """Levels that hold what the frame has of a box. If they must be made, they reach `spare` pixels farther."""
        left, top, right, bottom = self._within(box, 0)
        for held, levels in self._parts:
            if held[0] <= left and held[1] <= top and held[2] >= right and held[3] >= bottom:
                return levels
        left, top, right, bottom = held = self._within(box, spare)
        crop = self.image[top:bottom, left:right]
        levels = Levels(cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) if crop.ndim == 3 else crop, (left, top))
        self._parts.append((held, levels))
        return levels

    def whole(self) -> Levels:
        return self.part((0, 0, self.shape[1], self.shape[0]))

    def _within(self, box: Box, spare: int) -> Box:
        height, width = self.shape
        return max(box[0] - spare, 0), max(box[1] - spare, 0), min(box[2] + spare, width), min(box[3] + spare, height)
