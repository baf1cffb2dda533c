"""Black borders: a letterbox, what undistorting or turning a frame leaves, and the rim of a fisheye.

Their edge makes strong peaks that do not move with the scene. Lines are followed inwards from each side of the image
for as long as they are black. A border ends along a smooth curve, which runs to the image's corners or tapers off;
a dark object has a ragged outline, or meets the side abruptly.
"""

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.patches.keypoints import SIZE, X, Y
from cvmatch.patches.pyramid import HEIGHT, START, STRIDE, WIDTH, ScaleSpace

_SPACING = 4  # pixels between lines
_BLACK = 24 * WIDEN  # at most; video's black is 16
_TOLERANCE = 0.12  # a border ends this far from its black towards the brightest of the image's large parts
_BASE = 3  # lines to either side over which an edge is smooth ...
_BEND = 3  # ... to this many pixels
_SMOOTH_SHARE = 0.6  # of a border's lines; at the others, the scene is black too
_TAPER = 20  # pixels; the most depth at which a border may leave the side
_FILLED = 0.8  # what a border surrounds spans this much of the width or the height; less is an object on a black ground
_REACH = 1.25  # keypoint sizes within which an edge makes or moves a peak


def off_borders(pyramid: ScaleSpace, peaks: np.ndarray) -> np.ndarray:
    """Whether each peak is clear of any black border."""
    kept = np.ones(len(peaks), np.bool_)
    if min(pyramid.shape) >= 4 * _BASE * _SPACING:
        depths, edges = np.zeros((2, 4, -(-max(pyramid.shape) // _SPACING)), np.int64)
        _clear(pyramid.pixels, pyramid.planes, peaks, depths, edges, kept)
    return kept


@helper
def _side(planes: np.ndarray, side: int) -> tuple[int, int, int, int, int]:
    """For left, right, top or bottom: the first pixel, the steps between and along lines, their number and length."""
    start, width, height, stride = planes[1, START], planes[1, WIDTH], planes[1, HEIGHT], planes[1, STRIDE]
    between, along, lines, length = (stride, 1, height, width) if side < 2 else (1, stride, width, height)
    start, along = (start + (length - 1) * along, -along) if side % 2 else (start, along)
    return start, between * _SPACING, along, -(-lines // _SPACING), length


@routine
def _brightest_black(pixels: np.ndarray, planes: np.ndarray) -> float:
    """The level at which a border ends, or -1 if no side is black."""
    black, count = 0.0, 0
    for side in range(4):
        start, between, _, lines, _ = _side(planes, side)
        for line in range(lines):
            if pixels[start + line * between] <= _BLACK:
                black, count = black + pixels[start + line * between], count + 1
    plane, bright = len(planes) - PLANES, 0.0
    for y in range(planes[plane, HEIGHT]):
        for x in range(planes[plane, WIDTH]):
            bright = max(bright, pixels[planes[plane, START] + y * planes[plane, STRIDE] + x])
    return black / count + _TOLERANCE * (bright - black / count) if count else -1.0


@helper
def _is_smooth(depths: np.ndarray, side: int, line: int, lines: int, length: int) -> bool:
    line = min(max(line, _BASE), lines - 1 - _BASE)
    for gap in range(1, _BASE + 1):
        if abs(depths[side, line - gap] + depths[side, line + gap] - 2 * depths[side, line]) > _BEND:
            return False
    return depths[side, line] < length // 2


@routine
def _trace(depths: np.ndarray, side: int, lines: int, length: int, edges: np.ndarray) -> int:
    """Copies into `edges` the depths at which a border ends, and returns the greatest."""
    first = deepest = 0
    while first < lines:
        stop, smooth, ended = first, 0, 0
        while stop < lines and depths[side, stop]:
            smooth += _is_smooth(depths, side, stop, lines, length)
            ended += depths[side, stop] < length // 2
            stop += 1
        if (
            smooth > max(2 * _BASE, _SMOOTH_SHARE * ended)
            and (first == 0 or depths[side, first] <= _TAPER)
            and (stop == lines or depths[side, stop - 1] <= _TAPER)
        ):
            for line in range(first, stop):
                if _is_smooth(depths, side, line, lines, length):
                    for near in range(max(line - _BASE - 1, first), min(line + _BASE + 2, stop)):
                        edges[side, near] = min(
                            depths[side, near], depths[side, line] + 2 * _SPACING * abs(near - line)
                        )
                        deepest = max(deepest, edges[side, near])
        first = stop + 1
    return deepest


@kernel
def _clear(
    pixels: np.ndarray, planes: np.ndarray, peaks: np.ndarray, depths: np.ndarray, edges: np.ndarray, kept: np.ndarray
) -> None:
    level, filled, margin = _brightest_black(pixels, planes), False, 0
    for side in range(4):
        start, between, along, lines, length = _side(planes, side)
        least = length
        for line in range(lines):
            depth = 0
            while depth < length // 2 and pixels[start + line * between + depth * along] <= level:
                depth += 1
            depths[side, line], least = depth, min(least, depth)
        filled |= side % 2 == 1 and margin + least <= (1 - _FILLED) * length
        margin = least
    for side in range(4 if filled else 0):
        _, _, _, lines, length = _side(planes, side)
        deepest = _trace(depths, side, lines, length, edges)
        for n in range(len(peaks) if deepest else 0):
            inwards, across = (peaks[n, X], peaks[n, Y]) if side < 2 else (peaks[n, Y], peaks[n, X])
            inwards, reach = length - 1 - inwards if side % 2 else inwards, _REACH * peaks[n, SIZE] + 3
            if inwards < deepest + reach:
                for line in range(
                    max(int(across - reach), 0) // _SPACING, min(int(across + reach) // _SPACING + 1, lines)
                ):
                    gap = max(inwards - edges[side, line], 0) ** 2 + (across - line * _SPACING) ** 2
                    if edges[side, line] and gap < reach**2:
                        kept[n] = False
