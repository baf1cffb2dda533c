"""Other places, overlapping a given one, where a repeated pattern might fit just as well."""

import cv2
import numpy as np

from cvmatch.finding.grid import Grid, Overlap
from cvmatch.finding.pictures import Picture
from cvmatch.geometry.homographies import invert, zoom
from cvmatch.geometry.polygons import centre, rectangle

_AREA, _REACH = 72**2, 30  # pixels of the target, and of the farthest shift
_LIKELY = 0.6  # of the correlation in place
_MOST = 4


def shifted_rivals(target: Picture, scene: Picture, homography: np.ndarray, focus: np.ndarray) -> list[np.ndarray]:
    """Homographies, the likeliest first."""
    if (overlap := Overlap.of(target, scene, homography, focus)) is None:
        return []
    grid, inner = Grid.of(target, scene, overlap, _AREA, 1, _REACH), np.s_[_REACH:-_REACH, _REACH:-_REACH]
    own, seen = (_detail(image) for image in (grid.target, grid.scene))
    scores = cv2.matchTemplate(seen, (own * (grid.counted > 0))[inner], cv2.TM_CCORR)
    scores *= np.sign(scores[_REACH, _REACH])
    peaks = (scores == cv2.dilate(scores, np.ones((3, 3), np.uint8))) & (scores > _LIKELY * scores[_REACH, _REACH])
    peaks[_REACH - 1 : _REACH + 2, _REACH - 1 : _REACH + 2] = False
    shifts = (np.argwhere(peaks) - _REACH)[np.argsort(-scores[peaks], kind="stable")[:_MOST]]
    return [homography @ invert(grid.from_target) @ zoom(1, -x, -y) @ grid.from_target for y, x in shifts.tolist()]


def quarter_turn(polygon: np.ndarray) -> np.ndarray:
    """Of a target about its middle. Four corners are taken for a rectangle in perspective."""
    flatten = zoom(1, *centre(polygon))
    if len(polygon) == 4:
        top, right, bottom, left = np.hypot(*(np.roll(polygon, -1, axis=0) - polygon).T) / 4
        flat = rectangle(-top - bottom, -left - right, top + bottom, left + right)
        flatten = cv2.getPerspectiveTransform(polygon.astype(np.float32), flat.astype(np.float32))
    return invert(flatten) @ np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) @ flatten


def _detail(grey: np.ndarray) -> np.ndarray:
    """Without shading, and with bold and faint parts made alike."""
    detail = grey - cv2.boxFilter(grey, cv2.CV_32F, (9, 9))
    return detail / (cv2.blur(np.abs(detail), (9, 9)) + 2)
