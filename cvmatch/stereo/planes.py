"""Slanted surfaces with little texture, which a smoothness term alone breaks into flat steps.

Planes are fitted to the clear matches of a first labelling, and each block of pixels then chooses one of them, or none.
A plane costs nothing to follow, however steep, so it carries over a blank wall what the wall's few marks show. Its
labels get a bonus, which is small where the pictures decide for themselves.
"""

import math
from functools import partial

import cv2
import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.stereo.doubts import doubtful
from cvmatch.stereo.energy import ACROSS, DOWN, LEFT, Energy, reward_of
from cvmatch.stereo.subpixel import refine
from cvmatch.stereo.sweeps import sweep

_POINTS, _SEEDS, _MOST_PLANES = 8000, 256, 40
_GROWTH = (5, 3), (7, 1.5), (13, 1), (27, 0.7), (54, 0.6)  # a plane's reach, in points; how many levels they may be off
_LEAST_SUPPORT = 3  # clear points that no other plane explains
_APART, _CLEAR = 3, 8  # a match is clear if it earns that much more than the labels this far from it
_BLOCK, _STIFFNESS = 8, 3
_VOTES, _AROUND, _POPULAR = 3, (31, 31), 6  # rounds; a window of blocks; the reward for holding all of it
_NO_PLANE = 3  # what a pixel pays to keep its own label, which was fitted to its noise
_BONUS, _DECIDED = 12, 4  # the bonus halves where matches are that clear
_NEAR, _FAR = 0.3, 1.5  # levels from the plane, between which the bonus fades


def favour_planes(energy: Energy, labels: np.ndarray) -> None:
    """Add the bonus to the rewards."""
    height, _, width = labels.shape
    if min(height, width) < 2 * _BLOCK:
        return
    hidden = doubtful(labels, energy.min_disparity, views=[LEFT])
    levels, clarity = np.ascontiguousarray(refine(energy, labels, hidden, LEFT)), np.empty((height, width), np.float32)
    parallel_ranges(partial(_measure_clarity, energy, levels, clarity), height, 32)
    planes = _find_planes(levels, clarity)
    if len(planes):
        bonus = _BONUS / (1 + (cv2.blur(clarity, (9, 9)) / _DECIDED) ** 2)
        parallel_ranges(partial(_add_bonus, energy, planes, _choose(energy, levels, planes), bonus), height, 32)


def _find_planes(levels: np.ndarray, clarity: np.ndarray) -> np.ndarray:
    """N x 3: a plane's level is a x + b y + c. They are grown from seeds, and kept while they explain new points."""
    step = max(math.isqrt(levels.size // _POINTS), 4)
    y, x = np.nonzero(clarity[::step, ::step] > _CLEAR / 10)
    if len(x) < _LEAST_SUPPORT:
        return np.zeros((0, 3))
    weights = np.minimum(clarity[y * step, x * step] / _CLEAR, 1)
    points = np.array([x, y, levels[y * step, x * step], weights], np.float32)
    seeds = np.unique(np.searchsorted(np.cumsum(weights), (np.arange(_SEEDS) + 0.5) * weights.sum() / _SEEDS))
    terms = np.c_[x, y, np.ones(len(x))]
    products = (terms[:, :, None] * np.c_[terms, points[2]][:, None]).reshape(-1, 12)
    planes, support = np.c_[np.zeros((len(seeds), 2)), points[2, seeds]], np.empty((len(seeds), len(x)), np.float32)
    for reach, tolerance in _GROWTH:
        moments = np.empty((len(seeds), 12))
        parallel_ranges(
            partial(_gather, points, products, seeds, planes, reach, tolerance, support, moments), len(seeds)
        )
        products_of_terms, targets = np.split(moments.reshape(-1, 3, 4), [3], axis=2)
        planes = np.linalg.solve(products_of_terms + np.diag([0.3, 0.3, 1e-9]), targets)[..., 0]

    kept: list[int] = []
    scores = support.sum(axis=1)
    while len(kept) < _MOST_PLANES and scores.max() >= _LEAST_SUPPORT:
        kept.append(int(scores.argmax()))
        explained = np.flatnonzero(support[kept[-1]])
        scores -= support[:, explained].sum(axis=1)
        support[:, explained] = 0
    return planes[kept] / np.array([step, step, 1])


def _choose(energy: Energy, levels: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Each block's plane, or -1 for none: the same sweeps, with planes as labels and one price for a change."""
    rows, columns = (side // _BLOCK for side in levels.shape)
    rewards, weights = np.empty((rows, len(planes) + 1, columns), np.uint8), np.zeros((rows, 2, 2, columns), np.uint16)
    parallel_ranges(partial(_reward_blocks, energy, levels, planes, rewards), rows)
    for edge, line in {ACROSS: (1, _BLOCK), DOWN: (_BLOCK, 1)}.items():
        fine = np.ascontiguousarray(energy.weights[: rows * _BLOCK, LEFT, edge, : columns * _BLOCK])
        weakest = cv2.erode(fine, np.ones(line, np.uint8), anchor=(0, 0))  # on the way to the next block
        weights[:, LEFT, edge] = cv2.resize(_STIFFNESS * weakest, (columns, rows), interpolation=cv2.INTER_AREA)
    chosen = np.full((rows, columns), -1, np.int16)
    for _ in range(_VOTES):
        # Where a pattern repeats, several planes fit alike. The one that holds the most around a block is the true one.
        shares = [cv2.blur((chosen == label).astype(np.float32), _AROUND) for label in range(len(planes) + 1)]
        votes = np.rint(_POPULAR * np.stack(shares, axis=1)).astype(np.uint8)
        chosen = sweep(Energy(rewards + votes, weights, 0, False), 2, [LEFT], max_steps=1)[:, LEFT]
    return chosen - 1


@helper
def _reward_at(energy: Energy, y: int, x: int, level: float) -> int:
    return reward_of(energy, y, LEFT, x, int(level + 0.5)) if -0.5 < level < energy.rewards.shape[1] - 0.5 else 0


@helper
def _level(planes: np.ndarray, plane: int, y: int, x: int) -> float:
    return planes[plane, 0] * x + planes[plane, 1] * y + planes[plane, 2]


@kernel
def _measure_clarity(energy: Energy, levels: np.ndarray, clarity: np.ndarray, top: int, bottom: int) -> None:
    energy = borrowed(energy)
    for y in range(top, bottom):
        for x in range(levels.shape[1]):
            rival = max(
                _reward_at(energy, y, x, levels[y, x] - _APART), _reward_at(energy, y, x, levels[y, x] + _APART)
            )
            clarity[y, x] = max(_reward_at(energy, y, x, levels[y, x]) - rival, 0)


@kernel
def _gather(
    points: np.ndarray,
    products: np.ndarray,
    seeds: np.ndarray,
    planes: np.ndarray,
    reach: int,
    tolerance: float,
    support: np.ndarray,
    moments: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """How much each point supports each plane, and the sums for its next fit."""
    points = borrowed(points)
    x, y, levels, weights = points[0], points[1], points[2], points[3]
    for plane in range(start, stop):
        seed, row = seeds[plane], support[plane]
        for point in range(len(row)):
            off = (
                planes[plane, 0] * x[point] + planes[plane, 1] * y[point] + planes[plane, 2] - levels[point]
            ) / tolerance
            away = ((x[point] - x[seed]) ** 2 + (y[point] - y[seed]) ** 2) / reach**2
            row[point] = max(1 - off * off, 0) * max(1 - away, 0) ** 2 * weights[point]
        moments[plane] = 0
        for point in range(len(row)):
            if row[point]:
                for term in range(12):
                    moments[plane, term] += row[point] * products[point, term]


@kernel
def _reward_blocks(
    energy: Energy, levels: np.ndarray, planes: np.ndarray, rewards: np.ndarray, top: int, bottom: int
) -> None:
    """The mean over every other pixel, each way. Label 0 is no plane."""
    energy, planes = borrowed((energy, planes))
    for row in range(top, bottom):
        for column in range(rewards.shape[2]):
            for label in range(rewards.shape[1]):
                total = 0
                for y in range(row * _BLOCK, (row + 1) * _BLOCK, 2):
                    for x in range(column * _BLOCK, (column + 1) * _BLOCK, 2):
                        if label:
                            total += _reward_at(energy, y, x, _level(planes, label - 1, y, x))
                        else:
                            total += max(_reward_at(energy, y, x, levels[y, x]) - _NO_PLANE, 0)
                rewards[row, label, column] = round(4 * total / _BLOCK**2)


@kernel
def _add_bonus(
    energy: Energy, planes: np.ndarray, chosen: np.ndarray, bonus: np.ndarray, top: int, bottom: int
) -> None:
    energy, planes = borrowed((energy, planes))
    _, levels, width = energy.rewards.shape
    for y in range(top, bottom):
        for x in range(width):
            plane = chosen[min(y // _BLOCK, chosen.shape[0] - 1), min(x // _BLOCK, chosen.shape[1] - 1)]
            level = _level(planes, plane, y, x)
            if plane >= 0 and -1 < level < levels:
                for label in range(max(int(level) - 1, 0), min(int(level) + 3, levels)):
                    if 0 <= x - energy.min_disparity - label < width:
                        share = min(max((_FAR - abs(label - level)) / (_FAR - _NEAR), 0), 1)
                        energy.rewards[y, label, x] += np.uint8(bonus[y, x] * share + 0.5)
