"""Adding codes to the tree. A full node splits in two by 2-means, as a B-tree's would by its keys."""

from typing import Any

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.retrieval.nodes import (
    BLOCKS,
    BLOCKS_USED,
    BRANCH_SIZE,
    COUNT,
    ENTRIES,
    HEIGHT,
    LEAF_SIZE,
    MAX_BEAM,
    NODE_WORDS,
    NODES_USED,
    PARENT,
    ROOT,
    WORDS,
    Tree,
    descend,
    read_word,
    write_entry,
)

_BRANCHES = 3
_ROUNDS = 4
_LEAST_SHARE = 4  # each half gets at least one part in this many
_WIDTH = WORDS + 1  # of an entry
_BITS = np.arange(32, dtype=np.int32)


@kernel
def insert(tree: Tree, codes: np.ndarray, image: int, stored: np.ndarray, nodes_room: int, blocks_room: int) -> int:
    """Add codes until they are all in, or there may be no room for the next. Returns how many were added.

    `stored` tells for each id whether its image is still there. A full leaf first drops those that are not.
    """
    beam, entry = scratch(np.int32, 1, MAX_BEAM)[0], scratch(np.int32, 1, _WIDTH)[0]
    entries, centres = scratch(np.int32, BRANCH_SIZE, _WIDTH), scratch(np.int32, 2, _WIDTH)
    for n in range(len(codes)):
        most = 2 * tree.state[HEIGHT] + 4  # nodes or blocks that splitting every level takes
        if tree.state[NODES_USED] + most > nodes_room or tree.state[BLOCKS_USED] + most > blocks_room:
            return n
        descend(tree, codes[n], _BRANCHES, 1, beam)
        node, is_leaf = _wide(beam[0]), True
        simd.store(entry, 0, simd.load(codes, n * WORDS, WORDS))
        entry[WORDS] = image
        _append(tree, node, entry)
        while tree.nodes[node, COUNT] >= (LEAF_SIZE if is_leaf else BRANCH_SIZE):
            count = _take_out(tree, node, is_leaf, stored, image, entries)
            if 8 * count <= 7 * LEAF_SIZE:
                for i in range(count):
                    _append(tree, node, entries[i])
                break
            node, is_leaf = _split(tree, node, is_leaf, entries[:count], centres), False
    return len(codes)


@helper
def _wide(value: int) -> Any:
    """Numba compiles a routine again for each type of integer that it is given."""
    return np.int64(value)


@routine
def _append(tree: Tree, node: int, entry: np.ndarray) -> None:
    place = tree.nodes[node, COUNT]
    if tree.nodes[node, BLOCKS + place // ENTRIES] < 0:
        tree.nodes[node, BLOCKS + place // ENTRIES] = tree.state[BLOCKS_USED]
        tree.state[BLOCKS_USED] += 1
        for later in range(place + 1, place + ENTRIES):  # so that no stale memory is ever saved
            write_entry(tree, node, later, entry)
    write_entry(tree, node, place, entry)
    tree.nodes[node, COUNT] += 1


@routine
def _take_out(tree: Tree, node: int, is_leaf: bool, stored: np.ndarray, image: int, entries: np.ndarray) -> int:
    """Empty a node into `entries`, less those of removed images, and return their number. It keeps its blocks."""
    count = 0
    for place in range(tree.nodes[node, COUNT]):
        for word in range(_WIDTH):
            entries[count, word] = read_word(tree, node, place, word)
        count += not is_leaf or entries[count, WORDS] == image or stored[entries[count, WORDS]]
    tree.nodes[node, COUNT] = 0
    return count


@routine
def _new_node(tree: Tree, parent: int) -> int:
    node = tree.state[NODES_USED]
    tree.state[NODES_USED] += 1
    tree.nodes[node, COUNT], tree.nodes[node, PARENT] = 0, parent
    for column in range(BLOCKS, NODE_WORDS):
        tree.nodes[node, column] = -1
    return node


@routine
def _split(tree: Tree, node: int, is_leaf: bool, entries: np.ndarray, centres: np.ndarray) -> int:
    """Share the entries that were taken out of a node between it and a new one, and return their parent."""
    sides = scratch(np.int32, 1, BRANCH_SIZE)[0]
    staying = _two_means(entries, centres, sides)
    centres[0, WORDS] = node
    if node == tree.state[ROOT]:
        tree.state[ROOT] = tree.nodes[node, PARENT] = _new_node(tree, -1)
        tree.state[HEIGHT] += 1
        _append(tree, tree.state[ROOT], centres[0])
    parent = _wide(tree.nodes[node, PARENT])
    twin = centres[1, WORDS] = _new_node(tree, parent)
    kept = BLOCKS + (staying + ENTRIES - 1) // ENTRIES
    for column in range(kept, NODE_WORDS):
        tree.nodes[twin, BLOCKS + column - kept], tree.nodes[node, column] = tree.nodes[node, column], -1
    for i in range(len(entries)):
        _append(tree, twin if sides[i] else node, entries[i])
        if sides[i] and not is_leaf:
            tree.nodes[entries[i, WORDS], PARENT] = twin
    for place in range(tree.nodes[parent, COUNT]):
        if read_word(tree, parent, place, WORDS) == node:
            write_entry(tree, parent, place, centres[0])
    _append(tree, parent, centres[1])
    return parent


@helper
def _gap(first: np.ndarray, i: int, second: np.ndarray, j: int) -> int:
    differing = simd.load(first, i * _WIDTH, WORDS) ^ simd.load(second, j * _WIDTH, WORDS)
    return simd.total(simd.popcount(differing))


@routine
def _farthest(entries: np.ndarray, origin: int) -> int:
    best = 0
    for i in range(len(entries)):
        best = max(best, _gap(entries, i, entries, origin) * BRANCH_SIZE + i)
    return best % BRANCH_SIZE


@routine
def _two_means(entries: np.ndarray, centres: np.ndarray, sides: np.ndarray) -> int:
    """Fill in two centres and each entry's side, 0 or 1. Returns how many are on side 0."""
    count, first = len(entries), _farthest(entries, _wide(0))
    simd.store(centres, 0, simd.load(entries, first * _WIDTH, WORDS))
    simd.store(centres, _WIDTH, simd.load(entries, _farthest(entries, first) * _WIDTH, WORDS))
    sizes = scratch(np.int32, 1, 2)[0]
    for _ in range(_ROUNDS):
        sizes[0] = sizes[1] = 0
        for i in range(count):
            side = np.int64(_gap(entries, i, centres, 1) < _gap(entries, i, centres, 0))
            # Equal codes, as from a camera that stands still, must be parted too.
            side ^= sizes[side] >= count - count // _LEAST_SHARE
            sides[i] = side
            sizes[side] += 1
        for word in range(WORDS):
            everyone = ones = simd.splat(np.int32(0), 32)
            for i in range(count):
                bits = simd.splat(entries[i, word], 32) >> simd.load(_BITS, 0, 32) & 1
                everyone, ones = everyone + bits, ones + (bits & -sides[i])
            centres[0, word] = simd.bitmask((everyone - ones) * 2 > sizes[0])
            centres[1, word] = simd.bitmask(ones * 2 > sizes[1])
    return sizes[0]
