"""The call forms, edge cases and errors of every matcher, shown on BFMatcher."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.matching import dmatches

QUERY, TRAIN = np.float32([[0, 0], [10, 0], [50, 0]]), np.float32([[9, 0], [1, 0], [0, 3], [14, 0]])
MASK = np.uint8([[1, 0, 1, 1], [0, 0, 0, 0], [1, 1, 1, 0]])
EMPTIES = [None, np.empty(0, np.float32), np.empty((0, 2), np.float32), np.empty((0, 7), np.uint8), []]


def plain(result):
    if isinstance(result, cv2.DMatch):
        return result.queryIdx, result.imgIdx, result.trainIdx, pytest.approx(result.distance)
    assert type(result) is tuple
    return [plain(item) for item in result]


def filled(matcher):
    matcher.add([TRAIN, TRAIN[::-1] + 0.25])
    return matcher


CALLS = [
    lambda m: m.match(QUERY, TRAIN),
    lambda m: m.match(QUERY, TRAIN, MASK),
    lambda m: m.match(queryDescriptors=QUERY, trainDescriptors=TRAIN, mask=MASK),
    lambda m: m.match(cv2.UMat(QUERY), cv2.UMat(TRAIN), cv2.UMat(MASK)),
    lambda m: m.match(QUERY[::-1], np.asfortranarray(TRAIN)),
    lambda m: m.match(QUERY),
    lambda m: m.match(QUERY, [MASK, MASK]),
    lambda m: m.match(QUERY, masks=[None, MASK]),
    lambda m: m.match(None),
    lambda m: m.match(QUERY, TRAIN[:0]),
    lambda m: m.knnMatch(QUERY, TRAIN, 2),
    lambda m: m.knnMatch(QUERY, trainDescriptors=TRAIN, k=9),
    lambda m: m.knnMatch(QUERY, TRAIN, 2, MASK),
    lambda m: m.knnMatch(QUERY, TRAIN, 2, MASK, True),
    lambda m: m.knnMatch(QUERY, TRAIN, k=2, mask=None, compactResult=False),
    lambda m: m.knnMatch(QUERY, 3),
    lambda m: m.knnMatch(QUERY, k=2, masks=[MASK, MASK], compactResult=True),
    lambda m: m.knnMatch(QUERY, TRAIN[:0], 2),
    lambda m: m.knnMatch(QUERY[:0], TRAIN, 2),
    lambda m: m.knnMatch(QUERY[:0], 2),
    lambda m: m.radiusMatch(QUERY, TRAIN, 3),
    lambda m: m.radiusMatch(QUERY, TRAIN, maxDistance=3.5, mask=MASK),
    lambda m: m.radiusMatch(QUERY, 4.0),
    lambda m: m.radiusMatch(QUERY, maxDistance=4, masks=[MASK, None]),
    lambda m: m.radiusMatch(QUERY, TRAIN[:0], 3),
    lambda m: m.clone().knnMatch(QUERY, 2),
    lambda m: m.clone(emptyTrainData=True).knnMatch(QUERY, 2),
    lambda m: m.train() or m.clear() or m.match(QUERY),
]


@pytest.mark.contract
@pytest.mark.parametrize("call", CALLS)
def test_each_call_form_gives_what_opencv_gives(call):
    assert plain(call(filled(cvmatch.BFMatcher_create()))) == plain(call(filled(cv2.BFMatcher())))


@pytest.mark.contract
def test_filled_and_constructed_dmatches_agree(monkeypatch):
    assert dmatches.FIELDS.in_place
    quick = filled(cvmatch.BFMatcher()).knnMatch(QUERY, 3)
    monkeypatch.setattr(dmatches.FIELDS, "in_place", False)
    assert plain(quick) == plain(filled(cvmatch.BFMatcher()).knnMatch(QUERY, 3))


@pytest.mark.contract
def test_opencv_draws_the_matches(grey):
    keypoints, rows = cv2.ORB.create(50).detectAndCompute(image := grey("box.png"), None)
    matches = cvmatch.BFMatcher(cv2.NORM_HAMMING).knnMatch(rows, rows, k=2)
    pictures = [
        cv2.drawMatchesKnn(image, keypoints, image, keypoints, found, None, (0, 255, 0), (0, 0, 255))
        for found in (matches, cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(rows, rows, k=2))
    ]
    np.testing.assert_array_equal(*pictures)


@pytest.mark.parametrize("small_first", [True, False])
@pytest.mark.parametrize("gap", range(4))
def test_small_and_empty_images_lose_no_neighbours(small_first, gap):
    images = [np.float32([[0.5]]), np.float32([[1], [2], [3]])][:: 1 if small_first else -1]
    if gap < 3:
        images.insert(gap, EMPTIES[gap])
    matcher = cvmatch.BFMatcher()
    matcher.add(images)
    (row,) = matcher.knnMatch(np.float32([[0]]), k=3)
    assert [m.distance for m in row] == [images[m.imgIdx][m.trainIdx, 0] for m in row] == [0.5, 1, 2]


def test_cross_check_obeys_the_mask():
    rows = np.float32([[0], [10]])
    matches = cvmatch.BFMatcher(crossCheck=True).match(rows, rows, np.uint8([[0, 1], [1, 0]]))
    assert [(match.queryIdx, match.trainIdx) for match in matches] == [(0, 1), (1, 0)]


def test_cross_check_spans_stored_images():
    matcher = filled(cvmatch.BFMatcher(crossCheck=True))
    assert plain(matcher.knnMatch(QUERY[:2] + 20, 1)) == [[(0, 1, 0, np.hypot(5.75, 19.75))], []]


def test_9000_images_are_stored():
    matcher = cvmatch.BFMatcher()
    for image in range(9000):
        matcher.add([np.float32([[image, 0], [image, 1]])])
    assert plain(matcher.match(np.float32([[8999, 1], [0, 0]]))) == [(0, 8999, 1, 0), (1, 0, 0, 0)]
    assert len(matcher._store.parts) < 15


@pytest.mark.parametrize("empty", EMPTIES)
def test_nothing_on_either_side_matches_nothing(empty):
    matcher = filled(cvmatch.BFMatcher())
    assert matcher.match(empty, TRAIN) == matcher.match(QUERY, trainDescriptors=empty) == matcher.match(empty) == ()
    assert matcher.knnMatch(empty, TRAIN, 2) == matcher.radiusMatch(empty, empty, 2) == ()
    assert matcher.knnMatch(QUERY, empty, 2) == matcher.radiusMatch(QUERY, empty, 2) == ((), (), ())
    np.testing.assert_equal(matcher.knnSearch(QUERY, empty, 2), (np.full((3, 2), -1), np.full((3, 2), np.inf)))
    assert [array.shape for array in matcher.knnSearch(empty, TRAIN, 2)] == [(0, 2), (0, 2)]
    for sides in ((empty, TRAIN), (QUERY, empty)):
        assert [array.shape for array in matcher.matchArrays(*sides)] == [(0, 2), (0,)]


@pytest.mark.parametrize("empty", EMPTIES[:4])
def test_a_blank_frame_is_not_mistaken_for_the_stored_form(empty):
    assert filled(cvmatch.BFMatcher()).match(QUERY, empty) == ()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_row_that_is_not_finite_never_matches(bad):
    rows = np.float32([[bad, 0], [1, 1]])
    matcher = cvmatch.BFMatcher()
    assert (
        plain(matcher.knnMatch(rows, rows, 2)) == plain(matcher.radiusMatch(rows, rows, np.inf)) == [[], [(1, 0, 1, 0)]]
    )


def test_input_with_one_obvious_meaning_is_accepted():
    matcher, frozen = cvmatch.BFMatcher(), TRAIN.copy()
    frozen.flags.writeable = False
    expected = plain(matcher.match(QUERY, TRAIN, MASK))
    assert plain(matcher.match(QUERY.astype(np.float64), TRAIN.astype(np.float16), MASK > 0)) == expected
    assert plain(matcher.match(QUERY.tolist(), list(TRAIN), MASK * 0.5)) == expected
    assert plain(matcher.match(QUERY, frozen, MASK.tolist())) == expected
    assert plain(matcher.match(QUERY[0], TRAIN)) == [(0, 0, 1, 1)]
    assert plain(matcher.radiusMatch(TRAIN[:1], TRAIN, 0)) == [[(0, 0, 0, 0)]]
    assert plain(matcher.radiusMatch(QUERY[::-1], TRAIN, 1, None, True)) == [[(1, 0, 0, 1)], [(2, 0, 1, 1)]]
    matcher.add(TRAIN)
    assert plain(matcher.knnMatch(QUERY, 2, None)) == plain(matcher.knnMatch(QUERY, TRAIN, 2))


def test_max_distance_drops_matches_but_not_their_rivals():
    matcher = cvmatch.BFMatcher()
    assert matcher.matchArrays(QUERY, TRAIN, None, False, maxDistance=1)[0].tolist() == [[0, 1], [1, 0]]
    assert matcher.matchArrays(QUERY, TRAIN, 0.3, False, maxDistance=1)[0].tolist() == [[1, 0]]


def test_stored_rows_are_the_matchers_own():
    matcher, rows = cvmatch.BFMatcher(), TRAIN.copy()
    matcher.add([rows])
    twin = matcher.clone()
    rows[:] = matcher.getTrainDescriptors()[0][:] = 0
    matcher.add([QUERY])
    np.testing.assert_equal(matcher.getTrainDescriptors(), (TRAIN, QUERY))
    matcher.clear()
    assert matcher.empty() and not twin.empty()
    assert plain(twin.match(QUERY)) == plain(twin.match(QUERY, TRAIN))


def test_copies_carry_what_a_matcher_keeps_about_each_image():
    matcher = cvmatch.BFMatcher(cv2.NORM_L1)
    matcher._add([TRAIN, None], ["first", "second"])
    for twin in (matcher.clone(), pickle.loads(pickle.dumps(matcher))):
        assert tuple(twin._store.extras) == ("first", "second")
        assert plain(twin.knnMatch(QUERY + 1, 2)) == plain(matcher.knnMatch(QUERY + 1, 2))


@pytest.mark.contract
@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_read_takes_the_settings_and_keeps_the_stored_set(tmp_path, suffix):
    written, reader = cvmatch.BFMatcher(cv2.NORM_L1, True), filled(cvmatch.BFMatcher())
    written.write(tmp_path / f"matcher.{suffix}")
    reader.read(tmp_path / f"matcher.{suffix}")
    assert repr(reader) == "cvmatch.BFMatcher(normType=2, crossCheck=True)"
    assert plain(reader.match(QUERY + 1)) == plain(filled(written).match(QUERY + 1))


def test_a_failed_add_or_read_changes_nothing(tmp_path):
    matcher = filled(cvmatch.BFMatcher())
    cvmatch.BFMatcher(cv2.NORM_HAMMING).write(tmp_path / "bits.yml")
    with pytest.raises(cvmatch.error, match=r"descriptors\[1\] has rows of 1 float32 but the stored set has rows of 2"):
        matcher.add([TRAIN, TRAIN[:, :1]])
    with pytest.raises(cvmatch.error, match="Hamming"):
        matcher.read(tmp_path / "bits.yml")
    assert plain(matcher.knnMatch(QUERY, 20)) == plain(filled(cvmatch.BFMatcher()).knnMatch(QUERY, 20))


POINTS = {"queryPoints": QUERY, "trainPoints": TRAIN}
MISTAKES = {
    "queryDescriptors has rows of 2 float32 but trainDescriptors has rows of 1 ": lambda m: m.match(
        QUERY, TRAIN[:, :1]
    ),
    "rows of 2 float32 but train has rows of 2 uint8": lambda m: m.knnSearch(QUERY, TRAIN.astype(np.uint8)),
    "but the stored set has": lambda m: m.match(QUERY[:, :1]),
    "not int32": lambda m: m.match(QUERY.astype(np.int32)),
    "N x D": lambda m: m.match(QUERY[None]),
    "numeric array": lambda m: m.match("rows"),
    "not an array": lambda m: m.match(QUERY, [[[1], [2, 3]], None]),
    "k must be an integer": lambda m: m.knnMatch(QUERY, TRAIN, 0),
    "not 2.0": lambda m: m.knnMatch(QUERY, 2.0),
    "needs k": lambda m: m.knnMatch(QUERY, TRAIN),
    "the limit is": lambda m: m.knnSearch(QUERY, TRAIN, 2**30),
    "unexpected keyword 'masks'": lambda m: m.match(QUERY, TRAIN, masks=[MASK]),
    "got k twice": lambda m: m.knnMatch(QUERY, 2, k=2),
    "maxDistance must be": lambda m: m.radiusMatch(QUERY, TRAIN, np.nan),
    r"mask has shape \(4, 3\).*\(3, 4\)": lambda m: m.match(QUERY, TRAIN, MASK.T),
    "1 entries but 2 images": lambda m: m.match(QUERY, [MASK]),
    "ratio must be": lambda m: m.matchArrays(QUERY, TRAIN, 80),
    "needs all of": lambda m: m.matchArrays(QUERY, TRAIN, **POINTS),
    "trainPoints must be 8 keypoints": lambda m: m.matchArrays(QUERY, radius=1, **POINTS),
    "radius must be": lambda m: m.matchArrays(QUERY, TRAIN, radius=-1, **POINTS),
    "fundamental must be": lambda m: m.matchArrays(QUERY, TRAIN, radius=1, fundamental=np.ones((9, 3)), **POINTS),
    "from -1 to 7": lambda m: m.locate([8]),
    "normType must be": lambda m: cvmatch.BFMatcher(cv2.NORM_INF),
    "give normType": lambda m: cvmatch.BFMatcher().match(MASK, MASK),
    "Hamming norms compare uint8": lambda m: cvmatch.BFMatcher(cv2.NORM_HAMMING).match(QUERY, TRAIN),
    "crossCheck needs k=1": lambda m: cvmatch.BFMatcher(crossCheck=True).knnMatch(QUERY, TRAIN, 2),
}


@pytest.mark.parametrize(("message", "mistake"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_is_named(message, mistake):
    with pytest.raises(cvmatch.error, match=message):
        mistake(filled(cvmatch.BFMatcher(cv2.NORM_L2)))


@given(st.lists(st.tuples(st.sampled_from(["add", "add", "remove", "clone"]), st.integers(0, 40)), max_size=25))
def test_adding_removing_and_cloning_in_any_order(steps):
    random, matchers = np.random.default_rng(0), [(cvmatch.BFMatcher(), [])]
    for step, number in steps:
        matcher, images = matchers[number % len(matchers)]
        if step == "add":
            images.append(random.random((number % 7, 2), np.float32))
            matcher.add([images[-1]])
        elif step == "clone":
            matchers.append((matcher.clone(), list(images)))
        elif images:
            matcher.remove(number % len(images))
            images[number % len(images)] = None
    for matcher, images in matchers:
        (fresh := cvmatch.BFMatcher()).add(images)
        assert plain(matcher.knnMatch(QUERY, 3)) == plain(fresh.knnMatch(QUERY, 3))


def test_removing_an_unknown_image_changes_nothing():
    matcher = filled(cvmatch.BFMatcher())
    with pytest.raises(cvmatch.error, match="imgIdx must be an integer from 0 to 1"):
        matcher.remove([0, 2])
    assert plain(matcher.match(QUERY)) == plain(filled(cvmatch.BFMatcher()).match(QUERY))
