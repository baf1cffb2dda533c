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
    reconcile,
    relative_value,
    reward_of,
    seen_column,
    steps,
)
from cvmatch.stereo.guide import Guide
from cvmatch.stereo.maxflow import FREE, Forest, Graph, connect, empty_forest, empty_graph, max_flow

_OFFERED, _HELD = 2, 3  # a pixel's edges after ACROSS and DOWN: to what it sees with the new label, and with its own
_EDGES = 4
_FORBIDDEN = 1 << 30  # more than can flow through a row
_STRIP_ROWS = 32
BYTES_PER_PIXEL = 2 * 4 * (3 * 2 * _EDGES + len(Forest._fields) + 3)  # two nodes, with their arcs and search state


class Expansion:
    """A labelling that moves improve."""

    def __init__(self, energy: Energy, labels: np.ndarray) -> None:
        self.energy, self.labels = energy, labels
        self.graph, self.forest = empty_graph(labels.size, _EDGES * labels.size), empty_forest(labels.size)
        _connect_grid(self.graph, len(labels), labels.shape[2])
        self.grid_arcs = self.graph.first.copy()

    def move(self, alpha: int, offered: np.ndarray | None = None) -> None:
        """The best move that changes only `offered` pixels, or any if that is None.

        Strips push their own flow in parallel; the whole graph then makes the cut exact.
        """
        free = self.labels != alpha if offered is None else offered & (self.labels != alpha)
        rows, size = np.flatnonzero(free.reshape(len(free), -1).any(axis=1)), free[0].size
        if not rows.size:
            return
        start, stop = int(rows[0]), int(rows[-1]) + 1

        def solve_strip(top: int) -> None:
            bottom = min(top + _STRIP_ROWS, stop)
            self.graph.first[top * size : bottom * size] = self.grid_arcs[top * size : bottom * size]
            self.graph.excess[top * size : bottom * size] = -_FORBIDDEN
            _build(self.energy, self.labels, alpha, free, self.graph, top, bottom)
            max_flow(self.graph, self.forest, top * size, bottom * size)

        parallel_map(solve_strip, range(start, stop, _STRIP_ROWS))
        for row in {max(start - 1, 0), min(stop, len(free) - 1)} - {start, stop - 1}:  # their pixels stay, too
            self.graph.excess[row * size : (row + 1) * size] = -_FORBIDDEN
        max_flow(self.graph, self.forest, max(start - 1, 0) * size, min(stop + 1, len(free)) * size)
        self.labels[start:stop].ravel()[self.forest.parent[start * size : stop * size] != FREE] = alpha


def expand(energy: Energy, progress: Progress, guess: np.ndarray | None = None) -> Iterator[Step]:
    """Cycles of one move for each label, until no move helps.

    Most of the flow only refuses a label where it has no chance. So the first cycle from a `guess`, which need not
    keep visibility, offers each label only near where the guess has it.
    """
    levels = energy.rewards.shape[1]
    labels, constant = favourites(energy)
    labels = labels if guess is None else guess.copy()
    if energy.occlusions:
        reconcile(labels, energy.min_disparity)
    expansion, value = Expansion(energy, labels), relative_value(energy, labels)
    for cycle in count():
        commonest_first = np.argsort(-np.bincount(labels.ravel(), minlength=levels), kind="stable")
        guide = Guide(energy, guess) if guess is not None and not cycle else None
        for done, alpha in enumerate(commonest_first.tolist(), 1):
            expansion.move(alpha, guide.offered(alpha) if guide else None)
            progress(done / levels)
        previous, value = value, relative_value(energy, labels)
        yield Step(labels.copy(), constant + value)
        if value == previous and not guide:
            return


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
def _build(
    energy: Energy, labels: np.ndarray, alpha: int, free: np.ndarray, graph: Graph, top: int, bottom: int
) -> None:
    """Only the arcs that leave `free` pixels are set. The other pixels drain all that reaches them."""
    energy, labels, free, graph = borrowed((energy, labels, free, graph))
    width = labels.shape[2]
    for y in range(top, bottom):
        for view in range(2):
            for x in range(width):
                if free[y, view, x]:
                    graph.excess[(2 * y + view) * width + x] = _add_pixel(energy, labels, alpha, graph, y, view, x)
        if energy.occlusions:
            _add_offered_matches(energy, labels, alpha, free, graph, y)
            for view in range(2):
                _add_held_matches(energy, labels, alpha, free, graph, y, view)


@helper
def _add_pixel(energy: Energy, labels: np.ndarray, alpha: int, graph: Graph, y: int, view: int, x: int) -> int:
    """Set its arcs to its neighbours, and return its excess."""
    height, _, width = labels.shape
    row, label, weights = 2 * y + view, labels[y, view, x], energy.weights
    across, down, excess = 2 * (_edge(row, ACROSS, width) + x), 2 * (_edge(row, DOWN, width) + x), 0
    if x + 1 < width:
        excess += _add_arc(graph, across, weights[y, view, ACROSS, x], label, labels[y, view, x + 1], alpha)
    if x > 0:
        excess += _add_arc(graph, across - 1, weights[y, view, ACROSS, x - 1], label, labels[y, view, x - 1], alpha)
    if y + 1 < height:
        excess += _add_arc(graph, down, weights[y, view, DOWN, x], label, labels[y + 1, view, x], alpha)
    if y > 0:
        up = 2 * (_edge(row - 2, DOWN, width) + x) + 1
        excess += _add_arc(graph, up, weights[y - 1, view, DOWN, x], label, labels[y - 1, view, x], alpha)
    if not energy.occlusions:
        excess += 2 * (reward_of(energy, y, view, x, alpha) - reward_of(energy, y, view, x, label))
    return excess


@helper
def _add_arc(graph: Graph, arc: int, weight: int, own: int, other: int, alpha: int) -> int:
    graph.residual[arc] = weight * (steps(own, alpha) + steps(other, alpha) - steps(own, other))
    return weight * (steps(own, other) + steps(own, alpha) - steps(other, alpha))


@helper
def _add_offered_matches(
    energy: Energy, labels: np.ndarray, alpha: int, free: np.ndarray, graph: Graph, y: int
) -> None:
    """A pair earns its reward if both take the label; one may take it alone only if the other stays nearer."""
    rewards, excess, width = energy.rewards, graph.excess, labels.shape[2]
    disparity = energy.min_disparity + alpha
    start, stop = overlap(width, disparity)
    for x in range(start, stop):
        if not free[y, LEFT, x] | free[y, RIGHT, x - disparity]:
            continue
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
def _add_held_matches(
    energy: Energy, labels: np.ndarray, alpha: int, free: np.ndarray, graph: Graph, y: int, view: int
) -> None:
    """A pair loses its reward if either changes; and what a pixel sees may not move behind it while it stays."""
    rewards, excess, width = energy.rewards, graph.excess, labels.shape[2]
    row = 2 * y + view
    for x in range(width):
        label = labels[y, view, x]
        seen = seen_column(view, x, energy.min_disparity + label)
        if label == alpha or not 0 <= seen < width or not free[y, view, x] | free[y, 1 - view, seen]:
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
