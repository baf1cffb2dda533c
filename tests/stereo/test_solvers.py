"""The energy and its solvers against brute force, on problems written out as a list of tables."""

from functools import partial
from itertools import islice, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvmatch.stereo import expansion, messages
from cvmatch.stereo.energy import ACROSS, DOWN, MAX_STEPS, Energy, favourites, relative_value

SOLVERS = [expansion.expand, messages.reweight, messages.propagate]


def random_energy(seed, height, width, levels, first, occlusions):
    random = np.random.default_rng(seed)
    seen = np.arange(width) - first - np.arange(levels)[:, None]
    rewards = random.integers(-10, 40, (height, levels, width)).clip(0) * ((seen >= 0) & (seen < width))
    weights = random.integers(0, random.choice([4, 15, 40]), (height, 2, 2, width))
    weights[:, :, ACROSS, -1] = weights[-1, :, DOWN] = 0
    return Energy(rewards.astype(np.uint8), weights.astype(np.uint16), first, occlusions)


@st.composite
def energies(draw, shapes, most_levels=4, occlusions=None):
    seed, levels, first = draw(st.integers(0, 2**32)), draw(st.integers(1, most_levels)), draw(st.integers(-2, 1))
    return random_energy(seed, *draw(shapes), levels, first, draw(st.booleans()) if occlusions is None else occlusions)


TINY = st.sampled_from([(2, 3), (1, 6), (3, 2), (1, 1)])
SMALL = st.tuples(st.integers(1, 9), st.integers(1, 8))


def tables(energy):
    """Each pixel's costs, and for each edge (p, q, its costs, its label if between views)."""
    height, levels, width = energy.rewards.shape
    pixel = np.arange(height * 2 * width).reshape(height, 2, width)
    differ = np.abs(np.arange(levels) - np.arange(levels)[:, None]).clip(max=float(MAX_STEPS))
    own, edges = np.zeros((pixel.size, levels)), []
    for y, view, x in np.ndindex(pixel.shape):
        if x + 1 < width:
            edges.append((pixel[y, view, x], pixel[y, view, x + 1], energy.weights[y, view, ACROSS, x] * differ, None))
        if y + 1 < height:
            edges.append((pixel[y, view, x], pixel[y + 1, view, x], energy.weights[y, view, DOWN, x] * differ, None))
    for y, label, x in np.ndindex(energy.rewards.shape):
        if 0 <= (seen := x - energy.min_disparity - label) < width:
            pair, reward = [pixel[y, 0, x], pixel[y, 1, seen]], float(energy.rewards[y, label, x])
            own[pair, label] = -reward
            costs = np.zeros((levels, levels))
            costs[label, :label] = costs[:label, label] = np.inf
            costs[label, label] = -2 * reward
            edges += [(*pair, costs, label)] * energy.occlusions
    return own * (not energy.occlusions) - own.min(axis=1, keepdims=True), edges


def values(energy, labellings):
    own, edges = tables(energy)
    flat = np.reshape(labellings, (-1, len(own)))
    return own[np.arange(len(own)), flat].sum(axis=1) + sum(costs[flat[:, p], flat[:, q]] for p, q, costs, _ in edges)


def subsets(count):
    return np.arange(2**count)[:, None] >> np.arange(count) & 1 == 1


def run(solver, energy, iterations):
    return list(islice(solver(energy, lambda done: None), iterations))


@given(energies(TINY, 8), st.integers(0, 2**32))
def test_the_energy_is_the_sum_of_its_tables(energy, seed):
    start, constant = favourites(energy)
    labellings = np.random.default_rng(seed).integers(0, energy.rewards.shape[1], (50, *start.shape), np.int16)
    assert [constant + relative_value(energy, labels) for labels in labellings] == values(energy, labellings).tolist()


@pytest.mark.parametrize("occlusions", [True, False])
@pytest.mark.parametrize("shape", [(1, 6), (2, 3), (3, 2)])
def test_each_move_is_the_best_of_all(monkeypatch, shape, occlusions):
    monkeypatch.setattr(expansion, "_STRIP_ROWS", 1)
    for seed in range(30):
        energy, random = (
            random_energy(seed, *shape, levels := 4 + seed % 4, -(seed % 4), occlusions),
            np.random.default_rng(seed),
        )
        starts = random.integers(0, levels, (2000, shape[0], 2, shape[1]), np.int16)
        for start in starts[np.isfinite(values(energy, starts))][:4]:
            solver = expansion.Expansion(energy, start)
            for alpha in random.permutation(levels)[:4].tolist():
                fixed = random.random(start.shape) < 0.3 * (seed % 3 == 0)
                fixed[random.integers(len(fixed))] |= seed % 6 == 0 and len(fixed) > 1
                moves = subsets(start.size) & ~fixed.ravel()
                best = values(energy, np.where(moves, alpha, solver.labels.ravel())).min()
                solver.move(alpha, ~fixed if fixed.any() else None)
                assert values(energy, solver.labels) == best


@pytest.mark.parametrize("seed", range(6))
def test_on_larger_problems_moves_keep_visibility_and_the_bound_rises_below_them(seed):
    energy = random_energy(seed, 40, 30, 6, -1, True)
    cuts = [step.value for step in run(expansion.expand, energy, 5)]
    bounds = [step.bound for step in run(messages.reweight, energy, 150)]
    assert np.isfinite(cuts).all()
    assert len(bounds) == 150 and np.diff(bounds).min() > -0.05 and bounds[-1] < cuts[-1]


@given(energies(SMALL, 10))
def test_expansion_never_raises_the_energy_and_stops_when_it_cannot_lower_it(energy):
    found = [step.value for step in run(expansion.expand, energy, 100)]
    assert found == sorted(found, reverse=True)
    assert len(found) <= len(set(found)) + 1


@given(energies(st.tuples(st.integers(1, 12), st.integers(1, 40)), 30))
def test_cycles_from_a_guess_also_end_where_no_whole_move_helps(energy):
    height, levels, width = energy.rewards.shape
    guess = np.random.default_rng(0).integers(0, levels, (height, 2, 1), np.int16).repeat(width, axis=2)
    steps = run(partial(expansion.expand, guess=guess), energy, 100)
    found, solver = [step.value for step in steps], expansion.Expansion(energy, steps[-1].labels.copy())
    assert np.isfinite(found).all() and found == sorted(found, reverse=True)
    for alpha in range(energy.rewards.shape[1]):
        solver.move(alpha)
    assert relative_value(energy, solver.labels) == relative_value(energy, steps[-1].labels)


@pytest.mark.parametrize("solver", SOLVERS)
@given(energies(SMALL, 10))
def test_solvers_report_their_true_energy_and_never_violate_visibility(solver, energy):
    steps = run(solver, energy, 4)
    true = values(energy, [step.labels for step in steps])
    assert np.isfinite(true).all()
    assert true.tolist() == [step.value for step in steps]


@given(energies(st.sampled_from([(2, 2), (1, 4)])))
def test_the_bound_never_exceeds_the_true_minimum(energy):
    every = np.indices([energy.rewards.shape[1]] * 8).reshape(8, -1).T
    assert max(step.bound for step in run(messages.reweight, energy, 200)) <= values(energy, every).min() + 1e-2


@given(energies(SMALL, 10))
def test_the_bound_never_falls(energy):
    steps = run(messages.reweight, energy, 30)
    assert all(later.bound >= earlier.bound - 1e-2 for earlier, later in pairwise(steps))
    assert steps[-1].bound <= run(expansion.expand, energy, 5)[-1].value + 1e-2


@pytest.mark.parametrize("solver", [messages.reweight, messages.propagate])
@given(energies(st.just((1, 4)), occlusions=False) | energies(st.just((1, 3)), 7, False))
def test_message_passing_is_exact_on_chains(solver, energy):
    _, levels, width = energy.rewards.shape
    every = np.indices([levels] * 2 * width).reshape(2 * width, -1).T
    assert run(solver, energy, 1)[0].value == values(energy, every).min()


@given(st.integers(1, 4095), st.booleans())
def test_trws_sends_no_more_than_the_whole_belief(levels, occlusions):
    """The bound's proof needs it, though a small excess would seldom show."""
    shares = messages.reweighted_shares(levels, occlusions)
    assert shares.split and shares.grid + shares.own + shares.best + (levels - 1) * shares.other <= 1


def naive_pass(own, edges, incoming, order, shares):
    """Whole K x K tables, and both messages of every edge. Returns the bound."""
    position, bound, levels = np.argsort(order), 0.0, own.shape[1]
    for pixel in order:
        ends = [(edge, end) for edge, end in product(range(len(edges)), range(2)) if edges[edge][end] == pixel]
        belief = own[pixel] + sum(incoming[edge, end] for edge, end in ends)
        bound += belief.min()
        belief -= belief.min()
        later = [(edge, end) for edge, end in ends if position[edges[edge][1 - end]] > position[pixel]]
        vertical = [end in later for end in ends if edges[end[0]][3] is None and np.ptp(edges[end[0]][:2]) > 1]
        for edge, end in later:
            costs, label = edges[edge][2:]
            if label is None:
                share = shares.grid / (1 + max(vertical.count(True), vertical.count(False)) if shares.split else 1)
            else:
                share = np.where(
                    np.arange(levels) == label, shares.own, shares.other + shares.best * (belief.argmin() == label)
                )
            message = ((share * belief - incoming[edge, end])[:, None] + costs.clip(max=4608)).min(axis=0)
            bound += message.min()
            incoming[edge, 1 - end] = message - message.min()
    return bound


@pytest.mark.parametrize("shares", [(1.0, False, 1.0, 0.0, 1.0), (0.5, True, 0.25, 0.125, 2**-7)], ids=["bp", "trws"])
@given(energies(st.tuples(st.integers(1, 4), st.integers(2, 5)), 10))
def test_fast_messages_equal_naive_ones(shares, energy):
    shares, (height, levels, width) = messages.Shares(*shares), energy.rewards.shape
    own, edges = tables(energy)
    rows = np.arange(len(own)).reshape(height, -1)
    order = np.concatenate([rows[::2], rows[1::2]]).ravel()  # so few rows make a band each
    incoming, stored = np.zeros((len(edges), 2, levels)), messages._silence(energy)
    for step in islice(messages._iterate(energy, shares, stored, lambda done: None), 2):
        naive_pass(own, edges, incoming, order, shares)
        bound = naive_pass(own, edges, incoming, order[::-1], shares)
        assert not shares.split or step.bound == pytest.approx(bound, abs=1e-2)
        for (p, q, _, label), both in zip(edges, incoming, strict=True):
            y, view, x = np.unravel_index(p, (height, 2, width))
            if label is None:
                fast = stored.grid[y, view, ACROSS if q == p + 1 else DOWN, x, :levels]
            else:
                fast = np.array(
                    [stored.between[y, 0, label, x]] * label
                    + [stored.between[y, 1, label, x]]
                    + [0] * (levels - 1 - label)
                )
            to_earlier = both[int(list(order).index(q) < list(order).index(p))]
            np.testing.assert_allclose(fast - fast.min(), to_earlier, atol=1e-2)
