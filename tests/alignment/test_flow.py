"""`calcOpticalFlowPyrLK` against OpenCV's."""

import importlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch

flow = cvmatch.calcOpticalFlowPyrLK
SAMPLES = Path("/usr/share/doc/opencv-doc/examples")
MOTION = np.array([[1, 0.01, 6.3], [-0.01, 1, -4.6]])


@pytest.fixture(scope="module")
def colour(data):
    first = cv2.resize(cv2.imread(str(data / "graf1.png")), (400, 320), interpolation=cv2.INTER_AREA)
    return first, cv2.warpAffine(first, MOTION, (400, 320), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


@pytest.fixture(scope="module")
def pair(colour):
    first, second = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in colour)
    return first, second, cv2.goodFeaturesToTrack(first, 300, 0.01, 5) + np.float32(0.3)


def assert_like_opencv(first, second, points, guesses=None, **options):
    (moved, status, errors), (theirs, their_status, their_errors) = (
        function(first, second, points, None if guesses is None else guesses.copy(), **options)
        for function in (flow, cv2.calcOpticalFlowPyrLK)
    )
    for ours, other in (moved, theirs), (status, their_status), (errors, their_errors):
        assert (ours.shape, ours.dtype) == (other.shape, other.dtype)
    assert np.mean(status == their_status) >= 0.98
    both = (status & their_status).ravel() == 1
    assert np.quantile(np.abs(moved - theirs).reshape(-1, 2)[both], 0.9) < 0.01
    assert np.quantile((np.abs(errors - their_errors) / (their_errors + 1e-3))[both], 0.9) < 0.02


@pytest.mark.contract
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"winSize": (15, 15), "maxLevel": 2, "criteria": (3, 10, 0.03)},
        {"winSize": (8, 37), "maxLevel": 9},
        {"maxLevel": 0, "criteria": (cv2.TERM_CRITERIA_COUNT, 2, 5)},
        {"criteria": (cv2.TERM_CRITERIA_EPS, 1, 0.5)},
        {"criteria": (3, 0, 0)},
        {"flags": cv2.OPTFLOW_LK_GET_MIN_EIGENVALS},
        {"minEigThreshold": 0.2},
    ],
    ids=str,
)
def test_results_are_opencvs(pair, options):
    assert_like_opencv(*pair, **options)


@pytest.mark.contract
def test_guesses_colour_and_shapes_are_as_in_opencv(pair, colour):
    first, second, points = pair
    assert_like_opencv(*pair, points + np.float32([6, -5]), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW)
    assert_like_opencv(*colour, points)
    for shaped in points[:, 0], points.reshape(1, -1, 2):
        assert_like_opencv(first, second, shaped)
    assert flow(first, second, points[:0], None) == (None, None, None)


def test_buffers_are_filled_and_umats_come_back(pair):
    expected = flow(*pair, None)
    buffers = [np.zeros_like(array) for array in expected]
    assert all(result is buffer for result, buffer in zip(flow(*pair, *buffers), buffers, strict=True))
    np.testing.assert_equal(buffers, list(expected))
    np.testing.assert_equal([result.get() for result in flow(*map(cv2.UMat, pair), None)], list(expected))
    np.testing.assert_equal(flow(cvmatch.Pyramid(pair[0]), cvmatch.Pyramid(pair[1]), pair[2].tolist()), expected)


def test_nan_and_outside_points_have_status_0(pair):
    first, second, _ = pair
    points = [[np.nan, 5], [5, np.inf], [-2, 50], [50, 321], [1e30, 0], [200, 160]]
    assert flow(first, second, points)[1].ravel().tolist() == [0, 0, 0, 0, 0, 1]
    assert not flow(first, second, points[-1:] * 5, points[:2] + points[4:5] * 3, flags=4)[1].any()
    assert not flow(0 * first, 0 * first, points)[1].any()


@pytest.mark.parametrize(("gain", "offset", "dtype"), [(1.7, 29000, np.uint16), (0.013, 293, np.float32)])
def test_deep_frames_track_as_their_8_bit_stretch(pair, gain, offset, dtype):
    first, second, points = pair
    deep = [(image * gain + offset).astype(dtype) for image in (first, second)]
    deep[1][0, 0] = 2 * offset  # a hot pixel in one frame must not change that frame's scale
    (moved, status, _), (expected, expected_status, _) = flow(*deep, points), flow(*pair)
    assert np.mean(status == expected_status) > 0.99
    assert np.quantile(np.abs(moved - expected), 0.95) < 0.02


def test_threads_do_not_change_results(pair, threads):
    threads(1)
    expected = flow(*pair)
    threads(3)
    np.testing.assert_equal(flow(*pair), expected)


@given(*[st.integers(1, 50)] * 2, *[st.integers(3, 40)] * 2, st.sampled_from([1, 3]), st.integers(0, 99))
def test_a_still_image_of_any_size_has_no_flow(height, width, across, down, channels, seed):
    random = np.random.default_rng(seed)
    image = random.integers(0, 256, (height, width, channels), np.uint8)
    points = np.float32(random.random((9, 2)) * [width - 1, height - 1])
    moved, status, errors = flow(image, image, points, winSize=(across, down))
    np.testing.assert_allclose(moved, points, atol=0.01)
    assert (errors < 0.5).all()
    assert status.all() or min(height, width) < 8
    wild = flow(image, image[::-1], points, points + random.normal(0, 30, (9, 2)), winSize=(across, down), flags=4)
    assert np.isfinite(wild[0]).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nextImg": np.zeros((9, 9), np.uint8)}, "same size"),
        ({"prevImg": None}, "prevImg is None"),
        ({"prevPts": np.zeros((4, 3))}, "N x 2"),
        ({"prevPts": None}, "prevPts"),
        ({"flags": cv2.OPTFLOW_USE_INITIAL_FLOW, "nextPts": np.zeros((1, 2))}, "guesses"),
        ({"winSize": (2, 9)}, "winSize"),
        ({"maxLevel": -1}, "maxLevel"),
        ({"criteria": (3, 10)}, "criteria"),
    ],
)
def test_bad_arguments_are_named(pair, change, cause):
    with pytest.raises(cvmatch.error, match=cause):
        flow(**dict(zip(("prevImg", "nextImg", "prevPts"), pair, strict=True)) | change)


@pytest.mark.skipif(not (SAMPLES / "python/lk_track.py").exists(), reason="needs Debian's opencv-doc")
@pytest.mark.parametrize("name", ["lk_track", "lk_homography"])
def test_opencvs_samples_keep_the_same_points(name, colour, monkeypatch):
    class Camera:
        def __init__(self, *_):
            self.frames = (
                cv2.warpAffine(colour[0], np.eye(2, 3) + (MOTION - np.eye(2, 3)) * n / 3, (400, 320)) for n in range(12)
            )

        def read(self):
            return True, next(self.frames)

    monkeypatch.syspath_prepend(SAMPLES / "python")
    sample = importlib.import_module(name)
    monkeypatch.setattr(sample.video, "create_capture", Camera)
    monkeypatch.setattr(cv2, "imshow", lambda *_: None)
    ends = []
    for function in cv2.calcOpticalFlowPyrLK, flow:
        keys = iter([ord(" "), *[-1] * 10, 27])
        monkeypatch.setattr(cv2, "waitKey", lambda _, keys=keys: next(keys))
        monkeypatch.setattr(cv2, "calcOpticalFlowPyrLK", function)
        (app := sample.App(0)).run()
        ends.append(np.reshape([track[-1] for track in app.tracks] if name == "lk_track" else app.p1, (-1, 2)))
    assert 100 < len(ends[1]) == pytest.approx(len(ends[0]), rel=0.03)
    assert np.quantile(np.linalg.norm(ends[0][:, None] - ends[1], axis=2).min(axis=1), 0.9) < 0.02
