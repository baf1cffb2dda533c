"""How well the tracker holds on, lets go and finds again."""

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.tracking.demo import DemoClip
from cvmatch.tracking.planar.target import MAX_VIEWS
from tests.tracking.scenes import Scene, chessboard, dots, miss

LOST = False, (0, 0, 0, 0)


def started(scene, **view):
    tracker = cvmatch.PlanarTracker()
    tracker.init(*scene.view(**view))
    return tracker


def misses(tracker, shots):
    return np.array([(tracker.update(frame), miss(tracker, quad))[1] for frame, quad in shots])


def test_follows_to_75_degrees_and_back_without_drift(scene, tracker):
    path = [*np.linspace(0, 1, 15), *np.linspace(1, 0, 15)]
    errors = misses(tracker, (scene.view(75 * t, 100 * t, 50 * t) for t in path))
    assert errors.max() < 0.6
    assert errors[-1] < 0.2


def test_a_creeping_target_does_not_jitter(scene, tracker):
    offsets = []
    for step in range(20):
        frame, quad = scene.view(x=0.04 * step, y=0.03 * step)
        tracker.update(frame)
        offsets.append(tracker.getQuad() - quad)
    assert np.std(offsets, axis=0).mean() < 0.04


def test_follows_through_motion_blur(scene, tracker):
    def shot(t):
        views = [scene.view(x=130 * np.sin(0.4 * moment)) for moment in t + np.linspace(-0.25, 0.25, 9)]
        return np.mean([frame for frame, _ in views], axis=0).astype(np.uint8), views[4][1]

    assert misses(tracker, map(shot, range(1, 7))).max() < 1.5


def test_cover_and_shadow_do_not_move_the_outline(scene, tracker, grey):
    frame, quad = scene.view(10, x=4)
    frame[:, :310] = grey("aloeL.jpg")[:480, :310]
    frame[260:] //= 3
    assert tracker.update(frame)[0]
    assert miss(tracker, quad) < 1
    assert 0.35 < tracker.getTrackingScore() < 0.65


def test_a_loose_box_follows_the_target_and_not_the_background(scene):
    frame, quad = scene.view()
    tracker = cvmatch.PlanarTracker()
    tracker.init(frame, (140, 95, 360, 290))
    for step in range(1, 12):
        frame, truth = scene.view(3 * step, x=3 * step)
        assert tracker.update(frame)[0]
    assert np.abs(cv2.perspectiveTransform(quad[None], tracker.getHomography())[0] - truth).max() < 1


@pytest.mark.parametrize("view", [(0, 0, 180, 200, -150, 80), (65, 30, 100, 330, 90, -40), (20, 0, 30, 900, 200, 0)])
def test_comes_back_in_the_first_frame_that_shows_it(scene, tracker, view):
    assert tracker.update(scene.empty()) == LOST
    assert misses(tracker, [scene.view(*view)]) < 1.5


@pytest.mark.parametrize("texture", [dots, chessboard])
def test_weak_and_repeated_texture_is_followed_and_found_the_same_way_up(grey, texture):
    scene = Scene(texture(), grey("leuvenA.jpg"))
    tracker = started(scene)
    assert misses(tracker, (scene.view(5 * step, 30, 3 * step, x=9 * step) for step in range(11))).max() < 1
    for view in (30, 0, 20, 220, -160, 90), (40, 90, -35, 260, 130, -60), (0, 0, 10, 180, -150, -100):
        assert tracker.update(scene.empty()) == LOST
        assert misses(tracker, [scene.view(*view)]) < 1


@pytest.mark.parametrize("roll", [50, 90, 120])
def test_a_chessboard_is_not_found_a_quarter_turn_off(grey, roll):
    scene = Scene(chessboard(), grey("leuvenA.jpg"))
    tracker = started(scene)
    frame, quad = scene.view(25, 30, roll, 330, 60, 70)
    tracker.update(frame)
    assert min(miss(tracker, quad), miss(tracker, np.roll(quad, 2, axis=0))) < 1


@pytest.mark.parametrize("texture", ["graf1.png", "box.png", dots, chessboard])
def test_an_absent_target_is_never_reported(grey, texture):
    scene = Scene(texture() if callable(texture) else grey(texture), grey("building.jpg"))
    blanks = [np.full((480, 640), level, np.uint8) for level in (0, 255)]
    noise = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    for frame in *blanks, noise, scene.empty(), grey("leuvenA.jpg"), grey("aloeL.jpg"), noise[:1, :1], noise[:9]:
        tracker = started(scene)
        assert tracker.update(frame) == tracker.update(frame) == LOST
        assert tracker.getQuad() is tracker.getHomography() is tracker.getPose(np.eye(3)) is None
        assert tracker.getTrackingScore() == 0


def test_a_mirror_image_is_not_the_target(scene, tracker):
    assert tracker.update(scene.view()[0][:, ::-1]) == LOST


def test_frames_may_change_size(scene, tracker):
    frame, quad = scene.view(20)
    for scale in 3, 0.5, 1:
        assert tracker.update(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))[0]
        assert miss(tracker, (quad + 0.5) * scale - 0.5) < 1


def test_a_small_target_is_found_in_a_large_frame(grey):
    frame = cv2.resize(grey("building.jpg"), (1920, 1080))
    frame[700:780, 1500:1600] = cv2.resize(grey("graf1.png"), (100, 80), interpolation=cv2.INTER_AREA)
    tracker = cvmatch.PlanarTracker()
    tracker.setTarget(grey("graf1.png"))
    assert [tracker.update(frame) for _ in range(4)][-1][1] == pytest.approx((1500, 700, 100, 80), abs=1)


def test_closer_views_are_learned_and_find_what_the_first_cannot(scene):
    learner, novice = started(scene, width=70), started(scene, width=70)
    widths = np.geomspace(70, 600, 41)[1:]
    assert (misses(learner, (scene.view(width=width) for width in widths)) / widths).max() < 0.006
    frame, quad = scene.view(25, 0, 100, 1500, 250, 200)
    for tracker in learner, novice:
        assert tracker.update(scene.empty()) == LOST
    assert novice.update(frame) == LOST
    assert learner.update(frame)[0]
    assert miss(learner, quad) < 15


def test_a_covered_view_is_not_learned(scene):
    tracker = started(scene, width=150)
    first = tracker._pursuit.target
    for _ in range(12):
        frame, _ = scene.view(width=400)
        frame[:, :300] = 90
        assert tracker.update(frame)[0]
    assert tracker._pursuit.target is first


def test_views_are_bounded_and_the_first_is_kept(scene):
    tracker = started(scene, width=200)
    first, seen = tracker._pursuit.target.views[0], set()
    for x, y in 2 * [(x, y) for x in (-450, 0, 450) for y in (-330, 0, 330)]:
        for _ in range(5):
            tracker.update(scene.view(width=1500, x=x, y=y)[0])
        views = tracker._pursuit.target.views
        seen |= {view.to_target.tobytes() for view in views}
        assert len(views) == len(tracker._pursuit.target.matcher.getTrainDescriptors()) <= MAX_VIEWS
    assert len(seen) > MAX_VIEWS
    assert views[0] is first
    assert misses(tracker, [scene.view(width=200)]) < 0.3


def test_the_demo_is_tracked_whenever_it_is_in_view():
    clip, tracker = DemoClip(), cvmatch.PlanarTracker()
    tracker.init(clip.render(0), clip.quad(0))
    quads = np.array([clip.quad(number) for number in range(clip.length)])
    errors = misses(tracker, ((shot.image, quads[shot.number]) for shot in clip))
    whole = ((quads > 0) & (quads < clip.size)).all(axis=(1, 2))
    gone = (quads[..., 0] < 0).all(axis=1) | (quads[..., 0] > clip.size[0]).all(axis=1)
    assert errors[whole].max() < 3
    assert gone.sum() > 3
    assert np.isinf(errors[gone]).all()
