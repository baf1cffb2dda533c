"""BFMatcher on a device gives the CPU's indices and distances, bit for bit."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal

import cvmatch
from cvmatch.gpu import norms, search

pytestmark = pytest.mark.usefixtures("kernels")
VALUE_NORMS = [cv2.NORM_L1, cv2.NORM_L2, cv2.NORM_L2SQR]
KINDS = [(cv2.NORM_HAMMING, np.uint8), (cv2.NORM_HAMMING2, np.uint8)]
KINDS += [(norm, dtype) for norm in VALUE_NORMS for dtype in (np.uint8, np.float32)]


def both(norm, device, **options):
    return cvmatch.BFMatcher(norm, **options), cvmatch.BFMatcher(norm, device=device, **options)


def fields(matches):
    return [fields(m) if isinstance(m, tuple) else (m.queryIdx, m.trainIdx, m.imgIdx, m.distance) for m in matches]


def random_rows(random, count, width, dtype, levels=256):
    """Few levels make many ties."""
    rows = random.integers(0, levels, (count, width))
    return rows.astype(np.uint8) if dtype == np.uint8 else np.float32(rows / 7)


@given(
    kind=st.sampled_from(KINDS),
    counts=st.tuples(st.integers(1, 90), st.integers(1, 700)),
    width=st.sampled_from([1, 3, 16, 37, 128]),
    levels=st.sampled_from([2, 256]),
    k=st.sampled_from([1, 2, 3, 40]),
    allowed=st.sampled_from([None, 0.5, 0.002]),
    seed=st.integers(0, 99),
)
@pytest.mark.parametrize("tiles", ["one tile", "small_tiles"])
def test_array_methods_agree(device, request, tiles, kind, counts, width, levels, k, allowed, seed):
    if tiles == "small_tiles":
        request.getfixturevalue(tiles)
    random = np.random.default_rng(seed)
    query, train = (random_rows(random, count, width, kind[1], levels) for count in counts)
    mask = allowed and random.random(counts) < allowed
    cpu, ours = both(kind[0], device)
    assert_equal(ours.knnSearch(query, train, k, mask), cpu.knnSearch(query, train, k, mask))
    for ratio in (None, 0.97):
        assert_equal(ours.matchArrays(query, train, ratio, mask=mask), cpu.matchArrays(query, train, ratio, mask=mask))


def spoiled(rows, random):
    rows[random.integers(0, len(rows), 12), random.integers(0, rows.shape[1], 12)] = [np.nan, np.inf, -np.inf] * 4
    return rows


AWKWARD = {
    "near ties": lambda rows, random: random.permuted(
        np.resize(rows[0] * 0 + np.linspace(0, 1, 48), rows.shape), axis=1
    ),
    "near twins": lambda rows, random: np.resize(rows[:5], rows.shape) + 1e-6 * rows,
    "far from the origin": lambda rows, random: rows + 1e5,
    "two far clusters": lambda rows, random: rows + 300 * np.sign(rows[:, :1]),
    "tiny": lambda rows, random: rows * 1e-22,
    "subnormal": lambda rows, random: rows * 1e-41,
    "huge": lambda rows, random: rows * 2e18,
    "largest": lambda rows, random: np.resize(np.sign(rows[:9]), rows.shape) * 3e38,
    "every scale": lambda rows, random: rows * 10 ** random.uniform(-8, 8, (len(rows), 1)),
    "wild queries": lambda rows, random: np.vstack([rows[:60] * np.logspace(0, 12, 60)[:, None], rows[60:]]),
    "not finite": spoiled,
    "all NaN": lambda rows, random: rows * np.nan,
    "all zero": lambda rows, random: rows * 0,
}


@pytest.mark.parametrize("norm", VALUE_NORMS)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_floats_agree(device, norm, case):
    random = np.random.default_rng(0)
    query, train = np.split(np.float32(AWKWARD[case](random.normal(size=(660, 48)), random)), [60])
    cpu, ours = both(norm, device)
    for k in (2, 5):
        assert_equal(ours.knnSearch(query, train, k), cpu.knnSearch(query, train, k))
    assert_equal(ours.matchArrays(query, train, None), cpu.matchArrays(query, train, None))


@pytest.mark.parametrize("width", [2, 128, 3000])
def test_estimates_keep_within_their_bound(device, width):
    rows = torch.tensor(np.random.default_rng(0).lognormal(0, 1, (256, width)), dtype=torch.float32, device=device)
    table = norms.SquaredTable(rows)
    scores, *_, squares = table.estimate(rows)
    truth = torch.cdist(*[rows.double() * table._top / table._peak / 2] * 2).square()
    missed = (2 * scores + squares[:, None] - truth).abs()
    assert (missed <= table.error * (squares[:, None] + squares) + table.floor).all()


@pytest.fixture(scope="module")
def real(grey):
    """Query and train rows of each norm, from the two views of Graf."""
    sift, orb = (
        [finder.detectAndCompute(grey(name), None)[1] for name in ("graf1.png", "graf3.png")]
        for finder in (cv2.SIFT.create(800), cv2.ORB.create(800))
    )
    return {cv2.NORM_L2: [np.sqrt(rows / rows.sum(1, keepdims=True)) for rows in sift], cv2.NORM_HAMMING: orb}


both_norms = pytest.mark.parametrize("norm", [cv2.NORM_L2, cv2.NORM_HAMMING])


@both_norms
def test_few_pairs_are_measured(device, real, norm):
    query, train = (torch.tensor(rows, device=device) for rows in real[norm])
    listed = search._candidates(norms.TABLES[norm](train), query, 2, None, search.GROUP)
    assert sum(len(queries) for queries, _ in listed) < 4 * len(query)


@both_norms
def test_torch_settings_change_nothing(device, real, norm, torch_setting):
    cpu, ours = both(norm, device)
    assert_equal(ours.knnSearch(*real[norm], 3), cpu.knnSearch(*real[norm], 3))
    assert_equal(ours.matchArrays(*real[norm]), cpu.matchArrays(*real[norm]))


@both_norms
def test_the_stored_set_agrees_in_every_method(device, real, norm):
    (query, train), random = real[norm], np.random.default_rng(0)
    images = [train[:600], None, train[600:700], train[:3]]
    masks = [random.random((len(query), 600)) < 0.5, None, None, np.zeros((len(query), 3), np.uint8)]
    guide = {"queryPoints": random.random((len(query), 2)), "trainPoints": random.random((703, 2)), "radius": 0.1}
    radius, results = np.quantile(cvmatch.BFMatcher(norm).knnSearch(query, train, 40)[1], 0.5), []
    for matcher, crossed in zip(both(norm, device), both(norm, device, crossCheck=True), strict=True):
        for image in images:
            matcher.add([image])
            crossed.add([image])
        assert len(matcher._store.parts) == 3
        matches = matcher.match(query), matcher.knnMatch(query, 3, masks), matcher.radiusMatch(query, radius, masks)
        arrays = matcher.knnSearch(query[:9], k=800), matcher.matchArrays(query), matcher.matchArrays(query, **guide)
        results.append((fields(matches), fields(crossed.match(query, masks)), arrays))
    assert results[0][:2] == results[1][:2]
    assert_equal(results[0][2], results[1][2])


@both_norms
def test_tensors_give_tensors_on_their_device(device, real, norm):
    (query, train), (cpu, ours) = real[norm], both(norm, device)
    mask = np.random.default_rng(0).random((len(query), len(train))) < 0.5
    guide = {"queryPoints": np.zeros((len(query), 2)), "trainPoints": np.zeros((len(train), 2)), "radius": np.array(1)}
    for matcher, convert in ((cpu, np.array), (ours, lambda rows: torch.tensor(rows, device=device))):
        matcher.add([convert(train[:300]), train[300:-20]])
        matcher.add(last := convert(train[-20:]))
        last[:] = 0
    calls = [
        lambda m, to: m.knnSearch(to(query), to(train), 2, to(mask)),
        lambda m, to: m.knnSearch(to(query), train[:1], 3),
        lambda m, to: m.knnSearch(to(query[:0]), train),
        lambda m, to: m.knnSearch(to(query), None),
        lambda m, to: m.matchArrays(to(query), mask=to(mask)),
        lambda m, to: m.matchArrays(to(query), mask=to(mask), **{key: to(value) for key, value in guide.items()}),
        lambda m, to: m.locate(m.knnSearch(to(query))[0]),
    ]
    for place in {device, torch.device("cpu")}:
        for call in calls:
            results = call(ours, lambda array, place=place: torch.tensor(array, device=place))
            for result, expected in zip(results, call(cpu, np.array), strict=True):
                assert result.device == place
                np.testing.assert_array_equal(result.cpu().numpy(), expected, strict=True)
    assert fields(ours.knnMatch(torch.tensor(query, device=device), 2)) == fields(cpu.knnMatch(query, 2))
    assert isinstance(ours.knnSearch(query)[0], np.ndarray)
    assert ours.getTrainDescriptors()[0].device == device


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_float_tensor_serves(device, dtype):
    rows = torch.arange(40, device=device).reshape(4, 10).to(dtype).requires_grad_().T
    indices, distances = cvmatch.BFMatcher(device=device).knnSearch(rows, rows)
    assert indices[:, 0].tolist() == list(range(10)) and distances.tolist() == [[0, 2]] * 10
    assert cvmatch.BFMatcher().knnSearch(rows.cpu(), rows.cpu())[1].tolist() == [[0, 2]] * 10


def test_arrays_that_torch_cannot_view_serve(device, real):
    query, train = real[cv2.NORM_L2]
    query, train = np.frombuffer(query.tobytes(), np.float32).reshape(query.shape), train[::-1]
    cpu, ours = both(cv2.NORM_L2, device)
    for rows in (train, train[:1]):
        assert_equal(ours.knnSearch(query, rows), cpu.knnSearch(query, rows))


def test_copies_and_threads_keep_the_device_and_the_rows(device, real, tmp_path):
    (query, train), matcher = real[cv2.NORM_L2], cvmatch.BFMatcher(device=device)
    matcher.add(torch.tensor(train, device=device))
    matcher.write(tmp_path / "matcher.yml")
    matchers = [matcher, matcher.clone(), pickle.loads(pickle.dumps(matcher))]
    matcher.read(tmp_path / "matcher.yml")
    assert "device" not in (tmp_path / "matcher.yml").read_text()
    assert repr(matcher).endswith(f" on {device}")
    assert [one._store.index.device for one in matchers] == [device] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: one.knnSearch(query), matchers * 4))
    assert_equal(results, [cvmatch.BFMatcher().knnSearch(query, train)] * 12)
