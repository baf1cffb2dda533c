"""Refining a patch's pose to a homography, and scoring it.

The reference is drawn as the query camera would see it, on a square grid of the query image, so that both sides
lose the same detail to tilt. Inverse compositional Gauss-Newton then moves the grid over the query image to raise
the correlation.

A pose is a 3 x 3 matrix from offsets about the train keypoint to the query image, with 1 in its last corner: its
last column is where the keypoint lands.
"""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.alignment.references import PICTURE, References
from cvmatch.geometry.scale_space import patch_grid
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.simd import LANES
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import HEIGHT, OCTAVE, START, STRIDE, WIDTH, ScaleSpace
from cvmatch.patches.sampler import bilinear, longest_stretch, plane_for

SCORE, SPREAD, STEP = range(3)  # the columns of `quality`: NCC; the position's error and the grid's step, in pixels

GRID = 16
_CELLS = GRID * GRID
_U, _V = patch_grid(GRID, GRID / 2)
_WINDOW = np.sqrt((1 - (_U / _U.max()) ** 4) * (1 - (_V / _V.max()) ** 4))
_WIDE = 4 * LANES  # four sums in flight
_TAPS = np.array([[0.25, 0.6], [-0.6, 0.25], [-0.25, -0.6], [0.6, -0.25]])  # blur a cell as the pyramid blurs the query
_PICTURE_STEP = 2.0  # picture pixels to a cell, seen from the front
_MIN_STEP = 0.9  # query pixels to a cell
_MIN_COVER = 0.3  # of the grid, inside both images
_MAX_TILT = 8.0
_MAX_SPREAD, _MAX_SPREAD_PER_PIXEL = 0.5, 1 / 1600  # large photographs are seldom sharp to the pixel
_ITERATIONS = 8
_FLAT = 8.0  # deviation in 16-bit levels
_SETTLED = 0.1  # cells
_HOPELESS = 0.5  # correlation after the second step

# The query is fitted as a sum of terms: a constant, the template, and its change under each entry of the warp.
# Every row is multiplied by the cells' weights, which have unit length and are themselves the constant term.
_TERMS, _WEIGHTS, _TEMPLATE, _WARP = 10, 0, 1, 2
_ENTRIES = np.array([[2, 0], [2, 1], [0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [1, 2]])
# How firmly each keeps its first value: a patch says little about perspective, and a round one about turning.
_PRIOR = np.array([0, 0, 30, 30, 0.02, 0.02, 0.02, 0.02, 1e-4, 1e-4])
# Rows of the work array after the terms. The padded template begins one row of the grid into its two.
_VALUES, _PADDED, _WORK_ROWS = _TERMS, _TERMS + 1, _TERMS + 3


class Images(NamedTuple):
    """The query's pyramid and one train image's references, as far as kernels need them."""

    pixels: np.ndarray
    planes: np.ndarray
    pictures: np.ndarray
    frames: np.ndarray
    steps: np.ndarray
    size: np.ndarray
    max_spread: float  # pixels; a match whose position is less sure is not kept

    @classmethod
    def of(cls, pyramid: ScaleSpace, references: References) -> "Images":
        spread = max(_MAX_SPREAD, _MAX_SPREAD_PER_PIXEL * max(pyramid.shape))
        return cls(*pyramid, references.pictures, references.frames, references.steps, references.size, spread)


def refine(images: Images, trains: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Rectify `poses` in place, on all threads, and return their quality."""
    quality = np.empty((len(trains), 3))
    parallel_ranges(lambda a, b: rectify(images, trains[a:b], poses[a:b], quality[a:b]), len(trains), grain=24)
    return quality


@kernel
def rectify(images: Images, trains: np.ndarray, poses: np.ndarray, quality: np.ndarray) -> None:
    """Refine the `poses` of the references `trains` in place, and fill `quality`. A failure scores 0."""
    pixels, planes, pictures, frames, steps, size, _ = images
    work, gram = scratch(np.float32, _WORK_ROWS, _CELLS), scratch(np.float64, _TERMS, _TERMS)
    to_query, to_train = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3)
    for n in range(len(trains)):
        train, pose = trains[n], poses[n]
        quality[n, SCORE], quality[n, SPREAD], quality[n, STEP] = 0, np.inf, 0
        a, b = pose[0, 0] - pose[0, 2] * pose[2, 0], pose[0, 1] - pose[0, 2] * pose[2, 1]
        c, d = pose[1, 0] - pose[1, 2] * pose[2, 0], pose[1, 1] - pose[1, 2] * pose[2, 1]
        area = a * d - b * c
        if not longest_stretch(a, b, c, d) ** 2 < _MAX_TILT * area:  # also mirror images and NaN
            continue
        step = max(_PICTURE_STEP * steps[train] * math.sqrt(area), _MIN_STEP)
        _set_scaling(to_query, step, pose[0, 2], pose[1, 2])
        _invert(pose, to_train)
        _compose(to_train, to_query, to_train)
        centre_x, centre_y = frames[train, 0, 2], frames[train, 1, 2]
        cover = _weigh(to_train, centre_x, centre_y, steps[train], size, to_query, planes, work)
        if not cover > _MIN_COVER * _CELLS / 2:
            continue
        _draw_template(pictures, train, steps[train], to_train, work)
        if not _linearise(work, gram):
            continue
        score = _align(pixels, planes, plane_for(planes, step), work, gram, to_query)
        _invert(to_train, pose)
        _compose(to_query, pose, pose)
        # The factor's last two rows hold what is known of the shift once the other terms have taken their share.
        xx, xy, yy = gram[_TERMS - 2, _TERMS - 2], gram[_TERMS - 1, _TERMS - 2], gram[_TERMS - 1, _TERMS - 1]
        variance = (1 - score**2) / cover * (xx**2 + (1 + (xy * xx) ** 2) * yy**2)
        quality[n, SCORE], quality[n, SPREAD], quality[n, STEP] = score, step * math.sqrt(variance) / score, step


@routine
def _set_scaling(m: np.ndarray, scale: float, x: float, y: float) -> None:
    m[0, 0], m[0, 1], m[0, 2] = scale, 0, x
    m[1, 0], m[1, 1], m[1, 2] = 0, scale, y
    m[2, 0], m[2, 1], m[2, 2] = 0, 0, 1


@routine
def _invert(m: np.ndarray, out: np.ndarray) -> None:
    """Up to scale."""
    for i in range(3):
        for j in range(3):
            i1, i2, j1, j2 = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            out[j, i] = m[i1, j1] * m[i2, j2] - m[i1, j2] * m[i2, j1]


@routine
def _compose(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """`a @ b` with 1 in its last corner. `out` may be either of them."""
    product = scratch(np.float64, 3, 3)
    for i in range(3):
        for j in range(3):
            product[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j]
    scale = 1 / product[2, 2]
    for i in range(3):
        for j in range(3):
            out[i, j] = product[i, j] * scale


@helper
def _project(m: np.ndarray, i: int) -> tuple[simd.Vec, simd.Vec]:
    u, v = simd.load(_U, i, LANES), simd.load(_V, i, LANES)
    scale = 1 / simd.fma(u, m[2, 0], simd.fma(v, m[2, 1], m[2, 2]))
    x, y = simd.fma(u, m[0, 0], simd.fma(v, m[0, 1], m[0, 2])), simd.fma(u, m[1, 0], simd.fma(v, m[1, 1], m[1, 2]))
    return x * scale, y * scale


@helper
def _row(work: np.ndarray, row: int, i: int) -> simd.Vec:
    return simd.load(work, row * _CELLS + i, LANES)


@helper
def _wide(work: np.ndarray, row: int, i: int) -> simd.Vec:
    return simd.load(work, row * _CELLS + i, _WIDE)


@helper
def _dot(work: np.ndarray, first: int, second: int) -> float:
    sums = simd.splat(np.float32(0), _WIDE)
    for i in range(0, _CELLS, _WIDE):
        sums = simd.fma(_wide(work, first, i), _wide(work, second, i), sums)
    return simd.total(sums)


@routine
def _weigh(
    to_train: np.ndarray,
    centre_x: float,
    centre_y: float,
    step: float,
    size: np.ndarray,
    to_query: np.ndarray,
    planes: np.ndarray,
    work: np.ndarray,
) -> float:
    """Give no weight to cells outside the picture or either image, and return the weight that is left."""
    sums = simd.splat(np.float32(0), LANES)
    for i in range(0, _CELLS, LANES):
        x, y = _project(to_train, i)
        inside = simd.maximum(simd.absolute(x), simd.absolute(y)) <= step * (PICTURE - 1) / 2
        inside &= (x >= -centre_x) & (x <= size[0] - 1 - centre_x) & (y >= -centre_y) & (y <= size[1] - 1 - centre_y)
        x, y = _project(to_query, i)
        inside &= (x >= 0) & (x <= planes[0, WIDTH] - 1) & (y >= 0) & (y <= planes[0, HEIGHT] - 1)
        weights = simd.select(inside, simd.load(_WINDOW, i, LANES), 0)
        simd.store(work, _WEIGHTS * _CELLS + i, weights)
        sums = simd.fma(weights, weights, sums)
    cover = simd.total(sums)
    for i in range(0, _CELLS, _WIDE):
        simd.store(work, _WEIGHTS * _CELLS + i, _wide(work, _WEIGHTS, i) * (1 / math.sqrt(cover)))
    return cover


@routine
def _draw_template(pictures: np.ndarray, train: int, step: float, to_train: np.ndarray, work: np.ndarray) -> None:
    warp, part = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3)
    for i in range(0, 2 * _CELLS, LANES):
        simd.store(work, _PADDED * _CELLS + i, simd.splat(np.float32(0), LANES))
    for tap in range(len(_TAPS)):
        _set_scaling(part, 1 / step, (PICTURE - 1) / 2, (PICTURE - 1) / 2)
        _compose(part, to_train, warp)
        _set_scaling(part, 1.0, _TAPS[tap, 0], _TAPS[tap, 1])
        _compose(warp, part, warp)
        for i in range(0, _CELLS, LANES):
            x, y = _project(warp, i)
            values = bilinear(pictures, train * PICTURE * PICTURE, PICTURE, PICTURE, PICTURE, x, y)
            simd.store(work, _PADDED * _CELLS + GRID + i, _row(work, _PADDED, GRID + i) + values)
    for i in range(0, _CELLS, LANES):
        simd.store(work, _TEMPLATE * _CELLS + i, _row(work, _PADDED, GRID + i))


@routine
def _standardise(work: np.ndarray, row: int) -> float:
    """Weight a row, and give it zero mean and unit length. Returns the gain, which is 0 if the row is flat."""
    for i in range(0, _CELLS, _WIDE):
        simd.store(work, row * _CELLS + i, _wide(work, row, i) * _wide(work, _WEIGHTS, i))
    mean = _dot(work, row, _WEIGHTS)
    for i in range(0, _CELLS, _WIDE):
        simd.store(work, row * _CELLS + i, simd.fma(_wide(work, _WEIGHTS, i), -mean, _wide(work, row, i)))
    deviation = math.sqrt(_dot(work, row, row))
    gain = 1 / deviation if deviation > _FLAT else 0.0
    for i in range(0, _CELLS, _WIDE):
        simd.store(work, row * _CELLS + i, _wide(work, row, i) * gain)
    return gain


@routine
def _linearise(work: np.ndarray, gram: np.ndarray) -> bool:
    """Fill in the terms and factor their Gram matrix by Cholesky, inverting the diagonal. False for a flat template."""
    gain = 0.5 * _standardise(work, _TEMPLATE)
    for i in range(0, _CELLS, LANES):
        u, v, weights = simd.load(_U, i, LANES), simd.load(_V, i, LANES), _row(work, _WEIGHTS, i) * gain
        dx = (_row(work, _PADDED, GRID + i + 1) - _row(work, _PADDED, GRID + i - 1)) * weights
        dy = (_row(work, _PADDED, 2 * GRID + i) - _row(work, _PADDED, i)) * weights
        inward = (dx * u + dy * v) * -1
        terms = inward * u, inward * v, dx * u, dx * v, dy * u, dy * v, dx, dy
        for term in range(len(terms)):
            simd.store(work, (_WARP + term) * _CELLS + i, terms[term])
    for i in range(_TERMS):
        for j in range(i + 1):
            gram[i, j] = _dot(work, i, j)
    for j in range(_TERMS):
        gram[j, j] = 1 / math.sqrt(gram[j, j] + _PRIOR[j])
        for i in range(j + 1, _TERMS):
            gram[i, j] *= gram[j, j]
            for k in range(j + 1, i + 1):
                gram[i, k] -= gram[i, j] * gram[k, j]
    return gain > 0


@routine
def _solve(factor: np.ndarray, values: np.ndarray) -> None:
    for i in range(_TERMS):
        values[i] *= factor[i, i]
        for k in range(i + 1, _TERMS):
            values[k] -= factor[k, i] * values[i]
    for i in range(_TERMS - 1, -1, -1):
        values[i] *= factor[i, i]
        for k in range(i):
            values[k] -= factor[i, k] * values[i]


@routine
def _align(
    pixels: np.ndarray, planes: np.ndarray, plane: int, work: np.ndarray, gram: np.ndarray, to_query: np.ndarray
) -> float:
    """Move `to_query` until the query fits the template, and return their correlation."""
    warp, fit = scratch(np.float64, 3, 3), scratch(np.float64, 2, _TERMS)
    start, width, height, stride = (
        planes[plane, START],
        planes[plane, WIDTH],
        planes[plane, HEIGHT],
        planes[plane, STRIDE],
    )
    score = 0.0
    for term in range(_TERMS):
        fit[1, term] = 0  # how far the warp has moved in all
    for iteration in range(_ITERATIONS):
        _set_scaling(warp, 1 / (1 << planes[plane, OCTAVE]), 0.0, 0.0)
        _compose(warp, to_query, warp)
        for i in range(0, _CELLS, LANES):
            x, y = _project(warp, i)
            simd.store(work, _VALUES * _CELLS + i, bilinear(pixels, start, width, height, stride, x, y))
        _standardise(work, _VALUES)
        score = _dot(work, _VALUES, _TEMPLATE)
        if not score > (_HOPELESS if iteration > 1 else 0):
            return 0.0
        for i in range(_TERMS):
            fit[0, i] = _dot(work, _VALUES, i) - _PRIOR[i] * fit[1, i]
        _solve(gram, fit[0])
        _set_scaling(warp, 1.0, 0.0, 0.0)
        moved = 0.0
        for term in range(_WARP, _TERMS):
            row, column, change = _ENTRIES[term - _WARP, 0], _ENTRIES[term - _WARP, 1], fit[0, term] / fit[0, _TEMPLATE]
            warp[row, column] -= change
            fit[1, term] += change
            moved += (change * (1 if column == 2 else GRID / 4)) ** 2
        _compose(to_query, warp, to_query)
        if moved < _SETTLED**2:
            break
    return min(score, 1.0)
