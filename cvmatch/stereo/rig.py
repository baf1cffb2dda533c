"""What a real rig does to its views, measured on matches between them: rows that do not line up, and unequal light.

Both are smooth functions of the place (u, v), which runs from -1 to 1 along the longer side of a view.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from cvmatch.stereo.energy import LEFT, RIGHT
from cvmatch.stereo.landmarks import find_landmarks
from cvmatch.stereo.views import brightness_limits

Fault = Literal["unrelated", "unrectified", "swapped", "range"]

_FEWEST_MATCHES = 6
_IN_LINE, _LEAST_IN_LINE = 1.0, 0.55  # pixels off the fitted row; the part of the matches that must be that close
_FARTHEST = 1.25  # of the rows that were searched: a larger correction would be a guess
_TRIALS = 64
_ROW_PRIOR = np.array([1e-3, 0.01, 0.01, 0.1, 0.1, 0.3])  # each term is held to zero as firmly as by this many matches
_NEGLIGIBLE = 0.08  # pixels: resampling would blur more than it mends
_TONE_PRIOR, _SHADE_PRIOR = [1e-6, 1e-4, 3e-3], [0.3] * 4
_PATCH, _PATCHES = 13, 128
_LEAST_CONTRAST = 8  # grey levels
_USUAL_NOISE = 1.5


@dataclass(frozen=True)
class RigCorrection:
    """How the right view differed from the left. All of it was undone before matching.

    Attributes:
        offset: How many pixels lower its centre lay.
        roll: How many degrees it was turned clockwise about its centre.
        largestOffset: How many pixels its rows were out of line at the worst place, counting tilt and zoom as well.
        exposure: Its brightness, as a multiple of the left view's, at the middle brightness of the scene.
        gamma: The power that the left view's brightness is raised to in it.
        noise: By how much the views still disagree on the same detail, in 255ths of the scene's contrast.
    """

    offset: float = 0.0
    roll: float = 0.0
    largestOffset: float = 0.0
    exposure: float = 1.0
    gamma: float = 1.0
    noise: float = 0.0


class Rig(NamedTuple):
    size: tuple[int, int]  # width, height
    rows: np.ndarray  # how much lower the right view lies, as the coefficients of `_row_terms`
    shading: np.ndarray  # view x (u, v, u² + v²): a pixel is first multiplied by 1 plus these terms
    tones: np.ndarray  # view x channel x (1, value, its root): and then brought to the common scale
    noise: float
    disparities: np.ndarray  # of the matches
    correction: RigCorrection
    fault: Fault | None = None
    reason: str = ""

    def shifts(self, points: np.ndarray) -> np.ndarray:
        """From (x, y) in the corrected right view to the same points in the given one. A roll moves them sideways."""
        u, v = _places(points, self.size)
        return np.stack([-self.rows[1] * v, _row_terms(u, v) @ self.rows], axis=-1)


def ideal_rig(views: list[np.ndarray]) -> Rig:
    """It only stretches the contrast."""
    black, white = brightness_limits(views[LEFT])
    gain = 255 / max(white - black, _LEAST_CONTRAST)
    tones, size = np.tile([-gain * black, gain, 0], (2, 3, 1)), (views[LEFT].shape[1], views[LEFT].shape[0])
    return Rig(size, np.zeros(len(_ROW_PRIOR)), np.zeros((2, 3)), tones, _USUAL_NOISE, np.zeros(0), RigCorrection())


def measure_rig(views: list[np.ndarray]) -> Rig:
    """Views too small to measure are taken to be ideal."""
    rig, marks = ideal_rig(views), find_landmarks(views)
    if marks is None:
        return rig
    if len(marks.left) < _FEWEST_MATCHES:
        reason = f"they show different things or no detail, or their rows are over {marks.reach} pixels out of line"
        return rig._replace(fault="unrelated", reason=f"no part of the two views matches: {reason}")
    terms, drops = _row_terms(*_places(marks.right, rig.size)), (marks.right - marks.left)[:, 1]
    tolerance = _IN_LINE * max(max(rig.size) / 1000, 1)
    rows = _fit_rows(terms, drops, tolerance)
    in_line = np.abs(terms @ rows - drops) < tolerance
    if in_line.sum() < max(_LEAST_IN_LINE * len(drops), _FEWEST_MATCHES):
        reason = f"only {in_line.sum()} of {len(drops)} matches lie in their rows, even after a correction"
        return rig._replace(fault="unrectified", reason=f"the views are far from rectified: {reason}")

    grid = np.stack(np.meshgrid(*(np.linspace(0, side - 1, 5) for side in rig.size)), axis=-1)
    largest = float(np.abs(rig._replace(rows=rows).shifts(grid)[..., 1]).max())
    if largest > _FARTHEST * marks.reach:
        reason = f"their rows are up to {largest:.0f} pixels out of line"
        return rig._replace(fault="unrectified", reason=f"the views are far from rectified: {reason}")
    rig = rig._replace(rows=rows if largest > _NEGLIGIBLE else rig.rows)
    points = np.stack([marks.left[in_line], marks.right[in_line]])
    disparities = points[LEFT, :, 0] - points[RIGHT, :, 0] + rig.shifts(points[RIGHT])[:, 0]

    points = points[:, :: -(-points.shape[1] // _PATCHES)]
    patches = np.stack([_patches(view, centres) for view, centres in zip(views, points, strict=True)])
    levels = np.sort(patches.reshape(*points.shape[:2], -1, 3).swapaxes(2, 3), kind="stable")
    levels = levels[..., _PATCH**2 // 6 :: _PATCH**2 // 3].astype(np.float64)  # view x match x channel x 3 quantiles
    rig = _balanced(rig, points, levels)
    rig = rig._replace(noise=_noise(rig, points, patches), disparities=disparities)
    roll = math.degrees(2 * rows[1] / max(rig.size))
    return rig._replace(correction=RigCorrection(float(rows[0]), roll, largest, *_response(levels), rig.noise))


def _places(points: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    places = (points - (np.array(size) - 1) / 2) * (2 / max(size))
    return places[..., 0], places[..., 1]


def _row_terms(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """To first order: an offset, a roll, a zoom, a turn to the side, a tilt, and a bow."""
    return np.stack([np.ones_like(u), u, v, u * v, v * v, u * u], axis=-1)


def _fit_rows(terms: np.ndarray, drops: np.ndarray, tolerance: float) -> np.ndarray:
    """From the offset and roll that suit the most matches, of those through two of them."""
    first, second = np.random.default_rng(0).integers(len(drops), size=(2, _TRIALS))
    u = terms[:, 1]
    rolls = (drops[first] - drops[second]) * (u[first] - u[second]) / ((u[first] - u[second]) ** 2 + 1e-3)
    errors = drops[first, None] + rolls[:, None] * (u - u[first, None]) - drops
    errors = errors[np.minimum(np.abs(errors), 2 * tolerance).sum(axis=1).argmin()]
    for scale in tolerance * np.array([3, 2, 1.5, 1, 0.7, 0.5]):
        rows = _fit(terms, drops, np.maximum(1 - (errors / scale) ** 2, 0) ** 2, _ROW_PRIOR)
        errors = terms @ rows - drops
    return rows


def _fit(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    weighted = terms.T * weights
    return np.linalg.solve(weighted @ terms + np.diag(prior), weighted @ targets)


def _fit_robustly(terms: np.ndarray, targets: np.ndarray, prior: list[float]) -> np.ndarray:
    weights = np.ones(len(targets))
    for _ in range(3):
        errors = np.abs(terms @ _fit(terms, targets, weights, np.array(prior)) - targets)
        weights = 1 / (1 + (errors / (2 * np.partition(errors, len(errors) // 2)[len(errors) // 2] + 1e-3)) ** 2)
    return _fit(terms, targets, weights, np.array(prior))


def _patches(view: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Match x row x column x channel."""
    steps = np.arange(_PATCH, dtype=np.float32) - _PATCH // 2
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    if max(view.shape) > np.iinfo(np.int16).max - 1:  # cv2.remap's limit
        return np.stack([cv2.getRectSubPix(view, (_PATCH, _PATCH), centre) for centre in centres.tolist()])
    patches = cv2.remap(view, centres[:, None] + offsets, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return patches.reshape(len(centres), _PATCH, _PATCH, 3)


def _shade_terms(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    u, v = _places(points, size)
    return np.stack([u, v, u * u + v * v], axis=-1)


def _shades(rig: Rig, points: np.ndarray) -> np.ndarray:
    """View x match."""
    return 1 + (_shade_terms(points, rig.size) * rig.shading[:, None]).sum(axis=-1)


def _tone_terms(values: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(values), values, np.sqrt(values.clip(0))], axis=-1)


def _balanced(rig: Rig, points: np.ndarray, levels: np.ndarray) -> Rig:
    """With the shading, and the tones that bring the right view to the left one's.

    A point lies at different distances from the two centres, which shows how both lenses darken towards their rims.
    """
    units = levels.mean(axis=(1, 2, 3)) + 1
    left, right = (levels.mean(axis=2) / units[:, None, None]).reshape(2, -1)
    shades = _shade_terms(points, rig.size).repeat(levels.shape[3], axis=1)
    shade_terms = np.c_[shades[RIGHT, :, 2] - shades[LEFT, :, 2], shades[RIGHT]] * left[:, None]
    rim, *slope = _fit_robustly(np.c_[_tone_terms(right), shade_terms], left, _TONE_PRIOR + _SHADE_PRIOR)[3:]
    rig = rig._replace(shading=np.array([[0, 0, rim], np.add(slope, [0, 0, rim])]))

    levels = levels * (_shades(rig, points) / units[:, None])[..., None, None]
    tones = rig.tones.copy()
    for channel, (black, gain, _) in enumerate(rig.tones[LEFT]):
        left, right = levels[:, :, channel].reshape(2, -1)
        curve = _fit_robustly(_tone_terms(right), left - right, _TONE_PRIOR) + np.array([0, 1, 0])
        tones[RIGHT, channel] = gain * units[LEFT] * curve / _tone_terms(units[RIGHT]) + np.array([black, 0, 0])
    return rig._replace(tones=tones)


def _noise(rig: Rig, points: np.ndarray, patches: np.ndarray) -> float:
    """From the patches whose gradients agree best. It takes in aliasing and compression as well as the sensors'."""
    values = patches[..., 1] * _shades(rig, points).astype(np.float32)[..., None, None].clip(0)
    _, gains, roots = rig.tones[:, 1].T.astype(np.float32)[..., None, None, None]
    left, right = gains * values + roots * np.sqrt(values)
    errors = cv2.GaussianBlur((left - right).reshape(-1, _PATCH), (3, 3), 0.8).reshape(left.shape)[:, 1:-1]
    slopes = np.sort(np.abs(errors[..., 2:] - errors[..., :-2]).reshape(len(errors), -1))
    return 3.5 * float(np.sort(slopes[:, slopes.shape[1] // 2])[len(slopes) // 10])


def _response(levels: np.ndarray) -> tuple[float, float]:
    """Exposure and gamma."""
    left, right = np.log(levels.mean(axis=2).reshape(2, -1) + 0.5)
    terms = np.c_[np.ones(len(left)), left - np.median(left)]
    change, slope = _fit_robustly(terms, right - left, [1e-6, 1e-2])
    return math.exp(change), float(1 + slope)
