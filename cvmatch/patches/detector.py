"""Blobs and saddles: peaks of the determinant of the Hessian across position and scale."""

import math

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import BASE_SIGMA, LEVELS, PLANES, SIGMAS
from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.patches.borders import off_borders
from cvmatch.patches.glare import dim_glare
from cvmatch.patches.keypoints import ANGLE, COLUMNS, LEVEL, RESPONSE, SIZE, X, Y
from cvmatch.patches.noise import above_noise
from cvmatch.patches.pyramid import BAND_PIXELS, HEIGHT, SPAN, START, STRIDE, WIDTH, ScaleSpace, band_rows, read_floats

MIN_CONTRAST = 1.5  # grey levels between a blob and its surroundings
_LEAST_CONTRAST = 0.1  # below it, the pyramid's rounding makes peaks
_BORDER = 3  # pixels of an octave; nearer the edge, repeated border pixels make false peaks
_SADDLE_WEIGHT = 0.1  # saddles repeat less well than blobs, so only strong ones, such as a chessboard's corners, count
_SIZE_PREFERENCE = 0.25  # larger keypoints survive blur, noise and distance, so they rank higher by this power
# Scales the determinant to a Gaussian blob's squared contrast. The offset leans away from the noisy finest plane.
_GAINS = (16 * (SIGMAS**2 - 0.1) ** 2 / WIDEN**2).astype(np.float32)


def find_peaks(pyramid: ScaleSpace, contrast: float = MIN_CONTRAST) -> np.ndarray:
    """The scene's peaks of at least `contrast` grey levels, as a keypoint table without angles."""
    peaks = _all_peaks(pyramid, contrast)
    peaks = peaks.compress(above_noise(pyramid, peaks) & off_borders(pyramid, peaks), axis=0)
    peaks[:, RESPONSE] *= peaks[:, SIZE] ** _SIZE_PREFERENCE
    dim_glare(peaks, pyramid.shape)
    return peaks


def _all_peaks(pyramid: ScaleSpace, contrast: float) -> np.ndarray:
    """With their contrast for a response."""
    bands = []
    for octave, (_, width, height, _, _) in enumerate(pyramid.planes[1::PLANES].tolist()):
        if 8 * width * height < BAND_PIXELS:
            bands.append((octave, pyramid.octaves, 0, height))
            break
        rows = band_rows(width, height)
        bands += [(octave, octave + 1, top, top + rows) for top in range(0, height, rows)]
    floor = float(max(contrast, _LEAST_CONTRAST)) ** 2
    return np.concatenate(parallel_map(lambda band: _scan(pyramid.pixels, pyramid.planes, floor, *band).copy(), bands))


@helper
def _respond(pixels: np.ndarray, start: int, stride: int, gain: float, out: np.ndarray, offset: int) -> None:
    """The scale-normalised determinant along the row of a plane that begins at `start`."""
    for x in range(0, stride, SPAN):
        here, above, below = start + x, start + x - stride, start + x + stride
        centre = read_floats(pixels, here) * 2
        xx = read_floats(pixels, here - 1) + read_floats(pixels, here + 1) - centre
        yy = read_floats(pixels, above) + read_floats(pixels, below) - centre
        xy = read_floats(pixels, above - 1) - read_floats(pixels, above + 1)
        xy = (xy + read_floats(pixels, below + 1) - read_floats(pixels, below - 1)) * 0.25
        determinant = (xx * yy - xy * xy) * gain
        simd.store(out, offset + x, simd.maximum(determinant, determinant * -_SADDLE_WEIGHT))


@helper
def _highest_of_three(responses: np.ndarray, index: int) -> simd.Vec:
    sides = simd.maximum(simd.load(responses, index - 1, SPAN), simd.load(responses, index + 1, SPAN))
    return simd.maximum(sides, simd.load(responses, index, SPAN))


@helper
def _highest_of_nine(responses: np.ndarray, above: int, here: int, below: int) -> simd.Vec:
    rows = simd.maximum(_highest_of_three(responses, above), _highest_of_three(responses, below))
    return simd.maximum(rows, _highest_of_three(responses, here))


@helper
def _vertex(r: np.ndarray, above: int, here: int, below: int) -> tuple[float, float, float]:
    """The offset and height of the quadratic through a peak and its eight neighbours."""
    dx, dy = 0.5 * (r[here + 1] - r[here - 1]), 0.5 * (r[below] - r[above])
    xx, yy = r[here + 1] + r[here - 1] - 2.0 * r[here], r[below] + r[above] - 2.0 * r[here]
    xy = 0.25 * (r[above - 1] - r[above + 1] + r[below + 1] - r[below - 1])
    determinant = xx * yy - xy * xy
    x, y = (xy * dy - yy * dx) / determinant, (xy * dx - xx * dy) / determinant
    if not (determinant > 0 and abs(x) < 1 and abs(y) < 1):  # a ridge: settle each axis alone
        x, y = -dx / xx, -dy / yy
    return x, y, r[here] + 0.5 * (dx * x + dy * y)


@kernel
def _scan(
    pixels: np.ndarray, planes: np.ndarray, floor: float, first: int, last: int, top: int, bottom: int
) -> np.ndarray:
    """The peaks in rows `top` to `bottom` of these octaves. Only three rows of responses exist at a time."""
    stride = planes[1 + first * PLANES, STRIDE]
    # Peaks cannot touch within a plane. Pages that are never written cost nothing.
    peaks = np.empty((LEVELS * (bottom - top + 2) * stride // 3, COLUMNS), np.float32)
    responses = np.empty(3 * PLANES * stride + 2 * SPAN, np.float32)
    count = 0
    for octave in range(first, last):
        base = 1 + octave * PLANES
        width, height, stride = planes[base, WIDTH], planes[base, HEIGHT], planes[base, STRIDE]
        begin, ring = max(top, _BORDER), PLANES * stride
        for y in range(begin - 2, min(bottom, height - _BORDER)):
            for plane in range(PLANES):
                row, slot = planes[base + plane, START] + (y + 1) * stride, SPAN + (y + 1) % 3 * ring + plane * stride
                _respond(pixels, row, stride, _GAINS[plane], responses, slot)
            if y < begin:
                continue
            for plane in range(1, LEVELS + 1):
                for left in range(0, width - _BORDER, SPAN):
                    column = SPAN + plane * stride + left
                    above, here, below = column + (y - 1) % 3 * ring, column + y % 3 * ring, column + (y + 1) % 3 * ring
                    centre = simd.load(responses, here, SPAN)
                    # Of equal neighbours, the first in reading order is the peak.
                    earlier = simd.maximum(_highest_of_three(responses, above), simd.load(responses, here - 1, SPAN))
                    later = simd.maximum(_highest_of_three(responses, below), simd.load(responses, here + 1, SPAN))
                    bits = simd.bitmask((centre > earlier) & (centre >= simd.maximum(later, floor)))
                    if not bits:
                        continue
                    finer = _highest_of_nine(responses, above - stride, here - stride, below - stride)
                    coarser = _highest_of_nine(responses, above + stride, here + stride, below + stride)
                    bits &= simd.bitmask((centre > finer) & (centre >= coarser))
                    while bits:
                        lane = simd.lowest_bit(bits)
                        bits &= bits - 1
                        if not _BORDER <= left + lane < width - _BORDER:
                            continue
                        dx, dy, strength = _vertex(responses, above + lane, here + lane, below + lane)
                        lower, upper = responses[here + lane - stride], responses[here + lane + stride]
                        level = plane + 0.5 * (lower - upper) / (lower + upper - 2.0 * responses[here + lane])
                        peaks[count, X], peaks[count, Y] = (left + lane + dx) * (1 << octave), (y + dy) * (1 << octave)
                        peaks[count, SIZE] = 2 * BASE_SIGMA * 2.0 ** (octave + level / LEVELS)
                        peaks[count, ANGLE], peaks[count, LEVEL] = -1, octave
                        peaks[count, RESPONSE] = math.sqrt(strength)
                        count += 1
    return peaks[:count]
