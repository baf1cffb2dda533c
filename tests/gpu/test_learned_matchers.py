"""DeepCDMatcher on a device is identical to the CPU's, and SparseCodeMatcher equal up to rounding."""

from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal

import cvmatch

pytestmark = pytest.mark.usefixtures("kernels")
MASK = np.random.default_rng(0).random((300, 300)) < 0.3
each_mode = pytest.mark.parametrize("mode", ["real", "binary"])


@pytest.fixture(scope="module")
def rows_of(grey):
    """Query and train rows, with twins, a shared row, a wild one and one that is not finite where that can be."""

    @cache
    def describe(mode):
        features = cvmatch.SparseCode(300) if mode == "sparse" else cvmatch.DeepCD(300, mode)
        query, train = (features.detectAndCompute(grey(name))[1] for name in ("graf1.png", "graf3.png"))
        for rows in (query, train) if mode != "binary" else ():
            values = rows if mode == "sparse" else cvmatch.DeepCD.split(rows)[0]
            values[1, 0], values[2] = np.nan, values[2] * (1e6 if rows is query else 30)
        if mode != "sparse":
            query[-9:], train[-9:], query[20] = query[10:19], train[10:19], train[10]
        return query, train

    return describe


@each_mode
@pytest.mark.parametrize("shortlist", [None, 7])
@pytest.mark.parametrize("mask", [None, MASK], ids=["all", "masked"])
def test_deepcd_agrees(device, rows_of, small_tiles, mode, shortlist, mask):
    (query, train), results = rows_of(mode), []
    points = np.random.default_rng(0).random((300, 2))
    for place in ("cpu", device):
        matcher = cvmatch.DeepCDMatcher(shortlist=shortlist, device=place)
        matcher.add(train[:250])
        matcher.add(train[250:])
        guided = matcher.matchArrays(query, mask=mask, queryPoints=points, trainPoints=points, radius=0.2)
        searches = [matcher.knnSearch(query, k=k, mask=mask) for k in (2, 9)]
        results.append([guided, searches, matcher.matchArrays(query, train, None, mask=mask)])
    assert_equal(*results)


@each_mode
def test_a_lone_row_may_have_any_stride(device, rows_of, mode):
    query, train = rows_of(mode)
    for rows in ((query, train[::7][:1]), (query[::-7][:1], train)):
        assert_equal(*(cvmatch.DeepCDMatcher(device=place).matchArrays(*rows, None) for place in ("cpu", device)))


@each_mode
def test_torch_settings_change_nothing(device, rows_of, mode, torch_setting):
    assert_equal(*(cvmatch.DeepCDMatcher(device=place).knnSearch(*rows_of(mode)) for place in ("cpu", device)))


@pytest.mark.parametrize(("mode", "name"), [("binary", "DeepCDMatcher"), ("sparse", "SparseCodeMatcher")])
def test_tensors_give_tensors(device, rows_of, mode, name):
    matcher, (query, train) = getattr(cvmatch, name)(device=device), rows_of(mode)
    tensors = [torch.tensor(rows, device=device) for rows in (query, train)]
    pairs = matcher.matchArrays(*tensors)[0]
    assert pairs.device == device and pairs.tolist() == matcher.matchArrays(query, train)[0].tolist()
    with pytest.raises(cvmatch.error, match="query"):
        matcher.matchArrays(tensors[0][:, :32], tensors[1])


@pytest.mark.parametrize("mask", [None, MASK], ids=["all", "masked"])
def test_the_sparse_network_agrees(device, rows_of, mask):
    cpu, ours = (cvmatch.SparseCodeMatcher(device=place) for place in ("cpu", device))
    (indices, distances), expected = (matcher.knnSearch(*rows_of("sparse"), 3, mask) for matcher in (ours, cpu))
    assert_allclose(distances, expected[1], rtol=1e-4)
    assert (indices == expected[0]).mean() > 0.99
    pairs, expected = ({*map(tuple, m.matchArrays(*rows_of("sparse"), 0.9, mask=mask)[0])} for m in (ours, cpu))
    assert len(pairs) > 10 and len(pairs ^ expected) <= 1
