"""The code tree and the support of matches, against plain references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvmatch
from cvmatch.retrieval import nodes
from cvmatch.retrieval.support import supported
from cvmatch.retrieval.tree import CodeTree


def leaf_entries(arrays):
    table, level = arrays["nodes"], [arrays["state"][nodes.ROOT]]
    for _ in range(arrays["state"][nodes.HEIGHT] + 1):
        blocks = arrays["blocks"].reshape(-1, nodes.WORDS + 1, nodes.ENTRIES).swapaxes(1, 2)
        entries = np.vstack(
            [np.vstack(blocks[table[node, nodes.BLOCKS :]])[: table[node, nodes.COUNT]] for node in level]
        )
        level = entries[:, -1]
    return sorted(map(tuple, entries.tolist()))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 9000), min_size=1, max_size=6), st.sampled_from([1, 3, 2**31]))
def test_the_tree_holds_every_code_once_and_stays_sound(sizes, variety):
    tree, random, expected = CodeTree(), np.random.default_rng(0), []
    for image, size in enumerate(sizes):
        codes = random.integers(0, variety, (size, nodes.WORDS)).astype(np.int32)
        tree.insert(codes, image, np.ones(len(sizes), bool))
        expected += [(*code, image) for code in codes.tolist()]
        tree = CodeTree.from_arrays(tree.arrays(), len(sizes))
    assert leaf_entries(tree.arrays()) == sorted(expected)


def test_a_sliding_window_reuses_the_room_of_removed_images():
    tree, random, stored, sizes = CodeTree(), np.random.default_rng(0), np.zeros(400, bool), []
    for image in range(400):
        tree.insert(random.integers(0, 2**31, (200, nodes.WORDS), np.int32), image, stored)
        stored[image], stored[image - 10] = True, False
        sizes.append(len(tree.arrays()["blocks"]))
    assert sizes[-1] < 1.3 * sizes[100] and sizes[-1] * nodes.ENTRIES < 4 * 10 * 200


@given(st.sampled_from(["state", "nodes", "blocks"]), st.integers(0, 10**6), st.sampled_from([-1, 0, 1, 9, 200, 10**6]))
def test_a_damaged_tree_is_refused_or_safe_to_use(name, place, value):
    tree, codes, flags = CodeTree(), np.random.default_rng(0).integers(0, 2**31, (400, 8), np.int32), np.ones(2, bool)
    tree.insert(codes, 0, flags)
    arrays = tree.arrays()
    arrays[name].flat[place % arrays[name].size] = value
    try:
        tree = CodeTree.from_arrays(arrays, 2)
    except cvmatch.error:
        return
    tree.insert(codes, 1, flags)
    assert tree.votes(codes, flags)[1] > 0


@pytest.mark.parametrize(("mirror", "least", "most"), [(1, 95, 100), (-1, 0, 8)])
def test_matches_on_two_surfaces_are_supported_and_strays_and_mirror_images_are_not(mirror, least, most):
    random = np.random.default_rng(0)
    first, second = random.uniform(0, 600, (2, 160, 2)).astype(np.float32)
    second[:100] = first[:100] @ [[0.9 * mirror, 0.3], [-0.2 * mirror, 0.7]] + 40 * (first[:100, :1] > 300)
    flags, _ = supported(first, second, 3.0)
    assert least <= flags[:100].sum() <= most and flags[100:].sum() <= 2


def test_matches_at_one_place_count_once():
    points = np.float32([[0, 0], [50, 0], [0, 50]]).repeat(9, axis=0)
    flags, is_best = supported(points, points + 7, 3.0)
    assert not flags.any() and np.flatnonzero(is_best).tolist() == [0, 9, 18]
