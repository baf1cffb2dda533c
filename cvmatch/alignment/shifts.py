"""Alignment by a shift alone, which needs no gathers: every pixel of a window has the same bilinear weights.

So the fit is a blend of the sums at four whole-pixel shifts, and steps that stay among those four cost nothing.
Planes are uint16 and laid out as a pyramid's, with channels interleaved. Beyond a plane, it is mirrored.
Positions are those of a window's top left pixel.
"""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.literals import plain
from cvmatch.kernels.simd import LANES
from cvmatch.patches.pyramid import HEIGHT, START, STRIDE, WIDTH

Layout = tuple[int, int, int, int]  # a plane's start, width, height and stride
Moments = tuple[float, float, float, float, float]  # the sums of dx dx, dx dy, dy dy, dx template and dy template

_TEMPLATE, _DX, _DY, _WEIGHTS = range(4)  # the rows of Window.terms
_SLACK = 12 + LANES  # past a row of Window.spare: three more pixels of four channels, and a vector
_OSCILLATION = 0.01  # pixels between two steps that undo each other


class Window(NamedTuple):
    """A window's shape, and one thread's memory for it."""

    width: int
    height: int
    channels: int
    span: int  # values in a row of each term
    terms: np.ndarray
    spare: np.ndarray  # holds the pixels under a window that crosses the border
    columns: np.ndarray  # the pixel that each value of a row belongs to


@kernel
def new_window(width: int, height: int, channels: int) -> Window:
    span = (width * channels + LANES - 1) // LANES * LANES
    columns = np.empty(span, np.float32)
    for i in range(span):
        columns[i] = i // channels
    terms, spare = np.empty((4, height * span), np.float32), np.empty((height + 3) * (span + _SLACK), np.uint16)
    return Window(width, height, channels, span, terms, spare, columns)


@helper
def layout_of(planes: np.ndarray, plane: int) -> Layout:
    return planes[plane, START], planes[plane, WIDTH], planes[plane, HEIGHT], planes[plane, STRIDE]


@helper
def touches(planes: np.ndarray, plane: int, window: Window, x: float, y: float) -> bool:
    """Whether a window lies on a plane, or just beside it. False for NaN."""
    return -window.width <= x < planes[plane, WIDTH] and -window.height <= y < planes[plane, HEIGHT]


@routine
def cut(
    pixels: np.ndarray, planes: np.ndarray, plane: int, window: Window, x: float, y: float, to_x: float, to_y: float
) -> None:
    """Take the template at (x, y) and its Scharr gradient. Pixels count if they are inside at (to_x, to_y) too."""
    left, top, step, terms = math.floor(x), math.floor(y), window.channels, window.terms
    copied, start, stride = _locate(pixels, planes, plane, window, left - 1, top - 1, plain(3))
    source, size = window.spare if copied else pixels, terms.shape[1]
    across, down = x - left, y - top
    first_x, last_x = min(x, to_x) + 1, planes[plane, WIDTH] - max(x, to_x)
    first_y, last_y = np.float32(min(y, to_y) + 1), np.float32(planes[plane, HEIGHT] - max(y, to_y))
    for i in range(0, window.span, LANES):
        columns = simd.load(window.columns, i, LANES)
        inside = simd.minimum(simd.maximum(simd.minimum(columns + first_x, last_x - columns), 0), 1)
        inside = simd.select(columns < window.width, inside, 0)
        before, here, after = _three(source, start + i, step, across)
        slope, smooth, slope_above, smooth_above, value = here, here, here, here, here
        for row in range(-2, window.height):
            next_before, next_here, next_after = _three(source, start + (row + 3) * stride + i, step, across)
            a, b, c = _blend(before, next_before, down), _blend(here, next_here, down), _blend(after, next_after, down)
            slope_below, smooth_below = c - a, simd.fma(a + c, 3 / 32, b * (10 / 32))
            if row >= 0:
                share = min(max(min(np.float32(row) + first_y, last_y - np.float32(row)), np.float32(0)), np.float32(1))
                weights, at = inside * share, row * window.span + i
                dx = simd.fma(slope_above + slope_below, 3 / 32, slope * (10 / 32))
                simd.store(terms, _TEMPLATE * size + at, value)
                simd.store(terms, _DX * size + at, dx * weights)
                simd.store(terms, _DY * size + at, (smooth_below - smooth_above) * weights)
                simd.store(terms, _WEIGHTS * size + at, weights)
            before, here, after, value = next_before, next_here, next_after, b
            slope_above, slope, smooth_above, smooth = slope, slope_below, smooth, smooth_below


@routine
def discount_exposure(window: Window) -> None:
    """Take out of the gradients what a change of gain or offset would explain as well."""
    terms, size = window.terms, window.terms.shape[1]
    weight = value = dx = dy = simd.splat(np.float32(0), LANES)
    for i in range(0, size, LANES):
        weights = _term(terms, _WEIGHTS, i)
        weight, value = weight + weights, simd.fma(_term(terms, _TEMPLATE, i), weights, value)
        dx, dy = dx + _term(terms, _DX, i), dy + _term(terms, _DY, i)
    scale = 1 / (_sum(weight) + 1e-6)
    mean, offset_x, offset_y = _sum(value) * scale, _sum(dx) * scale, _sum(dy) * scale
    value = dx = dy = simd.splat(np.float32(0), LANES)
    for i in range(0, size, LANES):
        centred = _term(terms, _TEMPLATE, i) - mean
        value = simd.fma(centred * centred, _term(terms, _WEIGHTS, i), value)
        dx, dy = simd.fma(centred, _term(terms, _DX, i), dx), simd.fma(centred, _term(terms, _DY, i), dy)
    scale = 1 / (_sum(value) + 1e-6)
    gain_x, gain_y = _sum(dx) * scale, _sum(dy) * scale
    for i in range(0, size, LANES):
        centred, weights = _term(terms, _TEMPLATE, i) - mean, _term(terms, _WEIGHTS, i)
        simd.store(terms, _DX * size + i, _term(terms, _DX, i) - simd.fma(centred, gain_x, offset_x) * weights)
        simd.store(terms, _DY * size + i, _term(terms, _DY, i) - simd.fma(centred, gain_y, offset_y) * weights)


@routine
def moments(window: Window) -> Moments:
    xx = xy = yy = xt = yt = simd.splat(np.float32(0), LANES)
    for i in range(0, window.terms.shape[1], LANES):
        value, dx, dy = _term(window.terms, _TEMPLATE, i), _term(window.terms, _DX, i), _term(window.terms, _DY, i)
        xx, xy, yy = simd.fma(dx, dx, xx), simd.fma(dx, dy, xy), simd.fma(dy, dy, yy)
        xt, yt = simd.fma(dx, value, xt), simd.fma(dy, value, yt)
    return _sum(xx), _sum(xy), _sum(yy), _sum(xt), _sum(yt)


@routine
def slide(
    pixels: np.ndarray,
    planes: np.ndarray,
    plane: int,
    window: Window,
    sums: Moments,
    x: float,
    y: float,
    iterations: int,
    epsilon: float,
) -> tuple[float, float]:
    """Move the window until it shows the template, a step is within `epsilon`, or it leaves the plane."""
    xx, xy, yy, xt, yt = sums
    scale, last_x, last_y, left, top = 1 / (xx * yy - xy * xy), np.inf, np.inf, -(1 << 40), 0
    with_dx = with_dy = (0.0, 0.0, 0.0, 0.0)
    for _ in range(iterations):
        if not touches(planes, plane, window, x, y):
            break
        if not (left <= x <= left + 1 and top <= y <= top + 1):
            left, top = math.floor(x), math.floor(y)
            with_dx, with_dy = _correlate(pixels, planes, plane, window, left, top)
        along_x, along_y = xt - _between(with_dx, x - left, y - top), yt - _between(with_dy, x - left, y - top)
        step_x, step_y = (yy * along_x - xy * along_y) * scale, (xx * along_y - xy * along_x) * scale
        if step_x**2 + step_y**2 <= epsilon**2:
            return x + step_x, y + step_y
        if abs(step_x + last_x) < _OSCILLATION and abs(step_y + last_y) < _OSCILLATION:
            return x + step_x / 2, y + step_y / 2
        x, y, last_x, last_y = x + step_x, y + step_y, step_x, step_y
    return x, y


@routine
def mean_difference(pixels: np.ndarray, planes: np.ndarray, plane: int, window: Window, x: float, y: float) -> float:
    """The mean absolute difference between the template and the window at (x, y)."""
    left, top, step = math.floor(x), math.floor(y), window.channels
    copied, start, stride = _locate(pixels, planes, plane, window, left, top, plain(1))
    source, total = window.spare if copied else pixels, simd.splat(np.float32(0), LANES)
    for i in range(0, window.span, LANES):
        inside = simd.load(window.columns, i, LANES) < window.width
        above = _blend(_read(source, start + i), _read(source, start + i + step), x - left)
        for row in range(window.height):
            at = start + (row + 1) * stride + i
            below = _blend(_read(source, at), _read(source, at + step), x - left)
            difference = _blend(above, below, y - top) - _term(window.terms, _TEMPLATE, row * window.span + i)
            total, above = total + simd.select(inside, simd.absolute(difference), 0), below
    return _sum(total) / (window.width * window.height * step)


@helper
def _read(pixels: np.ndarray, index: int) -> simd.Vec:
    return simd.convert(simd.load(pixels, index, LANES), np.float32)


@helper
def _term(terms: np.ndarray, row: int, i: int) -> simd.Vec:
    return simd.load(terms, row * terms.shape[1] + i, LANES)


@helper
def _sum(values: simd.Vec) -> float:
    return np.float64(simd.total(values))


@helper
def _blend(first: simd.Vec, second: simd.Vec, share: float) -> simd.Vec:
    return simd.fma(second - first, share, first)


@helper
def _three(pixels: np.ndarray, index: int, step: int, across: float) -> tuple[simd.Vec, simd.Vec, simd.Vec]:
    a, b = _read(pixels, index), _read(pixels, index + step)
    c, d = _read(pixels, index + 2 * step), _read(pixels, index + 3 * step)
    return _blend(a, b, across), _blend(b, c, across), _blend(c, d, across)


@helper
def _between(corners: tuple[float, float, float, float], across: float, down: float) -> float:
    upper, lower = corners[0] + (corners[1] - corners[0]) * across, corners[2] + (corners[3] - corners[2]) * across
    return upper + (lower - upper) * down


@helper
def _correlate(
    pixels: np.ndarray, planes: np.ndarray, plane: int, window: Window, left: int, top: int
) -> tuple[tuple[float, float, float, float], tuple[float, float, float, float]]:
    """Each gradient's products with the plane at a whole pixel, and one pixel to the right, below, and both."""
    copied, start, stride = _locate(pixels, planes, plane, window, left, top, plain(1))
    source, step = window.spare if copied else pixels, window.channels
    x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = simd.splat(np.float32(0), LANES)
    for i in range(0, window.span, LANES):
        a, b = _read(source, start + i), _read(source, start + i + step)
        for row in range(window.height):
            at, cell = start + (row + 1) * stride + i, row * window.span + i
            c, d = _read(source, at), _read(source, at + step)
            dx, dy = _term(window.terms, _DX, cell), _term(window.terms, _DY, cell)
            x0, x1, x2, x3 = simd.fma(a, dx, x0), simd.fma(b, dx, x1), simd.fma(c, dx, x2), simd.fma(d, dx, x3)
            y0, y1, y2, y3 = simd.fma(a, dy, y0), simd.fma(b, dy, y1), simd.fma(c, dy, y2), simd.fma(d, dy, y3)
            a, b = c, d
    return (_sum(x0), _sum(x1), _sum(x2), _sum(x3)), (_sum(y0), _sum(y1), _sum(y2), _sum(y3))


@helper
def _locate(
    pixels: np.ndarray, planes: np.ndarray, plane: int, window: Window, left: int, top: int, extra: int
) -> tuple[bool, int, int]:
    """Where to read a window that is `extra` pixels larger: whether in `window.spare`, its start and its stride."""
    start, width, height, stride = layout = layout_of(planes, plane)
    columns, rows, pitch = window.width + extra, window.height + extra, window.span + _SLACK
    if left >= 0 and top >= 0 and left + columns <= width and top + rows <= height:
        return False, start + top * stride + left * window.channels, stride
    _copy_mirrored(pixels, layout, window.channels, (left, top, columns, rows), window.spare, pitch)
    return True, 0, pitch


@routine
def _copy_mirrored(
    pixels: np.ndarray, layout: Layout, step: int, box: tuple[int, int, int, int], spare: np.ndarray, pitch: int
) -> None:
    (start, width, height, stride), (left, top, columns, rows) = layout, box
    first, last = min(max(-left, 0), columns), max(min(width - left, columns), 0)
    for row in range(rows):
        source = start + _mirrored(top + row, height) * stride + left * step
        for i in range(first * step, last * step, LANES):
            simd.store(spare, row * pitch + i, simd.load(pixels, source + i, LANES))
    for outside in range(first + columns - last):
        column = outside if outside < first else outside - first + last
        mirrored = _mirrored(left + column, width) - left
        for channel in range(step):
            target = column * step + channel
            if first <= mirrored < last:
                for row in range(0, rows * pitch, pitch):
                    spare[np.uint64(row + target)] = spare[np.uint64(row + mirrored * step + channel)]
            else:
                source = start + (mirrored + left) * step + channel
                for row in range(rows):
                    spare[np.uint64(row * pitch + target)] = pixels[
                        np.uint64(source + _mirrored(top + row, height) * stride)
                    ]


@helper
def _mirrored(index: int, length: int) -> int:
    """As BORDER_REFLECT_101, but only once: past the mirror image, its last pixel repeats."""
    index = abs(index)
    return max(min(index, 2 * length - 2 - index), 0)
