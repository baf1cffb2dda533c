"""What PointTracker does with video whose motion is known."""

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.tracking.points.corners import find_corners
from tests.points.clips import COVER, errors, in_sight, render, view

TURNING = [view(20 * np.sin(n / 4), n, 2.5 * n, 1.025**n, n / 50) for n in range(31)]


def follow(frames, tracker=None):
    tracker = tracker or cvmatch.PointTracker(200)
    return [tracker.update(frame) for frame in frames]


def share_held(history, warps, within=1.0):
    first = in_sight(history[0], *warps)
    return np.sum(errors(first, warps[0], history[-1], warps[-1]) < within) / len(first)


@pytest.fixture(scope="module")
def turning():
    return [render(warp, 0.75 + 0.25 * np.cos(n / 2), seed=n) for n, warp in enumerate(TURNING)]


@pytest.mark.contract
def test_points_do_not_drift_while_the_view_turns_and_doubles(turning):
    history = follow(turning)
    assert share_held(history, TURNING) > 0.95
    assert np.median(errors(history[0], TURNING[0], history[15], TURNING[15])) < 0.1
    assert np.median(errors(history[0], TURNING[0], history[-1], TURNING[-1])) < 0.12


def test_the_budget_is_kept_full_and_spread_and_ids_last(turning):
    born = {}
    for number, tracks in enumerate(follow(turning[:16])):
        assert 180 <= len(tracks) <= 200
        assert (np.diff(tracks.ids) > 0).all()
        assert [number - born.setdefault(key, number) for key in tracks.ids] == tracks.ages.tolist()
        assert (np.histogram2d(*tracks.points.T, 4, [[0, 400], [0, 300]])[0] > 0).all()
    points = cvmatch.PointTracker(200, minDistance=25).update(turning[0]).points
    assert np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].min() >= 25


@pytest.mark.parametrize("noise", [1, 6])
def test_sigmas_are_honest(noise):
    history = follow(render(warp, noise=noise, seed=n) for n, warp in enumerate(TURNING[:21]))
    ratios, sigmas = [], []
    for n in range(2, 21, 2):
        sigmas.append(history[n].sigmas[history[n].common(history[0])[0]])
        ratios.append(errors(history[0], TURNING[0], history[n], TURNING[n]) / sigmas[-1])
    ratios, sigmas = np.concatenate(ratios), np.concatenate(sigmas)
    for half in sigmas < np.median(sigmas), sigmas >= np.median(sigmas):
        assert 0.55 < np.median(ratios[half]) < 1.7  # 1.18 for a Gaussian
    assert np.mean(ratios < 3) > 0.9


def test_jolts_and_blur_are_survived():
    warps = [view(x, y) for x, y in [(0, 0), (2, 1), (70, -20), (10, 30), (-45, 25), (-48, 26)]]
    frames = [render(warp, seed=n) for n, warp in enumerate(warps)]
    frames[3], frames[4] = cv2.blur(frames[3], (7, 1)), cv2.blur(frames[4], (11, 1))
    history = follow(frames)
    assert share_held(history[:5], warps[:5], 2) > 0.6
    assert share_held(history, warps) > 0.9


@pytest.mark.parametrize("speed", [2, 9])
def test_covered_points_end_and_are_not_dragged(speed):
    def covered(n):
        frame = render(view(), seed=n)
        frame[60:240, : 20 + speed * n] = COVER[20:200, 280 - speed * n : 300]
        return frame

    history = follow(map(covered, range(25)))
    behind = history[0][history[0].points[:, 0] > 32]
    assert np.mean(np.concatenate([errors(behind, view(), tracks, view()) for tracks in history]) > 2) < 0.005
    x, y = behind.points.T
    hidden = behind[(x < 20 + speed * 24 - 2) & (y > 62) & (y < 238)]
    assert len(hidden) > 5
    assert len(history[-1].common(hidden)[0]) == 0


def test_uncovered_points_come_back_until_the_gap_is_too_long():
    warps = [view(3 * n, n) for n in range(8)]
    frames = [render(warp, seed=n) for n, warp in enumerate(warps)]
    for frame in frames[3:7]:
        frame[:, 100:300] = 90
    assert share_held(follow(frames), warps) > 0.8
    assert share_held(follow(frames, cvmatch.PointTracker(200, maxGap=3)), warps) < 0.6


@pytest.mark.parametrize("after", [view(60, -35), view(-20, 10, 70), view(10, 0, 180)])
def test_black_frames_end_the_tracks_and_descriptors_bring_them_back(after):
    dark = np.random.default_rng(0).integers(0, 5, (300, 400), np.uint8)
    history = follow([render(view()), render(view(), seed=1), 0 * dark, dark, render(after, 0.7)])
    assert [len(tracks) for tracks in history[2:4]] == [0, 0]
    assert len(history[-1]) == 200
    assert share_held(history, [view(), after]) > 0.8
    assert (errors(history[0], view(), history[-1], after) < 2).all()


def test_an_object_that_moved_while_hidden_comes_back_by_its_descriptors():
    frames = [render(view(), seed=n) for n in range(15)]
    for n, frame in enumerate(frames):
        frame[100:190, 130:290] = 90
        if n < 8 or n > 10:
            frame[100:190, (x := 130 if n < 8 else 165) : x + 110] = COVER[50:140, 100:210]
    history = follow(frames, cvmatch.PointTracker(400))
    on_it = history[7][((history[7].points > [140, 110]) & (history[7].points < [230, 180])).all(axis=1)]
    now, then = history[-1].common(on_it)
    assert len(now) > 0.7 * len(on_it) > 10
    np.testing.assert_allclose(history[-1].points[now], np.add(on_it.points[then], [35, 0]), atol=0.3)


def test_a_cut_to_another_scene_keeps_no_id(grey):
    other = cv2.resize(grey("building.jpg"), (400, 300), interpolation=cv2.INTER_AREA)
    history = follow([render(view()), render(view(2)), other, other, other])
    assert [len(tracks.common(history[1])[0]) for tracks in history[2:]] == [0, 0, 0]


def test_predictions_carry_points_across_a_repeating_pattern():
    board = np.uint8(np.kron(np.indices((15, 24)).sum(axis=0) % 2, np.ones((20, 20))) * 150 + 50)
    board = cv2.GaussianBlur(board, (0, 0), 1)
    tracker = cvmatch.PointTracker(100)
    first = tracker.update(board[:, 45:445])
    second = tracker.update(board[:, :400], predicted=np.add(first.points, [46, 1])[::-1], predictedIds=first.ids[::-1])
    first = first[first.points[:, 0] < 340]
    now, then = second.common(first)
    assert len(now) > 0.9 * len(first)
    np.testing.assert_allclose(second.points[now], first.points[then] + [45, 0], atol=0.1)


def test_wrong_or_missing_predictions_do_no_harm():
    tracker, warps = cvmatch.PointTracker(200), [view(), view(5, 3)]
    first = tracker.update(render(warps[0]))
    wrong = first.points + np.random.default_rng(0).choice([np.nan, 60, -90], (200, 1))
    assert share_held([first, tracker.update(render(warps[1], seed=1), predicted=wrong)], warps) > 0.95


def test_a_mask_keeps_points_out():
    tracker, mask = cvmatch.PointTracker(200), np.zeros((300, 400), np.uint8)
    mask[:, :200] = 1
    for n in range(6):
        tracks = tracker.update(render(view(8 * n), seed=n), mask)
        assert len(tracks) > 150
        assert tracks.points[:, 0].max() < 199.51


@pytest.mark.parametrize(("gain", "offset", "dtype"), [(1.3, 29000, np.uint16), (0.013, 293, np.float32)])
def test_deep_frames_track_as_their_8_bit_stretch(turning, gain, offset, dtype):
    deep = [(frame * gain + offset + 9 * n).astype(dtype) for n, frame in enumerate(turning[:16])]
    for frame in deep[::3]:
        frame[:2, :2] = 2 * offset
    history = follow(deep)
    assert share_held(history, TURNING[:16]) > 0.95
    assert np.median(errors(history[0], TURNING[0], history[-1], TURNING[15])) < 0.1


def test_large_frames_are_tracked_at_a_coarser_octave():
    size, warps = (2400, 1400), [view(40 * n, 0, n, size=(2400, 1400)) for n in range(3)]
    history = follow(
        cv2.warpPerspective(
            render(view(zoom=0.625, size=(800, 640)), size=(800, 640)), warp, size, flags=cv2.INTER_CUBIC
        )
        for warp in warps
    )
    found = errors(history[0], warps[0], history[-1], warps[-1])
    assert len(found) > 150
    assert np.median(found) < 0.2


def test_corners_are_peaks_of_the_smaller_eigenvalue():
    space = cvmatch.Pyramid(render(view(), noise=0)[:97, :131]).scale_space
    start, width, height, stride, _ = space.planes[1]
    dy, dx = np.gradient(space.pixels[start:][: height * stride].reshape(height, stride)[:, :width].astype(float))
    xx, xy, yy = (cv2.blur(product, (5, 5)) for product in (dx * dx, dx * dy, dy * dy))
    least = (xx + yy - np.hypot(xx - yy, 2 * xy)) / 2
    peaks = (least == cv2.dilate(least, np.ones((3, 3)))) & (least > 257**2)
    corners = find_corners(space, 1, None, 10**6)
    x, y = corners[:, :2].astype(int).T
    np.testing.assert_allclose(corners[:, 4], 5 * np.sqrt(least[y, x]) / 257, rtol=1e-2)
    assert {(5 + x, 5 + y) for y, x in np.argwhere(peaks[5:-5, 5:-5])} <= set(zip(x, y, strict=True))
    assert (corners[1:, 4] < 1.01 * corners[:-1, 4]).all()
