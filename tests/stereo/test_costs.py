import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cvmatch.stereo import costs
from cvmatch.stereo.costs import UNSEEN, fill_costs
from cvmatch.stereo.pair import MARGIN, corrected
from cvmatch.stereo.rig import ideal_rig


def random_pair(seed, height, width):
    views = list(np.random.default_rng(seed).integers(100, 125, (2, height, width, 3), np.uint8))
    return corrected(views, ideal_rig([np.uint8([[[0, 0, 255]]])]))


pairs = st.builds(random_pair, st.integers(0, 2**32), st.sampled_from([1, 2, 5, 18]), st.sampled_from([1, 3, 7, 70]))


def costs_of(pair, first, levels, block_size):
    found = np.empty((pair.colours.shape[2], levels, pair.width), np.uint8)
    fill_costs(pair, first, block_size, found)
    return found


def average_along(pair, volume, first, steps):
    colours, result = pair.colours[..., MARGIN:].astype(int), volume.copy()
    height, _, width = volume.shape
    for y, label, x in np.argwhere(volume != UNSEEN):
        taps, seen = [], x - first - label
        for dy, dx in steps:
            if 0 <= y + dy < height and 0 <= x + dx < width and 0 <= seen + dx < width:
                change = colours[[0, 1], :, y, [x, seen]] - colours[[0, 1], :, y + dy, [x + dx, seen + dx]]
                taps.append((volume[y + dy, label, x + dx], max(1 - np.abs(change).max() / 40, 0) ** 2))
        result[y, label, x] = np.average(np.array(taps)[:, 0], weights=np.array(taps)[:, 1])
    return result


@given(pairs, st.integers(-80, 80), st.integers(1, 4))
def test_pixel_costs_are_capped_differences_of_features(pair, first, levels):
    height = pair.colours.shape[2]

    def grey(dx, dy):
        return pair.greys[:, 1 + dy :, MARGIN + dx :][:, :height, : pair.width]

    planes = [pair.colours[:, channel, :, MARGIN:][..., : pair.width] // 2 for channel in range(3)]
    for dx, dy, other_dx, other_dy, gain, limit in costs._DIFFERENCES.tolist():
        planes.append(np.floor(((grey(dx, dy) - grey(other_dx, other_dy)) * gain).clip(-limit, limit) + 128.5))
    features, found = np.stack(planes, axis=-1).astype(int), costs_of(pair, first, levels, 1)
    for label, x in np.ndindex(found.shape[1:]):
        expected = UNSEEN
        if 0 <= (seen := x - first - label) < pair.width:
            expected = np.minimum(np.abs(features[0, :, x] - features[1, :, seen]), costs._CAPS).sum(axis=1)
        assert (found[:, label, x] == expected).all()
    assert costs._CAPS.sum() < UNSEEN


@given(pairs.filter(lambda pair: pair.width * len(pair.greys[0]) < 300), st.integers(-3, 3), st.sampled_from([1, 3]))
def test_aggregation_weighs_neighbours_by_both_views(pair, first, radius):
    steps = range(-radius, radius + 1)
    expected = costs_of(pair, first, 2, 1).astype(float)
    expected = average_along(pair, expected, first, [(0, step) for step in steps])
    expected = average_along(pair, expected, first, [(step, 0) for step in steps])
    np.testing.assert_allclose(costs_of(pair, first, 2, 2 * radius + 1), expected, atol=2)


def test_the_widest_window_does_not_overflow():
    black, white = np.zeros((2, 60, 60, 3), np.uint8)
    white[:] = 255
    pair = corrected([black, white], ideal_rig([np.uint8([[[0, 0, 255]]])]))
    assert (costs_of(pair, 0, 1, 51) == costs._CAPS[:3].sum()).all()
