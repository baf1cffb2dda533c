"""Arguments, results and files of PlanarTracker."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.tracking.planar import search
from tests.tracking.scenes import Scene, miss


def test_a_box_comes_back_as_opencv_gives_it(scene):
    frame, tracker = scene.view()[0], cvmatch.PlanarTracker_create()
    assert tracker.empty()
    assert tracker.init(frame, (200, 150, 220, 170)) is None
    assert tracker.getQuad().tolist() == [[200, 150], [420, 150], [420, 320], [200, 320]]
    assert tracker.getSize() == (220, 170)
    ok, box = tracker.update(np.roll(frame, (7, -12), (0, 1)))
    assert (ok, box) == (True, (188, 157, 220, 170))
    assert {type(ok), *map(type, box)} == {bool, int}
    middle = cv2.perspectiveTransform(np.array([[[300.0, 250]]]), tracker.getHomography())
    assert middle.ravel() == pytest.approx([288, 257], abs=0.05)


@pytest.mark.parametrize("order", [[2, 3, 0, 1], [3, 2, 1, 0]])
def test_corners_keep_their_order(scene, order):
    (first, quad), (second, truth), tracker = scene.view(), scene.view(20, x=10), cvmatch.PlanarTracker()
    tracker.init(first, quad[order].astype(np.float32)[:, None])
    tracker.update(second)
    assert miss(tracker, truth[order]) < 0.3


@pytest.mark.parametrize(
    "saved",
    [
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR),
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_GRAY2BGRA),
        lambda frame: frame.astype(np.uint16) * 257,
        lambda frame: frame / 255,
        np.asfortranarray,
        cv2.UMat,
    ],
)
def test_every_form_of_an_image_gives_the_same_corners(scene, saved):
    (first, quad), (second, _) = scene.view(), scene.view(30, x=20)
    quads = []
    for form in saved, np.asarray:
        tracker = cvmatch.PlanarTracker()
        tracker.init(form(first), quad)
        assert tracker.update(form(second))[0]
        quads.append(tracker.getQuad())
    assert np.array_equal(*quads)


def test_a_reused_frame_buffer_does_not_change_the_target(scene):
    (buffer, quad), tracker = scene.view(), cvmatch.PlanarTracker()
    tracker.init(buffer, quad)
    buffer[:] = scene.empty()
    assert not tracker.update(buffer)[0]


@pytest.mark.parametrize(
    ("roi", "reason"),
    [
        ((0, 0, 0, 0), "empty"),
        ((50, 50, -80, 80), "empty"),
        ((50, 50, 10, 10), "too small"),
        ((50, 50, 300, 5), "thin"),
        ((700, 100, 100, 100), "wholly outside the image, which is 640 x 480"),
        ((600, 100, 100, 100), "more than half outside"),
        ((0, 0, 1e300, 1e300), "outside"),
        ((50, 50, np.nan, 80), "NaN"),
        ([(0, 0), (100, 100), (200, 200), (300, 300)], "thin"),
        ([(0, 0), (200, 200), (200, 0), (0, 200)], "convex"),
        ([(0, 0), (100, 0), (200, 0), (0, 200)], "three in a line"),
        ((1, 2, 3), "four"),
        (None, "four"),
        ("box", "numeric"),
    ],
)
def test_a_bad_region_is_refused_and_the_old_target_kept(scene, tracker, roi, reason):
    with pytest.raises(cvmatch.error, match=reason):
        tracker.init(scene.empty(), roi)
    assert tracker.update(scene.view()[0])[0]


@pytest.mark.parametrize(
    "row", [np.zeros(1280), np.full(1280, 128), np.linspace(30, 220, 1280), np.repeat([40, 200], 640)]
)
@pytest.mark.parametrize("roi", [(200, 100, 250, 250), (290, 200, 60, 60)])
def test_a_wall_a_gradient_or_one_edge_has_nothing_to_track(scene, row, roi):
    with pytest.raises(cvmatch.error, match="nothing to track"):
        cvmatch.PlanarTracker().init(scene.film(np.tile(row, (960, 1)).astype(np.uint8)), roi)


def test_bad_calls_name_their_cause(tracker, tmp_path):
    for call, reason in [
        (lambda: cvmatch.PlanarTracker().update(np.zeros((9, 9), np.uint8)), "call init"),
        (lambda: cvmatch.PlanarTracker().save(tmp_path / "none.npz"), "call init"),
        (lambda: tracker.update(None), "is None"),
        (lambda: tracker.update(np.zeros((0, 0))), "empty"),
        (lambda: tracker.setTarget(tmp_path / "none.png"), "cannot read"),
        (lambda: tracker.setTarget(np.zeros((99, 99))), "picture has nothing to track"),
        (lambda: cvmatch.PlanarTracker.updateAll(tracker, None), "sequence of PlanarTracker"),
    ]:
        with pytest.raises(cvmatch.error, match=reason):
            call()
    assert tracker.getQuad() is not None


@given(
    corners=st.lists(st.tuples(st.floats(-60, 260), st.floats(-60, 210)), min_size=4, max_size=4),
    size=st.tuples(st.integers(1, 260), st.integers(1, 260)),
    shift=st.integers(-150, 150),
)
def test_any_region_and_frame_give_an_answer_or_an_error(grey, corners, size, shift):
    image, tracker = grey("box.png")[:150, :200], cvmatch.PlanarTracker()
    try:
        tracker.init(image, cv2.boxPoints(cv2.minAreaRect(np.float32(corners))) if shift % 4 else corners)
    except cvmatch.error:
        return
    for frame in np.roll(image, shift, axis=1), cv2.resize(image, size), image[: size[0], : size[1]], image:
        ok, _ = tracker.update(frame)
        assert ok == (tracker.getQuad() is not None)
        assert not ok or np.isfinite(tracker.getQuad()).all()


def test_a_picture_is_found_in_a_real_photograph(data, grey):
    tracker = cvmatch.PlanarTracker()
    tracker.setTarget(data / "graf1.png", (100, 100, 500, 350))
    assert tracker.getQuad() is None
    assert tracker.update(grey("graf3.png"))[0]
    storage = cv2.FileStorage(str(data / "H1to3p.xml"), cv2.FILE_STORAGE_READ)
    corners = np.array([[[100.0, 100], [600, 100], [600, 450], [100, 450]]])
    assert miss(tracker, cv2.perspectiveTransform(corners, storage.getNode("H13").mat())[0]) < 2


def test_a_huge_picture_is_kept_small(scene, tmp_path):
    tracker = cvmatch.PlanarTracker()
    tracker.setTarget(cv2.resize(scene.texture, (4000, 3200)))
    frame, quad = scene.view(40, width=250)
    assert tracker.update(frame)[0]
    assert miss(tracker, quad) < 1
    tracker.save(tmp_path / "target.npz")
    assert (tmp_path / "target.npz").stat().st_size < 1.1e6


def test_a_saved_target_keeps_its_views(scene, tracker, tmp_path):
    for _ in range(5):
        tracker.update(scene.view(width=600)[0])
    tracker.save(path := tmp_path / "bücher.npz")
    loaded = cvmatch.PlanarTracker.load(path)
    assert loaded.getQuad() is None
    assert len(loaded._pursuit.target.views) == 2
    frame, quad = scene.view(50, 0, 120)
    assert loaded.update(frame)[0]
    assert miss(loaded, quad) < 0.5


def test_a_damaged_file_is_refused(tracker, tmp_path):
    tracker.save(path := tmp_path / "target.npz")
    arrays = dict(np.load(path))
    for change in {"views": 2}, {"picture_0": np.ones(5)}, {"homography_0": np.zeros((3, 3))}, {"quad": np.ones(2)}:
        np.savez(tmp_path / "edited.npz", **arrays | change)
        with pytest.raises(cvmatch.error, match="damaged"):
            cvmatch.PlanarTracker.load(tmp_path / "edited.npz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(cvmatch.error, match="cut short"):
        cvmatch.PlanarTracker.load(path)


def test_a_pickled_tracker_goes_on_alike_on_any_number_of_threads(scene, tracker, threads):
    frames = [scene.view(10, x=15)[0], scene.empty(), scene.view(55, 20, 140)[0]]
    runs = []
    for count in 1, 3:
        threads(count)
        twin = pickle.loads(pickle.dumps(tracker))
        runs.append([(twin.update(frame), np.ravel(twin.getQuad()).tolist()) for frame in frames])
    assert runs[0] == runs[1]
    assert [ok for (ok, _), _ in runs[0]] == [True, False, True]


def test_targets_share_one_detection(scene, grey, monkeypatch):
    left, left_quad = scene.view(30, width=240, x=-160)
    frame, right_quad = Scene(grey("box.png"), left).view(20, 90, 90, width=240, x=160)
    trackers = [cvmatch.PlanarTracker() for _ in range(3)]
    for tracker, name in zip(trackers, ["graf1.png", "box.png", "aloeL.jpg"], strict=True):
        tracker.setTarget(grey(name))
    views, searched = [], search.Searched
    monkeypatch.setattr(search, "Searched", lambda look: views.append(look) or searched(look))
    assert [ok for ok, _ in cvmatch.PlanarTracker.updateAll(trackers, frame)] == [True, True, False]
    assert max(miss(trackers[0], left_quad), miss(trackers[1], right_quad)) < 1
    assert len(views) == 1
