"""The views as the costs read them: in line, equally bright, and with their noise smoothed away."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.stereo.energy import RIGHT
from cvmatch.stereo.rig import Rig

MARGIN = 128  # columns, at least, on either side of a row, so that vectors and windows may overhang it
_RUN = 16  # pixels that are moved by the same whole number of rows
_GUESSED_ROWS = 3  # beyond the right view's edge, that still take their disparity from their neighbours
_LUMINANCE = np.array([0.114, 0.587, 0.299], np.float32)
_SHADES = np.float32(0.4), np.float32(2.5)
_TOLERATED_NOISE = 8.0  # above it, features are scaled down with it


class Pair(NamedTuple):
    colours: np.ndarray  # uint8, view x channel x height x padded width
    greys: np.ndarray  # float32, view x (height + 2) x padded width
    width: int


def corrected(views: list[np.ndarray], rig: Rig) -> Pair:
    height, width = views[0].shape[:2]
    padded = width + 2 * MARGIN + -width % MARGIN
    pair = Pair(np.zeros((2, 3, height, padded), np.uint8), np.empty((2, height + 2, padded), np.float32), width)

    def correct(view: int) -> None:
        planes = np.stack(cv2.split(cv2.copyMakeBorder(views[view], 0, 0, 0, _RUN, cv2.BORDER_REPLICATE)))
        grey = np.zeros((height, width + _RUN), np.float32)
        rows, shading, tones = (part.astype(np.float32) for part in (rig.rows, rig.shading[view], rig.tones[view]))
        _resample(planes, rows * (view == RIGHT), shading, tones, pair.colours[view], grey)
        grey = _denoised(grey[:, :width], rig.noise)
        cv2.copyMakeBorder(grey, 1, 1, MARGIN, padded - width - MARGIN, cv2.BORDER_REPLICATE, pair.greys[view])

    parallel_map(correct, range(2))
    return pair


def in_given_grid(values: np.ndarray, rig: Rig) -> np.ndarray:
    """A map of the corrected right view, moved back onto the pixels that the caller has."""
    if not rig.rows.any():
        return values
    width, height = rig.size
    y, x = np.arange(height, dtype=np.float32)[:, None], np.arange(width, dtype=np.float32)
    coarse = np.stack(np.meshgrid(*((np.arange(64) + 0.5) * side / 64 - 0.5 for side in rig.size)), axis=-1)
    across, down = cv2.split(cv2.resize(rig.shifts(coarse).astype(np.float32), rig.size))
    return values[
        (y - down + 0.5).astype(np.intp).clip(0, height - 1), (x - across + 0.5).astype(np.intp).clip(0, width - 1)
    ]


def unshared_rows(rig: Rig) -> Iterator[tuple[slice, slice, slice]]:
    """Blocks of height x view x width at the top and bottom, which the right camera did not see."""
    width, height = rig.size
    if rig.correction.largestOffset < _GUESSED_ROWS + 1:
        return
    for x in range(0, width, _RUN):
        top, bottom = rig.shifts(np.array([[x, 0], [x, height - 1]]))[:, 1]
        yield np.s_[: max(int(-top) - _GUESSED_ROWS, 0), :, x : x + _RUN]
        yield np.s_[max(height - max(int(bottom) - _GUESSED_ROWS, 0), 0) :, :, x : x + _RUN]


def _denoised(grey: np.ndarray, noise: float) -> np.ndarray:
    """Detail is kept as far as it stands above the noise (Lee, 1980). Blurring it a little along the rows forgives a
    disparity that falls between two levels."""
    smooth = cv2.GaussianBlur(grey, (5, 5), 1.3)
    detail = grey - smooth
    _restore(smooth, detail, cv2.blur(detail * detail, (5, 5)), np.float32((0.7 * noise) ** 2 + 1e-3))
    across = np.array([1, 4, 1], np.float32) / np.float32(6 * np.hypot(1, noise / _TOLERATED_NOISE))
    return cv2.sepFilter2D(smooth, -1, across, np.array([0.04, 0.92, 0.04], np.float32))


@kernel
def _restore(smooth: np.ndarray, detail: np.ndarray, power: np.ndarray, noise_power: np.float32) -> None:
    for y in range(smooth.shape[0]):
        for x in range(smooth.shape[1]):
            smooth[y, x] += detail[y, x] * power[y, x] / (abs(power[y, x]) + noise_power)


@helper
def _cubic(t: simd.Vec) -> tuple[simd.Vec, simd.Vec, simd.Vec, simd.Vec]:
    """The weights of four neighbours for a point `t` past the second, as in cv2.INTER_CUBIC."""
    rest = 1 - t
    before, after = t * rest * rest * -0.75, t * t * rest * -0.75
    near = (t * 1.25 - 2.25) * t * t + 1
    return before, near, 1 - before - near - after, after


@kernel
def _resample(
    planes: np.ndarray, rows: np.ndarray, shading: np.ndarray, tones: np.ndarray, colours: np.ndarray, grey: np.ndarray
) -> None:
    """Apply one view's part of a `Rig`: first up or down, then sideways, then to its brightness."""
    planes, rows, shading, tones, colours, grey = borrowed((planes, rows, shading, tones, colours, grey))
    _, height, pitch = planes.shape
    width = pitch - _RUN
    unit, middle = np.float32(2 / max(width, height)), np.float32((width - 1) / 2)
    margin = int(abs(rows[1])) + _RUN + 3
    line = np.empty(width + 2 * margin, np.float32)
    for y in range(height):
        v = np.float32(y - (height - 1) / 2) * unit
        sideways = -rows[1] * v
        start = margin + int(np.floor(sideways)) - 1
        first, second, third, fourth = _cubic(simd.splat(sideways - np.floor(sideways), _RUN))
        for channel in range(3):
            for x in range(0, width, _RUN):
                u = (simd.ramp(_RUN) + (x - middle)) * unit
                drop = (u * rows[5] + (rows[1] + rows[3] * v)) * u + (rows[0] + (rows[2] + rows[4] * v) * v)
                whole = int(np.floor(simd.total(drop) / _RUN))
                value, row = simd.splat(np.float32(0), _RUN), y + whole - 1
                for weight in _cubic(drop - whole):
                    at = (channel * height + min(max(row, 0), height - 1)) * pitch + x
                    value += weight * simd.convert(simd.load(planes, at, _RUN), np.float32)
                    row += 1
                simd.store(line, margin + x, value)
            line[:margin], line[margin + width :] = line[margin], line[margin + width - 1]

            black, gain, root = tones[channel, 0], tones[channel, 1], tones[channel, 2]
            for x in range(0, width, _RUN):
                value = first * simd.load(line, start + x, _RUN) + second * simd.load(line, start + x + 1, _RUN)
                value += third * simd.load(line, start + x + 2, _RUN) + fourth * simd.load(line, start + x + 3, _RUN)
                u = (simd.ramp(_RUN) + (x - middle)) * unit
                shade = (u * shading[2] + shading[0]) * u + (1 + (shading[1] + shading[2] * v) * v)
                value = simd.maximum(value, 0) * simd.minimum(simd.maximum(shade, _SHADES[0]), _SHADES[1])
                value = value * gain + simd.sqrt(value) * root + black
                simd.store(grey, y * pitch + x, simd.load(grey, y * pitch + x, _RUN) + value * _LUMINANCE[channel])
                level = simd.convert(simd.minimum(simd.maximum(value, 0), 255) + 0.5, np.int32)
                simd.store(
                    colours, (channel * height + y) * colours.shape[2] + MARGIN + x, simd.convert(level, np.uint8)
                )
