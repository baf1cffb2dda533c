"""Other places, overlapping a given one, where a repeated pattern might fit just as well."""

import cv2
import numpy as np

from cvmatch.finding.grid import Grid, Overlap
from cvmatch.finding.pictures import Picture
from cvmatch.geometry.homographies import invert, project, zoom
from cvmatch.geometry.polygons import centre, rectangle

_AREA, _REACH, _NEAR = 72**2, 46, 22  # pixels of the target, of the farthest shift, and of a neighbourhood
_LIKELY = 0.6  # of the correlation in place
_MOST = 4
_SURROUND = 19, 19  # pixels; wide enough for large squares to stay whole, which tolerates perspective
_QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])


def shifted_rivals(target: Picture, scene: Picture, homography: np.ndarray, focus: np.ndarray) -> list[np.ndarray]:
    """Homographies that differ from one that fits by a shift, the likeliest first."""
    return _shifted(target, scene, homography, focus, fits=True)[:_MOST]


def turned_rivals(target: Picture, scene: Picture, homography: np.ndarray) -> list[np.ndarray]:
    """The likeliest that differ from it by quarter turns about the target's middle, and a shift."""
    flatten, rivals = _flattening(target.polygon), []
    for _ in range(3):
        homography = homography @ invert(flatten) @ _QUARTER_TURN @ flatten
        rivals += _shifted(target, scene, homography, centre(target.polygon), fits=False)[:2]
    return rivals


def _shifted(
    target: Picture, scene: Picture, homography: np.ndarray, focus: np.ndarray, fits: bool
) -> list[np.ndarray]:
    if (overlap := Overlap.of(target, scene, homography, focus)) is None:
        return []
    grid = Grid.of(target, scene, overlap, _AREA, 1, _REACH)
    own, seen = (_detail(image) for image in (grid.target, grid.scene))
    # In perspective a period is the same shift only within a neighbourhood.
    middle = project(focus, grid.from_target)[0]
    ys, xs = np.ogrid[: own.shape[0], : own.shape[1]]
    own *= np.exp(-(((xs - middle[0]) / _NEAR) ** 2)) * np.exp(-(((ys - middle[1]) / _NEAR) ** 2)) * (grid.counted > 0)
    scores = cv2.matchTemplate(seen, own[_REACH:-_REACH, _REACH:-_REACH], cv2.TM_CCORR)
    scores *= np.sign(scores[_REACH, _REACH]) if fits else 1
    peaks = scores == cv2.dilate(scores, np.ones((3, 3), np.uint8))
    peaks &= scores > _LIKELY * (scores[_REACH, _REACH] if fits else np.abs(scores).max())
    peaks[_REACH - 1 : _REACH + 2, _REACH - 1 : _REACH + 2] &= not fits
    shifts = (np.argwhere(peaks) - _REACH)[np.argsort(-scores[peaks], kind="stable")[:_MOST], ::-1]
    flatten = _flattening(target.polygon)
    steps = project(middle + shifts, flatten @ invert(grid.from_target)) - project(focus, flatten)
    return [homography @ invert(flatten) @ zoom(1, -x, -y) @ flatten for x, y in steps.tolist()]


def _flattening(polygon: np.ndarray) -> np.ndarray:
    """To the target as seen from the front, about its middle. Four corners are taken for a rectangle in perspective."""
    if len(polygon) != 4:
        return zoom(1, *centre(polygon))
    top, right, bottom, left = np.hypot(*(np.roll(polygon, -1, axis=0) - polygon).T) / 4
    flat = rectangle(-top - bottom, -left - right, top + bottom, left + right)
    return cv2.getPerspectiveTransform(polygon.astype(np.float32), flat.astype(np.float32))


def _detail(grey: np.ndarray) -> np.ndarray:
    """Without shading, and with bold and faint parts made alike."""
    detail = grey - cv2.boxFilter(grey, cv2.CV_32F, _SURROUND)
    return detail / (cv2.blur(np.abs(detail), _SURROUND) + 2)
