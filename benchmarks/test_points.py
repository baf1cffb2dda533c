"""Point tracks, optical flow and refined matches beside OpenCV's optical flow, on rendered video with exact truth."""

import mmap
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.geometry.homographies import project
from tests.points.clips import COVER, render, view

SIZE, LENGTH, LATER = (640, 480), 60, 20
LONG_RUN = """
import itertools, pathlib, cvmatch
from benchmarks.test_points import make_clip
frames = make_clip()[0]
endless, tracker = itertools.cycle([*frames, 0 * frames[0], *frames[::-7]]), cvmatch.PointTracker.create(500)
for _ in range(10):
    assert sum(len(tracker.update(frame)) for frame in itertools.islice(endless, 1000)) > 400_000
    print(pathlib.Path("/proc/self/statm").read_text().split()[1])
"""


class Klt:
    """Corners and optical flow with a check by tracking back, as visual odometry usually has them."""

    def __init__(self, budget, flow=cv2.calcOpticalFlowPyrLK):
        self.budget, self.flow, self.last, self.count = budget, flow, None, 0
        self.ids, self.points, self.gap = np.zeros(0, int), np.zeros((0, 2), np.float32), 10 if budget <= 500 else 5

    def update(self, frame):
        if len(self.ids):
            moved, found, _ = self.flow(self.last, frame, self.points, None)
            guesses = {"maxLevel": 1, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
            back, returned, _ = self.flow(frame, self.last, moved, self.points.copy(), **guesses)
            kept = ((found & returned).ravel() == 1) & (np.linalg.norm(back - self.points, axis=1) < 0.5)
            kept &= ((moved >= 1) & (moved < np.subtract(frame.shape[::-1], 2))).all(axis=1)
            self.ids, self.points = self.ids[kept], moved[kept]
        if len(self.ids) < 0.9 * self.budget:
            free = np.full(frame.shape, 255, np.uint8)
            for point in self.points.astype(int).tolist():
                cv2.circle(free, point, self.gap, 0, -1)
            new = cv2.goodFeaturesToTrack(frame, self.budget - len(self.ids), 0.01, self.gap, mask=free)
            if new is not None:
                self.ids = np.r_[self.ids, self.count + np.arange(len(new))]
                self.points, self.count = np.vstack([self.points, new[:, 0]]), self.count + len(new)
        self.last = frame
        return cvmatch.Tracks(self.ids, self.points, self.ids * 0, self.ids * 0)


def make_clip():
    """A wall that turns, tilts and nears, in changing light, and a card that passes in front; their warps and boxes."""
    frames, warps, boxes = [], [], []
    for n, t in enumerate(np.arange(LENGTH) / LENGTH):
        warps.append(view(40 * np.sin(9 * t), 25 * np.sin(7 * t), 40 * t, 1.5**t, 0.6 * t, SIZE))
        frames.append(render(warps[-1], 0.8 + 0.2 * np.sin(14 * t), 2, n, SIZE))
        frames[-1][190:330, 7 * n : 7 * n + 200] = COVER[40:180, 60:260]
        boxes.append(((7 * n, 190), (7 * n + 199, 329)))
    return frames, warps, np.array(boxes)


@pytest.fixture(scope="module")
def clip():
    cvmatch.warmup("points")
    return make_clip()


@pytest.fixture(params=[1, -1], ids=["one thread", "all threads"])
def _threads(request):
    for library in cv2, cvmatch:
        library.setNumThreads(request.param)
    yield
    for library in cv2, cvmatch:
        library.setNumThreads(-1)


def grade(tracker, frames, warps, boxes):
    """Of the wall's tracks: the share within 1 px after LATER frames in sight, the share 3 px off, and the median."""
    history, known, later, every = [tracker.update(frame) for frame in frames], [], [], []
    for birth, tracks in enumerate(history):
        clear = ((tracks.points < boxes[birth, 0] - 8) | (tracks.points > boxes[birth, 1] + 8)).any(axis=1)
        new, known = tracks[clear & ~np.isin(tracks.ids, known)], np.union1d(known, tracks.ids)
        seen = np.ones(len(new), bool)
        for n in range(birth + 1, LENGTH if len(new) else 0):
            truth, errors = project(new.points, warps[n] @ np.linalg.inv(warps[birth])), np.full(len(new), np.inf)
            now, then = history[n].common(new)
            errors[then] = np.linalg.norm(history[n].points[now] - truth[then], axis=1)
            seen &= ((truth >= 8) & (truth < np.subtract(SIZE, 8))).all(axis=1)
            seen &= ((truth < boxes[n, 0] - 8) | (truth > boxes[n, 1] + 8)).any(axis=1)
            every.extend(errors[then])
            later.extend(errors[seen] if n == birth + LATER else ())
    later = np.array(later)
    return np.mean(later <= 1), np.mean(np.array(every) > 3), np.median(later[np.isfinite(later)])


def seconds_a_frame(create, frames):
    def once(tracker):
        start = time.perf_counter()
        for frame in frames:
            tracker.update(frame)
        return (time.perf_counter() - start) / len(frames)

    return min(once(create()) for _ in range(3))


def test_tracks_last_and_do_not_drift(clip):
    alive, wrong, error = grade(cvmatch.PointTracker.create(500), *clip)
    print(f"alive {alive:.1%}, wrong {wrong:.2%}, {error:.3f} px")
    assert alive >= 0.85
    assert wrong <= 0.005
    assert error <= 0.1


def test_our_flow_tracks_as_well_as_opencvs(clip):
    ours, theirs = grade(Klt(500, cvmatch.calcOpticalFlowPyrLK), *clip), grade(Klt(500), *clip)
    assert ours[0] >= 0.95 * theirs[0]
    assert ours[1] <= 1.05 * theirs[1]
    assert ours[2] <= 1.05 * theirs[2]


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(("budget", "share"), [(100, 1), (500, 0.5), (2000, 1)])
def test_the_trackers_time(clip, budget, share):
    theirs = seconds_a_frame(lambda: Klt(budget), clip[0])
    ours = seconds_a_frame(lambda: cvmatch.PointTracker.create(budget), clip[0])
    print(f"{1e3 * ours:.2f} ms; KLT {1e3 * theirs:.2f} ms")
    assert ours <= share * theirs


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(("count", "share"), [(100, 1), (500, 0.5), (2000, 1)])
def test_the_flows_time(clip, seconds, count, share):
    arguments = *clip[0][10:12], cv2.goodFeaturesToTrack(clip[0][10], count, 1e-4, 3), None
    theirs = seconds(lambda: cv2.calcOpticalFlowPyrLK(*arguments))
    ours = seconds(lambda: cvmatch.calcOpticalFlowPyrLK(*arguments))
    print(f"{1e3 * ours:.2f} ms; OpenCV {1e3 * theirs:.2f} ms")
    assert ours <= share * theirs


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize("motion", [(6, 3, 2, 1.03, 0.1), (0, 0, 50, 0.7, 0.7)], ids=["near", "wide"])
def test_refined_matches(seconds, motion):
    warps, features = (view(size=SIZE), view(*motion, SIZE)), cvmatch.DeepCD.create(1000)
    first, second = (render(warp, 1 - 0.3 * n, 2, n, SIZE) for n, warp in enumerate(warps))
    (keypoints1, rows1), (keypoints2, rows2) = (features.detectAndCompute(image, None) for image in (first, second))
    pairs, _ = cvmatch.BFMatcher(features.defaultNorm()).matchArrays(rows1, rows2)
    points1, points2, aligned = cvmatch.refineMatches(first, keypoints1, second, keypoints2, pairs)
    truth, rough = project(points1, warps[1] @ np.linalg.inv(warps[0])), cv2.KeyPoint.convert(keypoints2)[pairs[:, 1]]
    right = np.linalg.norm(rough - truth, axis=1) < 3
    error = np.sqrt(np.mean(np.sum((points2 - truth)[right] ** 2, axis=1)))
    guesses = {"flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    theirs = seconds(lambda: cv2.calcOpticalFlowPyrLK(first, second, points1, rough.copy(), **guesses))
    ours = seconds(lambda: cvmatch.refineMatches(first, keypoints1, second, keypoints2, pairs))
    print(f"{len(pairs)} matches, {error:.3f} px, {1e3 * ours:.2f} ms; OpenCV's flow {1e3 * theirs:.2f} ms")
    assert aligned[right].mean() > 0.95
    assert error <= 0.2
    assert ours <= theirs


def test_sparse_stereo(grey, seconds):
    """Aloe, at the size of the older Middlebury pairs. Its leaves put a third of the corners on depth edges."""
    left, right = (cv2.resize(grey(f"aloe{eye}.jpg"), None, None, 1 / 3, 1 / 3, cv2.INTER_AREA) for eye in "LR")
    tracker = cvmatch.PointTracker.create(500)
    x, y = tracker.update(left).points.astype(int).T
    disparities, truth = tracker.computeDisparities(right), grey("aloeGT.png")[3 * y + 1, 3 * x + 1] / 3
    kept = np.isfinite(disparities)
    wrong = np.mean(np.abs(disparities - truth)[kept & (truth > 0)] > 1)
    print(
        f"keeps {kept.mean():.0%}, {wrong:.1%} wrong, {1e3 * seconds(lambda: tracker.computeDisparities(right)):.2f} ms"
    )
    assert kept.mean() >= 0.55
    assert wrong <= 0.04


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_10000_frames():
    pages = subprocess.check_output([sys.executable, "-c", LONG_RUN], cwd=Path(__file__).parents[1], text=True).split()
    print(f"{[int(count) * mmap.PAGESIZE >> 20 for count in pages]} MiB")
    assert (int(pages[-1]) - int(pages[1])) * mmap.PAGESIZE < 4 << 20
