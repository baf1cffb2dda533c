"""Where to begin tracks: peaks of the smaller eigenvalue of the gradients' moments (Shi and Tomasi 1994).

Such a point pins a small patch down in both directions, which the detector's larger blobs do not.
"""

import math

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel
from cvmatch.patches.keypoints import ANGLE, COLUMNS, LEVEL, RESPONSE, SIZE, X, Y
from cvmatch.patches.noise import above_noise
from cvmatch.patches.pyramid import HEIGHT, OCTAVE, SPAN, START, STRIDE, WIDTH, ScaleSpace

CORNER_SIZE = 4.0  # as a keypoint, in pixels of its plane
_BLOCK = 5  # pixels across the sum
_BORDER = 5
_CONTRAST = 5.0  # grey levels of the blob that noise makes as often as a corner with a gradient of 1
_MIN_CONTRAST = 1.0
_SCALE = _CONTRAST**2 / (2 * (2 * WIDEN * _BLOCK) ** 2)


def find_corners(pyramid: ScaleSpace, plane: int, mask: np.ndarray | None, most: int) -> np.ndarray:
    """A keypoint table without angles, of up to `most` corners, strongest first."""
    corners = _scan(*pyramid, plane)
    kept = above_noise(pyramid, corners)
    if mask is not None:
        kept &= mask[corners[:, Y].astype(np.intp), corners[:, X].astype(np.intp)]
    chosen = np.flatnonzero(kept)
    # Responses are positive, so their upper 16 bits sort as they do, and by radix.
    weakness = ~(corners[:, RESPONSE].take(chosen).view(np.uint32) >> 15).astype(np.uint16)
    return corners.take(chosen[np.argsort(weakness, kind="stable")[:most]], axis=0)


@helper
def _difference(pixels: np.ndarray, index: int, step: int) -> simd.Vec:
    after, before = simd.load(pixels, index + step, SPAN), simd.load(pixels, index - step, SPAN)
    return simd.convert(simd.convert(after, np.int32) - simd.convert(before, np.int32), np.float32)


@helper
def _sum_of_block(values: np.ndarray, index: int, step: int) -> simd.Vec:
    total = simd.load(values, index, SPAN)
    for k in range(1, _BLOCK):
        total += simd.load(values, index + k * step, SPAN)
    return total


@helper
def _highest_of_three(values: np.ndarray, index: int) -> simd.Vec:
    sides = simd.maximum(simd.load(values, index - 1, SPAN), simd.load(values, index + 1, SPAN))
    return simd.maximum(sides, simd.load(values, index, SPAN))


@kernel
def _scan(pixels: np.ndarray, planes: np.ndarray, plane: int) -> np.ndarray:
    """Row by row: the products of row y give the eigenvalues of row y - 2, and those the peaks of row y - 3."""
    width, height, stride = planes[plane, WIDTH], planes[plane, HEIGHT], planes[plane, STRIDE]
    line, size, count = stride + SPAN, 1 << planes[plane, OCTAVE], 0
    products, sums = np.zeros(_BLOCK * 3 * line + SPAN, np.float32), np.zeros(3 * line + SPAN, np.float32)
    values = np.zeros(3 * line + SPAN, np.float32)
    corners = np.empty(((width // 2 + 1) * (height // 2 + 1), COLUMNS), np.float32)  # unwritten pages cost nothing
    for y in range(1, height - _BORDER + 3):
        for x in range(0, width, SPAN):
            here, slot = planes[plane, START] + y * stride + x, SPAN + x
            dx = _difference(pixels, here, 1)
            dy = _difference(pixels, here, stride)
            for k, product in enumerate((dx * dx, dx * dy, dy * dy)):
                simd.store(products, (y % _BLOCK * 3 + k) * line + slot, product)
                simd.store(sums, k * line + slot, _sum_of_block(products, k * line + slot, 3 * line))
        for x in range(SPAN, SPAN + width, SPAN):
            left = x - _BLOCK // 2
            xx, xy = _sum_of_block(sums, left, 1), _sum_of_block(sums, line + left, 1)
            yy = _sum_of_block(sums, 2 * line + left, 1)
            least = xx + yy - simd.sqrt((xx - yy) * (xx - yy) + xy * xy * 4)
            simd.store(values, y % 3 * line + x, least * _SCALE)
        for x in range(0, width if y - 3 >= _BORDER else 0, SPAN):
            above, here, below = (y + 1) % 3 * line + SPAN + x, (y + 2) % 3 * line + SPAN + x, y % 3 * line + SPAN + x
            centre = simd.load(values, here, SPAN)
            earlier = simd.maximum(_highest_of_three(values, above), simd.load(values, here - 1, SPAN))
            later = simd.maximum(_highest_of_three(values, below), simd.load(values, here + 1, SPAN))
            bits = simd.bitmask((centre > earlier) & (centre >= simd.maximum(later, _MIN_CONTRAST**2)))
            while bits:
                lane = simd.lowest_bit(bits)
                bits &= bits - 1
                if _BORDER <= x + lane < width - _BORDER:
                    corners[count, X], corners[count, Y] = (x + lane) * size, (y - 3) * size
                    corners[count, SIZE], corners[count, ANGLE], corners[count, LEVEL] = CORNER_SIZE * size, -1, 0
                    corners[count, RESPONSE] = math.sqrt(values[here + lane])
                    count += 1
    return corners[:count]
