"""The energy that every solver minimises (Kolmogorov and Zabih, 2002).

Each pixel of both views has a label k, for the disparity `min_disparity + k`. With that label it sees one pixel of
the other view. It pays the reward of its best label, less the reward that it earns; neighbours pay their edge's weight
for each level between them, up to MAX_STEPS. So no term is negative.

Without occlusions a pixel always earns its label's reward. With them, it does so only if the pixel that it sees has the
same label, and that pixel may not have a smaller one: it would be looking through a nearer point.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_ranges

BOTH = LEFT, RIGHT = 0, 1  # views
ACROSS, DOWN = 0, 1  # the edges from a pixel to its next neighbours
MAX_STEPS = 6  # with 1, as published, a slope is cheapest as a few tall steps
Progress = Callable[[float], object]  # hears the part of some work that is done


class Energy(NamedTuple):
    """Labels for it are int16, height x view x width."""

    rewards: np.ndarray  # uint8, height x label x width of the left view; 0 where the pixel sees nothing
    weights: np.ndarray  # uint16, height x view x edge x width; 0 where there is no neighbour
    min_disparity: int
    occlusions: bool


class Step(NamedTuple):
    """What a solver yields after each iteration."""

    labels: np.ndarray
    value: float
    bound: float | None = None


@helper
def overlap(width: int, disparity: int) -> tuple[int, int]:
    """The columns of the left view that see into the right view at this disparity."""
    return min(max(disparity, 0), width), max(min(width + disparity, width), 0)


@helper
def steps(label: Any, other: Any) -> Any:
    """How many times neighbours pay their weight: a metric, as expansion moves need."""
    difference = np.int16(label - other)
    return np.int32(min(max(difference, np.int16(-difference)), np.int16(MAX_STEPS)))


@helper
def seen_column(view: int, x: int, disparity: int) -> int:
    return x - disparity if view == LEFT else x + disparity


@helper
def reward_of(energy: Energy, y: int, view: int, x: int, label: Any) -> Any:
    column = x + view * (energy.min_disparity + label)
    return np.int64(energy.rewards[y, label, column]) if 0 <= column < energy.rewards.shape[2] else 0


def favourites(energy: Energy) -> tuple[np.ndarray, int]:
    """Each pixel's best label, and the sum of their rewards: the constant that keeps the energy from being negative."""
    height, _, width = energy.rewards.shape
    labels = np.zeros((height, 2, width), np.int16)
    return labels, sum(parallel_ranges(lambda top, bottom: _favourites(energy, labels, top, bottom), height, 8))


def relative_value(energy: Energy, labels: np.ndarray) -> float:
    """The energy without the constant of `favourites`; infinite if visibility is violated."""
    return math.fsum(parallel_ranges(lambda top, bottom: _value(energy, labels, top, bottom), len(labels), 16))


def unmatched(labels: np.ndarray, min_disparity: int, tolerance: int = 0) -> np.ndarray:
    """The pixels that see nothing, or see a label more than `tolerance` from their own."""
    marks = np.empty(labels.shape, bool)
    parallel_ranges(partial(_unmatched, labels, min_disparity, tolerance, marks), len(labels), 32)
    return marks


@kernel
def _unmatched(
    labels: np.ndarray, min_disparity: int, tolerance: int, marks: np.ndarray, top: int, bottom: int
) -> None:
    labels, marks = borrowed((labels, marks))
    width = labels.shape[2]
    for y in range(top, bottom):
        for view in range(2):
            own, others, marked = labels[y, view], labels[y, 1 - view], marks[y, view]
            for x in range(width):
                seen = seen_column(view, x, min_disparity + own[x])
                marked[x] = abs(others[np.uint64(seen)] - own[x]) > tolerance if 0 <= seen < width else True


@kernel
def reconcile(labels: np.ndarray, min_disparity: int) -> None:
    """Make any labels keep visibility, in place. A pixel that looks through a point falls back until it does not."""
    height, _, width = labels.shape
    for y in range(height):
        changed = True
        while changed:
            changed = False
            for view in range(2):
                for x in range(width):
                    while _looks_through(labels, min_disparity, y, view, x):
                        labels[y, view, x] -= 1
                        changed = True


@helper
def _looks_through(labels: np.ndarray, min_disparity: int, y: int, view: int, x: int) -> bool:
    seen = seen_column(view, x, min_disparity + labels[y, view, x])
    return labels[y, 1 - view, seen] < labels[y, view, x] if 0 <= seen < labels.shape[2] else False


@kernel
def _favourites(energy: Energy, labels: np.ndarray, top: int, bottom: int) -> int:
    energy, labels = borrowed((energy, labels))
    _, levels, width = energy.rewards.shape
    best = np.empty(width, np.uint8)
    total = np.int64(0)
    for y in range(top, bottom):
        for view in range(2):
            best[:] = 0
            for label in range(levels):
                disparity = energy.min_disparity + label
                start, stop = overlap(width, disparity)
                rewards = energy.rewards[y, label, start:stop]
                own = start - view * disparity
                highest, chosen = best[own:], labels[y, view, own:]
                for x in range(len(rewards)):
                    chosen[x] = label if rewards[x] > highest[x] else chosen[x]
                    highest[x] = max(highest[x], rewards[x])
            for x in range(width):
                total += np.int64(best[x])
    return int(total)


@kernel
def _value(energy: Energy, labels: np.ndarray, top: int, bottom: int) -> float:
    energy = borrowed(energy)
    _, weights, min_disparity, occlusions = energy
    height, _, width = labels.shape
    total = 0
    for y in range(top, bottom):
        for view in range(2):
            for x in range(width):
                label = labels[y, view, x]
                total += np.int64(weights[y, view, ACROSS, x]) * steps(label, labels[y, view, min(x + 1, width - 1)])
                total += np.int64(weights[y, view, DOWN, x]) * steps(label, labels[min(y + 1, height - 1), view, x])
                seen = seen_column(view, x, min_disparity + label)
                if 0 <= seen < width:
                    other = labels[y, 1 - view, seen] if occlusions else label
                    if other < label:
                        return math.inf
                    total -= reward_of(energy, y, view, x, label) * (other == label)
    return float(total)
