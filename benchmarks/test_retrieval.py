"""ImageDatabase from 2,000 images to 20,000: time, stalls, memory and loading. And a matcher's `add`."""

import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch

DATA = Path(__file__).parents[1] / "data"
FRAME = 1 / 30
KEYPOINT_BYTES = 28


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def images(count):
    """The features of sample images, each time with its bits shuffled anew, and so as if from other places."""
    features, random = cvmatch.DeepCD(), np.random.default_rng(0)
    real = [features.detectAndCompute(cv2.imread(str(path))) for path in sorted(DATA.glob("*.jpg"))]
    real = [(cv2.KeyPoint.convert(keypoints), rows) for keypoints, rows in real if len(rows) == 1000]
    for number in range(count):
        points, rows = real[number % len(real)]
        yield points, rows[:, random.permutation(64)] ^ random.integers(0, 256, 64, np.uint8)


def test_a_large_map(tmp_path):
    cvmatch.warmup("retrieval")
    features, database, adds, queries = cvmatch.DeepCD(), cvmatch.ImageDatabase(), [], {}
    stored, query = (features.detectAndCompute(cv2.imread(str(DATA / f"graf{k}.png"))) for k in (1, 3))
    right = database.add(*stored)
    for image in images(20_000):
        adds.append(seconds(database.add, *image))
        if len(adds) in (2_000, 20_000):
            queries[len(adds)] = np.median([seconds(database.query, *query, 1) for _ in range(30)])
            assert database.query(*query, 1)[0][::2][:2] == (right, True)
        if len(adds) == 2_000:
            database.save(path := tmp_path / "map.npz")
            reading, loading = (min(seconds(job, path) for _ in range(3)) for job in (Path.read_bytes, database.load))
    print(f"\nquery {1e3 * queries[2_000]:.1f} ms, then {1e3 * queries[20_000]:.1f} ms")
    print(f"add {1e3 * np.mean(adds):.2f} ms, at worst {1e3 * max(adds):.1f} ms")
    print(f"load {loading:.2f} s; reading its {path.stat().st_size / 1e6:.0f} MB {reading:.2f} s")
    assert queries[20_000] <= 3 * queries[2_000] and max(adds) <= FRAME and loading <= 3 * reading


def print_memory(width):
    def resident():
        return 4096 * int(Path("/proc/self/statm").read_text().split()[1])

    database, source = cvmatch.ImageDatabase(), ((points, rows[:, :width]) for points, rows in images(2_001))
    database.add(*next(source))
    before = resident()
    for image in source:
        database.add(*image)
    print((resident() - before) / (2_000 * 1000 * (KEYPOINT_BYTES + width)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("width", [32, 64])
def test_memory(width):
    program = f"from benchmarks.test_retrieval import print_memory; print_memory({width})"
    ratio = float(subprocess.check_output([sys.executable, "-c", program], cwd=DATA.parent))
    print(f"\n{ratio:.2f} times the keypoints and their {width}-byte descriptors")
    assert ratio <= 1.5


def test_adding_to_a_matcher_takes_linear_time():
    def fill(count):
        matcher = cvmatch.BFMatcher(cv2.NORM_HAMMING)
        for _ in range(count):
            matcher.add([rows])

    rows = np.ones((20, 32), np.uint8)
    few, many = seconds(fill, 3_000), seconds(fill, 30_000)
    print(f"\n30,000 calls take {many / few:.1f} times as long as 3,000")
    assert many <= 14 * few


def test_a_catalogue_of_500_targets():
    def frame_time(trackers):
        cvmatch.PlanarTracker.updateAll(trackers, frame)
        taken = np.median([seconds(cvmatch.PlanarTracker.updateAll, trackers, frame) for _ in range(20)])
        assert [number for number, tracker in enumerate(trackers) if tracker.getQuad() is not None] == [0]
        return taken

    random, frame = np.random.default_rng(0), cv2.resize(cv2.imread(str(DATA / "box_in_scene.png")), (640, 480))
    trackers = [cvmatch.PlanarTracker() for _ in range(500)]
    trackers[0].setTarget(DATA / "box.png")
    for tracker in trackers[1:]:
        tracker.setTarget(
            cv2.resize(random.integers(0, 256, (24, 32), np.uint8), (320, 240), None, 0, 0, cv2.INTER_CUBIC)
        )
    few, many = frame_time(trackers[:5]), frame_time(trackers)
    print(f"\nupdateAll takes {1e3 * few:.1f} ms with 5 targets and {1e3 * many:.1f} ms with 500")
    assert many <= 2 * few
