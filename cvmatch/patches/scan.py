"""Blobs and saddles: peaks of the determinant of the Hessian across position and scale.

Peaks are stored in blocks, as blocks x FIELDS x LANES, so that later steps work on a vector of them at once.
"""

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import LEVELS, PLANES, SIGMAS
from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import LANES
from cvmatch.patches.pyramid import HEIGHT, SPAN, START, STRIDE, WIDTH

# A peak's pixel, octave and plane; the response there and in the planes on either side; its first and second
# differences; and how the first differences change from the finer plane to the coarser.
FIELDS = 14
COLUMN, ROW, OCTAVE, PLANE, CENTRE, FINER, COARSER, DX, DY, XX, YY, XY, DRIFT_X, DRIFT_Y = range(FIELDS)
_BORDER = 3  # pixels of an octave; nearer the edge, repeated border pixels make false peaks
_SADDLE_WEIGHT = 0.1  # saddles repeat less well than blobs, so only strong ones, such as a chessboard's corners, count
# Scales the determinant to a Gaussian blob's squared contrast. The offset leans away from the noisy finest plane.
_GAINS = (16 * (SIGMAS**2 - 0.1) ** 2 / WIDEN**2).astype(np.float32)
# A corner responds alike at all scales, so chance would pick its scale, and its position would move with it. Peaks
# are therefore drawn to the second scale: each of the first scales is this many times as strong when it is compared.
_FAVOURS = np.array([1 / 3, 2 / 3, 1, 1 / 1.3], np.float32)


@helper
def _respond(pixels: np.ndarray, start: int, stride: int, gain: float, out: np.ndarray, offset: int) -> None:
    """The scale-normalised determinant along the row of a plane that begins at `start`."""
    for x in range(0, stride, SPAN):
        here, above, below = start + x, start + x - stride, start + x + stride
        # The planes are smooth, so these differences fit in 16 bits even though their terms wrap around.
        centre = simd.load(pixels, here, SPAN) * 2
        xx = _signed(simd.load(pixels, here - 1, SPAN) + simd.load(pixels, here + 1, SPAN) - centre)
        yy = _signed(simd.load(pixels, above, SPAN) + simd.load(pixels, below, SPAN) - centre)
        falling = (simd.load(pixels, above - 1, SPAN) >> 1) + (simd.load(pixels, below + 1, SPAN) >> 1)
        xy = _signed(falling - (simd.load(pixels, above + 1, SPAN) >> 1) - (simd.load(pixels, below - 1, SPAN) >> 1))
        determinant = simd.fma(xy * -0.25, xy, xx * yy)
        simd.store(out, offset + x, simd.maximum(determinant * gain, determinant * (gain * -_SADDLE_WEIGHT)))


@helper
def _signed(differences: simd.Vec) -> simd.Vec:
    return simd.convert(simd.reinterpret(differences, np.int16), np.float32)


@helper
def _highest_of_three(responses: np.ndarray, index: int) -> simd.Vec:
    sides = simd.maximum(simd.load(responses, index - 1, SPAN), simd.load(responses, index + 1, SPAN))
    return simd.maximum(sides, simd.load(responses, index, SPAN))


@helper
def _highest_of_nine(responses: np.ndarray, above: int, here: int, below: int) -> simd.Vec:
    rows = simd.maximum(_highest_of_three(responses, above), _highest_of_three(responses, below))
    return simd.maximum(rows, _highest_of_three(responses, here))


@helper
def _highest_in_plane(responses: np.ndarray, above: int, here: int, below: int, floor: float) -> int:
    """A bit for each lane that beats its eight neighbours. Of equal neighbours, the first in reading order wins."""
    centre = simd.load(responses, here, SPAN)
    earlier = simd.maximum(_highest_of_three(responses, above), simd.load(responses, here - 1, SPAN))
    later = simd.maximum(_highest_of_three(responses, below), simd.load(responses, here + 1, SPAN))
    return simd.bitmask((centre > earlier) & (centre >= simd.maximum(later, floor)))


@helper
def _favour(scale: int) -> float:
    return _FAVOURS[min(scale, len(_FAVOURS) - 1)]


@helper
def _record(r: np.ndarray, above: int, here: int, below: int, step: int, peaks: np.ndarray, count: int) -> None:
    """The responses around a peak, whose planes lie `step` apart."""
    # Unsigned indices spare Numba's test for negative ones.
    block, lane, one = np.uint64(count // LANES), np.uint64(count % LANES), np.uint64(1)
    a, h, b, s = np.uint64(above), np.uint64(here), np.uint64(below), np.uint64(step)
    peaks[block, CENTRE, lane], peaks[block, FINER, lane], peaks[block, COARSER, lane] = r[h], r[h - s], r[h + s]
    peaks[block, DX, lane], peaks[block, DY, lane] = r[h + one] - r[h - one], r[b] - r[a]
    peaks[block, XX, lane] = (r[h + one] - r[h]) + (r[h - one] - r[h])
    peaks[block, YY, lane] = (r[b] - r[h]) + (r[a] - r[h])
    peaks[block, XY, lane] = r[a - one] - r[a + one] + r[b + one] - r[b - one]
    peaks[block, DRIFT_X, lane] = r[h + s + one] - r[h + s - one] - r[h - s + one] + r[h - s - one]
    peaks[block, DRIFT_Y, lane] = r[b + s] - r[a + s] - r[b - s] + r[a - s]


@kernel
def scan(
    pixels: np.ndarray, planes: np.ndarray, contrast: float, first: int, last: int, top: int, bottom: int
) -> tuple[np.ndarray, int]:
    """The peaks in rows `top` to `bottom` of these octaves, and their number. Copies of the last fill its block.

    Only three rows of responses exist at a time.
    """
    stride, floor = planes[1 + first * PLANES, STRIDE], contrast * contrast
    # Peaks cannot touch within a plane. Pages that are never written cost nothing.
    peaks = np.empty((LEVELS * (bottom - top + 2) * stride // (3 * LANES) + 1, FIELDS, LANES), np.float32)
    responses = np.empty(3 * PLANES * stride + 2 * SPAN, np.float32)
    lefts, found = np.empty(stride // SPAN + 1, np.int64), np.empty(stride // SPAN + 1, np.int64)
    count = 0
    for octave in range(first, last):
        base = 1 + octave * PLANES
        width, height, stride = planes[base, WIDTH], planes[base, HEIGHT], planes[base, STRIDE]
        begin, ring = max(top, _BORDER), PLANES * stride
        for y in range(begin - 2, min(bottom, height - _BORDER)):
            for plane in range(PLANES):
                row, slot = planes[base + plane, START] + (y + 1) * stride, SPAN + (y + 1) % 3 * ring + plane * stride
                _respond(pixels, row, stride, _GAINS[plane], responses, slot)
            for plane in range(1, LEVELS + 1 if y >= begin else 0):
                start, scale = SPAN + plane * stride, octave * LEVELS + plane
                above, here, below = start + (y - 1) % 3 * ring, start + y % 3 * ring, start + (y + 1) % 3 * ring
                # Each test lists the spans that pass it, since a branch on its result could not be predicted.
                spans = kept = 0
                for left in range(0, width - _BORDER, SPAN):
                    bits = _highest_in_plane(responses, above + left, here + left, below + left, floor)
                    lefts[spans], found[spans] = left, bits
                    spans += bits != 0
                for span in range(spans):
                    left = lefts[span]
                    a, h, b = above + left, here + left, below + left
                    centre = simd.load(responses, h, SPAN) * _favour(scale)
                    finer = _highest_of_nine(responses, a - stride, h - stride, b - stride) * _favour(scale - 1)
                    coarser = _highest_of_nine(responses, a + stride, h + stride, b + stride) * _favour(scale + 1)
                    bits = found[span] & simd.bitmask((centre > finer) & (centre >= coarser))
                    lefts[kept], found[kept] = left, bits
                    kept += bits != 0
                for span in range(kept):
                    bits = found[span]
                    while bits:
                        x = lefts[span] + simd.lowest_bit(bits)
                        bits &= bits - 1
                        if _BORDER <= x < width - _BORDER:
                            block, lane = count // LANES, count % LANES
                            peaks[block, COLUMN, lane], peaks[block, ROW, lane] = x, y
                            peaks[block, OCTAVE, lane], peaks[block, PLANE, lane] = octave, plane
                            _record(responses, above + x, here + x, below + x, stride, peaks, count)
                            count += 1
    blocks = -(-count // LANES)
    for spare in range(count, blocks * LANES):
        for field in range(FIELDS):
            peaks[blocks - 1, field, spare % LANES] = peaks[blocks - 1, field, (count - 1) % LANES]
    # Were several bands to hold on to so much room, the allocator would give it back and fault it in for every frame.
    return peaks[:blocks].copy(), count
