"""The one patch sampler: bilinear, from the plane of the pyramid that is blurred enough not to alias.

A frame is a 2 x 3 matrix that maps (u, v, 1) into the image. The unit circle is the keypoint's circle, so a round
frame's columns are size / 2 long. Beyond the image, the border pixels repeat.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import BASE_SIGMA, LEVELS, PLANES, SOFTNESS, patch_grid
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.patches.pyramid import HEIGHT, OCTAVE, START, STRIDE, WIDTH, ScaleSpace

FLAT_DEVIATION = 0.05  # grey levels added to a patch's deviation, so that a flat patch standardises to zeros
_SMALLEST_BATCH = 48  # fewer are not worth waking a thread for
_LANES = 16  # whatever the processor, so that a patch's mean and deviation round alike
_SHORTS = 2 * _LANES
_RUN = 256  # pixels of a patch that are located, fetched and blended together
BATCH = 128  # patches that a thread samples and describes at a time; they stay in its cache

_grid = lru_cache(maxsize=16)(patch_grid)


def sample_patches(
    pyramid: ScaleSpace, frames: np.ndarray, side: int, window: float, standardise: bool = False
) -> np.ndarray:
    """N x side x side float32 patches, `window` keypoint sizes wide, on the calling thread.

    `side` is a multiple of 4. Values are grey levels from 0 to 255, or standardised to zero mean and unit deviation.
    """
    if side % 4 or side < 4:
        raise ValueError(f"a patch's side must be a multiple of 4, not {side}")
    patches = np.empty((len(frames), side * side), np.float32)
    _sample(*pyramid, np.ascontiguousarray(frames, np.float32), _grid(side, window), standardise, patches)
    return patches.reshape(-1, side, side)


def with_context(frames: np.ndarray, windows: Sequence[float]) -> np.ndarray:
    """Each frame once for each window, grown so that a patch of the first window covers that one."""
    if len(windows) == 1:
        return frames
    with np.errstate(over="ignore"):
        return (frames.reshape(-1, 1, 6) * _growths(tuple(windows))).reshape(-1, 2, 3)


@lru_cache(maxsize=16)
def _growths(windows: tuple[float, ...]) -> np.ndarray:
    return np.array([2 * [window / windows[0], window / windows[0], 1] for window in windows], np.float32)


def describe_patches(
    pyramid: ScaleSpace,
    frames: np.ndarray,
    side: int,
    windows: Sequence[float],
    to_rows: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    batch: int = BATCH,
) -> None:
    """Fill `rows` with `to_rows` of the frames' standardised patches, a batch at a time on all threads."""
    # Equal batches, an even number of them, so that two threads finish together even on a few keypoints.
    pairs = max(math.ceil(len(frames) / (2 * batch)), 1)
    batch = max(math.ceil(len(frames) / (2 * pairs)), min(batch, _SMALLEST_BATCH))

    def fill(start: int) -> None:
        widened = with_context(frames[start : start + batch], windows)
        rows[start : start + batch] = to_rows(sample_patches(pyramid, widened, side, windows[0], True))

    parallel_map(fill, range(0, len(frames), batch))


@helper
def plane_for(planes: np.ndarray, step: float) -> int:
    """The row of `planes` to read when samples lie `step` image pixels apart."""
    level = LEVELS * math.log2(SOFTNESS * step / BASE_SIGMA) + 0.5
    if not level >= 0:
        return 0
    whole = int(min(level, len(planes) // PLANES * LEVELS))
    octave = max(whole - 1, 0) // LEVELS
    return 1 + octave * PLANES + whole - octave * LEVELS


@helper
def longest_stretch(a: float, b: float, c: float, d: float) -> float:
    """The larger singular value of [[a, b], [c, d]]."""
    return 0.5 * (math.sqrt((a + d) ** 2 + (c - b) ** 2) + math.sqrt((a - d) ** 2 + (c + b) ** 2))


@helper
def bilinear(
    pixels: np.ndarray, start: int, width: int, height: int, stride: int, x: simd.Vec, y: simd.Vec
) -> simd.Vec:
    """Values of a uint16 plane. It reads, with no weight, one pixel past a row and one row past the plane."""
    index, across, down = _locate(width, height, stride, x, y)
    upper, lower = simd.gather_words(pixels, start, index), simd.gather_words(pixels, start + stride, index)
    return _blend(upper, lower, across, down)


@helper
def _locate(width: int, height: int, stride: int, x: simd.Vec, y: simd.Vec) -> tuple[simd.Vec, simd.Vec, simd.Vec]:
    """The pixel above and to the left of each point, and how far across and down from it the point is."""
    x, y = simd.minimum(simd.maximum(x, 0), width - 1), simd.minimum(simd.maximum(y, 0), height - 1)
    left, top = simd.floor(x), simd.floor(y)
    return simd.convert(top, np.int32) * stride + simd.convert(left, np.int32), x - left, y - top


@helper
def _blend(upper: simd.Vec, lower: simd.Vec, across: simd.Vec, down: simd.Vec) -> simd.Vec:
    above = _between_halves(upper, across)
    return simd.fma(_between_halves(lower, across) - above, down, above)


@helper
def _between_halves(words: simd.Vec, fraction: simd.Vec) -> simd.Vec:
    first = simd.convert(simd.reinterpret(words & 0xFFFF, np.int32), np.float32)
    second = simd.convert(simd.reinterpret(words >> 16, np.int32), np.float32)
    return simd.fma(second - first, fraction, first)


@kernel
def _sample(
    pixels: np.ndarray, planes: np.ndarray, frames: np.ndarray, grid: np.ndarray, standardise: bool, out: np.ndarray
) -> None:
    count = grid.shape[1]
    indices, fractions, pairs = scratch(np.int32, 1, _RUN), scratch(np.float32, 2, _RUN), scratch(np.uint16, 4, _RUN)
    for n in range(len(frames)):
        a, b, c, d = frames[n, 0, 0], frames[n, 0, 1], frames[n, 1, 0], frames[n, 1, 1]
        plane = plane_for(planes, (grid[0, 1] - grid[0, 0]) * longest_stretch(a, b, c, d))
        start, width, height = planes[plane, START], planes[plane, WIDTH], planes[plane, HEIGHT]
        stride, shrink = planes[plane, STRIDE], 1 / (1 << planes[plane, OCTAVE])
        a, b, c, d = a * shrink, b * shrink, c * shrink, d * shrink
        centre_x, centre_y = frames[n, 0, 2] * shrink, frames[n, 1, 2] * shrink
        sums = simd.splat(np.float32(0), _LANES)
        for first in range(0, count, _RUN):
            length = min(_RUN, count - first)
            for i in range(0, length, _LANES):
                u, v = simd.load(grid, first + i, _LANES), simd.load(grid, count + first + i, _LANES)
                x, y = simd.fma(u, a, simd.fma(v, b, centre_x)), simd.fma(u, c, simd.fma(v, d, centre_y))
                index, across, down = _locate(width, height, stride, x, y)
                simd.store(indices, i, index)
                simd.store(fractions, i, across)
                simd.store(fractions, _RUN + i, down)
            # Through memory, which is quicker than moving each lane out of one vector and into another.
            for i in range(length):
                at = start + indices[0, i]
                simd.store(pairs, 2 * i, simd.load(pixels, at, 2))
                simd.store(pairs, 2 * (_RUN + i), simd.load(pixels, at + stride, 2))
            for i in range(0, length, _LANES):
                upper = simd.reinterpret(simd.load(pairs, 2 * i, _SHORTS), np.uint32)
                lower = simd.reinterpret(simd.load(pairs, 2 * (_RUN + i), _SHORTS), np.uint32)
                across, down = simd.load(fractions, i, _LANES), simd.load(fractions, _RUN + i, _LANES)
                values = _blend(upper, lower, across, down) * (1 / WIDEN)
                simd.store(out, n * count + first + i, values)
                sums += values
        if standardise:
            _standardise(out, n * count, count, _total(sums) / count)


@helper
def _total(lanes: simd.Vec) -> float:
    """In float64, where the order of the sum all but never matters."""
    return simd.total(simd.convert(lanes, np.float64))


@helper
def _standardise(out: np.ndarray, start: int, count: int, mean: float) -> None:
    squares = simd.splat(np.float32(0), _LANES)
    for i in range(start, start + count, _LANES):
        centred = simd.load(out, i, _LANES) - mean
        squares = simd.fma(centred, centred, squares)
    gain = 1 / (math.sqrt(_total(squares) / count) + FLAT_DEVIATION)
    for i in range(start, start + count, _LANES):
        simd.store(out, i, (simd.load(out, i, _LANES) - mean) * gain)
