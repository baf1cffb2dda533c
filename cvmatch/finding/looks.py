"""Ways to look at a picture when searching it for keypoints: smaller, larger, in tiles, or squeezed as by a tilt."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cvmatch.finding.pictures import Picture
from cvmatch.geometry.homographies import invert, lifted, project, zoom
from cvmatch.geometry.polygons import area, bounds, centre, filled

_TILE, _OVERLAP = 768, 32  # pixels
_CONTEXT = 8  # pixels kept around the part that counts


class Look(NamedTuple):
    image: np.ndarray
    mask: np.ndarray | None
    to_picture: np.ndarray  # an affine homography

    def negated(self) -> "Look":
        return self._replace(image=~self.image)


def at_level(picture: Picture, level: int) -> Look:
    return Look(picture.levels[level], picture.counted(level), invert(picture.levels.into(level)))


def tiles(picture: Picture, level: int) -> Iterator[Look]:
    """A level in pieces, so that the number of keypoints grows with the image and none of it is passed over."""
    image, mask, to_picture = at_level(picture, level)
    rows, columns = (np.linspace(0, length, math.ceil(length / _TILE) + 1).astype(int) for length in image.shape)
    for top, bottom in zip((rows[:-1] - _OVERLAP).clip(0), rows[1:] + _OVERLAP, strict=True):
        for left, right in zip((columns[:-1] - _OVERLAP).clip(0), columns[1:] + _OVERLAP, strict=True):
            part = np.s_[top:bottom, left:right]
            if mask is None or mask[part].any():
                yield Look(image[part], None if mask is None else mask[part], to_picture @ zoom(1, -left, -top))


def fitted(picture: Picture, pixels: float, tilt: float = 1, angle: float = 0, most: float = 1) -> Look:
    """Scaled to so many pixels, but by `most` at most, and then squeezed by `tilt` along the direction `angle`."""
    scale = min(math.sqrt(pixels / area(picture.polygon)), most)
    if scale == tilt == 1:
        return at_level(picture, 0)
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    warp = lifted(scale * np.array([[cosine / tilt, sine / tilt], [-sine, cosine]]))
    left, top, right, bottom = bounds(project(picture.polygon, warp), 0 if picture.is_whole else _CONTEXT)
    warp, shape, middle = zoom(1, left, top) @ warp, (bottom - top, right - left), centre(picture.polygon)
    mask = filled(project(picture.polygon, warp), shape) > 0
    if picture.mask is not None:
        mask &= picture.mask.redrawn(warp, shape, middle) > 127
    return Look(picture.levels.redrawn(warp, shape, middle), mask, invert(warp))
