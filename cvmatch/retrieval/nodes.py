"""The nodes of the code tree, and the way down through them.

A node is a list of entries: a 256-bit code and a number. In a leaf, the code is a descriptor's and the number its
image's id. Above, the code is the centre of a child and the number is that child. Entries lie in blocks of 16, word by
word, so that one vector holds the same word of all of them.
"""

from typing import NamedTuple

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, routine
from cvmatch.kernels.slabs import block_address, words_at

WORDS = 8  # in a code
ENTRIES = 16  # in a block
BLOCK_WORDS = (WORDS + 1) * ENTRIES
LEAF_SIZE, BRANCH_SIZE = 128, 256  # entries at which a node splits
COUNT, PARENT, BLOCKS = range(3)  # the columns of a node; its blocks' numbers follow, and -1 where it has none
NODE_WORDS = BLOCKS + BRANCH_SIZE // ENTRIES
ROOT, HEIGHT, NODES_USED, BLOCKS_USED = range(4)  # in `state`; a tree that is one leaf has height 0
MAX_BEAM = 8
# A key is a distance, the place in the beam of the node that was read, and the entry's place in that node.
DISTANCE_SHIFT, _BEAM_SHIFT = 16, 8
NOTHING = 1 << 30
_PLACES = np.arange(ENTRIES, dtype=np.int32)


class Tree(NamedTuple):
    """A CodeTree as kernels see it."""

    slabs: np.ndarray
    nodes: np.ndarray
    state: np.ndarray


@helper
def _address(tree: Tree, node: int, place: int) -> int:
    return block_address(tree.slabs, tree.nodes[node, BLOCKS + (place >> 4)], BLOCK_WORDS)


@helper
def read_word(tree: Tree, node: int, place: int, word: int) -> int:
    """Of a node's entry. Word WORDS is its number."""
    return words_at(_address(tree, node, place), BLOCK_WORDS)[word * ENTRIES + (place & ENTRIES - 1)]


@helper
def write_entry(tree: Tree, node: int, place: int, entry: np.ndarray) -> None:
    block = words_at(_address(tree, node, place), BLOCK_WORDS)
    for word in range(WORDS + 1):
        block[word * ENTRIES + (place & ENTRIES - 1)] = entry[word]


@helper
def number_of(tree: Tree, beam: np.ndarray, key: int) -> int:
    """The id or the child of the entry that a key stands for."""
    return read_word(tree, beam[key >> _BEAM_SHIFT & MAX_BEAM - 1], key & (1 << _BEAM_SHIFT) - 1, WORDS)


@helper
def _distances(block: np.ndarray, code: np.ndarray) -> simd.Vec:
    total = simd.splat(np.int32(0), ENTRIES)
    for word in range(WORDS):
        total += simd.popcount(simd.load(block, word * ENTRIES, ENTRIES) ^ code[word])
    return total


@helper
def nearest_keys(tree: Tree, beam: np.ndarray, width: int, code: np.ndarray) -> tuple[simd.Vec, simd.Vec]:
    """The least and the second least key in each lane, over the beam's nodes. `pop` takes them out in order."""
    first = second = simd.splat(np.int32(NOTHING), ENTRIES)
    for slot in range(width):
        count = tree.nodes[beam[slot], COUNT]
        for start in range(0, count, ENTRIES):
            places = simd.load(_PLACES, 0, ENTRIES) + start
            block = words_at(_address(tree, beam[slot], start), BLOCK_WORDS)
            keys = _distances(block, code) << DISTANCE_SHIFT | places | slot << _BEAM_SHIFT
            keys = simd.select(places < count, keys, NOTHING)
            first, second = simd.minimum(first, keys), simd.minimum(second, simd.maximum(first, keys))
    return first, second


@helper
def pop(first: simd.Vec, second: simd.Vec) -> tuple[int, simd.Vec, simd.Vec]:
    """The least key, and the rest."""
    key = simd.least(first)
    taken = first == key
    return key, simd.select(taken, second, first), simd.select(taken, NOTHING, second)


@routine
def descend(tree: Tree, code: np.ndarray, branches: int, leaves: int, beam: np.ndarray) -> int:
    """Fill `beam` with up to `leaves` leaves near a code, nearest first, by following `branches` nodes a level.

    Returns how many there are.
    """
    above, width = scratch(np.int32, 1, MAX_BEAM)[0], 1
    beam[0] = tree.state[ROOT]
    for level in range(tree.state[HEIGHT], 0, -1):
        simd.store(above, 0, simd.load(beam, 0, MAX_BEAM))
        first, second = nearest_keys(tree, above, width, code)
        width = 0
        for _ in range(branches if level > 1 else leaves):
            key, first, second = pop(first, second)
            if key == NOTHING:
                break
            beam[width] = number_of(tree, above, key)
            width += 1
    return width
