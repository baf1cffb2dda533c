"""Which place a target gets: under cover, among repeats, among other targets, and in large frames."""

import cv2
import numpy as np
import pytest

import cvmatch
from tests.finding import printed
from tests.tracking.scenes import Scene, miss

updateAll = cvmatch.PlanarTracker.updateAll


def trackers_of(*pictures):
    trackers = [cvmatch.PlanarTracker() for _ in pictures]
    for tracker, picture in zip(trackers, pictures, strict=True):
        tracker.setTarget(picture)
    return trackers


def showing(grey, *placed):
    frame = cv2.resize(grey("building.jpg"), (760, 480))
    for picture, x, y in placed:
        frame[y : y + len(picture), x : x + picture.shape[1]] = picture
    return frame


def lefts(results):
    return [box[0] if ok else None for ok, box in results]


def test_it_holds_while_a_cover_slides_over_nine_tenths(scene, tracker):
    for step in range(10):
        frame, quad = scene.view(2 * step, x=step)
        frame[:, : 190 + 28 * step] = 120
        assert tracker.update(frame)[0] and miss(tracker, quad) < 8
    assert tracker.getTrackingScore() < 0.2


def test_it_is_found_with_most_of_it_under_glare(scene):
    (frame, quad), (tracker,) = scene.view(20, 30, 40), trackers_of(scene.texture)
    glare = cv2.GaussianBlur(cv2.circle(np.zeros_like(frame), (320, 240), 125, 255, -1), (0, 0), 8)
    assert tracker.update(cv2.add(frame, glare))[0] and miss(tracker, quad) < 1.5


@pytest.mark.parametrize("name", ["left01.jpg", "left03.jpg", "left05.jpg", "left12.jpg"])
def test_part_of_a_chessboard_comes_back_in_its_place_or_not_at_all(grey, name):
    def inner_corners(image):
        return cv2.findChessboardCorners(image, (9, 6))[1].reshape(6, 9, 2)[[0, 0, -1, -1], [0, -1, -1, 0]]

    first, later, tracker = grey("left02.jpg"), grey(name), cvmatch.PlanarTracker()
    tracker.init(first, inner_corners(first))
    tracker.update(0 * first)
    if tracker.update(later)[0]:
        assert min(miss(tracker, np.roll(inner_corners(later), turn, 0)) for turn in (0, 2)) < 10
    else:
        assert tracker.update(first)[0] and miss(tracker, inner_corners(first)) < 1


def test_two_copies_go_to_two_trackers_and_one_copy_to_one(grey):
    box = grey("box.png")
    trackers = trackers_of(box, box)
    assert lefts(updateAll(trackers, showing(grey, (box, 10, 60)))) == [10, None]
    for _ in range(2):
        assert lefts(updateAll(trackers, showing(grey, (box, 10, 60), (box, 400, 200)))) == [10, 400]
    assert lefts(updateAll(trackers, showing(grey, (box, 400, 200)))) == [None, 400]


@pytest.mark.parametrize("order", [1, -1])
def test_a_place_goes_to_the_target_that_fits_it_best(grey, order):
    box = grey("box.png")
    twin = box.copy()
    twin[150:200, 130:200] = grey("graf1.png")[300:350, 300:370]
    first, second = trackers_of(box, twin)
    assert lefts(updateAll([first, second][::order], showing(grey, (twin, 10, 60))))[::order] == [None, 10]
    both = showing(grey, (twin, 10, 60), (box, 400, 200))
    assert lefts(updateAll(trackers_of(box, twin)[::order], both))[::order] == [400, 10]


def test_a_part_of_a_target_may_be_a_target_too(grey):
    box = grey("box.png")
    assert lefts(updateAll(trackers_of(box, box[40:180, 100:260]), showing(grey, (box, 10, 60)))) == [10, 110]


def test_a_small_target_comes_back_within_four_frames_of_12_megapixels(grey):
    empty, (tracker,) = np.tile(grey("building.jpg")[:600, :800], (5, 5)), trackers_of(grey("graf1.png"))
    tracker.update(empty[:480, :640])
    empty[2200:2304, 3100:3230] = cv2.resize(grey("graf1.png"), (130, 104), interpolation=cv2.INTER_AREA)
    assert [tracker.update(empty) for _ in range(4)][-1][1] == pytest.approx((3100, 2200, 130, 104), abs=1)


def test_a_black_logo_on_a_clear_ground_is_found_followed_and_saved(grey, tmp_path):
    cvmatch.io.writeImage(tmp_path / "logo.png", printed.stencil(printed.logo(), 0))
    trackers_of(tmp_path / "logo.png")[0].save(tmp_path / "logo.npz")
    tracker, scene = (
        cvmatch.PlanarTracker.load(tmp_path / "logo.npz"),
        Scene(255 - printed.logo(), grey("building.jpg")),
    )
    for step in range(3):
        frame, quad = scene.view(10 * step, 20, 30)
        assert tracker.update(frame)[0] and miss(tracker, quad) < 1


def test_what_is_transparent_does_not_lower_the_score(scene, tmp_path):
    alpha = np.full((640, 800), 255, np.uint8)
    alpha[120:520, 150:650] = 0
    trackers_of(np.dstack([scene.texture & alpha] * 3 + [alpha]))[0].save(tmp_path / "ring.npz")
    tracker, (frame, quad) = cvmatch.PlanarTracker.load(tmp_path / "ring.npz"), scene.view(20)
    assert tracker.update(frame)[0] and miss(tracker, quad) < 0.5
    assert tracker.getTrackingScore() > 0.9


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_thermal_video_with_hot_things_passing_tracks_as_its_8_bit_stretch(scene, kind):
    plain, thermal = cvmatch.PlanarTracker(), cvmatch.PlanarTracker()
    for step in range(8):
        frame, quad = scene.view(3 * step, x=4 * step)
        raw = kind(1.7 * frame + 29000)
        raw[5, 5], raw[420:, : 150 * (step % 3)] = 65000, 31000
        for tracker, image in (plain, frame), (thermal, raw):
            assert tracker.update(image)[0] if step else tracker.init(image, quad) is None
        assert np.abs(thermal.getQuad() - plain.getQuad()).max() < 0.05
