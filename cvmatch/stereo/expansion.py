"""Alpha-expansion: each move lets any set of pixels take one label, and a minimum cut finds the best set.

A pixel is a node, numbered as in the labels' array, and takes the label if it ends on the source's side. Capacities are
twice the energy, so that a term can be split evenly between its two pixels. That split leaves few nodes with an excess.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_map
from cvmatch.stereo.energy import (
    ACROSS,
    DOWN,
    LEFT,
    RIGHT,
    Energy,
    Progress,
    Step,
    favourites,
    overlap,
    relative_value,
    reward_of,
    seen_column,
    steps,
    unmatched,
)
from cvmatch.stereo.guide import coarsen, far_from
from cvmatch.stereo.maxflow import FREE, Forest, Graph, connect, empty_forest, empty_graph, max_flow

_OFFERED, _HELD = 2, 3  # a pixel's edges after ACROSS and DOWN: to what it sees with the new label, and with its own
_EDGES = 4
_FORBIDDEN = 1 << 30  # more than can flow through a row
_STRIP_ROWS = 32
_GUIDED_SIZE, _GUIDED_CYCLES = 16_000_000, 2  # pixels x labels


class Expansion:
    """A labelling that moves improve."""

    def __init__(self, energy: Energy, labels: np.ndarray) -> None:
        self.energy, self.labels = energy, labels
        self.graph, self.forest = empty_graph(labels.size, _EDGES * labels.size), empty_forest(labels.size)
        _connect_grid(self.graph, len(labels), labels.shape[2])
        self.grid_arcs = self.graph.first.copy()

    def move(self, alpha: int, fixed: np.ndarray | None = None) -> None:
        """The best move that changes no `fixed` pixel.

        Strips push their own flow in parallel; the whole graph then makes the cut exact.
        """
        height, row = len(self.labels), self.labels[0].size

        def solve_strip(top: int) -> None:
            bottom = min(top + _STRIP_ROWS, height)
            self.graph.first[top * row : bottom * row] = self.grid_arcs[top * row : bottom * row]
            _build(self.energy, self.labels, alpha, self.graph, top, bottom)
            if fixed is not None:
                np.putmask(self.graph.excess[top * row : bottom * row], fixed[top:bottom], -_FORBIDDEN)
            max_flow(self.graph, self.forest, top * row, bottom * row)

        parallel_map(solve_strip, range(0, height, _STRIP_ROWS))
        max_flow(self.graph, self.forest, 0, self.labels.size)
        np.putmask(self.labels, self.forest.parent != FREE, alpha)


def expand(energy: Energy, progress: Progress) -> Iterator[Step]:
    """Cycles of one move for each label, until no move helps.

    Most of the flow only refuses a label where it has no chance. On a large energy the first cycles skip such places.
    """
    levels, guided_cycles = energy.rewards.shape[1], _GUIDED_CYCLES * (energy.rewards.size > _GUIDED_SIZE)
    if guided_cycles:
        coarse = next(expand(coarsen(energy), lambda done: None)).labels
    labels, constant = favourites(energy)
    if energy.occlusions:
        labels[unmatched(labels, energy.min_disparity)] = 0  # the farthest label never violates visibility
    expansion, value = Expansion(energy, labels), relative_value(energy, labels)
    for cycle in count():
        commonest_first = np.argsort(-np.bincount(labels.ravel(), minlength=levels), kind="stable")
        for done, alpha in enumerate(commonest_first.tolist(), 1):
            expansion.move(alpha, far_from(alpha, coarse, labels) if cycle < guided_cycles else None)
            progress(done / levels)
        previous, value = value, relative_value(energy, labels)
        yield Step(labels.copy(), constant + value)
        if value == previous and cycle >= guided_cycles:
            return


def bytes_per_pixel(levels: int, occlusions: bool) -> int:
    """Two nodes, each with its arcs, its search state and three words more."""
    return 2 * 4 * (3 * 2 * _EDGES + len(Forest._fields) + 3)


@helper
def _edge(row: int, kind: int, width: int) -> int:
    """The edge of a row's first pixel. Rows of the two views alternate."""
    return (row * _EDGES + kind) * width


@kernel
def _connect_grid(graph: Graph, height: int, width: int) -> None:
    for row in range(2 * height):
        for kind in (ACROSS, DOWN):
            step, count = (1, width - 1) if kind == ACROSS else (2 * width, width if row < 2 * height - 2 else 0)
            for x in range(count):
                connect(graph, _edge(row, kind, width) + x, row * width + x, row * width + x + step, 0, 0)


@kernel
def _build(energy: Energy, labels: np.ndarray, alpha: int, graph: Graph, top: int, bottom: int) -> None:
    energy, labels, graph = borrowed((energy, labels, graph))
    width = labels.shape[2]
    for y in range(top, bottom):
        for view in range(2):
            _add_smoothness(energy.weights, labels, alpha, graph, y, view)
        if energy.occlusions:
            _add_offered_matches(energy, labels, alpha, graph, y)
        for view in range(2):
            if energy.occlusions:
                _add_held_matches(energy, labels, alpha, graph, y, view)
            else:
                _add_rewards(energy, labels, alpha, graph.excess[(2 * y + view) * width :], y, view)


@helper
def _add_smoothness(weights: np.ndarray, labels: np.ndarray, alpha: int, graph: Graph, y: int, view: int) -> None:
    """Start a row's excess, writing to no other row."""
    height, _, width = labels.shape
    row, own = 2 * y + view, labels[y, view]
    excess = graph.excess[row * width : (row + 1) * width]
    excess[:] = 0
    across, down, below = weights[y, view, ACROSS, :-1], weights[y, view, DOWN], labels[min(y + 1, height - 1), view]
    _set_capacities(graph.residual[2 * _edge(row, ACROSS, width) :], across, own, own[1:], alpha)
    _set_capacities(graph.residual[2 * _edge(row, DOWN, width) :], down, own, below, alpha)
    _add_gains(excess, across, own, own[1:], alpha)
    _add_gains(excess[1:], across, own[1:], own, alpha)
    _add_gains(excess, down, own, below, alpha)
    if y > 0:
        _add_gains(excess, weights[y - 1, view, DOWN], own, labels[y - 1, view], alpha)


@helper
def _set_capacities(residual: np.ndarray, weights: np.ndarray, own: np.ndarray, other: np.ndarray, alpha: int) -> None:
    for x in range(len(weights)):
        shares = steps(own[x], alpha) + steps(other[x], alpha) - steps(own[x], other[x])
        residual[2 * x] = residual[2 * x + 1] = np.int32(weights[x]) * shares


@helper
def _add_gains(excess: np.ndarray, weights: np.ndarray, own: np.ndarray, other: np.ndarray, alpha: int) -> None:
    for x in range(len(weights)):
        shares = steps(own[x], other[x]) + steps(own[x], alpha) - steps(other[x], alpha)
        excess[x] += np.int32(weights[x]) * shares


@helper
def _add_rewards(energy: Energy, labels: np.ndarray, alpha: int, excess: np.ndarray, y: int, view: int) -> None:
    for x in range(labels.shape[2]):
        excess[x] += 2 * (reward_of(energy, y, view, x, alpha) - reward_of(energy, y, view, x, labels[y, view, x]))


@helper
def _add_offered_matches(energy: Energy, labels: np.ndarray, alpha: int, graph: Graph, y: int) -> None:
    """A pair earns its reward if both take the label; one may take it alone only if the other stays nearer."""
    rewards, excess, width = energy.rewards, graph.excess, labels.shape[2]
    disparity = energy.min_disparity + alpha
    start, stop = overlap(width, disparity)
    for x in range(start, stop):
        left, right = 2 * y * width + x, (2 * y + 1) * width + x - disparity
        left_label, right_label = labels[y, LEFT, x], labels[y, RIGHT, x - disparity]
        share = 2 * np.int32(rewards[y, alpha, x])
        if left_label != alpha and right_label != alpha:
            excess[left] += share
            excess[right] += share
            forward = _FORBIDDEN if right_label < alpha else share
            backward = _FORBIDDEN if left_label < alpha else share
            connect(graph, _edge(2 * y, _OFFERED, width) + x, left, right, forward, backward)
        elif left_label != right_label:
            excess[right if left_label == alpha else left] += 2 * share


@helper
def _add_held_matches(energy: Energy, labels: np.ndarray, alpha: int, graph: Graph, y: int, view: int) -> None:
    """A pair loses its reward if either changes; and what a pixel sees may not move behind it while it stays."""
    rewards, excess, width = energy.rewards, graph.excess, labels.shape[2]
    row = 2 * y + view
    for x in range(width):
        label = labels[y, view, x]
        seen = seen_column(view, x, energy.min_disparity + label)
        if label == alpha or not 0 <= seen < width:
            continue
        edge, node, other = _edge(row, _HELD, width) + x, row * width + x, (row ^ 1) * width + seen
        if labels[y, 1 - view, seen] != label:
            if alpha < label:
                connect(graph, edge, node, other, 0, _FORBIDDEN)
        elif view == LEFT:
            share = 2 * np.int32(rewards[y, label, x])
            excess[node] -= share
            excess[other] -= share
            capacity = _FORBIDDEN if alpha < label else share
            connect(graph, edge, node, other, capacity, capacity)
