"""The kernels of alignment. They compare a drawing of the target with a frame, in cells of 8 x 8 pixels.

Each cell has its own brightness and contrast, so shadows and exposure do not matter, and its own weight, so a hand or
a reflection does not pull. A cell measures only a shift; the homography is fitted to all the shifts.
"""

import math

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.simd import LANES
from cvmatch.patches.sampler import bilinear

SIDE = 8
_AREA = SIDE * SIDE
_COLUMN, _ROW = np.mgrid[:SIDE, :SIDE][::-1].reshape(2, -1).astype(np.float32)

# A cell's pixels: their weights, the drawing as a unit vector, and its change under a shift along x and along y.
_LAYERS = 4
_WEIGHT, _PATTERN, _ALONG_X, _ALONG_Y = range(_LAYERS)
# A cell's facts: its corner, the middle of its detail, the products of the two changes, and how it last compared.
_FACTS = 11
_LEFT, _TOP, _X, _Y, _XX, _XY, _YY, COVER, CONTRAST, VOTE, SCORE = range(_FACTS)
NO_MASK = np.empty((0, 0), np.uint8)

_MIN_COVER = 0.4  # of a cell, inside both the target and the frame
_NOISE = 0.5  # grey levels added to every deviation, so that flat cells correlate with nothing
_FAINT = 1.0  # grey levels; a cell that a pixel's shift changes by less holds only noise or smooth shading
_DETAIL, _SLIVER = 4.0, 0.15  # half a vote takes this deviation in grey levels, and this share of the mean variance
_INDEPENDENT = 8.0  # pixels of a cell whose errors count as independent
_ITERATIONS = 12
_SETTLED = 0.03  # pixels
# The warp has eight terms, each scaled to the pixels that it moves the target's rim. These are 1 / variance of each
# before looking, which keeps a few coarse cells from bending the target.
_TERMS, _AUGMENTED = 8, 9
_PRIOR = 1 / np.array([2.0, 2.0, 10.0, 2.0, 2.0, 10.0, 0.7, 0.7]) ** 2
_UNKNOWN = 1e-4  # 1 / variance of a term that nothing has measured


@kernel
def cut_cells(
    drawing: np.ndarray, mask: np.ndarray, polygon: np.ndarray, warp: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and facts of the cells of a uint8 drawing that lie in `polygon` and that `warp` puts in a frame.

    Unless `mask` is empty, only the pixels count where it is about 255.
    """
    rows, columns = (drawing.shape[0] - 2) // SIDE, (drawing.shape[1] - 2) // SIDE
    pixels, facts = np.empty((rows * columns, _LAYERS * _AREA), np.float32), np.empty((rows * columns, _FACTS))
    count = 0
    for top in range((drawing.shape[0] - rows * SIDE) // 2, drawing.shape[0] - SIDE, SIDE):
        for left in range((drawing.shape[1] - columns * SIDE) // 2, drawing.shape[1] - SIDE, SIDE):
            facts[count, _LEFT], facts[count, _TOP] = left, top
            facts[count, COVER] = _weigh(polygon, warp, width, height, left, top, pixels, count) / _AREA
            if mask.size:
                facts[count, COVER] = _apply_mask(mask, left, top, pixels, count) / _AREA
            if facts[count, COVER] >= _MIN_COVER:
                _linearise(drawing, left, top, pixels, facts, count)
                count += 1
    _share_votes(facts[:count])
    return pixels[:count], facts[:count]


@routine
def _share_votes(facts: np.ndarray) -> None:
    """A cell counts if it has detail: more than a sensor's noise, and more than a sliver of what the others have."""
    total = 0.0
    for cell in range(len(facts)):
        total += facts[cell, CONTRAST] ** 2
    half = max(_DETAIL**2, _SLIVER * total / len(facts))
    for cell in range(len(facts)):
        facts[cell, VOTE] = facts[cell, COVER] / (1 + (half / facts[cell, CONTRAST] ** 2) ** 2)


@helper
def _layer(pixels: np.ndarray, cell: int, layer: int) -> simd.Vec:
    return simd.load(pixels, (cell * _LAYERS + layer) * _AREA, _AREA)


@helper
def _project(warp: np.ndarray, x: simd.Vec, y: simd.Vec) -> tuple[simd.Vec, simd.Vec]:
    scale = 1 / (x * warp[2, 0] + y * warp[2, 1] + warp[2, 2])
    return (x * warp[0, 0] + y * warp[0, 1] + warp[0, 2]) * scale, (
        x * warp[1, 0] + y * warp[1, 1] + warp[1, 2]
    ) * scale


@routine
def _weigh(
    polygon: np.ndarray, warp: np.ndarray, width: int, height: int, left: int, top: int, pixels: np.ndarray, cell: int
) -> float:
    """Weights rise from 0 to 1 within a pixel of the rim, where the background bleeds in. Returns their sum."""
    x, y = simd.load(_COLUMN, 0, _AREA) + left, simd.load(_ROW, 0, _AREA) + top
    u, v = _project(warp, x, y)
    depth = simd.minimum(simd.minimum(u, v), simd.minimum(width - 2 - u, height - 2 - v))
    for i in range(len(polygon)):
        dx, dy = polygon[i, 0] - polygon[i - 1, 0], polygon[i, 1] - polygon[i - 1, 1]
        length = math.sqrt(dx * dx + dy * dy)
        if length > 1e-3:
            depth = simd.minimum((y - polygon[i, 1]) * (dx / length) - (x - polygon[i, 0]) * (dy / length), depth)
    weights = simd.minimum(simd.maximum(depth - 0.5, 0), 1)
    simd.store(pixels, (cell * _LAYERS + _WEIGHT) * _AREA, weights)
    return simd.total(weights)


@routine
def _apply_mask(mask: np.ndarray, left: int, top: int, pixels: np.ndarray, cell: int) -> float:
    """Returns the sum of the weights that are left."""
    for row in range(SIDE):
        at = (cell * _LAYERS + _WEIGHT) * _AREA + row * SIDE
        inside = simd.maximum((_read(mask, (top + row) * mask.shape[1] + left) - 191) / 64, 0)
        simd.store(pixels, at, simd.load(pixels, at, SIDE) * inside)
    return simd.total(_layer(pixels, cell, _WEIGHT))


@routine
def _linearise(drawing: np.ndarray, left: int, top: int, pixels: np.ndarray, facts: np.ndarray, cell: int) -> None:
    start, stride = cell * _LAYERS * _AREA, drawing.shape[1]
    for row in range(SIDE):
        at, to = (top + row) * stride + left, start + row * SIDE
        simd.store(pixels, to + _PATTERN * _AREA, _read(drawing, at))
        simd.store(pixels, to + _ALONG_X * _AREA, _read(drawing, at + 1) - _read(drawing, at - 1))
        simd.store(pixels, to + _ALONG_Y * _AREA, _read(drawing, at + stride) - _read(drawing, at - stride))
    weights, mass = _layer(pixels, cell, _WEIGHT), facts[cell, COVER] * _AREA
    pattern = _layer(pixels, cell, _PATTERN)
    pattern -= simd.total(pattern * weights) / mass
    variance = simd.total(pattern * pattern * weights) / mass
    gain = 1 / math.sqrt((variance + _NOISE**2) * mass)
    pattern *= gain
    # What brightness and contrast can explain says nothing about a shift.
    dx, dy = _layer(pixels, cell, _ALONG_X) * (gain / 2), _layer(pixels, cell, _ALONG_Y) * (gain / 2)
    dx -= pattern * simd.total(dx * pattern * weights) + simd.total(dx * weights) / mass
    dy -= pattern * simd.total(dy * pattern * weights) + simd.total(dy * weights) / mass
    simd.store(pixels, start + _PATTERN * _AREA, pattern * weights)
    simd.store(pixels, start + _ALONG_X * _AREA, dx * weights)
    simd.store(pixels, start + _ALONG_Y * _AREA, dy * weights)
    xx, yy = dx * dx * weights, dy * dy * weights
    facts[cell, _XX], facts[cell, _XY], facts[cell, _YY] = simd.total(xx), simd.total(dx * dy * weights), simd.total(yy)
    detail = facts[cell, _XX] + facts[cell, _YY] + 1e-9
    facts[cell, _X] = left + simd.total((xx + yy) * simd.load(_COLUMN, 0, _AREA)) / detail
    facts[cell, _Y] = top + simd.total((xx + yy) * simd.load(_ROW, 0, _AREA)) / detail
    facts[cell, CONTRAST], facts[cell, SCORE] = math.sqrt(variance), 0


@helper
def _read(drawing: np.ndarray, index: int) -> simd.Vec:
    return simd.convert(simd.load(drawing, index, SIDE), np.float32)


@kernel
def fit_warp(
    pixels: np.ndarray, facts: np.ndarray, frame: np.ndarray, warp: np.ndarray, corners: np.ndarray, slack: float
) -> float:
    """Move `warp`, from the drawing to a uint16 frame, until the cells fit. Inverse compositional Gauss-Newton.

    The greater `slack`, the more say have cells that correlate poorly. Fills in each cell's SCORE,
    and returns the standard error of the least certain of `corners`, in pixels.
    """
    normal, step = scratch(np.float64, _TERMS, _AUGMENTED), scratch(np.float64, _TERMS, _AUGMENTED)
    moved, terms = scratch(np.float64, 1, _TERMS), scratch(np.float64, 2, _TERMS)
    left = top = np.inf
    right = bottom = -np.inf
    for cell in range(len(facts)):
        left, right = min(left, facts[cell, _LEFT]), max(right, facts[cell, _LEFT] + SIDE)
        top, bottom = min(top, facts[cell, _TOP]), max(bottom, facts[cell, _TOP] + SIDE)
    x, y, radius = (left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top) / 2
    for i in range(_TERMS):
        moved[0, i] = 0
    for _ in range(_ITERATIONS):
        _gather(pixels, facts, frame, warp, x, y, radius, slack, normal)
        for i in range(_TERMS):
            for j in range(_TERMS):
                step[i, j] = normal[i, j]
            step[i, i] += _PRIOR[i]
            step[i, _TERMS] = normal[i, _TERMS] - _PRIOR[i] * moved[0, i]
        _solve(step)
        _advance(warp, step, x, y, radius)
        length = 0.0
        for i in range(_TERMS):
            moved[0, i] += step[i, _TERMS]
            length += step[i, _TERMS] ** 2
        if not length > (_SETTLED + slack / 2) ** 2:
            break
    worst = 0.0
    for corner in range(len(corners)):
        _set_terms(terms, (corners[corner, 0] - x) / radius, (corners[corner, 1] - y) / radius)
        variance = 0.0
        for axis in range(2):
            for i in range(_TERMS):
                for j in range(_TERMS):
                    step[i, j] = normal[i, j]
                step[i, i] += _UNKNOWN
                step[i, _TERMS] = terms[axis, i]
            _solve(step)
            for i in range(_TERMS):
                variance += terms[axis, i] * step[i, _TERMS]
        worst = max(worst, variance)
    return math.sqrt(worst)


@routine
def _set_terms(terms: np.ndarray, u: float, v: float) -> None:
    """How far each term of the warp moves the point (u, v), along x and along y."""
    along_x, along_y = (u, v, 1.0, 0.0, 0.0, 0.0, -u * u, -u * v), (0.0, 0.0, 0.0, u, v, 1.0, -u * v, -v * v)
    for i in range(_TERMS):
        terms[0, i], terms[1, i] = along_x[i], along_y[i]


@routine
def _gather(
    pixels: np.ndarray,
    facts: np.ndarray,
    frame: np.ndarray,
    warp: np.ndarray,
    x: float,
    y: float,
    radius: float,
    slack: float,
    normal: np.ndarray,
) -> None:
    """Compare every cell, and sum the normal equations, with their right-hand side as a last column."""
    seen, terms = scratch(np.float32, 1, _AREA), scratch(np.float64, 2, _TERMS)
    height, width = frame.shape
    for i in range(_TERMS):
        for j in range(_AUGMENTED):
            normal[i, j] = 0
    for cell in range(len(facts)):
        for i in range(0, _AREA, LANES):
            u, v = simd.load(_COLUMN, i, LANES) + facts[cell, _LEFT], simd.load(_ROW, i, LANES) + facts[cell, _TOP]
            u, v = _project(warp, u, v)
            simd.store(seen, i, bilinear(frame, 0, width - 1, height - 1, width, u, v))  # it reads one pixel on
        values, weights, mass = simd.load(seen, 0, _AREA), _layer(pixels, cell, _WEIGHT), facts[cell, COVER] * _AREA
        values -= simd.total(values * weights) / mass
        variance = simd.total(values * values * weights) / mass
        gain = 1 / math.sqrt((variance + _NOISE**2) * mass)
        score = simd.total(values * _layer(pixels, cell, _PATTERN)) * gain
        facts[cell, SCORE] = score
        if not (score > 0 and (facts[cell, _XX] + facts[cell, _YY]) * facts[cell, CONTRAST] ** 2 > _FAINT**2):
            continue
        weight = _INDEPENDENT * facts[cell, VOTE] * score * score / (1 + slack - score * score)
        pull_x = simd.total(values * _layer(pixels, cell, _ALONG_X)) * gain * weight
        pull_y = simd.total(values * _layer(pixels, cell, _ALONG_Y)) * gain * weight
        xx, xy, yy = facts[cell, _XX] * weight, facts[cell, _XY] * weight, facts[cell, _YY] * weight
        _set_terms(terms, (facts[cell, _X] - x) / radius, (facts[cell, _Y] - y) / radius)
        along_x, along_y = simd.load(terms, 0, _TERMS), simd.load(terms, _TERMS, _TERMS)
        for i in range(_TERMS):
            row = along_x * (xx * terms[0, i] + xy * terms[1, i]) + along_y * (xy * terms[0, i] + yy * terms[1, i])
            simd.store(normal, i * _AUGMENTED, simd.load(normal, i * _AUGMENTED, _TERMS) + row)
            normal[i, _TERMS] -= pull_x * terms[0, i] + pull_y * terms[1, i]


@routine
def _solve(system: np.ndarray) -> None:
    """Replace the last column with the solution. The matrix is positive definite, so it needs no pivoting."""
    for i in range(_TERMS):
        for row in range(_TERMS):
            if row != i:
                factor = system[row, i] / system[i, i]
                for j in range(i, _AUGMENTED):
                    system[row, j] -= factor * system[i, j]
    for i in range(_TERMS):
        system[i, _TERMS] /= system[i, i]


@routine
def _advance(warp: np.ndarray, step: np.ndarray, x: float, y: float, radius: float) -> None:
    """Compose `warp` with a step, whose terms are about (x, y) in units of `radius`."""
    for row in range(3):
        a, b = warp[row, 0], warp[row, 1]
        c = (a * x + b * y + warp[row, 2]) / radius
        da = (a * step[0, _TERMS] + b * step[3, _TERMS] + c * step[6, _TERMS]) / radius
        db = (a * step[1, _TERMS] + b * step[4, _TERMS] + c * step[7, _TERMS]) / radius
        warp[row, 0], warp[row, 1] = a + da, b + db
        warp[row, 2] += a * step[2, _TERMS] + b * step[5, _TERMS] - da * x - db * y


@kernel
def score_shifts(pixels: np.ndarray, facts: np.ndarray, frame: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    """Add to `out[y, x]` how well the cells agree with a float32 frame when the drawing's corner lies at (x, y).

    `gains` holds 1 / length of each zero-mean cell of the frame, at its corner. `out` is a multiple of 16 wide.
    """
    stride = frame.shape[1]
    for cell in range(len(facts)):
        if facts[cell, CONTRAST] <= _FAINT:
            continue
        for y in range(out.shape[0]):
            for x in range(0, out.shape[1], 16):
                at = (int(facts[cell, _TOP]) + y) * stride + int(facts[cell, _LEFT]) + x
                score = simd.splat(np.float32(0), 16)
                for row in range(SIDE):
                    part = simd.splat(np.float32(0), 16)
                    for column in range(SIDE):
                        pattern = pixels[cell, _PATTERN * _AREA + row * SIDE + column]
                        part = simd.fma(simd.load(frame, at + row * stride + column, 16), pattern, part)
                    score += part
                score = simd.maximum(score * simd.load(gains, at, 16), 0)
                simd.store(out, y * out.shape[1] + x, simd.fma(score, score, simd.load(out, y * out.shape[1] + x, 16)))
