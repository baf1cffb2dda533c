"""One frame of a video, in grey and at halving sizes, made only where and when they are needed."""

from functools import cached_property
from typing import Any

import cv2

from cvmatch.core.arrays import on_host
from cvmatch.core.errors import error
from cvmatch.core.images import as_bytes, as_image
from cvmatch.core.types import Image
from cvmatch.finding.pictures import Levels, Picture
from cvmatch.geometry.polygons import outline
from cvmatch.patches.pyramid import Pyramid

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Frame:
    """One image of a video. Every target that looks at it shares the work done on it."""

    def __init__(self, image: Image, name: str = "image") -> None:
        self.image = as_bytes(as_image(image.grey if isinstance(image, Pyramid) else on_host(image), name, holes=True))
        if self.image.size == 0:
            raise error(f"{name} is empty")
        self.shape = self.image.shape[:2]
        self.detections: dict[tuple[int, int], Any] = {}  # by level and tile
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

    @cached_property
    def whole(self) -> Picture:
        return Picture(self.part((0, 0, self.shape[1], self.shape[0])), outline(self.shape))

    def _within(self, box: Box, spare: int) -> Box:
        height, width = self.shape
        return max(box[0] - spare, 0), max(box[1] - spare, 0), min(box[2] + spare, width), min(box[3] + spare, height)
