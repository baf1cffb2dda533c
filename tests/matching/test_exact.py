"""BFMatcher and the shared search, against cv2.BFMatcher and a NumPy reference."""

import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.matching.exact import exact_index
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.search import Index, Request

BIT_KINDS = [(cv2.NORM_HAMMING, np.uint8), (cv2.NORM_HAMMING2, np.uint8)]
VALUE_NORMS = [cv2.NORM_L1, cv2.NORM_L2, cv2.NORM_L2SQR]
KINDS = BIT_KINDS + [(norm, dtype) for norm in VALUE_NORMS for dtype in (np.uint8, np.float32)]


def distance_matrix(query, train, norm):
    if norm in VALUE_NORMS:
        with np.errstate(invalid="ignore"):
            gaps = np.abs(query[:, None].astype(np.float64) - train)
        sums = (gaps if norm == cv2.NORM_L1 else gaps**2).sum(2)
        return np.sqrt(sums) if norm == cv2.NORM_L2 else sums
    bits = query[:, None] ^ train
    return np.unpackbits(bits if norm == cv2.NORM_HAMMING else (bits | bits >> 1) & 0x55, axis=2).sum(2)


def allowed_distances(query, train, norm, mask):
    distances = distance_matrix(query, train, norm).astype(np.float32)
    return distances if mask is None else np.where(mask, distances, np.inf)


def reference_pairs(distances, ratio, mutual):
    nearest, ranked = distances.argmin(1), np.sort(np.c_[distances, np.full(len(distances), np.inf)])
    kept = np.isfinite(ranked[:, 0]) if ratio is None else ranked[:, 0] < ratio * ranked[:, 1]
    if mutual:
        kept &= distances.argmin(0)[nearest] == np.arange(len(distances))
    return np.column_stack([np.flatnonzero(kept), nearest[kept]])


def fields(rows):
    return [[(match.queryIdx, match.distance, match.imgIdx, match.trainIdx) for match in row] for row in rows]


class TiledIndex(Index):
    tile_shape = (5, 64)

    def __init__(self, rows, norm):
        self.rows, self.norm, self.count = rows, norm, len(rows)

    def fill(self, query, start, stop, tile):
        tile[:] = 0  # the padding must not match
        tile[:, : stop - start] = distance_matrix(query, self.rows[start:stop], self.norm)


class TiledMatcher(DescriptorMatcher):
    """The least that a matcher can supply."""

    def __init__(self, normType, crossCheck=False):
        self.norm, self._cross_check = normType, crossCheck

    def _learn(self, rows):
        return TiledIndex(rows, self.norm)


both_searches = pytest.mark.parametrize("create", [cvmatch.BFMatcher, TiledMatcher])


@st.composite
def problems(draw):
    """Small whole numbers: every distance is exact in float32, and ties are common."""
    norm, dtype = draw(st.sampled_from(KINDS))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    width, top = random.choice([1, 2, 3, 5, 16, 17, 32, 61, 128, 131]), random.choice([2, 5, 256])
    counts = random.choice([1, 3, 4, 9, 70]), random.choice([1, 2, 7, 63, 64, 65, 200, 2100 if width < 20 else 300])
    query, train = (random.integers(0, top, (count, width)).astype(dtype) for count in counts)
    density = random.choice([0, 0, 0.002, 0.05, 0.7])
    mask = (random.random(counts) < density) * random.integers(1, 256, counts, np.uint8) if density else None
    return norm, query, train, mask, random


@pytest.mark.contract
@both_searches
@given(problems(), st.sampled_from([1, 2, 3, 8, 9, 40, 500]), st.booleans())
def test_knn_gives_opencvs_answers(create, problem, k, compact):
    norm, query, train, mask, _ = problem
    expected = cv2.BFMatcher(norm).knnMatch(query, train, k, mask, compact)
    assert fields(create(norm).knnMatch(query, train, k, mask, compact)) == fields(expected)


@pytest.mark.contract
@both_searches
@given(problems(), st.sampled_from([0.01, 0.3, 1]))
def test_radius_gives_opencvs_answers(create, problem, share):
    norm, query, train, mask, _ = problem
    radius = max(float(np.quantile(allowed_distances(query, train, norm, None), share, method="lower")), 0.5)
    expected = fields(cv2.BFMatcher(norm).radiusMatch(query, train, radius, mask))
    assert fields(create(norm).radiusMatch(query, train, radius, mask)) == [sorted(row) for row in expected]


@pytest.mark.contract
@both_searches
@given(problems())
def test_cross_check_gives_opencvs_answers(create, problem):
    norm, query, train, *_ = problem
    assert fields([create(norm, True).match(query, train)]) == fields([cv2.BFMatcher(norm, True).match(query, train)])


@both_searches
@given(problems(), st.sampled_from([None, 0.8, 1.0]), st.booleans())
def test_match_arrays_follows_its_definition(create, problem, ratio, mutual):
    norm, query, train, mask, _ = problem
    truth = allowed_distances(query, train, norm, mask)
    pairs, distances = create(norm).matchArrays(query, train, ratio, mutual, mask)
    np.testing.assert_array_equal(pairs, reference_pairs(truth, ratio, mutual))
    np.testing.assert_array_equal(distances, truth[tuple(pairs.T)])


@both_searches
@given(problems(), st.integers(1, 12))
def test_a_stored_set_acts_as_its_rows_joined(create, problem, k):
    norm, query, train, mask, random = problem
    cuts, matcher = np.sort(random.integers(0, len(train) + 1, 5)), create(norm)
    for rows in np.split(train, cuts):
        matcher.add([rows])
    masks = None if mask is None else np.split(mask, cuts, axis=1)
    indices, distances = matcher.knnSearch(query, k=k, mask=masks)
    np.testing.assert_equal((indices, distances), matcher.knnSearch(query, train, k, mask))
    np.testing.assert_equal(matcher.matchArrays(query, mask=masks), matcher.matchArrays(query, train, mask=mask))
    found = [(m.imgIdx, m.trainIdx) for row in matcher.knnMatch(query, k, masks) for m in row]
    assert found == list(zip(*matcher.locate(indices[indices >= 0]), strict=True))
    assert [np.r_[0, cuts][image] + row for image, row in found] == indices[indices >= 0].tolist()


@both_searches
@pytest.mark.filterwarnings("ignore:invalid value")
@given(problems(), st.booleans(), st.booleans(), st.booleans())
def test_guided_matching_equals_matching_under_the_dense_mask(create, problem, epipolar, mutual, stored):
    norm, query, train, mask, random = problem
    centres, points = (random.integers(0, 60, (len(rows), 2)).astype(float) for rows in (query, train))
    centres[random.random(len(query)) < 0.1], points[random.random(len(train)) < 0.1] = np.nan, -np.inf
    radius = random.choice([0, 5, 13, 100], len(query)) if random.random() < 0.5 else 10
    fundamental = random.normal(size=(3, 3)) * [[1], [1], [30]] if epipolar else None
    gaps = np.linalg.norm(centres[:, None] - points, axis=2)
    if epipolar:
        lines = np.c_[centres, np.ones(len(query))] @ fundamental.T
        gaps = np.abs(lines @ np.c_[points, np.ones(len(train))].T) / np.hypot(lines[:, :1], lines[:, 1:2])
    near = (gaps <= np.reshape(radius, (-1, 1))) & (True if mask is None else mask > 0)
    guide = {"queryPoints": centres, "trainPoints": points, "radius": radius, "fundamental": fundamental}
    matcher = create(norm)
    for rows in np.array_split(train, 2):
        matcher.add(rows)
    pairs, _ = matcher.matchArrays(query, *[train][stored:], mutual=mutual, mask=mask, **guide)
    np.testing.assert_array_equal(pairs, reference_pairs(allowed_distances(query, train, norm, near), 0.8, mutual))


@given(
    st.sampled_from(["offsets", "each", "ends", None]), st.sampled_from(["levels", "sizes", None]), st.integers(0, 99)
)
def test_gates_on_the_line_and_the_scale_equal_the_dense_mask(along, scale, seed):
    random = np.random.default_rng(seed)
    query, train = (random.integers(0, 256, (count, 32), np.uint8) for count in (30, 150))
    centres, points = random.random((30, 2)) * 60, random.random((150, 2)) * 60
    angle, levels = random.uniform(-0.7, 2.3), random.integers(1, 6, 150)
    forward = np.array([np.cos(angle), np.sin(angle)])  # every line runs this way through its query
    normal = random.choice([-3, 2]) * np.array([-forward[1], forward[0]])
    guide = {"fundamental": [[0, 0, normal[0]], [0, 0, normal[1]], [*-normal, 0]], "radius": 9}
    gaps = points - centres[:, None]
    allowed = np.abs(gaps @ normal) <= 9 * np.linalg.norm(normal)
    if along:
        ranges = np.sort(random.uniform(-40, 40, (1 if along == "offsets" else 30, 2)))
        allowed &= (gaps @ forward >= ranges[:, :1]) & (gaps @ forward <= ranges[:, 1:])
        ends = centres[:, None] + ranges[:, ::-1, None] * forward + normal
        guide["lineRange"] = {"offsets": ranges[0], "each": ranges, "ends": ends}[along]
    if scale:
        guide["scaleRange"] = ranges = random.choice([1, 2, 4, np.nan], (30, 1)) + np.array([-1, 1])
        allowed &= (levels >= ranges[:, :1]) & (levels <= ranges[:, 1:])
        guide["trainScales"] = levels if scale == "levels" else None
    keypoints = [cv2.KeyPoint(x, y, float(level)) for (x, y), level in zip(points, levels, strict=True)]
    matcher = cvmatch.BFMatcher(cv2.NORM_HAMMING)
    guided = matcher.matchArrays(query, train, None, False, queryPoints=centres, trainPoints=keypoints, **guide)
    np.testing.assert_equal(guided, matcher.matchArrays(query, train, None, False, allowed))


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ({"lineRange": (0, 1)}, "needs fundamental"),
        ({"lineRange": (1, 0), "fundamental": np.eye(3)}, "low no greater"),
        ({"scaleRange": (0, 1)}, "needs trainScales"),
        ({"scaleRange": (0, 1, 2), "trainScales": [1, 2]}, "such pairs"),
        ({"scaleRange": (0, 1), "trainScales": [1]}, "2 numbers"),
        ({"trainScales": [1, 2]}, "needs scaleRange"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(gate, cause):
    rows = np.eye(2, dtype=np.float32)
    with pytest.raises(cvmatch.error, match=cause):
        cvmatch.BFMatcher().matchArrays(rows, rows, queryPoints=rows, trainPoints=rows, radius=1, **gate)


def test_guided_matching_spans_batches_and_takes_keypoints():
    random = np.random.default_rng(0)
    query, train = random.integers(0, 256, (2, 600, 32), np.uint8)
    keypoints = cv2.KeyPoint.convert(random.random((600, 2), np.float32))
    matcher = cvmatch.BFMatcher(cv2.NORM_HAMMING)
    guided = matcher.matchArrays(query, train, None, queryPoints=keypoints, trainPoints=keypoints, radius=np.inf)
    np.testing.assert_equal(guided, matcher.matchArrays(query, train, None))


SPOILERS = {
    "plain": lambda rows, random: rows,
    "tiny": lambda rows, random: rows * 1e-15,
    "huge": lambda rows, random: rows * 1e15,
    "uneven columns": lambda rows, random: rows * np.logspace(-3, 3, rows.shape[1]),
    "heavy tails": lambda rows, random: rows**5,
    "wild rows": lambda rows, random: rows * random.choice([1, 1e9], (len(rows), 1), p=[0.97, 0.03]),
    "far near-duplicates": lambda rows, random: rows * 0.01 + 1000,
    "far clusters": lambda rows, random: rows * 0.01 + random.choice([-1000, 1000], (len(rows), 1)),
    "not finite": lambda rows, random: rows + random.choice([0, np.nan, np.inf], (len(rows), 1), p=[0.4, 0.3, 0.3]),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
@given(st.sampled_from(VALUE_NORMS), st.sampled_from([1, 2, 7, 40]), st.sampled_from([1, 2, 20]), st.integers(0, 999))
def test_no_float_data_defeats_the_byte_bound(spoil, norm, width, k, seed):
    random = np.random.default_rng(seed)
    query, train = (spoil(random.normal(size=(count, width)), random).astype(np.float32) for count in (9, 2200))
    indices, distances = cvmatch.BFMatcher(norm).knnSearch(query, train, k)
    truth = np.nan_to_num(distance_matrix(query, train, norm), nan=np.inf, posinf=np.inf)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :k], rtol=1e-5, atol=1e-20)
    listed = np.where(indices < 0, np.inf, np.take_along_axis(truth, indices, 1))
    np.testing.assert_allclose(listed, distances, rtol=1e-5, atol=1e-20)


def test_near_duplicates_far_from_the_origin_keep_their_order():
    query, order = np.full((1, 128), 4096, np.float32), np.random.default_rng(0).permutation(100)
    train = np.repeat(query, 100, axis=0)
    train[:, 5] += order / 1024
    indices, distances = cvmatch.BFMatcher().knnSearch(query, train, 100)
    np.testing.assert_equal((indices[0], distances[0]), (np.argsort(order), np.arange(100) / 1024))


@pytest.mark.parametrize(("norm", "dtype"), KINDS)
def test_very_wide_rows_overflow_nothing(norm, dtype):
    train = np.repeat(np.array([[255], [0], [0], [255], [15]], dtype), 40_000, axis=1)
    indices, distances = cvmatch.BFMatcher(norm).knnSearch(train[:1], train, 3)
    assert indices.tolist() == [[0, 3, 4]]
    np.testing.assert_allclose(distances, distance_matrix(train[:1], train[[0, 3, 4]], norm), rtol=1e-4)


@pytest.mark.parametrize(("norm", "dtype"), [BIT_KINDS[0], (cv2.NORM_L2, np.float32)])
def test_the_last_of_300000_rows_is_found_in_little_memory(norm, dtype):
    train = np.random.default_rng(0).integers(0, 256, (300_000, 32), np.uint8).astype(dtype)
    matcher = cvmatch.BFMatcher(norm)
    assert matcher.match(train[-1:], train)[0].trainIdx == 299_999
    tracemalloc.start()
    pairs, _ = matcher.matchArrays(train[-500:], train)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pairs[:, 1].tolist() == list(range(299_500, 300_000))
    assert peak < 30e6  # all the distances would take 600 MB


@pytest.mark.parametrize(("norm", "dtype"), [BIT_KINDS[0], (cv2.NORM_L2, np.float32)])
def test_results_do_not_depend_on_the_thread_count(threads, norm, dtype):
    query, train = np.random.default_rng(0).integers(0, 3, (2, 5001, 16)).astype(dtype)
    results = []
    for count in (1, 2, 7):
        threads(count)
        matcher = cvmatch.BFMatcher(norm)
        results.append((matcher.knnSearch(query, train, 3), matcher.matchArrays(query, train, None)))
    np.testing.assert_equal(results[1:], results[:1] * 2)


def test_a_shortlist_is_reranked():
    query, train = np.float32([[0], [10]]), np.float32([[0], [3], [2], [9]])
    found = exact_index(train, cv2.NORM_L1).rerank(query, Request(2), np.array([[1, 2, 3], [2, -1, -1]]))
    np.testing.assert_equal(tuple(found), ([[2, 1], [2, -1]], [[2, 3], [8, np.inf]], [True, False]))


@given(
    st.sampled_from(KINDS),
    st.integers(1, 40),
    st.integers(1, 140),
    st.sampled_from([4, 32, 61, 64, 100]),
    st.integers(1, 2),
)
def test_a_small_search_answers_as_a_stored_set_does(kind, queries, trains, width, k):
    (norm, dtype), random = kind, np.random.default_rng([queries, trains])
    query, train = (random.choice([0, 1, 255], (count, width)).astype(dtype) for count in (queries, trains))
    train[0] = 255 - query[0]
    if dtype == np.float32 and trains % 3 == 0:
        query[-1] = train[-1] = np.nan
    matcher = cvmatch.BFMatcher(norm)
    matcher.add(train)
    np.testing.assert_array_equal(matcher.knnSearch(query, train, k), matcher.knnSearch(query, k=k))
    assert fields(matcher.knnMatch(query, train, k)) == fields(matcher.knnMatch(query, k))
    assert fields([matcher.match(query, train)]) == fields([matcher.match(query)])
    expected = np.sort(np.nan_to_num(distance_matrix(query, train, norm), nan=np.inf, posinf=np.inf))[:, :k]
    np.testing.assert_allclose(matcher.knnSearch(query, train, k)[1][:, :trains], expected, rtol=1e-5)
