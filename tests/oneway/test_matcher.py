import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.geometry.homographies import project
from cvmatch.oneway.archive import shipped_basis
from cvmatch.oneway.search import SCALE

Matcher = cvmatch.OneWayDescriptorMatcher
detect = cvmatch.OneWayDescriptor.create(500).detect


def pose_arrays(matches, learned):
    """Where each match's train keypoint is, where its pose puts it, and the pose."""
    sources = np.reshape([learned[match.trainIdx].pt for match in matches], (-1, 2))
    poses = np.reshape([match.homography for match in matches], (-1, 3, 3))
    mapped = np.einsum("nij,nj->ni", poses, np.column_stack([sources, np.ones(len(sources))]))
    return sources, mapped[:, :2] / mapped[:, 2:], poses


def listed(matches):
    return [(m.queryIdx, m.trainIdx, m.imgIdx, m.distance) for m in matches]


def learn(*images):
    matcher = Matcher.create()
    matcher.addImages(images, detect(images))
    return matcher


def tilted(image, degrees, roll):
    """The view from `degrees` off the normal, and the homography into it."""
    rotation = cv2.Rodrigues(np.radians([0, 0, roll]))[0] @ cv2.Rodrigues(np.radians([degrees, 0.0, 0]))[0]
    centred = np.array([[1, 0, -image.shape[1] / 2], [0, 1, -image.shape[0] / 2], [0, 0, 1]])
    truth = np.array([[900, 0, 320], [0, 900, 240], [0, 0, 1]]) @ np.c_[rotation[:, :2], [0, 0, 1100]] @ centred
    large = cv2.warpPerspective(image, np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]) @ truth, (1920, 1440))
    return cv2.resize(large, (640, 480), interpolation=cv2.INTER_AREA), truth


@given(queries=st.integers(1, 70), cuts=st.lists(st.integers(0, 300), max_size=3), k=st.integers(1, 4))
def test_search_equals_the_least_distance_over_poses(view, queries, cuts, k):
    query, train, basis = view("graf3.png")[2][:queries], view("graf1.png")[2], shipped_basis()
    ours, theirs = np.rint(SCALE * basis.queries(query)), np.rint(SCALE * basis.learn(train))
    squares = (ours**2).sum(1)[:, None, None] + (theirs**2).sum(2) - 2 * np.tensordot(ours, theirs, (1, 2))
    expected = np.sqrt(squares.min(axis=2)) / SCALE
    matcher = Matcher.create()
    for rows in np.split(train, sorted(cuts)):
        matcher.add([rows])
    indices, distances = matcher.knnSearch(query, k=k)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k], atol=3e-3)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), atol=3e-3)
    assert all(len(set(row)) == k for row in indices.tolist())


@pytest.mark.contract
def test_images_and_rows_give_the_same_matches(view):
    (box, learned, train), (scene, keypoints, rows) = view("box.png"), view("box_in_scene.png")
    matcher, mask = Matcher.create(), np.random.default_rng(0).random((300, 300)) < 0.5
    expected = listed(matcher.match(rows, train, mask))
    assert listed(matcher.matchImage(scene, keypoints, box, learned, mask)) == expected
    assert all(mask[query, train] for query, train, _, _ in expected) and matcher.empty()
    pairs = [listed(row) for row in matcher.knnMatch(rows, train, k=2)]
    assert [listed(row) for row in matcher.knnMatchImage(scene, keypoints, box, learned, 2)] == pairs
    matcher.addImages(box, learned)
    assert listed(matcher.matchImage(scene, keypoints, mask=[mask])) == expected
    assert [listed(row) for row in matcher.knnMatchImage(scene, keypoints, 2)] == pairs
    near = [listed(row)[:2] for row in matcher.radiusMatchImage(scene, keypoints, 0.4)]
    assert near == [[match for match in row if match[3] <= 0.4] for row in pairs] and any(near)


def test_flat_and_nan_rows_never_match(view):
    box, keypoints, rows = view("box.png")
    bad = cvmatch.OneWayDescriptor.create().compute(np.full_like(box, 77), keypoints[:2])[1]
    bad[1] = np.nan
    both = np.vstack([bad, rows[:1]])
    assert Matcher.create().knnSearch(both, both, 2)[0].tolist() == [[-1, -1], [-1, -1], [2, -1]]


@pytest.mark.parametrize(("degrees", "roll"), [(0, 0), (40, 100), (60, 200), (75, 330)])
def test_poses_are_right_up_to_a_steep_tilt(grey, degrees, roll):
    image = grey("graf1.png")
    (seen, truth), matcher = tilted(image, degrees, roll), learn(image)
    matches = matcher.matchWithPose(seen, keypoints := detect(seen))
    sources, destinations, poses = pose_arrays(matches, matcher.getTrainKeypoints()[0])
    assert len(matches) > 100
    assert len({m.queryIdx for m in matches}) == len({m.trainIdx for m in matches}) == len(matches)
    assert np.hypot(*(destinations - [keypoints[m.queryIdx].pt for m in matches]).T).max() <= 8
    assert np.mean(np.hypot(*(destinations - project(sources, truth)).T) < 1.5) > 0.97
    errors = [np.linalg.norm(project(x + 11, h) - project(x + 11, truth)) for x, h in zip(sources, poses, strict=True)]
    assert np.median(errors) < 0.5
    assert all(0.7 <= m.score <= 1 for m in matches)
    assert listed([matches[0].toDMatch()])[0] == pytest.approx(matches[0][:4])


def test_one_learned_keypoint_is_enough(grey):
    image, matcher = grey("box.png"), Matcher.create()
    (seen, truth), keypoints = tilted(image, 30, 50), detect(image)[:20]
    errors = []
    for keypoint in keypoints:
        matcher.clear()
        matcher.addImages([image], [[keypoint]])
        sources, destinations, _ = pose_arrays(matcher.matchWithPose(seen, detect(seen)), (keypoint,))
        errors += np.hypot(*(destinations - project(sources, truth)).T).tolist()
    assert len(errors) >= 5 and max(errors) < 0.5  # the detector does not find the others again


def test_the_box_is_found_among_other_images_added_while_running(grey, threads):
    scene, matcher = grey("box_in_scene.png"), learn(grey("graf1.png"), np.zeros((9, 9), np.uint8))
    keypoints = detect(scene)
    assert matcher.matchWithPose(scene, keypoints) == ()
    before = matcher.clone()
    matcher.addImages([grey("box.png")], [detect(grey("box.png"))])
    matches = matcher.matchWithPose(scene, keypoints)
    assert len(matches) >= 60 and {m.imgIdx for m in matches} == {2}
    assert cv2.findHomography(*pose_arrays(matches, matcher.getTrainKeypoints()[2])[:2], cv2.RANSAC)[1].mean() >= 0.95
    assert before.matchWithPose(scene, keypoints) == () and matcher.clone(emptyTrainData=True).empty()
    threads(3)
    copies = [matcher, matcher, matcher.clone(), pickle.loads(pickle.dumps(matcher)), Matcher(matcher.getBase())]
    with ThreadPoolExecutor(4) as pool:
        for again in pool.map(lambda copy: copy.matchWithPose(scene, keypoints), copies):
            np.testing.assert_equal(again, matches)


@pytest.mark.parametrize("name", ["SIFT", "ORB", "FastFeatureDetector", "GFTTDetector", "MSER"])
def test_other_detectors_keypoints_get_poses(grey, name):
    image, detector = grey("graf1.png"), getattr(cv2, name).create()
    (seen, truth), matcher = tilted(image, 45, 70), Matcher.create()
    learned, keypoints = (sorted(detector.detect(one), key=lambda k: -k.response)[:500] for one in (image, seen))
    matcher.addImages([image], [learned])
    sources, destinations, _ = pose_arrays(matcher.matchWithPose(seen, keypoints), learned)
    assert len(sources) > 40 and np.mean(np.hypot(*(destinations - project(sources, truth)).T) < 3) > 0.95


def test_classify_copies_the_nearest_class(view):
    box, keypoints, _ = view("box.png", 30)
    for position, keypoint in enumerate(keypoints):
        keypoint.class_id = 100 + position
    classified = Matcher.create().classify(box, detect(box)[:30][::-1], box, keypoints)
    assert [k.class_id for k in classified] == list(range(129, 99, -1))


def test_blank_tiny_and_unrelated_images_give_no_matches(grey):
    matcher, anywhere = learn(grey("box.png")), cv2.KeyPoint.convert(np.float32([[0, 0], [30, 30]]), size=5)
    noise = np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8)
    for image in (np.full((99, 99), 9, np.uint8), noise[:1, :1], noise, grey("building.jpg"), grey("left01.jpg")):
        assert matcher.matchWithPose(image, detect(image)) == matcher.matchWithPose(image, anywhere) == ()
    assert Matcher.create().matchWithPose(noise, anywhere) == ()


WILD = st.floats(allow_nan=False, allow_infinity=False, width=32)
PLACE = st.floats(-20, 340, width=32) | WILD


@given(st.lists(st.tuples(PLACE, PLACE, st.floats(0, 60, width=32) | WILD.map(abs), WILD), min_size=1, max_size=12))
def test_wild_keypoints_match_themselves_or_nothing(grey, values):
    box, keypoints, matcher = grey("box.png"), [cv2.KeyPoint(*value) for value in values], Matcher.create()
    matcher.addImages([box], [keypoints])
    sources, destinations, _ = pose_arrays(matcher.matchWithPose(box, keypoints), keypoints)
    assert (np.hypot(*(sources - destinations).T) < 8).all()


def test_bad_input_is_named_and_changes_nothing(view):
    box, keypoints, rows = view("box.png")
    matcher = learn(box)
    for call, cause in [
        (lambda: matcher.addImages([box, box], [keypoints, [cv2.KeyPoint(np.nan, 3, 4)]]), "NaN"),
        (lambda: matcher.addImages([box, box], [keypoints]), "same length"),
        (lambda: matcher.add([rows, cv2.SIFT.create(5).detectAndCompute(box, None)[1]]), "OneWayDescriptor"),
        (lambda: matcher.match(rows.astype(np.uint8)), "uint8"),
        (lambda: matcher.matchImage(box, keypoints, box), "trainKeypoints"),
        (lambda: Matcher.create(base=5), "base"),
    ]:
        with pytest.raises(cvmatch.error, match=cause):
            call()
        assert len(matcher.getTrainDescriptors()) == 1
    matcher.add([rows])
    with pytest.raises(cvmatch.error, match="addImages"):
        matcher.matchWithPose(box, keypoints)


@pytest.mark.parametrize("count", [10, 30, 3000])
def test_few_and_many_keypoints_both_match(grey, count):
    image, features, matcher = grey("aloeL.jpg"), cvmatch.OneWayDescriptor.create(count), Matcher.create()
    warp = cv2.getRotationMatrix2D((640, 550), 20, 0.9)
    seen = cv2.warpAffine(image, warp, image.shape[::-1])
    matcher.addImages([image], [learned := features.detect(image)])
    sources, destinations, _ = pose_arrays(matcher.matchWithPose(seen, features.create(3000).detect(seen)), learned)
    assert len(sources) >= count / 2
    np.testing.assert_allclose(destinations, cv2.transform(sources[None], warp)[0], atol=1)


def test_a_twelve_megapixel_photograph_is_matched_though_it_is_soft(grey):
    scene = cv2.resize(grey("box_in_scene.png"), None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    assert len(learn(grey("box.png")).matchWithPose(scene, detect(scene))) >= 40
