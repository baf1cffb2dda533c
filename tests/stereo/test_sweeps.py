"""The byte-wide message passing against whole tables of wide integers."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cvmatch.stereo.doubts import doubtful, filled
from cvmatch.stereo.energy import ACROSS, DOWN, MAX_STEPS, Energy, reconcile, relative_value
from cvmatch.stereo.sweeps import sweep


def heard_along_rows(costs, weights, max_steps):
    """The sum of the messages from either side. `costs` is height x width x label."""
    steps = np.abs(np.arange(costs.shape[2]) - np.arange(costs.shape[2])[:, None]).clip(max=max_steps)
    heard = np.zeros_like(costs)
    for columns in (np.arange(costs.shape[1]), np.arange(costs.shape[1])[::-1]):
        message = 0
        for x, following in pairwise(columns):
            message = ((costs[:, x] + message)[..., None] + weights[:, min(x, following), None, None] * steps).min(1)
            message -= message.min(axis=1, keepdims=True)
            heard[:, following] += message
    return heard


@given(
    st.integers(0, 2**32),
    st.sampled_from([(1, 1), (1, 9), (7, 1), (5, 70), (66, 6), (65, 130)]),
    st.integers(1, 9),
    st.integers(-70, 70) | st.integers(-3, 3),
    st.integers(1, 2),
    st.sampled_from([1, MAX_STEPS]),
)
def test_sweeps_equal_plain_belief_propagation(seed, shape, levels, first, passes, max_steps):
    (height, width), random = shape, np.random.default_rng(seed)
    seen = np.arange(width) - first - np.arange(levels)[:, None]
    rewards = random.integers(0, 70, (height, levels, width)).clip(max=60) * ((seen >= 0) & (seen < width))
    weights = random.integers(0, 11, (height, 2, 2, width))
    found = sweep(Energy(rewards.astype(np.uint8), weights.astype(np.uint16), first, True), passes, max_steps=max_steps)
    right = np.stack([np.roll(rewards[:, label], -first - label, axis=1) for label in range(levels)], axis=1)
    for view, own in enumerate([rewards, right]):
        costs, from_columns = (rewards.max() - own.swapaxes(1, 2)) // 2, 0
        for _ in range(passes):
            beliefs = costs + heard_along_rows(costs + from_columns // 2, weights[:, view, ACROSS], max_steps) // 2
            from_columns = heard_along_rows(beliefs.swapaxes(0, 1), weights[:, view, DOWN].T, max_steps).swapaxes(0, 1)
        assert np.array_equal(found[:, view], (beliefs + from_columns).argmin(axis=2))


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(-5, 5))
def test_any_labels_can_be_made_to_keep_visibility(seed, width, first):
    labels = np.random.default_rng(seed).integers(0, 6, (3, 2, width), np.int16)
    energy = Energy(np.zeros((3, 6, width), np.uint8), np.zeros((3, 2, 2, width), np.uint16), first, True)
    lowered = labels.copy()
    reconcile(lowered, first)
    assert relative_value(energy, lowered) == 0 and (lowered >= 0).all() and (lowered <= labels).all()
    reconcile(again := lowered.copy(), first)
    assert np.array_equal(again, lowered)


def test_a_speck_is_doubted_and_takes_the_background():
    labels = np.ones((40, 2, 40), np.int16)
    labels[10:13, 0, 20:23] = labels[10:13, 1, 15:18] = 5
    marks = doubtful(labels, 0)
    assert marks[10:13, 0, 20:23].all() and not marks[20:, 0, 1:].any()
    assert (filled(labels, marks) == 1).all()
