"""Each code of a query votes for the images of the stored codes that stand out as near to it."""

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.slabs import prefetch_block
from cvmatch.retrieval.nodes import (
    BLOCK_WORDS,
    BLOCKS,
    COUNT,
    DISTANCE_SHIFT,
    ENTRIES,
    MAX_BEAM,
    NOTHING,
    Tree,
    descend,
    nearest_keys,
    number_of,
    pop,
)

_BRANCHES, _LEAVES = 4, 4
_VOTES = 16  # images that one code may vote for
_UNRELATED = 128  # bits in which two unrelated codes differ
# By an entry's lead. A higher power finds a small picture in clutter better, and a lower one the nearest of many views.
_WEIGHTS = np.rint(np.arange(1, _UNRELATED + 2) ** 1.5).astype(np.int64)


@kernel
def vote(tree: Tree, codes: np.ndarray, allowed: np.ndarray, votes: np.ndarray) -> None:
    """Add to `votes` for the ids that are `allowed`.

    A vote grows with how much nearer its entry is than the nearest ones usually are, so that a code which many images
    share, such as a timestamp's, counts for little.
    """
    beams, chosen = scratch(np.int32, 2, MAX_BEAM), scratch(np.int32, 1, _VOTES)[0]
    width = next_width = 0
    for n in range(-1, len(codes)):
        # The next code's leaves are on their way from memory while this one's are read.
        width, beam, next_beam = next_width, beams[n & 1], beams[~n & 1]
        if n + 1 < len(codes):
            next_width = descend(tree, codes[n + 1], _BRANCHES, _LEAVES, next_beam)
            for slot in range(next_width):
                for block in range((tree.nodes[next_beam[slot], COUNT] + ENTRIES - 1) // ENTRIES):
                    prefetch_block(tree.slabs, tree.nodes[next_beam[slot], BLOCKS + block], BLOCK_WORDS)
        if not width:
            continue
        first, second = nearest_keys(tree, beam, width, codes[n])
        usual, count = simd.total(simd.minimum(first >> DISTANCE_SHIFT, _UNRELATED)) // ENTRIES, 0
        while count < _VOTES:
            key, first, second = pop(first, second)
            lead = usual - (key >> DISTANCE_SHIFT)
            if lead < 0 or key == NOTHING:
                break
            image = number_of(tree, beam, key)
            is_new = allowed[image]
            for earlier in range(count):
                is_new &= chosen[earlier] != image
            if is_new:
                votes[image] += _WEIGHTS[lead]
                chosen[count] = image
                count += 1
