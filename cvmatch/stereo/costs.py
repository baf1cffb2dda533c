"""How unlike each left pixel is to each right pixel of its row. Both views are treated alike.

Rows here are padded as a `Pair`'s are, and pass through the stages one at a time, so that they stay in the cache.
"""

import numpy as np

from cvmatch.kernels import octets, simd
from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.octets import BYTES
from cvmatch.kernels.threads import getNumThreads, parallel_ranges
from cvmatch.stereo.energy import overlap
from cvmatch.stereo.memory import aligned_bytes
from cvmatch.stereo.pair import MARGIN, Pair

UNSEEN = 255  # the cost of looking outside the other view; real costs are lower
_WORDS, _FLOATS = BYTES // 2, simd.LANES
_UNLIKE = 40  # the contrast from which a neighbour does not count in an average

# A cost is a sum of capped differences of features: three colours at half their contrast, then the differences of grey
# below. Those are the gradient, and a census whose signs fade in over a grey level, so that noise does not flip them.
_CENSUS = [(dx, dy, 0, 0, 6, 6) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]
_DIFFERENCES = np.array([(1, 0, -1, 0, 14, 120), (0, 1, 0, -1, 3, 120), *_CENSUS])  # two neighbours, a gain, a limit
_CAPS = np.array([16] * 3 + [32, 10] + [12] * len(_CENSUS), np.uint8)
_FEATURES = len(_CAPS)


def fill_costs(pair: Pair, min_disparity: int, block_size: int, costs: np.ndarray) -> None:
    """`costs` is uint8, height x label x width of the left view."""
    (height, levels, _), pitch = costs.shape, pair.colours.shape[3]

    def fill(top: int, bottom: int) -> None:
        features, line = aligned_bytes(2, _FEATURES, pitch), aligned_bytes(pitch)
        support, recent = (
            aligned_bytes(2, block_size, 2 * pitch).view(np.uint16),
            aligned_bytes(levels, block_size, pitch),
        )
        _fill(pair, min_disparity, features, line, support, recent, costs, top, bottom)

    parallel_ranges(fill, height, max(-(-height // getNumThreads()), 4 * block_size))  # each repeats a margin of rows


@kernel
def _fill(
    pair: Pair,
    min_disparity: int,
    features: np.ndarray,
    line: np.ndarray,
    support: np.ndarray,
    recent: np.ndarray,
    costs: np.ndarray,
    top: int,
    bottom: int,
) -> None:
    """`recent` holds the last rows' averages along themselves, with row y at y % taps."""
    pair, features, line, support, recent, costs = borrowed((pair, features, line, support, recent, costs))
    (height, levels, width), (_, taps, pitch) = costs.shape, support.shape
    radius = taps // 2
    for y in range(top - radius, bottom + radius):
        if 0 <= y < height:
            _describe(pair, y, features)
            _weigh_neighbours(pair, y, False, support)
            for label in range(levels):
                disparity, to = min_disparity + label, (label * taps + y % taps) * pitch
                _compare(features, width, disparity, line)
                _average(line, -radius, 1, support, width, disparity, recent, to)
        if y - radius >= top:
            _weigh_neighbours(pair, y - radius, True, support)
            for label in range(levels):
                _average(recent, label * taps * pitch, pitch, support, width, min_disparity + label, line, 0)
                _keep(line[MARGIN:], min_disparity + label, costs[y - radius, label])


@helper
def _keep(line: np.ndarray, disparity: int, costs: np.ndarray) -> None:
    width = len(costs)
    if width < BYTES:
        for x in range(width):
            costs[x] = line[x]
    else:
        for x in range(0, width, BYTES):
            simd.store(costs, min(x, width - BYTES), simd.load(line, min(x, width - BYTES), BYTES))
    start, stop = overlap(width, disparity)
    costs[:start], costs[stop:] = UNSEEN, UNSEEN


@helper
def _registers(width: int, disparity: int) -> range:
    """Where those start that cover the pixels which see into the right view."""
    start, stop = overlap(width, disparity)
    return range(MARGIN + start // BYTES * BYTES, MARGIN + stop if stop > start else 0, BYTES)


@routine
def _describe(pair: Pair, y: int, features: np.ndarray) -> None:
    _, rows, pitch = pair.greys.shape
    for view in range(2):
        for channel in range(3):
            colour, feature = pair.colours[view, channel, y], features[view, channel]
            for x in range(pitch):
                feature[x] = colour[x] >> 1
        centre = (view * rows + y + 1) * pitch
        for plane in range(3, _FEATURES):
            dx, dy, other_dx, other_dy, gain, limit = _DIFFERENCES[plane - 3]
            one, other = centre + dy * pitch + dx, centre + other_dy * pitch + other_dx
            for x in range(MARGIN, MARGIN + pair.width, _FLOATS):
                change = (simd.load(pair.greys, one + x, _FLOATS) - simd.load(pair.greys, other + x, _FLOATS)) * gain
                level = simd.convert(simd.minimum(simd.maximum(change, -limit), limit) + 128.5, np.int32)
                simd.store(features, (view * _FEATURES + plane) * pitch + x, simd.convert(level, np.uint8))


@routine
def _compare(features: np.ndarray, width: int, disparity: int, costs: np.ndarray) -> None:
    pitch = features.shape[2]
    for x in _registers(width, disparity):
        total = simd.splat(np.uint8(0), BYTES)
        for plane in range(_FEATURES):
            left = simd.load(features, plane * pitch + x, BYTES)
            right = simd.load(features, (_FEATURES + plane) * pitch + x - disparity, BYTES)
            total += simd.minimum(octets.distance(left, right), _CAPS[plane])
        simd.store(costs, x, total)


@routine
def _weigh_neighbours(pair: Pair, y: int, vertical: bool, support: np.ndarray) -> None:
    """By their likeness to the centre. A window's weights add up to at most 256, so its sums fit in 16 bits."""
    colours, taps = pair.colours, support.shape[1]
    _, _, height, pitch = colours.shape
    for view in range(2):
        for distance in range(-(taps // 2), taps // 2 + 1):
            dx, other_y = (0, y + distance) if vertical else (distance, y)
            tap = other_y % taps if vertical else distance + taps // 2
            weights = support[view, tap]
            if not 0 <= other_y < height:
                weights[:] = 0
                continue
            for x in range(MARGIN, MARGIN + pair.width, _WORDS):
                contrast = simd.splat(np.uint8(0), _WORDS)
                for plane in range(3 * view, 3 * view + 3):
                    own = simd.load(colours, (plane * height + y) * pitch + x, _WORDS)
                    other = simd.load(colours, (plane * height + other_y) * pitch + x + dx, _WORDS)
                    contrast = simd.maximum(contrast, octets.distance(own, other))
                likeness = simd.convert(octets.subtract(_UNLIKE, contrast), np.uint16) * (255 // _UNLIKE)
                simd.store(weights, x, (((likeness * likeness) >> 8) * (256 // taps) + 128) >> 8)
            weights[: MARGIN + max(-dx, 0)], weights[MARGIN + pair.width - max(dx, 0) :] = 0, 0


@routine
def _average(
    costs: np.ndarray,
    first: int,
    stride: int,
    support: np.ndarray,
    width: int,
    disparity: int,
    averages: np.ndarray,
    to: int,
) -> None:
    """Along a line, over the neighbours that resemble the centre in both views (Yoon and Kweon, 2006)."""
    _, taps, pitch = support.shape
    for x in _registers(width, disparity):
        total = norm = simd.splat(np.uint16(0), BYTES)
        for tap in range(taps):
            left = simd.load(support, tap * pitch + x, BYTES)
            weight = simd.minimum(left, simd.load(support, (taps + tap) * pitch + x - disparity, BYTES))
            total += weight * simd.convert(simd.load(costs, first + tap * stride + x, BYTES), np.uint16)
            norm += weight
        mean = simd.convert(total, np.float32) / simd.convert(simd.maximum(norm, 1), np.float32) + 0.5
        simd.store(averages, to + x, simd.convert(simd.convert(mean, np.int32), np.uint8))
