import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.descriptors.deepcd.features import REAL
from cvmatch.geometry.homographies import project

MODES = ["real", "binary"]


def random_rows(mode, count, random):
    """Noisy copies of a few prototypes, with exact duplicates, so that there are near misses and ties."""
    picks = random.integers(5, size=count)
    noise = random.choice([0, 0.02, 0.3], (count, 1))
    prototypes = np.random.default_rng(0).normal(size=(5, 640))
    values = prototypes[picks] + noise * random.normal(size=(count, 640))
    if mode == "binary":
        return np.packbits(values[:, :512] > 0, axis=1)
    rows = np.empty((count, 1), REAL)
    rows["leading"][:, 0] = values[:, :128] / np.linalg.norm(values[:, :128], axis=1, keepdims=True)
    rows["complementary"][:, 0] = np.packbits(values[:, 128:384] > 0, axis=1)
    return rows


def hamming(first, second):
    return np.unpackbits(first[:, None] ^ second, axis=2).sum(axis=2, dtype=int)


def reference(query, train):
    (a, a_bits), (b, b_bits) = cvmatch.DeepCD.split(query), cvmatch.DeepCD.split(train)
    factors = hamming(a_bits, b_bits) + 1
    if a.dtype == np.uint8:
        return (hamming(a, b) * factors) ** 0.5
    return (((a[:, None].astype(float) - b) ** 2).sum(axis=2) * factors) ** 0.25


@pytest.fixture(scope="module")
def graf(grey, data):
    """Real rows of two views, and which pairs of their keypoints are one point."""
    features = cvmatch.DeepCD.create(2000, "real")
    (first, query), (second, train) = (features.detectAndCompute(grey(name)) for name in ("graf1.png", "graf3.png"))
    storage = cv2.FileStorage(str(data / "H1to3p.xml"), cv2.FILE_STORAGE_READ)
    expected = project(cv2.KeyPoint.convert(first), storage.getNode("H13").mat())
    return query, train, np.linalg.norm(expected[:, None] - cv2.KeyPoint.convert(second), axis=2) < 3


@pytest.mark.parametrize("mode", MODES)
@given(
    seed=st.integers(0, 999),
    queries=st.integers(1, 11),
    trains=st.sampled_from([1, 2, 17, 64, 65, 300, 2100]),
    k=st.sampled_from([1, 2, 5, 40]),
    allowed=st.sampled_from([None, 0.002, 0.5]),
)
def test_search_is_exact(mode, seed, queries, trains, k, allowed):
    random = np.random.default_rng(seed)
    query, train = random_rows(mode, queries, random), random_rows(mode, trains, random)
    mask = None if allowed is None else random.random((queries, trains)) < allowed
    table = np.where(True if mask is None else mask, reference(query, train), np.inf)
    indices, distances = cvmatch.DeepCDMatcher().knnSearch(query, train, k, mask)
    padded = np.pad(table, ((0, 0), (0, k)), constant_values=np.inf)
    np.testing.assert_allclose(distances, np.sort(padded)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(padded, indices, 1), distances, rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shortlist", [None, 90])
def test_cross_check_and_radius(mode, shortlist):
    random = np.random.default_rng(1)
    query, train = random_rows(mode, 70, random), random_rows(mode, 90, random)
    table = reference(query, train)
    mutual = [(i, j) for i, j in enumerate(table.argmin(axis=1)) if table[:, j].argmin() == i]
    matches = cvmatch.DeepCDMatcher.create(True, shortlist).match(query, train)
    assert [(match.queryIdx, match.trainIdx) for match in matches] == mutual != []
    radius = {"real": 1.01, "binary": 20.1}[mode]
    near = cvmatch.DeepCDMatcher.create(shortlist=shortlist).radiusMatch(query, train, radius)
    assert [len(row) for row in near] == (table <= radius).sum(axis=1).tolist()


def test_search_is_exact_on_a_photograph(graf):
    query, train, _ = graf
    distances = cvmatch.DeepCDMatcher().knnSearch(query[::20], train, 3)[1]
    np.testing.assert_allclose(distances, np.sort(reference(query[::20], train))[:, :3], rtol=1e-5)


def test_damaged_rows_never_match_and_spoil_no_others():
    random = np.random.default_rng(2)
    query, train = random_rows("real", 20, random), random_rows("real", 200, random)
    expected = cvmatch.DeepCDMatcher().knnSearch(query[2:], train[3:])
    query["leading"][:2, 0, 5], train["leading"][:3, 0, 5] = (np.nan, np.inf), (np.nan, -np.inf, 1e30)
    indices, distances = cvmatch.DeepCDMatcher().knnSearch(query, train)
    assert (indices[:2] == -1).all()
    np.testing.assert_equal((indices[2:] - 3, distances[2:]), expected)


def test_fusion_is_as_good_as_the_leading_part_and_a_shortlist_keeps_that(graf):
    query, train, same = graf

    def right(matcher, *rows):
        return same[np.arange(len(query)), matcher.knnSearch(*rows, k=1)[0][:, 0]]

    fused = right(cvmatch.DeepCDMatcher(), query, train)
    leading = right(cvmatch.BFMatcher(), *(cvmatch.DeepCD.split(rows)[0] for rows in (query, train)))
    assert fused.sum() >= 0.99 * leading.sum()
    assert right(cvmatch.DeepCDMatcher(shortlist=16), query, train)[fused].mean() > 0.98


def test_the_usual_ratio_keeps_as_many_binary_matches_as_under_hamming(grey):
    rows = [cvmatch.DeepCD.create().detectAndCompute(grey(name))[1] for name in ("graf1.png", "graf3.png")]
    fused, plain = cvmatch.DeepCDMatcher().matchArrays(*rows), cvmatch.BFMatcher(cv2.NORM_HAMMING).matchArrays(*rows)
    assert len(fused[0]) == pytest.approx(len(plain[0]), rel=0.05)


def test_stored_images_pickle_and_stack(graf):
    query, train, _ = graf
    matcher = cvmatch.DeepCDMatcher.create()
    matcher.add([train[:700], train[:0], train[700:, 0]])
    matcher = pickle.loads(pickle.dumps(matcher))
    stacked = np.vstack([rows for rows in matcher.getTrainDescriptors() if len(rows)])
    np.testing.assert_equal(matcher.knnSearch(query), cvmatch.DeepCDMatcher().knnSearch(query, stacked))
    assert [(match.imgIdx, match.trainIdx, match.distance) for match in matcher.match(train[705])] == [(2, 5, 0)]


def test_other_rows_are_refused(graf):
    real, binary = graf[0], np.zeros((4, 64), np.uint8)
    for query, train in [(binary[:, :32],) * 2, (np.zeros((4, 128), np.float32),) * 2, ("rows", real)]:
        with pytest.raises(cvmatch.error, match='mode "real" or "binary"'):
            cvmatch.DeepCDMatcher().match(query, train)
    with pytest.raises(cvmatch.error, match="must be the same"):
        cvmatch.DeepCDMatcher().match(real, binary)
    with pytest.raises(cvmatch.error, match="shortlist"):
        cvmatch.DeepCDMatcher(shortlist=0)
