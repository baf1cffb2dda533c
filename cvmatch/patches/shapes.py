"""The shape of the image around each peak, as the numbers that the detector's network reads.

They are relative to the peak's contrast, signed by its polarity and turned to the direction of the gradient, so they
stay the same when the image is dimmed, negated or turned.
"""

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import LEVELS, PLANES, SIGMAS
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import LANES
from cvmatch.patches import scan as found
from cvmatch.patches.jets import ORDERS, TAPS, derivatives, weigh
from cvmatch.patches.pyramid import HEIGHT, START, STRIDE, WIDTH

# What the network's outputs are applied to: the quadratic's vertex in pixels of the image, the size that its plane
# stands for, the contrast, and two steps in pixels of the image: down the gradient, and the peak's drift with scale.
ANCHORS = 9
X, Y, OCTAVE, SIZE, CONTRAST, SLOPE_X, SLOPE_Y, DRIFT_X, DRIFT_Y = range(ANCHORS)
_JETS = np.array([1, -1, PLANES + 1])  # the planes that are read, in rows of the pyramid from the peak's own
_PEAK_INPUTS, _JET_INPUTS = 11, 10
FINER, COARSER = 3, 4  # the inputs that are the responses in the planes on either side, over the peak's own
INPUTS = _PEAK_INPUTS + len(_JETS) * _JET_INPUTS
DEPTH = ANCHORS + INPUTS
_COARSEST = 2  # larger peaks are ranked as if of this octave; photographs have too few of them to learn from
_WEIGHTS = ORDERS * TAPS


@helper
def field(blocks: np.ndarray, block: int, index: int) -> simd.Vec:
    return simd.load(blocks, (block * blocks.shape[1] + index) * LANES, LANES)


@helper
def _put(out: np.ndarray, block: int, first: int, values: tuple[simd.Vec, ...]) -> None:
    for k in range(len(values)):
        simd.store(out, (block * DEPTH + first + k) * LANES, values[k])


@helper
def clamp(values: simd.Vec, limit: float) -> simd.Vec:
    return simd.minimum(simd.maximum(values, -limit), limit)


@helper
def _times(a: tuple[simd.Vec, simd.Vec], b: tuple[simd.Vec, simd.Vec]) -> tuple[simd.Vec, simd.Vec]:
    """The product of complex numbers."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@helper
def _of_planes(planes: np.ndarray, rows: simd.Vec, column: int) -> simd.Vec:
    return simd.reinterpret(simd.gather_words(planes, column, rows * planes.shape[1]), np.int32)


@kernel
def measure(pixels: np.ndarray, planes: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Blocks x DEPTH x LANES: the anchors and then the inputs of each block of peaks."""
    out = np.empty((len(peaks), DEPTH, LANES), np.float32)
    across, down = scratch(np.float32, _WEIGHTS, LANES), scratch(np.float32, _WEIGHTS, LANES)
    one = simd.splat(np.float32(1), LANES)
    for block in range(len(peaks)):
        octave, plane = field(peaks, block, found.OCTAVE), field(peaks, block, found.PLANE)
        centre = field(peaks, block, found.CENTRE)
        unit = one / centre
        dx, dy = field(peaks, block, found.DX) * unit * 0.5, field(peaks, block, found.DY) * unit * 0.5
        xx, yy = field(peaks, block, found.XX) * unit - 1e-6, field(peaks, block, found.YY) * unit - 1e-6
        # On a ridge the samples may fit a saddle. Limiting the cross term keeps a summit.
        most = simd.sqrt(xx * yy) * 0.9
        xy = simd.minimum(simd.maximum(field(peaks, block, found.XY) * unit * 0.25, most * -1), most)
        inverse = one / (xx * yy - xy * xy)
        x, y = clamp((xy * dy - yy * dx) * inverse, 1), clamp((xy * dx - xx * dy) * inverse, 1)
        contrast = simd.sqrt(centre * ((dx * x + dy * y) * 0.5 + 1))
        dx, dy = field(peaks, block, found.DRIFT_X) * unit * 0.25, field(peaks, block, found.DRIFT_Y) * unit * 0.25
        drift = (xy * dy - yy * dx) * inverse, (xy * dx - xx * dy) * inverse
        sigma = simd.select(plane > 1, one * SIGMAS[2], SIGMAS[1])
        damping = one / simd.sqrt((drift[0] * drift[0] + drift[1] * drift[1]) / (sigma * sigma) + 1)
        drift = drift[0] * damping, drift[1] * damping
        x, y = x + field(peaks, block, found.COLUMN), y + field(peaks, block, found.ROW)
        pixel = simd.convert(simd.convert(one, np.int32) << simd.convert(octave, np.int32), np.float32)
        _put(out, block, X, (x * pixel, y * pixel, octave, sigma * pixel * 2, contrast))
        _put(out, block, DRIFT_X, (drift[0] * pixel, drift[1] * pixel))

        own = simd.convert(octave * PLANES + plane + 1, np.int32)
        offset = stride = height = own
        polarity, turn = one, (one, one)
        for jet in range(len(_JETS)):
            rows = own + _JETS[jet]
            if jet == 0 or _JETS[jet] > 1:
                shrink, stride = 0.5 if jet else 1.0, _of_planes(planes, rows, STRIDE)
                offset = weigh(x * shrink, simd.convert(_of_planes(planes, rows, WIDTH), np.float32), across)
                height = _of_planes(planes, rows, HEIGHT)
                offset += weigh(y * shrink, simd.convert(height, np.float32), down) * stride
            jx, jy, jxx, jxy, jyy, jxxx, jxxy, jxyy, jyyy = derivatives(
                pixels, _of_planes(planes, rows, START) + offset, stride, height, across, down
            )
            width = sigma * (2 ** (-1 / LEVELS) if _JETS[jet] < 0 else 2 ** (1 / LEVELS))
            if jet == 0:
                polarity = simd.select(jxx + jyy > 0, one, -1)
                length = simd.sqrt(jx * jx + jy * jy)
                turn = (
                    simd.select(length > 0, jx * polarity / length, 1),
                    simd.select(length > 0, jy * polarity / length * -1, 0),
                )
                # It fades on a symmetric pattern, whose centre must not move.
                step = polarity * sigma * pixel / (length + contrast * (0.05 * WIDEN) / width)
                _put(out, block, SLOPE_X, (jx * step, jy * step))
            first = polarity * width * (2 / WIDEN) / contrast
            second = first * width
            third = second * width
            twice = _times(turn, turn)
            gradient = _times((jx * first, jy * first), turn)
            saddle = _times(((jxx - jyy) * second, jxy * second * 2), twice)
            skew = _times(((jxxx + jxyy) * third, (jxxy + jyyy) * third), turn)
            trefoil = _times(((jxxx - jxyy * 3) * third * 0.5, (jxxy * 3 - jyyy) * third * 0.5), _times(twice, turn))
            harmonics = (*gradient, (jxx + jyy) * second, *saddle, *skew, *trefoil)
            energy = one
            for k in range(_JET_INPUTS - 1):
                energy = simd.fma(harmonics[k] * 0.125, harmonics[k], energy)
            squash, start = one / simd.sqrt(energy), ANCHORS + _PEAK_INPUTS + jet * _JET_INPUTS
            for k in range(_JET_INPUTS - 1):
                _put(out, block, start + k, (harmonics[k] * squash,))
            _put(out, block, start + _JET_INPUTS - 1, (squash,))

        area = sigma * sigma
        finer, coarser = field(peaks, block, found.FINER) * unit, field(peaks, block, found.COARSER) * unit
        _put(out, block, ANCHORS, (plane - 1, simd.minimum(octave, 1), simd.minimum(octave, _COARSEST), finer, coarser))
        _put(out, block, ANCHORS + 5, ((xx + yy) * area, area / simd.sqrt(inverse)))
        _put(out, block, ANCHORS + 7, _times(((xx - yy) * area, xy * area * 2), _times(turn, turn)))
        _put(out, block, ANCHORS + 9, _times((drift[0] / sigma, drift[1] / sigma), turn))
    return out
