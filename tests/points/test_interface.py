"""PointTracker's methods, and `cvmatch points`."""

import copy
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.cli.main import main
from cvmatch.io.video import open_source
from tests.points.clips import errors, render, view

FRAMES = [render(view(4 * n, 0, n), seed=n) for n in range(6)]


@pytest.fixture
def tracker():
    tracker = cvmatch.PointTracker_create(150)
    for frame in FRAMES[:3]:
        tracker.update(frame)
    return tracker


def assert_same(first, second):
    np.testing.assert_equal(vars(first), vars(second))


def test_results_are_the_callers_own_and_so_is_the_frame(tracker):
    twin, frame = copy.copy(tracker), FRAMES[3].copy()
    tracks = tracker.update(frame)
    assert [array.dtype.name for array in vars(tracks).values()] == ["int64", "float32", "int32", "float32"]
    assert tracks.points.flags.c_contiguous
    assert_same(tracks, twin.update(FRAMES[3]))
    frame[:], tracks.points[:], tracks.ids[:] = 0, 0, 0
    np.testing.assert_array_equal(tracker.getPyramid().grey, FRAMES[3])
    assert_same(tracker.update(FRAMES[4]), twin.update(cvmatch.Pyramid(FRAMES[4])))


def test_tracks_are_indexed_and_compared_by_id(tracker):
    tracks = tracker.getTracks()
    some = tracks[[5, 2, 9]]
    assert (len(some), len(tracks[:4]), len(tracks[3]), len(tracks[tracks.ages < 0])) == (3, 4, 1, 0)
    assert [side.tolist() for side in tracks.common(some)] == [[2, 5, 9], [1, 0, 2]]
    assert [side.tolist() for side in tracks.common([10**9, tracks.ids[7]])] == [[7], [1]]


def test_dropped_ids_never_return(tracker):
    dropped = tracker.getTracks().ids[::2]
    tracker.drop([*dropped, 10**9])
    assert len(tracker.getTracks().common(dropped)[0]) == 0
    for frame in FRAMES[3:]:
        assert len((tracks := tracker.update(frame)).common(dropped)[0]) == 0
        assert len(tracks) > 135


@pytest.mark.parametrize("how", ["size", "clear", "read"])
def test_a_fresh_start_has_new_ids(tracker, how, tmp_path):
    last = tracker.getTracks().ids.max()
    if how == "clear":
        tracker.clear()
    if how == "read":
        tracker.write(tmp_path / "settings.yml")
        tracker.read(tmp_path / "settings.yml")
    tracks = tracker.update(FRAMES[2][:-1] if how == "size" else FRAMES[2])
    assert len(tracks) == 150
    assert tracks.ids.min() > last
    assert not tracks.ages.any()


def test_a_stored_tracker_goes_on_as_the_original_on_any_threads(tracker, tmp_path, threads):
    tracker.update(0 * FRAMES[0])
    tracker.save(tmp_path / "tracker.npz")
    twins = cvmatch.PointTracker.load(tmp_path / "tracker.npz"), pickle.loads(pickle.dumps(tracker))
    expected = [tracker.update(frame) for frame in FRAMES[3:]]
    assert expected[0].ages.max() == 4
    for count, twin in zip((1, 3), twins, strict=True):
        threads(count)
        for frame, tracks in zip(FRAMES[3:], expected, strict=True):
            assert_same(twin.update(frame), tracks)


@pytest.mark.parametrize("features", [None, cvmatch.DeepCD(), cvmatch.CNN(upright=True)], ids=repr)
def test_a_keyframe_is_described_as_compute_would(tracker, features):
    tracks, (keypoints, descriptors) = tracker.getTracks(), tracker.describe(features)
    assert [keypoint.class_id for keypoint in keypoints] == tracks.ids.tolist()
    np.testing.assert_array_equal(cv2.KeyPoint.convert(keypoints), tracks.points)
    np.testing.assert_array_equal(descriptors, (features or cvmatch.CNN()).compute(FRAMES[2], keypoints)[1])
    assert cvmatch.PointTracker().describe(features)[1].shape == (0, descriptors.shape[1])


def test_the_trackers_pyramid_serves_the_detector_too(tracker):
    features = cvmatch.DeepCD(300)
    np.testing.assert_array_equal(*(features.detectAndCompute(image)[1] for image in (tracker.getPyramid(), FRAMES[2])))


def test_disparities_are_exact_on_a_slanted_plane(tracker):
    slant, points = np.array([[0.95, 0.03, -12.3], [0, 1, 0], [0, 0, 1]]), tracker.getTracks().points
    right, truth = render(slant @ view(8, 0, 2), 0.7), points @ [0.05, -0.03] + 12.3
    disparities = tracker.computeDisparities(right)
    assert np.isfinite(disparities).mean() > 0.8
    assert np.nanmedian(np.abs(disparities - truth)) < 0.1
    assert np.nanmax(np.abs(disparities - truth)) < 1
    within = tracker.computeDisparities(right, 15, 20)
    assert 15 <= np.nanmin(within) < np.nanmax(within) <= 20
    assert np.isfinite(tracker.computeDisparities(right[::-1])).mean() < 0.08


def test_disparities_of_a_real_pair(grey):
    left, right = (cv2.resize(grey(f"aloe{eye}.jpg"), None, None, 0.5, 0.5, cv2.INTER_AREA) for eye in "LR")
    tracker = cvmatch.PointTracker()
    x, y = tracker.update(left).points.astype(int).T
    disparities, truth = tracker.computeDisparities(right), grey("aloeGT.png")[2 * y, 2 * x] / 2
    assert np.isfinite(disparities).mean() > 0.5
    assert np.mean(np.abs(disparities - truth)[np.isfinite(disparities) & (truth > 0)] > 1) < 0.04


@pytest.mark.parametrize(
    ("method", "arguments", "keywords", "cause"),
    [
        ("update", [None], {}, "frame is None"),
        ("update", [np.empty((0, 4))], {}, "frame is empty"),
        ("update", [FRAMES[3], np.ones((3, 3))], {}, "mask has shape"),
        ("update", [FRAMES[3]], {"predicted": np.ones((3, 2))}, "one for each id"),
        ("update", [FRAMES[3]], {"predictedIds": [1]}, "needs the positions"),
        ("drop", [np.ones(3, bool)], {}, "integers"),
        ("describe", [cv2.ORB.create()], {}, "one of cvmatch's"),
        ("computeDisparities", [FRAMES[0][1:]], {}, "right has shape"),
        ("computeDisparities", [FRAMES[0], 9, 3], {}, "maxDisparity"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(tracker, method, arguments, keywords, cause):
    twin = copy.copy(tracker)
    with pytest.raises(cvmatch.error, match=cause):
        getattr(tracker, method)(*arguments, **keywords)
    assert_same(tracker.update(FRAMES[3]), twin.update(FRAMES[3]))


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 3, 400]), st.integers(0, 99))
def test_any_size_and_any_jumps_give_points_inside_the_frame(height, width, budget, seed):
    random, tracker, x, y = np.random.default_rng(seed), cvmatch.PointTracker(budget), 150, 100
    for dx, dy in random.choice([0, 0, 1, -3, 20], (5, 2)):
        frame = FRAMES[0][(y := y + dy) : y + height, (x := x + dx) : x + width]
        wild = tracker.getTracks().points + random.choice([0, 50, 1e5, np.inf])
        tracks = tracker.update(frame, predicted=wild if random.random() < 0.3 else None)
        assert len(tracks) <= budget
        assert ((tracks.points >= 0) & (tracks.points <= [width - 1, height - 1])).all()
        assert (tracks.sigmas > 0).all()
        assert not (np.abs(tracker.computeDisparities(frame, -5, 500)) > 0.1).any()


def test_the_command_writes_the_tracks_and_draws_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clip").mkdir()
    for number, frame in enumerate(FRAMES):
        cv2.imwrite(f"clip/{number}.png", frame)
    cv2.imwrite("mask.png", mask := np.tri(300, 400, 100, np.uint8))
    result = CliRunner().invoke(main, ["points", "clip", "--no-window", "-n", "80", "--mask", "mask.png"])
    assert result.exit_code == 0, result.output
    assert "through 6 frames" in result.output
    table, tracker = np.genfromtxt("clip_points.csv", delimiter=",", names=True), cvmatch.PointTracker(80)
    assert table.dtype.names == ("frame", "seconds", "id", "x", "y", "age", "sigma")
    history = [tracker.update(frame, mask) for frame in FRAMES]
    last = table[table["frame"] == 5]
    np.testing.assert_array_equal(last["id"], history[-1].ids)
    np.testing.assert_allclose(np.c_[last["x"], last["y"]], history[-1].points, atol=1e-3)
    assert np.median(errors(history[0], view(), history[-1], view(20, 0, 5))) < 0.1
    drawn = [shot.image for shot in open_source("clip_points.mp4")]
    assert len(drawn) == 6
    assert np.mean(np.ptp(drawn[-1], axis=2) > 60) > 0.005

    cv2.imwrite("mask.png", mask[1:])
    result = CliRunner().invoke(main, ["points", "clip", "--no-window", "--csv", "other.csv", "--mask", "mask.png"])
    assert result.exit_code == 1
    assert "--mask has shape" in result.output
    assert not Path("other.csv").exists()
