"""Grey images at halving sizes, made only when they are needed. Level n has one pixel for 2**n."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.geometry.homographies import invert, jacobian, project, zoom
from cvmatch.geometry.polygons import filled, hull, outline

_MOST_SAMPLES = 8  # along one axis, for a pixel of a redrawn picture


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

    def redrawn(self, homography: np.ndarray, shape: tuple[int, ...], focus: np.ndarray) -> np.ndarray:
        """Through a homography, without aliasing near the point `focus`, even if one axis shrinks far more."""
        back = invert(homography)
        a, b, c, d = jacobian(back, project(focus, homography)[0])
        steps = math.hypot(a, c), math.hypot(b, d)
        level = max(math.floor(math.log2(max(min(steps), max(steps) / _MOST_SAMPLES)) + 0.2), self._first)
        across, down = (max(math.ceil(step / 2**level - 0.45), 1) for step in steps)
        finer = np.array([[1 / across, 0, (1 / across - 1) / 2], [0, 1 / down, (1 / down - 1) / 2], [0, 0, 1]])
        warp, size = self.into(level) @ back @ finer, (across * shape[1], down * shape[0])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        if warp[2, :2].any():
            drawn = cv2.warpPerspective(self[level], warp, size, None, flags, cv2.BORDER_REPLICATE)
        else:
            drawn = cv2.warpAffine(self[level], warp[:2] / warp[2, 2], size, None, flags, cv2.BORDER_REPLICATE)
        return drawn if across == down == 1 else cv2.resize(drawn, shape[1::-1], interpolation=cv2.INTER_AREA)


class Picture(NamedTuple):
    """An 8-bit grey image, and the part of it that counts."""

    levels: Levels
    polygon: np.ndarray  # convex and clockwise, around that part
    mask: Levels | None = None  # 255 on that part, if the polygon alone does not say

    @classmethod
    def of(cls, grey: np.ndarray, mask: np.ndarray | None = None) -> "Picture":
        if mask is None or mask.all():
            return cls(Levels(grey), outline(grey.shape))
        mask = np.where(mask, np.uint8(255), np.uint8(0))
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        corners = cv2.approxPolyDP(cv2.convexHull(np.vstack(contours)), 1, True)[:, 0] if contours else np.empty((0, 2))
        return cls(Levels(grey), hull(corners), Levels(mask))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels[0].shape

    @property
    def is_whole(self) -> bool:
        return self.mask is None and np.array_equal(self.polygon, outline(self.shape))

    def counted(self, level: int) -> np.ndarray | None:
        """A level's mask as booleans, or None if all of it counts."""
        if self.is_whole:
            return None
        inside = filled(project(self.polygon, self.levels.into(level)), self.levels[level].shape)
        return (inside if self.mask is None else inside & self.mask[level]) > 127

    def mirrored(self) -> "Picture":
        """Left for right."""
        polygon = (self.shape[1] - 1, 0) + self.polygon[::-1] * (-1, 1)
        return Picture(Levels(cv2.flip(self.levels[0], 1)), polygon, self.mask and Levels(cv2.flip(self.mask[0], 1)))
