"""A target and a scene drawn onto one grid, where a homography says that they coincide.

Along each axis the grid has the resolution of the image that shows less, so that both have lost the same detail.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.finding.pictures import Picture
from cvmatch.geometry.homographies import invert, jacobian, lifted, project, zoom
from cvmatch.geometry.polygons import area, borders, bounds, cut, filled

_DEPTH = 3.0  # the plane is compared where it lies up to so many times nearer or farther than at the focus
_MAX_TILT = 100.0  # two views at 84 degrees, about different axes
_SLANTED = 1.3  # tilt from which the grid is turned to the axes that shrink most and least
_MIN_AREA, _MIN_WIDTH = 200, 8  # pixels of the grid
_RIM = 2  # pixels from the edge of what counts, whose gradients see past it


class Overlap(NamedTuple):
    """The part of a target that a homography puts in a scene."""

    homography: np.ndarray
    polygon: np.ndarray  # in the target
    focus: np.ndarray  # the point of the target at which resolutions are compared
    to_finest: np.ndarray  # from the target to the finest grid
    area: float  # on that grid

    @classmethod
    def of(cls, target: Picture, scene: Picture, homography: np.ndarray, focus: np.ndarray) -> "Overlap | None":
        """None if the homography mirrors or flattens the target, or leaves too little of it in the scene."""
        depth = homography[2] @ (*focus, 1)
        if not (np.isfinite(homography).all() and depth):
            return None
        homography = homography / depth
        near, far = homography[2] - (0, 0, 1 / _DEPTH), (0, 0, _DEPTH) - homography[2]
        polygon = cut(target.polygon, np.vstack([near, far, borders(scene.shape) @ homography]).tolist())
        local = np.reshape(jacobian(homography, focus), (2, 2))
        _, (most, least), axes = np.linalg.svd(local)
        if not (len(polygon) and np.linalg.det(local) > 0 and most < _MAX_TILT * least):
            return None
        if most < _SLANTED * least:
            to_finest = zoom(min(math.sqrt(most * least), 1))
        else:
            to_finest = lifted(np.minimum([[most], [least]], 1) * axes * [[1], [np.linalg.det(axes)]])
        placed = project(polygon, to_finest)
        if area(placed) < _MIN_AREA or min(cv2.minAreaRect(placed.astype(np.float32))[1]) < _MIN_WIDTH:
            return None
        return cls(homography, polygon, focus, to_finest, area(placed))


class Grid(NamedTuple):
    target: np.ndarray
    scene: np.ndarray
    counted: np.ndarray  # 255 where both show the target
    from_target: np.ndarray  # a homography
    polygon: np.ndarray  # the overlap

    @classmethod
    def of(cls, target: Picture, scene: Picture, overlap: Overlap, pixels: float, side: int, margin: int) -> "Grid":
        """With at most so many pixels in the overlap, in whole blocks of `side`, and a margin around those."""
        scaled = zoom(min(math.sqrt(pixels / overlap.area), 1)) @ overlap.to_finest
        left, top, right, bottom = bounds(project(overlap.polygon, scaled))
        width, height = (side * max(round(length / side), 1) for length in (right - left, bottom - top))
        from_target = zoom(1, (left + right - width) // 2 - margin, (top + bottom - height) // 2 - margin) @ scaled
        from_scene, shape = from_target @ invert(overlap.homography), (height + 2 * margin, width + 2 * margin)
        polygon, drawn = project(overlap.polygon, from_target), []
        counted = filled(polygon, shape)
        seen_focus = project(overlap.focus, overlap.homography)
        for picture, warp, focus in (target, from_target, overlap.focus), (scene, from_scene, seen_focus):
            drawn.append(picture.levels.redrawn(warp, shape, focus))
            if picture.mask is not None:
                counted[picture.mask.redrawn(warp, shape, focus) < 192] = 0
        counted = cv2.erode(counted, np.ones((2 * _RIM + 1,) * 2, np.uint8))
        return cls(drawn[0], drawn[1], counted, from_target, polygon)
