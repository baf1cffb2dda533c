"""Sequential min-sum message passing: belief propagation and TRW-S (Kolmogorov, 2006; Kolmogorov and Rother, 2006).

The two differ only in the share of its belief that a pixel sends along each edge. Pixels are visited in one order, then
in reverse. A message overwrites the one that came the other way, which is not needed again, so an edge stores one.

The order is: the even bands of rows, then the odd ones; in a row, the left view, then the right. Bands of one parity do
not touch, so they run in parallel.

An edge between the views, for label d, tells only labels below, at and above d apart. Its message is two numbers,
relative to "above", and running sums and minima over the labels serve all of a pixel's edges in O(K).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.threads import parallel_map
from cvmatch.stereo.energy import (
    ACROSS,
    DOWN,
    LEFT,
    MAX_STEPS,
    RIGHT,
    Energy,
    Progress,
    Step,
    favourites,
    overlap,
    relative_value,
)

_LANES = 8
_TILE = 16  # a cache line of float32
_BAND_ROWS = 48
_BELOW, _AT = 0, 1
_NEVER = np.float32(1e30)
# Stands in for a violation's infinite cost, which BP's loops would feed back until it overflowed. Any finite cost
# leaves the bound valid, and this one is more than a pixel can gain by a violation.
_VIOLATION = np.float32(4608)
_ZERO = np.float32(0)


class Shares(NamedTuple):
    """The parts of a pixel's belief about label k that its edges carry. For a bound, they add up to at most 1."""

    grid: float  # split between the neighbours' edges if `split`, else sent whole along each
    split: bool
    own: float  # the edge of label k
    best: float  # the edge of the pixel's best label
    other: float  # each other edge between the views


class Messages(NamedTuple):
    grid: np.ndarray  # float32, height x view x edge x width x label, with the labels padded to whole vectors
    between: np.ndarray  # float32, height x (below, at) x label x width of the left view


def bytes_per_pixel(levels: int, occlusions: bool) -> int:
    return 4 * (4 * _padded(levels) + 2 * levels * occlusions)


def propagate(energy: Energy, progress: Progress) -> Iterator[Step]:
    """Belief propagation, which has no bound and need not settle."""
    for step in _iterate(energy, Shares(1.0, False, 1.0, 0.0, 1.0), _silence(energy), progress):
        yield Step(step.labels, step.value)


def reweighted_shares(levels: int, occlusions: bool) -> Shares:
    """Split evenly between K edges, a belief would take hundreds of iterations to cross to the other view."""
    own, best, others = (0.06, 0.12, 0.001) if occlusions else (0.0, 0.0, 0.0)
    return Shares(1 - own - best - others, True, own, best, others / levels)


def reweight(energy: Energy, progress: Progress) -> Iterator[Step]:
    """TRW-S, until the bound proves a labelling optimal."""
    shares, messages = reweighted_shares(energy.rewards.shape[1], energy.occlusions), _silence(energy)
    if energy.occlusions:  # each pixel starts with its half of a reward, which would be as slow to arrive
        np.negative(energy.rewards, out=messages.between[:, _AT], dtype=np.float32)
    for step in _iterate(energy, shares, messages, progress):
        yield step
        if step.bound is not None and step.value - step.bound < 0.5:  # energies are whole numbers
            return


def _silence(energy: Energy) -> Messages:
    height, levels, width = energy.rewards.shape
    return Messages(
        np.zeros((height, 2, 2, width, _padded(levels)), np.float32),
        np.zeros((height, 2, levels * energy.occlusions, width), np.float32),
    )


def _iterate(energy: Energy, shares: Shares, messages: Messages, progress: Progress) -> Iterator[Step]:
    """A forward pass, a backward pass and a labelling, without end."""
    labels, constant = favourites(energy)
    height = len(labels)
    bands = np.array_split(np.arange(height), min(4 * -(-height // (4 * _BAND_ROWS)), height))
    even, odd = bands[::2], bands[1::2]
    rank = np.argsort(np.concatenate(even + odd))

    def forward(rows: np.ndarray) -> float:
        return _sweep(energy, shares, messages, rank, rows[0], rows[-1] + 1, 1)

    def backward(rows: np.ndarray) -> float:
        return _sweep(energy, shares, messages, rank, rows[-1], rows[0] - 1, -1)

    def decode(rows: np.ndarray) -> None:
        _decode(energy, messages, rank, labels, rows[0], rows[-1] + 1)

    while True:
        for stage in (even, odd):
            parallel_map(forward, stage)
        progress(0.4)
        bound = constant + sum(parallel_map(backward, odd)) + sum(parallel_map(backward, even))
        for stage in (even, odd):
            parallel_map(decode, stage)
        progress(1.0)
        yield Step(labels.copy(), constant + relative_value(energy, labels), bound)


def _padded(levels: int) -> int:
    return -(-levels // _LANES) * _LANES


@kernel
def _sweep(
    energy: Energy, shares: Shares, messages: Messages, rank: np.ndarray, first: int, stop: int, step: int
) -> float:
    """Update some rows, forwards if `step` is 1. Returns what was subtracted from their beliefs and messages."""
    energy, messages = borrowed((energy, messages))
    _, levels, width = energy.rewards.shape
    by_label, scratch = np.empty((levels, width), np.float32), np.empty((levels + 2, width), np.float32)
    by_pixel = np.full((width, messages.grid.shape[4]), _NEVER, np.float32)
    offers = np.full(messages.grid.shape[4] + 2 * _LANES, _NEVER, np.float32)  # with margins for shifted loads
    sender = LEFT if step == 1 else RIGHT
    subtracted = 0.0
    for y in range(first, stop, step):
        for view in (sender, 1 - sender):
            _collect(energy, messages.between, y, view, by_label, scratch[0])
            _transpose(by_label, by_pixel, levels, width)
            subtracted += _send_to_neighbours(
                energy.weights, shares, messages.grid, rank, y, view, step, by_pixel, offers
            )
            if energy.occlusions and view == sender:
                _transpose(by_pixel, by_label, width, levels)
                subtracted += _send_between_views(energy, shares, messages.between, y, view, by_label, scratch)
    return subtracted


@routine
def _transpose(source: np.ndarray, target: np.ndarray, rows: int, columns: int) -> None:
    """In tiles, so that each cache line is fetched once."""
    whole = rows - rows % _TILE
    for top in range(0, whole, _TILE):
        for column in range(columns):
            for row in range(_TILE):
                target[column, np.uint64(top + row)] = source[np.uint64(top + row), column]
    for row in range(whole, rows):
        for column in range(columns):
            target[column, row] = source[row, column]


@routine
def _collect(energy: Energy, between: np.ndarray, y: int, view: int, costs: np.ndarray, running: np.ndarray) -> None:
    """What the images say of each label of a row: directly, or through the other view's messages."""
    levels, width = costs.shape
    running[:] = 0
    for label in range(levels - 1, -1, -1):
        disparity = energy.min_disparity + label
        start, stop = overlap(width, disparity)
        for x in range(width):
            costs[label, x] = running[x]
        cost, from_above = costs[label, start - view * disparity :], running[start - view * disparity :]
        if energy.occlusions:
            below, at = between[y, _BELOW, label, start:stop], between[y, _AT, label, start:stop]
            for x in range(len(at)):
                cost[x] += at[x]
                from_above[x] += below[x]
        else:
            rewards = energy.rewards[y, label, start:stop]
            for x in range(len(rewards)):
                cost[x] -= np.float32(rewards[x])


@helper
def _offset(grid: np.ndarray, y: int, view: int, edge: int) -> int:
    """Where a row's messages start. Edges that leave the image keep zeros, and stand in for those of row -1."""
    height, _, _, width, padded = grid.shape
    return (((y % height * 2 + view) * 2 + edge) * width) * padded


@routine
def _send_to_neighbours(
    weights: np.ndarray,
    shares: Shares,
    grid: np.ndarray,
    rank: np.ndarray,
    y: int,
    view: int,
    step: int,
    beliefs: np.ndarray,
    offers: np.ndarray,
) -> float:
    """Complete a row's beliefs, shifted to a minimum of zero, and send them to the neighbours that come later."""
    height, _, _, width, padded = grid.shape
    across, up, down = _offset(grid, y, view, ACROSS), _offset(grid, y - 1, view, DOWN), _offset(grid, y, view, DOWN)
    sends_up = y > 0 and (rank[y - 1] - rank[y]) * step > 0
    sends_down = y < height - 1 and (rank[y + 1] - rank[y]) * step > 0
    sent = int(sends_up) + int(sends_down)
    chains = 1 + max(sent, int(y > 0) + int(y < height - 1) - sent)
    share = np.float32(shares.grid / chains if shares.split else shares.grid)
    subtracted = 0.0
    for visited in range(width):
        x = visited if step == 1 else width - 1 - visited
        at, before = x * padded, (x - 1 if x > 0 else width - 1) * padded
        lowest = simd.splat(_NEVER, _LANES)
        for k in range(0, padded, _LANES):
            belief = simd.load(beliefs, at + k, _LANES) + simd.load(grid, up + at + k, _LANES)
            belief += simd.load(grid, down + at + k, _LANES) + simd.load(grid, across + at + k, _LANES)
            belief += simd.load(grid, across + before + k, _LANES)
            simd.store(beliefs, at + k, belief)
            lowest = simd.minimum(lowest, belief)
        least = simd.least(lowest)
        for k in range(0, padded, _LANES):
            simd.store(beliefs, at + k, simd.load(beliefs, at + k, _LANES) - least)
        subtracted += least
        if visited < width - 1:
            edge = min(x, x + step)
            subtracted += _send(
                beliefs, at, share, offers, grid, across + edge * padded, weights[y, view, ACROSS, edge]
            )
        if sends_up:
            subtracted += _send(beliefs, at, share, offers, grid, up + at, weights[y - 1, view, DOWN, x])
        if sends_down:
            subtracted += _send(beliefs, at, share, offers, grid, down + at, weights[y, view, DOWN, x])
    return subtracted


@helper
def _send(
    beliefs: np.ndarray, at: int, share: np.float32, offers: np.ndarray, grid: np.ndarray, edge: int, weight: int
) -> float:
    lowest = simd.splat(_NEVER, _LANES)
    for k in range(0, grid.shape[4], _LANES):
        offer = simd.load(beliefs, at + k, _LANES) * share - simd.load(grid, edge + k, _LANES)
        simd.store(offers, _LANES + k, offer)
        lowest = simd.minimum(lowest, offer)
    least = simd.least(lowest)
    for k in range(0, grid.shape[4], _LANES):
        message = simd.load(offers, _LANES + k, _LANES)
        for shift in range(1, MAX_STEPS):
            lower, upper = simd.load(offers, _LANES + k - shift, _LANES), simd.load(offers, _LANES + k + shift, _LANES)
            message = simd.minimum(message, simd.minimum(lower, upper) + shift * weight)
        simd.store(grid, edge + k, simd.minimum(message - least, MAX_STEPS * weight))
    return least


@routine
def _send_between_views(
    energy: Energy, shares: Shares, between: np.ndarray, y: int, view: int, beliefs: np.ndarray, scratch: np.ndarray
) -> float:
    levels, width = beliefs.shape
    least_above, least_below, subtracted = scratch[:levels], scratch[levels], scratch[levels + 1]
    least_above[levels - 1], least_below[:], subtracted[:] = _NEVER, _NEVER, 0
    for label in range(levels - 1, 0, -1):
        lower, upper, belief = least_above[label - 1], least_above[label], beliefs[label]
        for x in range(width):
            lower[x] = min(upper[x], belief[x])
    own_share, best_share, other_share = np.float32(shares.own), np.float32(shares.best), np.float32(shares.other)
    for label in range(levels):
        disparity = energy.min_disparity + label
        start, stop = overlap(width, disparity)
        own = start - view * disparity
        rewards = energy.rewards[y, label, start:stop]
        to_below, to_at = between[y, _BELOW, label, start:], between[y, _AT, label, start:]
        lower, belief, upper = least_below[own:], beliefs[label, own:], least_above[label, own:]
        for x in range(len(rewards)):
            share = other_share + (best_share if (belief[x] == 0) & (lower[x] > 0) else _ZERO)
            below, at, above = share * lower[x] - to_below[x], own_share * belief[x] - to_at[x], share * upper[x]
            least = min(below, at, above)
            to_below[x] = min(below, at + _VIOLATION, above) - least
            to_at[x] = min(below + _VIOLATION, at - np.float32(2) * np.float32(rewards[x]), above) - least
            subtracted[x] += least
        belief = beliefs[label]
        for x in range(width):
            least_below[x] = min(least_below[x], belief[x])
    total = 0.0
    for x in range(width):
        total += subtracted[x]
    return total


@kernel
def _decode(energy: Energy, messages: Messages, rank: np.ndarray, labels: np.ndarray, top: int, bottom: int) -> None:
    """Label the pixels in order, each given the labels before it and the messages from those after it."""
    energy, messages = borrowed((energy, messages))
    _, levels, width = energy.rewards.shape
    by_label, scratch = np.empty((levels, width), np.float32), np.empty(width, np.float32)
    by_pixel = np.full((width, messages.grid.shape[4]), _NEVER, np.float32)
    for y in range(top, bottom):
        for view in range(2):
            if energy.occlusions and view == RIGHT:
                _costs_given_left(energy, labels[y, LEFT], y, by_label, scratch)
            else:
                _collect(energy, messages.between, y, view, by_label, scratch)
            _transpose(by_label, by_pixel, levels, width)
            _choose(energy.weights, messages.grid, rank, labels, y, view, by_pixel)


@routine
def _costs_given_left(energy: Energy, left: np.ndarray, y: int, costs: np.ndarray, running: np.ndarray) -> None:
    """Some label is always allowed: the largest with which the pixel is seen, or else the smallest of all."""
    levels, width = costs.shape
    running[:] = 0
    for label in range(levels - 1, -1, -1):
        disparity = energy.min_disparity + label
        start, stop = overlap(width, disparity)
        for x in range(width):
            costs[label, x] = running[x]
        cost, from_above = costs[label, start - disparity :], running[start - disparity :]
        rewards, seen = energy.rewards[y, label, start:stop], left[start:stop]
        for x in range(len(rewards)):
            reward = np.float32(2) * np.float32(rewards[x])
            cost[x] += _NEVER if seen[x] < label else -reward if seen[x] == label else _ZERO
            from_above[x] = _NEVER if seen[x] == label else from_above[x]


@helper
def _steps(candidates: simd.Vec, label: int) -> simd.Vec:
    return simd.minimum(simd.absolute(candidates - label), MAX_STEPS)


@routine
def _choose(
    weights: np.ndarray, grid: np.ndarray, rank: np.ndarray, labels: np.ndarray, y: int, view: int, costs: np.ndarray
) -> None:
    height, _, _, width, padded = grid.shape
    across, up, down = _offset(grid, y, view, ACROSS), _offset(grid, y - 1, view, DOWN), _offset(grid, y, view, DOWN)
    up_known, down_known = y > 0 and rank[y - 1] < rank[y], y < height - 1 and rank[y + 1] < rank[y]
    label, weight = 0, _ZERO
    for x in range(width):
        at = x * padded
        lowest, chosen = simd.splat(_NEVER, _LANES), simd.splat(_ZERO, _LANES)
        for k in range(0, padded, _LANES):
            candidates = simd.ramp(_LANES) + k
            cost = simd.load(costs, at + k, _LANES) + simd.load(grid, across + at + k, _LANES)
            cost += _steps(candidates, label) * weight
            if up_known:
                cost += _steps(candidates, labels[y - 1, view, x]) * weights[y - 1, view, DOWN, x]
            else:
                cost += simd.load(grid, up + at + k, _LANES)
            if down_known:
                cost += _steps(candidates, labels[y + 1, view, x]) * weights[y, view, DOWN, x]
            else:
                cost += simd.load(grid, down + at + k, _LANES)
            lowest, chosen = simd.minimum(cost, lowest), simd.select(cost < lowest, candidates, chosen)
        label = int(simd.least(simd.select(lowest == simd.least(lowest), chosen, _NEVER)))
        labels[y, view, x], weight = label, np.float32(weights[y, view, ACROSS, x])
