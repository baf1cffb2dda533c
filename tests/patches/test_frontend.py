"""The Feature2D contract, for every descriptor."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch

pytestmark = pytest.mark.contract
DETECTORS = ["SIFT", "ORB", "FastFeatureDetector", "GFTTDetector", "MSER"]


@pytest.fixture(params=["OneWayDescriptor", "CNN", "DeepCD", "SparseCode"])
def create(request):
    return getattr(cvmatch, f"{request.param}_create")


@pytest.fixture
def box(grey):
    return grey("box.png")


def fields(keypoints):
    return [(k.pt, k.size, k.angle, k.response, k.octave, k.class_id) for k in keypoints]


def test_detect_then_compute_equals_both_at_once(create, box):
    features = create(150)
    keypoints, rows = features.detectAndCompute(box, None)
    assert type(keypoints) is tuple and {type(k) for k in keypoints} == {cv2.KeyPoint}
    assert rows.shape == (150, features.descriptorSize()) and rows.flags.writeable and rows.flags.c_contiguous
    assert rows.dtype == {cv2.CV_8U: np.uint8, cv2.CV_32F: np.float32}[features.descriptorType()]
    assert all(0 <= k.angle < 360 and 0 <= k.octave < 8 for k in keypoints)
    assert fields(features.detect(box)) == fields(keypoints)
    np.testing.assert_array_equal(features.compute(box, keypoints)[1], rows)
    np.testing.assert_array_equal(features.computeFrames(box, features.detectFrames(box)), rows)
    np.testing.assert_allclose(features.compute(box, keypoints[::-7])[1], rows[::-7], atol=1e-5)


def test_lists_buffers_and_umats(create, box):
    features, mask = create(40), np.zeros_like(box)
    lists = features.detect([box, box], masks=[None, mask])
    assert [len(found) for found in lists] == [40, 0]
    assert [len(found) for found in features.detect(np.stack([box, box]))] == [40, 40]
    _, (rows, none) = features.compute(images=[box, box], keypoints=lists)
    assert none.shape == (0, rows.shape[1])
    buffer = np.zeros_like(rows)
    assert features.compute(box, lists[0], descriptors=buffer)[1] is buffer
    np.testing.assert_array_equal(buffer, rows)
    np.testing.assert_array_equal(features.detectAndCompute(cv2.UMat(box), None)[1].get(), rows)


@pytest.mark.parametrize("shape", [None, (0, 0), (1, 1), (8, 8), (3, 900), (120, 160, 3)])
def test_blank_and_tiny_images_give_nothing(create, shape):
    image = None if shape is None else np.full(shape, 90, np.uint8)
    for features in (create(), create(detector=cv2.ORB.create())):
        keypoints, rows = features.detectAndCompute(image, None)
        assert keypoints == () and rows.shape == (0, features.descriptorSize())
        assert features.compute(image, None)[1].shape == rows.shape


def test_the_mask_comes_before_the_budget(box):
    mask = np.zeros(box.shape, bool)
    mask[:, :100] = True
    keypoints = cvmatch.OneWayDescriptor.create(100).detect(box, mask)
    assert len(keypoints) == 100 and max(k.pt[0] for k in keypoints) < 99.5


def test_spreading_reaches_more_of_the_image(grey):
    def cells(spread):
        keypoints = cvmatch.OneWayDescriptor.create(200, spread=spread).detect(grey("left01.jpg"))
        assert len(keypoints) == 200
        return len({(k.pt[0] // 80, k.pt[1] // 80) for k in keypoints})

    assert cells(True) > 1.3 * cells(False)


COORDINATE = st.floats(-1e6, 1e6, width=32) | st.floats(-5, 330, width=32)
SIZE = st.floats(0, allow_infinity=False, width=32) | st.floats(0, 40, width=32)


@given(st.lists(st.tuples(COORDINATE, COORDINATE, SIZE, st.sampled_from([-1, 0, 33, 720])), max_size=8))
def test_compute_keeps_every_keypoint_in_order(create, box, values):
    given_keypoints = [cv2.KeyPoint(*value, 0.5, 11993855, class_id) for class_id, value in enumerate(values)]
    keypoints, rows = create().compute(box, given_keypoints)
    assert fields(keypoints) == fields(given_keypoints) and not set(map(id, keypoints)) & set(map(id, given_keypoints))
    assert len(rows) == len(values) and np.isfinite(rows).all()


@pytest.mark.parametrize("name", DETECTORS)
def test_other_detectors_match_across_a_turn(box, name):
    features = cvmatch.OneWayDescriptor.create(100, detector=getattr(cv2, name).create())
    (before, rows), (after, turned) = (features.detectAndCompute(image, None) for image in (box, np.rot90(box, -1)))
    pairs, _ = cvmatch.BFMatcher.create().matchArrays(rows, turned)
    errors = [
        np.hypot(len(box) - 1 - before[i].pt[1] - after[j].pt[0], before[i].pt[0] - after[j].pt[1]) for i, j in pairs
    ]
    assert len(before) <= 100 and np.less(errors, 3).sum() >= max(30, 0.9 * len(errors))


@pytest.mark.parametrize(
    ("name", "setting"), [("ORB", 40), ("SIFT", 40), ("FastFeatureDetector", 90), ("GFTTDetector", 40)]
)
def test_a_detector_pickles_with_its_settings(box, name, setting):
    features = cvmatch.OneWayDescriptor.create(0, detector=getattr(cv2, name).create(setting))
    if cv2.__version__.startswith(("4.5.", "4.6.")):  # which write no settings
        with pytest.raises(cvmatch.error, match=f"settings of {name}"):
            pickle.dumps(features)
        return
    copy = pickle.loads(pickle.dumps(features))
    np.testing.assert_array_equal(copy.detectAndCompute(box, None)[1], features.detectAndCompute(box, None)[1])


@pytest.mark.parametrize("ratio", [1.2, 1.5])
def test_orb_keypoints_are_recognised_unless_overridden(box, ratio):
    orb = cv2.ORB.create(60, ratio)
    create, keypoints = cvmatch.OneWayDescriptor.create, orb.detect(box)
    rows = create().compute(box, keypoints)[1]
    np.testing.assert_array_equal(rows, create(detector=orb).compute(box, keypoints)[1])
    assert not np.allclose(rows, create(sizeFactor=1).compute(box, keypoints)[1], atol=0.05)


def test_mser_frames_are_ellipses(box):
    frames = cvmatch.OneWayDescriptor.create(50, detector=cv2.MSER.create()).detectFrames(box)
    assert len(frames) == 50 and np.median(np.linalg.cond(frames[:, :, :2])) > 1.3


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_settings_round_trip(create, tmp_path, suffix):
    written, features = create(77, spread=True, sizeFactor=0.5), create()
    written.write(tmp_path / f"settings.{suffix}")
    features.read(tmp_path / f"settings.{suffix}")
    assert repr(features) == repr(written) and features.getMaxFeatures() == 77


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda create, box: create(-1), "nfeatures"),
        (lambda create, box: create(detector="ORB"), "detector"),
        (lambda create, box: create().detect([box, box], [None]), "masks"),
        (lambda create, box: create().compute(box, np.ones((4, 2))), "KeyPoint_convert"),
        (lambda create, box: create().compute(box, [cv2.KeyPoint(1, np.nan, 3)]), r"keypoints\[0\].*NaN"),
        (lambda create, box: create().compute(None, [cv2.KeyPoint(1, 2, 3)]), "None or empty"),
        (lambda create, box: create().computeFrames(box, np.ones((4, 2))), "N x 2 x 3"),
        (lambda create, box: create().read("absent.yml"), "absent.yml"),
    ],
)
def test_bad_arguments_are_named(create, box, call, cause):
    with pytest.raises(cv2.error, match=cause) as caught:
        call(create, box)
    assert isinstance(caught.value, ValueError)


def test_a_misspelt_keyword_is_named(create, box):
    with pytest.raises(TypeError, match="nFeatures"):
        create(nFeatures=5)
    with pytest.raises(TypeError, match="masc"):
        create().detect(box, masc=None)
