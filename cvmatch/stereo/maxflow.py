"""Maximum flow by augmenting paths on reused search trees (Boykov and Kolmogorov, 2004), grown from the source only.

In an expansion move few pixels want to change. With no sink tree, the work follows those few and never visits the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel

# Indices are unsigned, which spares every access Numba's test for a negative one.
END = 2**32 - 1  # of a list
FREE, _ROOT, _ORPHAN = END, END - 1, END - 2  # in place of a parent arc
_FAR = 1 << 30
Capacity = int | np.int32


class Graph(NamedTuple):
    """Edge e is the arcs 2e and 2e + 1, each the other's reverse."""

    excess: np.ndarray  # by node: capacity from the source, less capacity to the sink
    first: np.ndarray  # by node: its first arc
    following: np.ndarray  # by arc: the next arc from the same node
    head: np.ndarray
    residual: np.ndarray


class Forest(NamedTuple):
    """The search's state, by node."""

    parent: np.ndarray  # the arc to it
    depth: np.ndarray
    checked: np.ndarray  # the augmentation after which `depth` was last known to be right
    next_active: np.ndarray  # a queue: END if the node is not in it, and the last node points at itself
    next_orphan: np.ndarray


def empty_graph(nodes: int, edges: int) -> Graph:
    following, head = np.zeros((2, 2 * edges), np.uint32)
    return Graph(
        np.zeros(nodes, np.int32), np.full(nodes, END, np.uint32), following, head, np.zeros(2 * edges, np.int32)
    )


def empty_forest(nodes: int) -> Forest:
    return Forest(*np.full((len(Forest._fields), nodes), END, np.uint32))


@helper
def connect(graph: Graph, edge: int, tail: int, head: int, forward: Capacity, backward: Capacity) -> None:
    arc = 2 * edge
    graph.head[arc], graph.head[arc + 1] = head, tail
    graph.residual[arc], graph.residual[arc + 1] = forward, backward
    graph.following[arc], graph.following[arc + 1] = graph.first[tail], graph.first[head]
    graph.first[tail], graph.first[head] = arc, arc + 1


@kernel
def max_flow(graph: Graph, forest: Forest, start: int, stop: int) -> int:
    """Push all the flow that can pass among the nodes from `start` to `stop`, and return its amount.

    The nodes whose parent is then not FREE are the smallest source side of a minimum cut. Disjoint ranges can run at
    once, and a last call on the whole graph finishes their work.
    """
    graph, forest = borrowed(graph), borrowed(forest)
    excess, first, following, head, residual = graph
    parent, depth, checked, next_active, _ = forest
    parent[start:stop] = FREE
    flow, front, back, clock = 0, END, END, 0
    for node in range(start, stop):
        if excess[node] > 0:
            flow += _feed_neighbours(graph, node, start, stop)
            if excess[node] > 0:
                parent[node], depth[node], checked[node] = _ROOT, 0, 0
                front, back = _enqueue(next_active, front, back, node)

    while front != END:
        node, front = _dequeue(next_active, front)
        arc = first[node]
        while arc != END and parent[node] != FREE:
            other = head[arc]
            if residual[arc] == 0 or not start <= other < stop:
                pass
            elif excess[other] < 0:
                amount, orphans = _augment(graph, forest, arc)
                flow += amount
                clock += 1
                front, back = _adopt(graph, forest, start, stop, orphans, clock, front, back)
                continue  # the same arc may carry more
            elif parent[other] == FREE:
                parent[other], depth[other], checked[other] = arc ^ 1, depth[node] + 1, checked[node]
                front, back = _enqueue(next_active, front, back, other)
            elif checked[other] <= checked[node] and depth[other] > depth[node] + 1:
                parent[other], depth[other], checked[other] = arc ^ 1, depth[node] + 1, checked[node]
            arc = following[arc]
    return flow


@helper
def _enqueue(links: np.ndarray, front: int, back: int, node: int) -> tuple[int, int]:
    if links[node] == END:
        links[node] = node
        if front == END:
            front = node
        else:
            links[np.uint32(back)] = node
        back = node
    return front, back


@helper
def _dequeue(links: np.ndarray, front: int) -> tuple[Any, int]:
    """The first node and the new front."""
    node = np.uint32(front)
    second, links[node] = links[node], END
    return node, END if second == node else second


@helper
def _feed_neighbours(graph: Graph, node: int, start: int, stop: int) -> int:
    """Most paths are one arc long, and need no tree."""
    excess, first, following, head, residual = graph
    supply = left = excess[node]
    arc = first[node]
    while arc != END and left > 0:
        other = head[arc]
        if start <= other < stop:
            amount = max(min(left, residual[arc], -excess[other]), 0)
            residual[arc] -= amount
            residual[arc ^ 1] += amount
            excess[other] += amount
            left -= amount
        arc = following[arc]
    excess[node] = left
    return supply - left


@helper
def _augment(graph: Graph, forest: Forest, bridge: int) -> tuple[int, tuple[int, int]]:
    """Fill the path from a root through `bridge` to the sink. Returns the flow and the queue of orphans made."""
    excess, _, _, head, residual = graph
    parent, next_orphan = forest.parent, forest.next_orphan
    amount = min(residual[bridge], -excess[head[bridge]])
    node = head[bridge ^ 1]
    while parent[node] != _ROOT:
        amount = min(amount, residual[parent[node] ^ 1])
        node = head[parent[node]]
    amount = min(amount, excess[node])

    excess[head[bridge]] += amount
    residual[bridge] -= amount
    residual[bridge ^ 1] += amount
    node, front, back = head[bridge ^ 1], END, END
    while True:
        arc = parent[node]
        if arc == _ROOT:
            excess[node] -= amount
            room = excess[node]
        else:
            residual[arc] += amount
            residual[arc ^ 1] -= amount
            room = residual[arc ^ 1]
        if room == 0:  # to the front: adopting the one nearest to the root first saves its descendants
            parent[node], next_orphan[node] = _ORPHAN, node if front == END else front
            front, back = node, node if front == END else back
        if arc == _ROOT:
            return amount, (front, back)
        node = head[arc]


@helper
def _adopt(
    graph: Graph, forest: Forest, start: int, stop: int, orphans: tuple[int, int], clock: int, front: int, back: int
) -> tuple[int, int]:
    """Give each orphan the parent nearest to a root, or free it and orphan its children."""
    _, first, following, head, residual = graph
    parent, depth, checked, next_active, next_orphan = forest
    first_orphan, last_orphan = orphans
    while first_orphan != END:
        node, first_orphan = _dequeue(next_orphan, first_orphan)
        best, nearest = FREE, _FAR
        arc = first[node]
        while arc != END:
            other = head[arc]
            if start <= other < stop and residual[arc ^ 1] > 0 and parent[other] != FREE:
                distance = _depth_of(head, forest, other, clock)
                if distance < nearest:
                    best, nearest = arc, distance
            arc = following[arc]
        parent[node], depth[node], checked[node] = best, nearest + 1, clock
        arc = first[node] if best == FREE else END
        while arc != END:
            other = head[arc]
            if start <= other < stop and parent[other] != FREE:
                if residual[arc ^ 1] > 0:
                    front, back = _enqueue(next_active, front, back, other)
                if parent[other] == arc ^ 1:
                    parent[other] = _ORPHAN
                    first_orphan, last_orphan = _enqueue(next_orphan, first_orphan, last_orphan, other)
            arc = following[arc]
    return front, back


@helper
def _depth_of(head: np.ndarray, forest: Forest, node: int, clock: int) -> int:
    """The distance to the node's root, or _FAR if it hangs from an orphan."""
    parent, depth, checked = forest.parent, forest.depth, forest.checked
    ancestor, steps = node, 0
    while parent[ancestor] < _ORPHAN and checked[ancestor] != clock:
        ancestor, steps = head[parent[ancestor]], steps + 1
    if parent[ancestor] == _ORPHAN:
        return _FAR
    distance = depth[ancestor] + steps
    checked[ancestor] = clock
    for step in range(steps):
        depth[node], checked[node] = distance - step, clock
        node = head[parent[node]]
    return distance
