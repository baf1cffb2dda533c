"""The built-in detector for a level camera: the peaks of a network's scores, in the image and in its halvings."""

from typing import Any

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.nets.image_network import LEAST, STEPS
from cvmatch.patches.keypoints import ANGLE, COLUMNS, LEVEL, RESPONSE, SIZE, X, Y
from cvmatch.patches.lasting import favour_lasting, lasting_map, shipped_lasting_network
from cvmatch.patches.levels import halved, network_levels
from cvmatch.patches.peaks import MIN_CONTRAST, of_the_scene
from cvmatch.patches.pyramid import SPAN, START, STRIDE, WIDTH, Pyramid, band_rows
from cvmatch.patches.score_map import CELL, MARGIN, framed, pixel_scores, shipped_score_network

FINEST_SIZE = 3.5  # of a keypoint of the image itself; each halving doubles it
_REACH = 2  # a peak beats every score within so many pixels
_BORDER = 3  # pixels of an octave that have no peaks
_SHORTEST_SIDE = 48  # of a halving
_FLOOR = int((-5 - LEAST) * STEPS)
_WINDOW = 8  # pixels across which roundness is measured
_FLATTEST, _ROUND_ENOUGH = 0.01, 0.1  # the least that a keypoint needs, and what counts in full
_CLEAR = 16.0  # grey levels; more contrast makes a keypoint no better
_BLOB_GAIN = 3.2 / WIDEN  # makes the contrast of noise that of the other detector's peaks
Band = tuple[np.ndarray, int, int, int, int, int]  # framed levels, their octave, height and width; top and bottom


def find_upright_peaks(pyramid: Pyramid, contrast: float = MIN_CONTRAST, lasting: bool = False) -> np.ndarray:
    """The scene's peaks of at least `contrast` grey levels, as a keypoint table. Those on `lasting` things may lead."""
    space, network, octaves = pyramid.patch_space, shipped_score_network(), _octaves(network_levels(pyramid.grey))

    def search(band: Band) -> tuple[np.ndarray, np.ndarray]:
        levels, octave, height, width, top, bottom = band
        # A cell more on either side holds the neighbours of the band's first and last rows.
        first = max(top - CELL, 0)
        scores = pixel_scores(network, levels[first : bottom + CELL + 2 * MARGIN])
        rows = max(top, _BORDER), min(bottom, height - _BORDER)
        return _peaks(scores, levels.shape[1] - 2 * MARGIN, first, *rows, width, octave, *space, float(contrast))

    parts = parallel_map(search, _bands(octaves))
    peaks = of_the_scene(space, *map(np.concatenate, zip(*parts, strict=True)))
    if lasting and len(octaves) > 1:
        favour_lasting(peaks, lasting_map(shipped_lasting_network(), octaves[1]))
    return peaks


def _octaves(levels: np.ndarray) -> list[np.ndarray]:
    octaves = [levels]
    while min(octaves[-1].shape) >= 2 * _SHORTEST_SIDE:
        octaves.append(halved(octaves[-1]))
    return octaves


def _bands(octaves: list[np.ndarray]) -> list[Band]:
    """Shares of the work. They do not depend on the number of threads, so neither does the order of the peaks."""
    bands: list[Band] = []
    for octave, levels in enumerate(octaves):
        (height, width), padded = levels.shape, framed(levels)
        rows = -(-band_rows(width, height) // CELL) * CELL
        bands += [(padded, octave, height, width, top, top + rows) for top in range(0, height, rows)]
    return bands


@helper
def _highest(scores: np.ndarray, here: int, stride: int) -> int:
    """A bit for each lane that beats its neighbours. Of equal ones, the first in reading order wins."""
    earlier = later = simd.splat(np.uint16(_FLOOR), SPAN)
    for y in range(_REACH + 1):
        for x in range(-_REACH if y else 1, _REACH + 1):
            earlier = simd.maximum(earlier, simd.load(scores, here - y * stride - x, SPAN))
            later = simd.maximum(later, simd.load(scores, here + y * stride + x, SPAN))
    centre = simd.load(scores, here, SPAN)
    return simd.bitmask((centre > earlier) & (centre >= later))


@helper
def _at(values: np.ndarray, index: int) -> Any:
    return np.float32(values[np.uint64(index)])


@helper
def _falling(power: float) -> float:
    """About exp of a negative number."""
    return 1 / (1 - power + power * power / 2)


@helper
def _vertex(scores: np.ndarray, here: int, stride: int) -> tuple[float, float, float, float]:
    """How far across and down the summit of the quadratic through a peak's neighbours lies, its score, and its breadth.

    That is the sum of the odds around it over its own, which makes a broad peak worth more than a narrow one.
    """
    centre, left, right = _at(scores, here), _at(scores, here - 1), _at(scores, here + 1)
    above, below = _at(scores, here - stride), _at(scores, here + stride)
    dx, dy, xx, yy = (right - left) / 2, (below - above) / 2, left + right - 2 * centre, above + below - 2 * centre
    falling = _at(scores, here - stride - 1) + _at(scores, here + stride + 1)
    rising = _at(scores, here - stride + 1) + _at(scores, here + stride - 1)
    # On a ridge the samples may fit a saddle. Limiting the cross term keeps a summit.
    most = 0.9 * np.sqrt(xx * yy)
    xy = min(max((falling - rising) / 4, -most), most)
    inverse = 1 / (xx * yy - xy * xy)
    x, y = min(max((xy * dy - yy * dx) * inverse, -1), 1), min(max((xy * dx - xx * dy) * inverse, -1), 1)
    breadth = (1 + 2 * _falling(xx / (2 * STEPS))) * (1 + 2 * _falling(yy / (2 * STEPS)))
    return x, y, (centre + (dx * x + dy * y) / 2) / STEPS + LEAST, breadth


@helper
def _difference(pixels: np.ndarray, index: int, step: int) -> simd.Vec:
    after, before = simd.load(pixels, index + step, _WINDOW), simd.load(pixels, index - step, _WINDOW)
    return simd.convert(simd.convert(after, np.int32) - simd.convert(before, np.int32), np.float32)


@helper
def _shape(pixels: np.ndarray, planes: np.ndarray, octave: int, x: int, y: int) -> tuple[float, float]:
    """The contrast around a pixel of an octave, in its weakest direction, and its roundness: 0 on a straight edge."""
    plane = 1 + octave * PLANES
    stride = planes[plane, STRIDE]
    first = planes[plane, START] + min(max(x - _WINDOW // 2, 1), planes[plane, WIDTH] - 1 - _WINDOW)
    xx = xy = yy = simd.splat(np.float32(0), _WINDOW)
    for row in range(y - 2, y + 3, 2):
        dx, dy = _difference(pixels, first + row * stride, 1), _difference(pixels, first + row * stride, stride)
        xx, xy, yy = simd.fma(dx, dx, xx), simd.fma(dx, dy, xy), simd.fma(dy, dy, yy)
    a, b, c = simd.total(xx), simd.total(xy), simd.total(yy)
    least = max(a + c - np.sqrt((a - c) ** 2 + 4 * b * b), 0) / (6 * _WINDOW)
    return np.sqrt(least) * _BLOB_GAIN, 4 * (a * c - b * b) / (a + c + 1) ** 2


@kernel
def _peaks(
    scores: np.ndarray,
    stride: int,
    first: int,
    top: int,
    bottom: int,
    width: int,
    octave: int,
    pixels: np.ndarray,
    planes: np.ndarray,
    least: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The table and the contrasts of rows `top` to `bottom`, from scores that start at row `first`."""
    most = (max(bottom - top, 0) // (_REACH + 1) + 1) * (width // (_REACH + 1) + 1)
    found, count = np.empty((most, 2), np.int32), 0
    for y in range(top, bottom if width >= _WINDOW + 2 else top):
        for left in range(_BORDER, width - _BORDER, SPAN):
            bits = _highest(scores, (y - first) * stride + left, stride)
            while bits:
                x = left + simd.lowest_bit(bits)
                bits &= bits - 1
                if x < width - _BORDER:
                    found[count, 0], found[count, 1] = x, y
                    count += 1
    table, contrasts, kept = np.empty((count, COLUMNS), np.float32), np.empty(count, np.float32), 0
    pixel = 1 << octave
    for n in range(count):
        x, y = found[n, 0], found[n, 1]
        across, down, odds, breadth = _vertex(scores, (y - first) * stride + x, stride)
        table[kept, X], table[kept, Y] = (x + across + 0.5) * pixel - 0.5, (y + down + 0.5) * pixel - 0.5
        table[kept, SIZE], table[kept, ANGLE], table[kept, LEVEL] = FINEST_SIZE * pixel, 0, octave
        contrast, roundness = _shape(pixels, planes, octave, x, y)
        # A point on an edge slides along it, and one of a halving is less exact.
        merit = breadth * min(roundness / _ROUND_ENOUGH, 1) * np.sqrt(np.sqrt(min(contrast, _CLEAR))) / np.sqrt(pixel)
        # The root makes responses spread as contrasts do, which the thinning of glare counts on.
        table[kept, RESPONSE], contrasts[kept] = _CLEAR * np.sqrt(np.exp(np.float32(odds)) * merit), contrast
        kept += contrast >= least and roundness > _FLATTEST
    return table[:kept], contrasts[:kept]
