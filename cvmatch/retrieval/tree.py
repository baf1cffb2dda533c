"""A vocabulary that grows with what it holds: a tree of 256-bit codes, in the manner of Geva's K-tree.

It needs no training, its leaves stay small, and so a search takes time that grows as the logarithm of its size.
"""

from collections.abc import Mapping

import numpy as np

from cvmatch.core.errors import error
from cvmatch.kernels.slabs import Slabs
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.retrieval.growth import insert
from cvmatch.retrieval.nodes import (
    BLOCK_WORDS,
    BLOCKS,
    BLOCKS_USED,
    BRANCH_SIZE,
    COUNT,
    ENTRIES,
    HEIGHT,
    LEAF_SIZE,
    NODE_WORDS,
    NODES_USED,
    PARENT,
    ROOT,
    WORDS,
    Tree,
)
from cvmatch.retrieval.voting import vote

_SPARE = 256  # nodes and blocks
_GRAIN = 128  # codes that are worth waking a thread for
_MAX_HEIGHT = 16


class CodeTree:
    """Codes are N x 8 int32. Nothing here locks: while `insert` runs, no other method may."""

    def __init__(self) -> None:
        self._slabs, self._nodes = Slabs(BLOCK_WORDS), np.full((1, NODE_WORDS), -1, np.int32)
        self._nodes[0, COUNT] = 0
        self._state = np.zeros(4, np.int64)
        self._state[NODES_USED] = 1

    def insert(self, codes: np.ndarray, image: int, stored: np.ndarray) -> None:
        """Add an image's codes. `stored` has a flag for each id, and the entries of those that are false may go."""
        while len(codes):
            nodes, blocks = self._state[NODES_USED] + _SPARE, int(self._state[BLOCKS_USED]) + _SPARE
            if nodes > len(self._nodes):
                grown = np.empty((2 * nodes, NODE_WORDS), np.int32)
                grown[: nodes - _SPARE] = self._nodes[: nodes - _SPARE]
                self._nodes = grown
            self._slabs.reserve(blocks)
            codes = codes[insert(self._tree, codes, image, stored, len(self._nodes), blocks) :]

    def votes(self, codes: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """How strongly the codes speak for each id. `allowed` has a flag for each."""

        def count(start: int, stop: int) -> np.ndarray:
            vote(self._tree, codes[start:stop], allowed, votes := np.zeros(len(allowed), np.int64))
            return votes

        return sum(parallel_ranges(count, len(codes), _GRAIN), np.zeros(len(allowed), np.int64))

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy, for `from_arrays`."""
        _, _, nodes, blocks = self._state.tolist()
        self._slabs.reserve(1)
        return {"state": self._state.copy(), "nodes": self._nodes[:nodes].copy(), "blocks": self._slabs.copy(blocks)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], ids: int) -> "CodeTree":
        """Kernels trust a tree, so this checks that it is one, of images with ids below `ids`."""
        tree = cls()
        state, nodes, blocks = (np.ascontiguousarray(arrays[name]) for name in ("state", "nodes", "blocks"))
        layout = [(array.dtype, array.shape) for array in (state, nodes, blocks)]
        expected = (
            (np.int64, (4,)),
            (np.int32, (state[NODES_USED], NODE_WORDS)),
            (np.int32, (state[BLOCKS_USED], BLOCK_WORDS)),
        )
        if tuple(layout) != expected or not _is_sound(state, nodes, blocks, ids):
            raise error("its index is damaged")
        tree._state, tree._nodes, tree._slabs = state, nodes, Slabs(BLOCK_WORDS, blocks)
        return tree

    @property
    def _tree(self) -> Tree:
        return Tree(self._slabs.addresses, self._nodes, self._state)


def _is_sound(state: np.ndarray, nodes: np.ndarray, blocks: np.ndarray, ids: int) -> bool:
    """Whether every node hangs from its parent alone, has blocks of its own, and names only nodes or ids that exist."""
    owned = nodes[:, BLOCKS:] >= 0
    needed = np.arange(0, BRANCH_SIZE, ENTRIES) < nodes[:, COUNT, None]
    if not (0 <= state[ROOT] < len(nodes) and 0 <= state[HEIGHT] <= _MAX_HEIGHT and (owned >= needed).all()):
        return False
    if not np.array_equal(np.sort(nodes[:, BLOCKS:][owned]), np.arange(len(blocks))):
        return False
    level, reached, numbers = state[ROOT, None], 1, blocks[:, WORDS * ENTRIES :]
    for _ in range(state[HEIGHT]):
        counts = nodes[level, COUNT]
        if counts.min() < 1 or counts.max() >= BRANCH_SIZE:
            return False
        children = numbers[nodes[level, BLOCKS:]].reshape(len(level), -1)[np.arange(BRANCH_SIZE) < counts[:, None]]
        reached += len(children)
        if children.min() < 0 or children.max() >= len(nodes) or len(np.unique(children)) != len(children):
            return False
        if (nodes[children, PARENT] != np.repeat(level, counts)).any():
            return False
        level = children
    leaves, counts = nodes[level, BLOCKS:], nodes[level, COUNT]
    fits = counts.min() >= 0 and counts.max() < LEAF_SIZE and nodes[state[ROOT], PARENT] == -1 and reached == len(nodes)
    return bool(fits) and (numbers[leaves[leaves >= 0]].view(np.uint32) < max(ids, 1)).all()
