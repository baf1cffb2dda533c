"""Every class beside OpenCV's counterpart, from small to large. benchmarks/speed.py puts these in the manual.

A group is named "table: row", and a case's `method` is its column.
"""

from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch

DATA = Path(__file__).parents[1] / "data"
PHOTOS = ("building.jpg", "leuvenA.jpg", "graf1.png", "aloeL.jpg", "box_in_scene.png", "left01.jpg", "leuvenB.jpg")
FEATURES = {
    "DeepCD": cvmatch.DeepCD.create,
    "CNN": cvmatch.CNN.create,
    "CNN accurate": partial(cvmatch.CNN.create, model="accurate"),
    "OneWay": cvmatch.OneWayDescriptor.create,
    "SparseCode": cvmatch.SparseCode.create,
    "cv2 ORB": cv2.ORB.create,
    "cv2 SIFT": cv2.SIFT.create,
}
MATCHERS = {
    "BFMatcher, bits": ("DeepCD", partial(cvmatch.BFMatcher, cv2.NORM_HAMMING)),
    "DeepCDMatcher, bits": ("DeepCD", cvmatch.DeepCDMatcher),
    "cv2, bits": ("DeepCD", partial(cv2.BFMatcher, cv2.NORM_HAMMING)),
    "BFMatcher, floats": ("CNN", cvmatch.BFMatcher),
    "OneWay, 64 poses": ("OneWay", cvmatch.OneWayDescriptorMatcher),
    "cv2, floats": ("CNN", cv2.BFMatcher),
}
FRAMES = {  # size, keypoints, colour, threads
    "160 x 120": ((160, 120), 200, False, -1),
    "640 x 480": ((640, 480), 1000, False, -1),
    "640 x 480, colour": ((640, 480), 1000, True, -1),
    "640 x 480, one thread": ((640, 480), 1000, False, 1),
    "640 x 480, few": ((640, 480), 10, False, -1),
    "1920 x 1080": ((1920, 1080), 2000, False, -1),
    "4000 x 3000": ((4000, 3000), 2000, False, -1),
    "4000 x 3000, many": ((4000, 3000), 20_000, False, -1),
}
ORDINARY = ["160 x 120", "640 x 480", "1920 x 1080", "4000 x 3000, many"]


@cache
def picture(size, colour=False):
    """A mosaic of photographs, so that a large picture has as much detail a pixel as a small one."""
    tile = np.minimum(size, (800, 600))
    tiles = [
        cv2.resize(cv2.imread(str(DATA / name), int(colour)), tile, interpolation=cv2.INTER_AREA) for name in PHOTOS
    ]
    across, down = -(-np.array(size) // tile)
    rows = [np.hstack([tiles[(y * across + x) % len(tiles)] for x in range(across)]) for y in range(down)]
    return np.vstack(rows)[: size[1], : size[0]].copy()


@cache
def rows_of(method):
    return FEATURES[method](20_000).detectAndCompute(picture((2400, 1800)), None)[1]


@pytest.fixture
def run(benchmark):
    def timed(table, row, job, threads=-1):
        benchmark.group = f"{table}: {row}"
        for library in (cv2, cvmatch):
            library.setNumThreads(threads)
        job()
        benchmark(job)
        for library in (cv2, cvmatch):
            library.setNumThreads(-1)

    return timed


def label(frame):
    return f"{frame.removesuffix(', few').removesuffix(', many')}, {FRAMES[frame][1]:,} keypoints"


@pytest.mark.parametrize("method", FEATURES)
@pytest.mark.parametrize("frame", FRAMES)
def test_detect_and_compute(run, frame, method):
    size, count, colour, threads = FRAMES[frame]
    job = partial(FEATURES[method](count).detectAndCompute, picture(size, colour), None)
    run("detectAndCompute", label(frame), job, threads)


@pytest.mark.parametrize("method", ["cvmatch detect", "cv2 ORB detect", "cv2 SIFT detect"])
@pytest.mark.parametrize("frame", ORDINARY)
def test_detect(run, frame, method):
    size, count, _, _ = FRAMES[frame]
    features = FEATURES.get(method.removesuffix(" detect"), cvmatch.DeepCD.create)(count)
    run("detect and compute apart", label(frame), partial(features.detect, picture(size)))


@pytest.mark.parametrize("method", ["DeepCD compute", "cv2 ORB compute", "cv2 SIFT compute"])
@pytest.mark.parametrize("frame", ORDINARY)
def test_compute(run, frame, method):
    size, count, _, _ = FRAMES[frame]
    features = FEATURES[method.removesuffix(" compute")](count)
    run(
        "detect and compute apart",
        label(frame),
        partial(features.compute, picture(size), features.detect(picture(size))),
    )


@pytest.mark.parametrize("method", MATCHERS)
@pytest.mark.parametrize(("queries", "images"), [(10, 1), (500, 1), (500, 10), (500, 100), (500, 1000)])
def test_stored_images(run, queries, images, method):
    kind, create = MATCHERS[method]
    rows, matcher, rng = rows_of(kind), create(), np.random.default_rng(0)
    matcher.add([rows[rng.integers(500, len(rows), 200)] for _ in range(images)])
    run(
        "knnMatch on stored images of 200 rows",
        f"{queries} queries, {images} stored",
        partial(matcher.knnMatch, rows[:queries], k=2),
    )


@pytest.mark.parametrize("method", ["OneWay learn", "OneWay matchWithPose", "cv2 SIFT + knnMatch"])
@pytest.mark.parametrize("frame", ORDINARY)
def test_finding_a_target(run, frame, method):
    size, count, _, _ = FRAMES[frame]
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 20, 0.9)
    target, view = picture(size), cv2.warpAffine(picture(size), turn, size, borderValue=128)
    patches, matcher, sift = (
        cvmatch.OneWayDescriptor.create(count),
        cvmatch.OneWayDescriptorMatcher(),
        cv2.SIFT.create(count),
    )

    def learn():
        matcher.clear()
        matcher.addImages([target], [patches.detect(target)])

    rows = sift.detectAndCompute(target, None)[1] if method.startswith("cv2") else learn()
    jobs = {
        "OneWay learn": learn,
        "OneWay matchWithPose": lambda: matcher.matchWithPose(view, patches.detect(view)),
        "cv2 SIFT + knnMatch": lambda: cv2.BFMatcher().knnMatch(sift.detectAndCompute(view, None)[1], rows, 2),
    }
    run("Finding a target, detection included", label(frame), jobs[method])
