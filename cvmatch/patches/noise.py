"""Which peaks are only the sensor's noise.

Noise averages away as the blur grows, and a scene does not. Where the quietest cells of some brightness fade with
blur as noise does, they are blank, and they give the noise at that brightness. An image with no blank cell is
texture all over, and loses nothing.

Strengths are stated as the deviation, in grey levels, of the white noise that would be as strong at the same scale.
"""

import math

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import CAMERA_SIGMA, PLANES, SIGMAS
from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.patches.keypoints import RESPONSE, SIZE, X, Y
from cvmatch.patches.pyramid import HEIGHT, START, STRIDE, WIDTH, ScaleSpace

_CELL = 32  # pixels on a side
_ROWS = 8  # read of a cell in each octave
_FINE, _MEDIUM, _COARSE, _SHADE, _COUNT = range(5)  # a cell's strengths in three octaves, and its brightness
_SHADES = 16  # noise depends on brightness
_FEWEST_CELLS = 3
_QUIET = 1.35  # cells up to this many times their mean strength are alike
_MOST_GROWTH = (
    2.1,
    1.45,
)  # from octave to octave: 1 for white noise, more if it is smoothed, 2 for a scene
_LEAST_GROWTH = 0.7  # a regular pattern fades faster than any noise
_STRONGEST = 24.0  # more than this is a speckled surface ...
_STRONGEST_WHITE = 60.0  # ... unless it is white: a blank frame of many bits arrives stretched to the full range
_FALSE_SHARE = 0.05  # of the peaks that are kept, may be noise
# In white noise of deviation 1, contrast times size has this deviation, and a pixel holds _PEAKS * exp(-z * z / 2)
# peaks that are over z such deviations.
_DEVIATION, _PEAKS = 1.75, 0.03
_MARGIN = 1.1  # for the error of the estimate, and for tails that clipping and compression make longer
_STEPS, _SURE = 10, 7  # thresholds that are tried in a deviation, and the deviations that no noise reaches


def _band_gains() -> np.ndarray:
    """From the sum of a cell's absolute differences between an octave's first two planes to a strength."""
    widths = 2 ** np.arange(3)
    a, b = (np.outer(SIGMAS[:2], widths)) ** 2 - CAMERA_SIGMA**2
    deviations = np.sqrt((1 / a + 1 / b - 4 / (a + b)) / (4 * np.pi))
    return widths / (WIDEN * _ROWS * _CELL * deviations * np.sqrt(2 / np.pi))


_GAINS = _band_gains()


def above_noise(pyramid: ScaleSpace, peaks: np.ndarray, contrasts: np.ndarray | None = None) -> np.ndarray:
    """Whether each peak stands out from the noise. By default, its response is its contrast."""
    contrasts = peaks[:, RESPONSE].copy() if contrasts is None else contrasts
    height, width = pyramid.shape
    kept = np.ones(len(peaks), np.bool_)
    if min(height, width) >= _CELL:
        cells, shades = np.empty((height // _CELL, width // _CELL, _COUNT)), np.zeros((_SHADES, _COUNT + 1))
        _judge(pyramid.pixels, pyramid.planes, peaks, contrasts, cells, shades, np.empty(len(peaks), np.uint8), kept)
    return kept


@helper
def _band(pixels: np.ndarray, planes: np.ndarray, octave: int, row: int, column: int) -> float:
    first, side = 1 + octave * PLANES, _CELL >> octave
    stride, sums = planes[first, STRIDE], simd.splat(np.int32(0), 8)
    for y in range(row * side, (row + 1) * side, side // _ROWS):
        for x in range(y * stride + column * side, y * stride + (column + 1) * side, 8):
            sharp = simd.convert(simd.load(pixels, planes[first, START] + x, 8), np.int32)
            soft = simd.convert(simd.load(pixels, planes[first + 1, START] + x, 8), np.int32)
            sums += simd.maximum(sharp - soft, soft - sharp)
    return simd.total(sums) * _GAINS[octave]


@helper
def _shade_at(pixels: np.ndarray, planes: np.ndarray, x: int, y: int) -> int:
    plane = 1 + 2 * PLANES + 1
    return pixels[planes[plane, START] + (y >> 2) * planes[plane, STRIDE] + (x >> 2)] * _SHADES >> 16


@routine
def _pool_quietest(cells: np.ndarray, shades: np.ndarray) -> None:
    """The mean strengths and the number of each shade's quietest cells, by dropping the loud ones again and again."""
    limit = _SHADE
    shades[:, limit] = np.inf
    for _ in range(10):
        for shade in range(_SHADES):
            shades[shade, _FINE] = shades[shade, _MEDIUM] = shades[shade, _COARSE] = shades[shade, _COUNT] = 0
        for row in range(cells.shape[0]):
            for column in range(cells.shape[1]):
                shade = int(cells[row, column, _SHADE])
                total = cells[row, column, _FINE] + cells[row, column, _MEDIUM] + cells[row, column, _COARSE]
                # A cell without any noise is clipped or painted, and says nothing of the others.
                if cells[row, column, _FINE] > 0.1 and total <= shades[shade, limit]:
                    shades[shade, _COUNT] += 1
                    for band in range(3):
                        shades[shade, band] += cells[row, column, band]
        for shade in range(_SHADES):
            for band in range(3):
                shades[shade, band] /= max(shades[shade, _COUNT], 1)
            shades[shade, limit] = _QUIET * (shades[shade, _FINE] + shades[shade, _MEDIUM] + shades[shade, _COARSE])


@helper
def _is_blank(shades: np.ndarray, shade: int) -> bool:
    fine, medium, coarse = shades[shade, _FINE], shades[shade, _MEDIUM], shades[shade, _COARSE]
    return (
        shades[shade, _COUNT] >= _FEWEST_CELLS
        and _LEAST_GROWTH * fine < medium < _MOST_GROWTH[0] * fine
        and _LEAST_GROWTH * medium < coarse < _MOST_GROWTH[1] * medium
        and medium < (_STRONGEST_WHITE if medium < 1.15 * fine else _STRONGEST)
    )


@helper
def _noise_of(shades: np.ndarray, shade: int) -> float:
    """That of the nearest blank shade, unless this one is seen to have less."""
    for gap in range(_SHADES):
        for other in (min(shade + gap, _SHADES - 1), max(shade - gap, 0)):
            if _is_blank(shades, other):
                growth = shades[other, _MEDIUM] / shades[other, _FINE]
                seen = shades[shade, _FINE] if shades[shade, _COUNT] else np.inf
                return growth * min(shades[other, _FINE], seen)
    return 0.0


@kernel
def _judge(
    pixels: np.ndarray,
    planes: np.ndarray,
    peaks: np.ndarray,
    contrasts: np.ndarray,
    cells: np.ndarray,
    shades: np.ndarray,
    steps: np.ndarray,
    kept: np.ndarray,
) -> None:
    rows, columns, _ = cells.shape
    for row in range(rows):
        for column in range(columns):
            for octave in range(3):
                cells[row, column, octave] = _band(pixels, planes, octave, row, column)
            x, y = column * _CELL + _CELL // 2, row * _CELL + _CELL // 2
            cells[row, column, _SHADE] = _shade_at(pixels, planes, x, y)
    _pool_quietest(cells, shades)
    for shade in range(_SHADES):
        shades[shade, _SHADE] = _noise_of(shades, shade)
    counts = np.zeros(_STEPS * _SURE + 1, np.int64)
    for n in range(len(peaks)):
        x, y = int(peaks[n, X]), int(peaks[n, Y])
        shade = _shade_at(pixels, planes, x, y)
        row, column = min(y // _CELL, rows - 1), min(x // _CELL, columns - 1)
        noise, fine = shades[shade, _SHADE], shades[shade, _FINE]
        # Correcting a lens's shading makes the corners noisier. A cell that is as white as the blank ones shows it.
        if noise > 0 and fine > 0 and cells[row, column, _MEDIUM] * fine < 1.3 * cells[row, column, _FINE] * noise:
            noise *= min(max(cells[row, column, _FINE] / fine, 1.0), 2.0)
        deviations = contrasts[n] * peaks[n, SIZE] / (_MARGIN * _DEVIATION * noise)
        steps[n] = int(min(deviations, _SURE) * _STEPS)
        counts[steps[n]] += 1
    # The lowest threshold that keeps few enough false peaks (Benjamini and Hochberg), so a dim scene keeps weak ones.
    least, passing = len(counts) - 1, 0
    for step in range(len(counts) - 1, -1, -1):
        passing += counts[step]
        expected = _PEAKS * planes[0, WIDTH] * planes[0, HEIGHT] * math.exp(-0.5 * (step / _STEPS) ** 2)
        if expected <= _FALSE_SHARE * passing:
            least = step
    for n in range(len(peaks)):
        kept[n] = steps[n] >= least
