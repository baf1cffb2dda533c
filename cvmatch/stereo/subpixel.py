"""Fractions of a level, which turn the labels' staircases into slopes."""

from functools import partial

import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.stereo.energy import Energy, reward_of

_OFFSETS = np.array([(dx, dy) for dy in range(3) for dx in range(-2, 3) if (dy, dx) > (0, 0)])  # half of 5 x 5
_PASSES = ((1, 0.75), (2, 0.5), (4, 0.5), (8, 0.5))  # a window's stride; how many levels a pair may be out of line


def refine(energy: Energy, labels: np.ndarray, occluded: np.ndarray) -> np.ndarray:
    """float32 labels: the peaks of the rewards, averaged along each surface in ever wider windows."""
    refined, spare, visible = np.empty(labels.shape, np.float32), np.empty(labels.shape, np.float32), ~occluded
    parallel_ranges(partial(_fit_peaks, energy, labels, refined), len(labels), 16)
    for stride, tolerance in _PASSES:
        parallel_ranges(partial(_average, refined, visible, stride, tolerance, spare), len(labels), 16)
        refined, spare = spare, refined
    return refined


@kernel
def _fit_peaks(energy: Energy, labels: np.ndarray, peaks: np.ndarray, top: int, bottom: int) -> None:
    """The costs are sums of absolute differences, so a reward's peak is a gable, not a parabola."""
    energy = borrowed(energy)
    levels, width = energy.rewards.shape[1:]
    for y in range(top, bottom):
        for view in range(2):
            for x in range(width):
                label, shift = np.int64(labels[y, view, x]), 0.0
                if 0 < label < levels - 1:
                    below, above = reward_of(energy, y, view, x, label - 1), reward_of(energy, y, view, x, label + 1)
                    shift = (above - below) / max(2 * (reward_of(energy, y, view, x, label) - min(below, above)), 1)
                peaks[y, view, x] = label + min(max(shift, -0.5), 0.5)


@kernel
def _average(
    values: np.ndarray, visible: np.ndarray, stride: int, tolerance: float, averages: np.ndarray, top: int, bottom: int
) -> None:
    """Over the pairs of opposite neighbours that lie in line with the centre, so a plane of any slope is kept."""
    values, visible = borrowed((values, visible))
    height, _, width = values.shape
    sums, counts = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(top, bottom):
        for view in range(2):
            sums[:], counts[:] = 0, 0.5  # the centre is half a pair
            for across, down in _OFFSETS:
                dx, dy = across * stride, down * stride
                if not dy <= y < height - dy:
                    continue
                margin = abs(dx)
                centres, summed, counted = values[y, view, margin:], sums[margin:], counts[margin:]
                ahead, behind = values[y + dy, view, margin + dx :], values[y - dy, view, margin - dx :]
                ahead_seen, behind_seen = visible[y + dy, view, margin + dx :], visible[y - dy, view, margin - dx :]
                for x in range(width - 2 * margin):
                    bend = (ahead[x] + behind[x]) * np.float32(0.5) - centres[x]
                    weight = np.float32((abs(bend) <= np.float32(tolerance)) & ahead_seen[x] & behind_seen[x])
                    summed[x] += weight * bend
                    counted[x] += weight
            for x in range(width):
                averages[y, view, x] = values[y, view, x] + sums[x] / counts[x]
