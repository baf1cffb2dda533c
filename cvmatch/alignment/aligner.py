"""The aligner: inverse compositional Gauss-Newton that moves a square grid over an image until it shows a template.

The image is fitted as a sum of terms: a constant, the template, and the template's change under each entry of the
warp. The first two take up any change of exposure. A warp is a 3 x 3 matrix from the grid's cells, counted from its
centre, to the image, with 1 in its last corner: its last column is where the centre lands.
"""

import math

import numpy as np

from cvmatch.geometry.scale_space import patch_grid
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, routine
from cvmatch.kernels.literals import plain
from cvmatch.kernels.simd import LANES
from cvmatch.patches.pyramid import HEIGHT, OCTAVE, START, STRIDE, WIDTH
from cvmatch.patches.sampler import bilinear, longest_stretch

GRID = 16
CELLS = GRID * GRID
Box = tuple[float, float, float, float]  # left, top, right, bottom
# The step, in cells, that counts as settled; and the correlations to pass at first, and after two steps.
Stop = tuple[float, float, float]

_U, _V = patch_grid(GRID, GRID / 2)
_WINDOW = np.sqrt((1 - (_U / _U.max()) ** 4) * (1 - (_V / _V.max()) ** 4))
_WIDE = 4 * LANES  # four sums in flight
_MIN_COVER = 0.3  # of the grid, inside both images
_FREE = 1e-4  # the stiffness of a term that only the image should decide
_ITERATIONS = 8
_FLAT = 8.0  # deviation in 16-bit levels

# The rows of the work array are the terms, each multiplied by the cells' weights, which have unit length and are
# themselves the constant term. Perspective comes first, so that it can be left out, and the shift last.
# An affine fit has the template's Laplacian in its place, or a softer edge would pass for a magnified one.
_TERMS, _BLUR, _WEIGHTS, _TEMPLATE = 10, 1, 6, 7
# For each entry of the warp: its term, its row and its column.
_MOVES = np.array([[0, 2, 0], [1, 2, 1], [2, 0, 0], [3, 0, 1], [4, 1, 0], [5, 1, 1], [8, 0, 2], [9, 1, 2]])
# After the terms come the image's values and the padded template, which begins one row of the grid into its two.
_VALUES, _PADDED, _WORK_ROWS = _TERMS, _TERMS + 1, _TERMS + 3


def stiffness(perspective: float, across: float, down: float, shift_down: float = _FREE) -> np.ndarray:
    """How firmly the entries of a warp keep their first values. Infinite `perspective` makes the warp affine.

    `across` and `down` are for the linear parts of the warp's first and second row.
    """
    return np.array(
        [
            perspective,
            _FREE if perspective == np.inf else perspective,
            across,
            across,
            down,
            down,
            0,
            0,
            _FREE,
            shift_down,
        ]
    )


@routine
def set_scaling(m: np.ndarray, scale: float, x: float, y: float) -> None:
    m[0, 0], m[0, 1], m[0, 2] = scale, 0, x
    m[1, 0], m[1, 1], m[1, 2] = 0, scale, y
    m[2, 0], m[2, 1], m[2, 2] = 0, 0, 1


@routine
def invert(m: np.ndarray, out: np.ndarray) -> None:
    """Up to scale."""
    for i in range(3):
        for j in range(3):
            i1, i2, j1, j2 = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            out[j, i] = m[i1, j1] * m[i2, j2] - m[i1, j2] * m[i2, j1]


@routine
def compose(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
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
def project(m: np.ndarray, i: int) -> tuple[simd.Vec, simd.Vec]:
    """Where a warp puts the cells from `i` on."""
    u, v = simd.load(_U, i, LANES), simd.load(_V, i, LANES)
    scale = 1 / simd.fma(u, m[2, 0], simd.fma(v, m[2, 1], m[2, 2]))
    x, y = simd.fma(u, m[0, 0], simd.fma(v, m[0, 1], m[0, 2])), simd.fma(u, m[1, 0], simd.fma(v, m[1, 1], m[1, 2]))
    return x * scale, y * scale


@helper
def scale_of(warp: np.ndarray) -> float:
    """How much an affine warp magnifies; NaN for a mirror image."""
    return np.sqrt(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0])


@helper
def stretch_of(warp: np.ndarray) -> float:
    """How much more than its scale an affine warp magnifies in one direction."""
    return longest_stretch(warp[0, 0], warp[0, 1], warp[1, 0], warp[1, 1]) / scale_of(warp)


@helper
def box_of(planes: np.ndarray) -> Box:
    return 0.0, 0.0, planes[0, WIDTH] - 1.0, planes[0, HEIGHT] - 1.0


@routine
def sample(pixels: np.ndarray, planes: np.ndarray, plane: int, warp: np.ndarray, out: np.ndarray, row: int) -> None:
    """Fill a row of `out` with a pyramid's plane under the grid."""
    start, stride = planes[plane, START], planes[plane, STRIDE]
    width, height = planes[plane, WIDTH], planes[plane, HEIGHT]
    shrunk = scratch(np.float64, 3, 3)
    for i in range(3):
        for j in range(3):
            shrunk[i, j] = warp[i, j] * (1 << planes[plane, OCTAVE] if i == 2 else 1)
    for i in range(0, CELLS, LANES):
        x, y = project(shrunk, i)
        simd.store(out, row * CELLS + i, bilinear(pixels, start, width, height, stride, x, y))


@routine
def align(
    templates: np.ndarray,
    row: int,
    origin: np.ndarray,
    box: Box,
    pixels: np.ndarray,
    planes: np.ndarray,
    plane: int,
    warp: np.ndarray,
    prior: np.ndarray,
    stop: Stop,
) -> tuple[float, float, float]:
    """Move `warp` until a pyramid's plane shows `templates[row]` under it.

    Only cells that the warp `origin` puts inside `box` hold the template. `prior` comes from `stiffness`. Returns the
    correlation, which is 0 on failure; the expected distance of the centre from the truth, in cells, if the misfit
    were white noise; and how far from the centre the misfit lies on average, in cells.
    """
    work, factor = scratch(np.float32, _WORK_ROWS, CELLS), scratch(np.float64, _TERMS, _TERMS)
    first = _BLUR if prior[0] == np.inf else 0
    cover = _weigh(origin, box, warp, box_of(planes), work)
    if not cover > _MIN_COVER * CELLS / 2 or not _linearise(templates, row, first == _BLUR, work):
        return 0.0, np.inf, 0.0
    score, unexplained = _descend(pixels, planes, plane, work, factor, prior, first, stop, warp)
    if score == 0:
        return 0.0, np.inf, 0.0
    # The factor's last two rows hold what is known of the shift once the other terms have taken their share.
    xx, xy, yy = factor[_TERMS - 2, _TERMS - 2], factor[_TERMS - 1, _TERMS - 2], factor[_TERMS - 1, _TERMS - 1]
    variance = (unexplained if first else 1 - score**2) / cover * (xx**2 + (1 + (xy * xx) ** 2) * yy**2)
    return score, math.sqrt(variance) / score, _lean(work)


@helper
def _row(work: np.ndarray, row: int, i: int) -> simd.Vec:
    return simd.load(work, row * CELLS + i, LANES)


@helper
def _wide(work: np.ndarray, row: int, i: int) -> simd.Vec:
    return simd.load(work, row * CELLS + i, _WIDE)


@helper
def _dot(work: np.ndarray, first: int, second: int) -> float:
    sums = simd.splat(np.float32(0), _WIDE)
    for i in range(0, CELLS, _WIDE):
        sums = simd.fma(_wide(work, first, i), _wide(work, second, i), sums)
    return simd.total(sums)


@helper
def _inside(warp: np.ndarray, box: Box, i: int) -> simd.Vec:
    x, y = project(warp, i)
    return (x >= box[0]) & (y >= box[1]) & (x <= box[2]) & (y <= box[3])


@routine
def _weigh(origin: np.ndarray, origin_box: Box, warp: np.ndarray, box: Box, work: np.ndarray) -> float:
    """Give no weight to cells outside either image, and return the weight that is left."""
    sums = simd.splat(np.float32(0), LANES)
    for i in range(0, CELLS, LANES):
        weights = simd.select(_inside(origin, origin_box, i) & _inside(warp, box, i), simd.load(_WINDOW, i, LANES), 0)
        simd.store(work, _WEIGHTS * CELLS + i, weights)
        sums = simd.fma(weights, weights, sums)
    cover = simd.total(sums)
    for i in range(0, CELLS, _WIDE):
        simd.store(work, _WEIGHTS * CELLS + i, _wide(work, _WEIGHTS, i) * (1 / math.sqrt(cover)))
    return cover


@routine
def _standardise(work: np.ndarray, row: int) -> float:
    """Weight a row, and give it zero mean and unit length. Returns the gain, which is 0 if the row is flat."""
    for i in range(0, CELLS, _WIDE):
        simd.store(work, row * CELLS + i, _wide(work, row, i) * _wide(work, _WEIGHTS, i))
    mean = _dot(work, row, _WEIGHTS)
    for i in range(0, CELLS, _WIDE):
        simd.store(work, row * CELLS + i, simd.fma(_wide(work, _WEIGHTS, i), -mean, _wide(work, row, i)))
    deviation = math.sqrt(_dot(work, row, row))
    gain = 1 / deviation if deviation > _FLAT else 0.0
    for i in range(0, CELLS, _WIDE):
        simd.store(work, row * CELLS + i, _wide(work, row, i) * gain)
    return gain


@routine
def _linearise(templates: np.ndarray, row: int, affine: bool, work: np.ndarray) -> bool:
    """Fill in the terms. False for a flat template."""
    for i in range(0, GRID, LANES):
        simd.store(work, _PADDED * CELLS + i, simd.splat(np.float32(0), LANES))
        simd.store(work, (_PADDED + 1) * CELLS + GRID + i, simd.splat(np.float32(0), LANES))
    for i in range(0, CELLS, LANES):
        simd.store(work, _PADDED * CELLS + GRID + i, _row(templates, row, i))
        simd.store(work, _TEMPLATE * CELLS + i, _row(templates, row, i))
    gain = 0.5 * _standardise(work, _TEMPLATE)
    for i in range(0, CELLS, LANES):
        u, v, weights = simd.load(_U, i, LANES), simd.load(_V, i, LANES), _row(work, _WEIGHTS, i) * gain
        left, right = _row(work, _PADDED, GRID + i - 1), _row(work, _PADDED, GRID + i + 1)
        above, below = _row(work, _PADDED, i), _row(work, _PADDED, 2 * GRID + i)
        dx, dy = (right - left) * weights, (below - above) * weights
        inward, blur = (dx * u + dy * v) * -1, (left + right + above + below - _row(templates, row, i) * 4) * weights
        terms = inward * u, blur if affine else inward * v, dx * u, dx * v, dy * u, dy * v, dx, dy
        for move in range(len(terms)):
            simd.store(work, _MOVES[move, 0] * CELLS + i, terms[move])
    return gain > 0


@routine
def _factorise(work: np.ndarray, prior: np.ndarray, first: int, factor: np.ndarray) -> None:
    """The Cholesky factor of the Gram matrix of the terms from `first` on, with its diagonal inverted."""
    for i in range(first, _TERMS):
        for j in range(first, i + 1):
            factor[i, j] = _dot(work, i, j)
    for j in range(first, _TERMS):
        factor[j, j] = 1 / math.sqrt(factor[j, j] + prior[j])
        for i in range(j + 1, _TERMS):
            factor[i, j] *= factor[j, j]
            for k in range(j + 1, i + 1):
                factor[i, k] -= factor[i, j] * factor[k, j]


@routine
def _solve(factor: np.ndarray, first: int, values: np.ndarray) -> None:
    for i in range(first, _TERMS):
        values[i] *= factor[i, i]
        for k in range(i + 1, _TERMS):
            values[k] -= factor[k, i] * values[i]
    for i in range(_TERMS - 1, first - 1, -1):
        values[i] *= factor[i, i]
        for k in range(first, i):
            values[k] -= factor[i, k] * values[i]


@routine
def _descend(
    pixels: np.ndarray,
    planes: np.ndarray,
    plane: int,
    work: np.ndarray,
    factor: np.ndarray,
    prior: np.ndarray,
    first: int,
    stop: Stop,
    warp: np.ndarray,
) -> tuple[float, float]:
    """Move `warp` until the image fits the template. Returns their correlation, and the share that no term explains."""
    step, fit = scratch(np.float64, 3, 3), scratch(np.float64, 3, _TERMS)
    score = 0.0
    for term in range(_TERMS):
        fit[1, term] = 0  # how far the warp has moved in all
    for iteration in range(_ITERATIONS):
        sample(pixels, planes, plane, warp, work, plain(_VALUES))
        _standardise(work, _VALUES)
        score = _dot(work, _VALUES, _TEMPLATE)
        if not score > (stop[2] if iteration > 1 else stop[1]):
            return 0.0, 1.0
        if iteration == 0:
            _factorise(work, prior, first, factor)
        for term in range(first, _TERMS):
            fit[2, term] = _dot(work, _VALUES, term)
            fit[0, term] = fit[2, term] - prior[term] * fit[1, term]
        _solve(factor, first, fit[0])
        set_scaling(step, 1.0, 0.0, 0.0)
        moved = 0.0
        for move in range(_BLUR + 1 if first else 0, len(_MOVES)):
            term, row, column = _MOVES[move, 0], _MOVES[move, 1], _MOVES[move, 2]
            change = fit[0, term] / fit[0, _TEMPLATE]
            step[row, column] -= change
            fit[1, term] += change
            moved += (change * (1 if column == 2 else GRID / 4)) ** 2
        compose(warp, step, warp)
        if moved < stop[0] ** 2:
            break
    unexplained = 1.0
    for term in range(first, _TERMS):
        unexplained -= fit[0, term] * fit[2, term]
    return min(score, 1.0), max(unexplained, 0.0)


@routine
def _lean(work: np.ndarray) -> float:
    """The distance from the centre to the centroid of the squared misfit: something that covers one side shifts it."""
    total = across = down = simd.splat(np.float32(0), LANES)
    for i in range(0, CELLS, LANES):
        misfit = _row(work, _VALUES, i) - _row(work, _TEMPLATE, i)
        squared = misfit * misfit
        total += squared
        across, down = (
            simd.fma(squared, simd.load(_U, i, LANES), across),
            simd.fma(squared, simd.load(_V, i, LANES), down),
        )
    return math.sqrt(simd.total(across) ** 2 + simd.total(down) ** 2) / (simd.total(total) + 1e-9)
