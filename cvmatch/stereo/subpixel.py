"""Fractions of a level, which turn the labels' staircases into slopes."""

from functools import partial

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.stereo.energy import Energy, reward_of

_OFFSETS = np.array([(dx, dy) for dy in range(3) for dx in range(-2, 3) if (dy, dx) > (0, 0)])  # half of 5 x 5
_PASSES = ((1, 0.75), (2, 0.5), (4, 0.5), (8, 0.5))  # a window's stride; how many levels a pair may be out of line
_LANES = simd.LANES
_BORDER = 16  # the reach of the widest window


def refine(energy: Energy, labels: np.ndarray, hidden: np.ndarray, view: int) -> np.ndarray:
    """One view's labels as float32, NaN where hidden: the peaks of the rewards, averaged along each surface in ever
    wider windows."""
    height, _, width = labels.shape
    refined, spare = np.full((2, height + 2 * _BORDER, width + 2 * _BORDER + _LANES), np.nan, np.float32)
    parallel_ranges(partial(_fit_peaks, energy, labels, hidden, view, refined), height, 32)
    for stride, tolerance in _PASSES:
        parallel_ranges(partial(_average, refined, stride, tolerance, spare), height, 64)
        refined, spare = spare, refined
    return refined[_BORDER:, _BORDER:][:height, :width]


@kernel
def _fit_peaks(
    energy: Energy, labels: np.ndarray, hidden: np.ndarray, view: int, peaks: np.ndarray, top: int, bottom: int
) -> None:
    """The costs are sums of absolute differences, so a reward's peak is a gable, not a parabola."""
    energy, labels, hidden, peaks = borrowed((energy, labels, hidden, peaks))
    levels, width = energy.rewards.shape[1:]
    for y in range(top, bottom):
        row = peaks[y + _BORDER, _BORDER:]
        for x in range(width):
            label, shift = np.int64(labels[y, view, x]), 0.0
            if 0 < label < levels - 1:
                below, above = reward_of(energy, y, view, x, label - 1), reward_of(energy, y, view, x, label + 1)
                shift = (above - below) / max(2 * (reward_of(energy, y, view, x, label) - min(below, above)), 1)
            row[x] = np.nan if hidden[y, view, x] else label + min(max(shift, -0.5), 0.5)


@kernel
def _average(values: np.ndarray, stride: int, tolerance: float, averages: np.ndarray, top: int, bottom: int) -> None:
    """Over the pairs of opposite neighbours that lie in line with the centre, so a plane of any slope is kept."""
    values, averages = borrowed((values, averages))
    pitch = values.shape[1]
    for y in range(top + _BORDER, bottom + _BORDER):
        for at in range(y * pitch + _BORDER, (y + 1) * pitch - _BORDER - _LANES, _LANES):
            centre = simd.load(values, at, _LANES)
            total, count = simd.splat(np.float32(0), _LANES), simd.splat(np.float32(0.5), _LANES)  # half a pair
            for pair in range(len(_OFFSETS)):
                step = (_OFFSETS[pair, 1] * pitch + _OFFSETS[pair, 0]) * stride
                bend = (simd.load(values, at + step, _LANES) + simd.load(values, at - step, _LANES)) * 0.5 - centre
                in_line = simd.absolute(bend) <= tolerance
                total, count = simd.select(in_line, total + bend, total), simd.select(in_line, count + 1, count)
            simd.store(averages, at, centre + total / count)
