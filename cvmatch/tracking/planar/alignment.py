"""From a rough pose to a precise one. A pose is a homography from the target's first image to a frame.

The target is drawn as it would look at the rough pose, so both sides have lost the same detail to tilt and distance.
The drawing is then moved over the frame, coarse to fine. It is never taken from the frame before, so nothing drifts.
"""

import copy
import math
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.finding.pictures import Levels, Picture, halvings
from cvmatch.geometry.homographies import IDENTITY, invert, is_plausible, project, stretches, zoom
from cvmatch.geometry.polygons import area, bounds, centre, clip
from cvmatch.tracking.planar import cells
from cvmatch.tracking.planar.frames import Frame

FINEST_AREA = 36_000  # pixels of the target at the finest level compared, at most
MIN_AREA = 400  # and at the coarsest, at least
_COARSEST_SIDE = 24
_MIN_WIDTH = 9  # pixels across the narrow side of a level
_MARGIN = 3  # pixels of the coarsest level, around the drawing
_DRIFT = 6  # pixels of a level that a fit may move
_REACH = 24  # pixels of the coarsest level that a shift may go, each way; a multiple of 8
_AGREES = 0.75  # a cell's correlation
_BLURRED = 0.7  # a finer level that keeps less than this of the agreement adds only noise
_SLACKS = 0.04, 0.1, 0.3  # see `fit_warp`: at the finest level, between, and at the coarsest
_MAX_ERROR = 0.02  # of the target's size, beyond one pixel


class Appearance(NamedTuple):
    """A picture of the target."""

    levels: Levels
    polygon: np.ndarray  # where the picture shows the target, clockwise
    to_target: np.ndarray  # the homography from the picture to the target's first image
    mask: Levels | None = None  # 0 where the picture was transparent

    @property
    def picture(self) -> Picture:
        return Picture(self.levels, self.polygon, self.mask)


class Fit(NamedTuple):
    pose: np.ndarray
    agreement: float  # the share of the target's visible detail that looks as it should
    error: float  # the standard error of the least certain visible corner, in pixels
    merit: float  # the mean squared correlation of its cells, which ranks fits


def best_of(*fits: Fit | None) -> Fit | None:
    return max(filter(None, fits), key=lambda fit: fit.merit, default=None)


class Drawing:
    """An appearance at a pose, where a frame would show it."""

    def __init__(self, appearance: Appearance, pose: np.ndarray, polygon: np.ndarray) -> None:
        """`polygon` is the part to draw, in the frame."""
        self.pose, self.polygon, self.size = pose, polygon, math.sqrt(area(polygon))
        to_frame = pose @ appearance.to_target
        least, most = stretches(to_frame, project(centre(polygon)[None], invert(to_frame))[0])
        width = min(cv2.minAreaRect(polygon.astype(np.float32))[1])
        self.coarsest = max(int(math.log2(min(self.size / _COARSEST_SIDE, max(width / _MIN_WIDTH, 1)))), 0)
        affordable = halvings(self.size**2, FINEST_AREA)
        self.finest = min(max(affordable, round(math.log2(least * most) / 2)), self.coarsest)
        # The source keeps the detail of the longer axis. Drawing at twice the size lets the shorter one be averaged.
        source = max(math.floor(self.finest - math.log2(most) + 0.3), 0)
        first = self.finest - (2.0 ** (self.finest - source) / least > 2)
        left, top, right, bottom = bounds(polygon, _MARGIN << self.coarsest)
        step = 2.0**first
        warp = zoom(1 / step, left, top) @ to_frame @ invert(appearance.levels.into(source))
        size = math.ceil((right - left) / step), math.ceil((bottom - top) / step)
        drawn = cv2.warpPerspective(appearance.levels[source], warp, size, borderMode=cv2.BORDER_REPLICATE)
        self.levels = Levels(drawn, (left, top), first)
        self._mask = appearance.mask and Levels(
            cv2.warpPerspective(appearance.mask[source], warp, size), (left, top), first
        )

    @classmethod
    def of(cls, appearance: Appearance, pose: np.ndarray, shape: tuple[int, ...]) -> "Drawing | None":
        """None if the pose is impossible, or leaves too little in a frame of this shape."""
        to_frame = pose @ appearance.to_target
        if not is_plausible(to_frame, appearance.polygon):
            return None
        polygon = clip(project(appearance.polygon, to_frame), shape, max(shape) / 16)
        return cls(appearance, pose, polygon) if area(polygon) >= MIN_AREA else None

    def align(self, frame: Frame, start: np.ndarray = IDENTITY, skip: int = 0) -> Fit | None:
        """The pose at which the frame shows the drawing, or None if it does not.

        `start` first moves the drawing within the frame, and `skip` leaves out so many of the coarsest levels.
        """
        moved, best, merits = start, None, []
        levels = range(max(self.coarsest - skip, self.finest), self.finest - 1, -1)
        for level in levels:
            slack = _SLACKS[0 if level == self.finest else 2 if level == self.coarsest else 1]
            if (found := self._align_level(frame, moved, level, slack)) is None:
                break
            moved, facts, error = found
            agreement, needed, merit = _tally(facts)
            merits.append(merit)
            if agreement < (_BLURRED * best.agreement if best else needed / 3):
                break
            # Smooth shading agrees by chance, but pins nothing down: the less agrees, the more it must pin.
            if agreement >= needed and error <= agreement * (1 + _MAX_ERROR * self.size):
                best = Fit(moved @ self.pose, agreement, error, 0.0)
        finest_two = merits[max(len(levels) - 2, 0) :]
        return best and best._replace(merit=sum(finest_two) / min(len(levels), 2))

    def smeared(self, x: float, y: float) -> "Drawing":
        """As a camera sees it that moves by (x, y) pixels while its shutter is open."""
        x, y = x / (1 << self.finest), y / (1 << self.finest)
        radius = math.ceil(max(abs(x), abs(y)) / 2)
        path = np.linspace(-0.5, 0.5, 8 * radius)[:, None] * (x, y)
        columns, rows = np.maximum(1 - np.abs(path.T[..., None] - np.arange(-radius, radius + 1)), 0)
        blurred = cv2.filter2D(self.levels[self.finest], -1, rows.T @ columns / len(path))
        drawing = copy.copy(self)
        drawing.levels = Levels(blurred, self.levels.corner, self.finest)
        return drawing

    def shifts(self, frame: Frame, count: int) -> list[np.ndarray]:
        """The shifts at which the frame looks most like the coarsest drawing, best first."""
        level, drawing = self.coarsest, self.levels[self.coarsest]
        left, top, right, bottom = box = bounds(self.polygon, (_MARGIN + _REACH) << level)
        if right <= 0 or bottom <= 0 or left >= frame.shape[1] or top >= frame.shape[0]:
            return []
        part, into = frame.part(box), self.levels.into(level)
        size = drawing.shape[1] + 2 * _REACH, drawing.shape[0] + 2 * _REACH
        to_window = zoom(1, -_REACH, -_REACH) @ into @ invert(part.into(level))
        to_window[:2, 2] = (exact := to_window[:2, 2].copy()).round()  # whole pixels, which are not blurred
        window = cv2.warpAffine(part[level], to_window[:2], size, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
        pixels, facts = self._cut(level, project(self.polygon, into), zoom(1, -2, -2), 1 << 16, 1 << 16)
        scores = np.zeros((2 * _REACH, 2 * _REACH), np.float32)
        cells.score_shifts(pixels, facts, window, _gains(window), scores)
        ys, xs = np.nonzero((scores == cv2.dilate(scores, np.ones((3, 3), np.uint8))) & (scores > 0.5 * scores.max()))
        order = np.argsort(-scores[ys, xs], kind="stable")[:count]
        offsets = np.column_stack([xs[order], ys[order]]) - _REACH + exact - to_window[:2, 2]
        return [zoom(1, -x, -y) for x, y in (offsets * (1 << level)).tolist()]

    def _cut(
        self, level: int, polygon: np.ndarray, warp: np.ndarray, width: int, height: int
    ) -> tuple[np.ndarray, np.ndarray]:
        mask = self._mask[level] if self._mask else cells.NO_MASK
        return cells.cut_cells(self.levels[level], mask, polygon, warp, width, height)

    def _align_level(
        self, frame: Frame, moved: np.ndarray, level: int, slack: float
    ) -> tuple[np.ndarray, np.ndarray, float] | None:
        if not is_plausible(moved, self.polygon):
            return None
        visible = clip(project(self.polygon, moved), frame.shape)
        if area(visible) < MIN_AREA:
            return None
        part = frame.part(bounds(visible, _DRIFT << level), 2 << level)
        image, into, seen = part[level].astype(np.uint16), self.levels.into(level), part.into(level)
        warp, polygon = seen @ moved @ invert(into), project(self.polygon, into)
        if min(image.shape) < cells.SIDE:
            return None
        pixels, facts = self._cut(level, polygon, warp, image.shape[1], image.shape[0])
        if not len(facts):
            return None
        error = cells.fit_warp(pixels, facts, image, warp, polygon, slack)
        return invert(seen) @ warp @ into, facts, error * (1 << level)


def _tally(facts: np.ndarray) -> tuple[float, float, float]:
    """The share of the detail that agrees, the share that chance does not reach with so many cells, and the merit."""
    votes, scores = facts[:, cells.VOTE], facts[:, cells.SCORE]
    count = float(votes.sum()) + 1e-9
    needed = min(0.2 + 0.7 / math.sqrt(count) + 4 / count, 0.9)  # a homography can always satisfy four cells
    return float(votes @ (scores > _AGREES)) / count, needed, float(votes @ np.maximum(scores, 0) ** 2) / count


def _gains(image: np.ndarray) -> np.ndarray:
    """1 / length of the zero-mean cell whose corner is at each pixel."""
    mean, mean_square = (cv2.blur(some, (cells.SIDE, cells.SIDE), anchor=(0, 0)) for some in (image, image * image))
    variances = mean_square - mean * mean
    return 1 / (cells.SIDE * np.sqrt(np.abs(variances) + 1))
