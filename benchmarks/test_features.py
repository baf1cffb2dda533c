"""CNN and DeepCD beside ORB and SIFT, and DeepCDMatcher beside FAISS."""

import tracemalloc

import cv2
import numpy as np
import pytest

import cvmatch

FEATURES = {
    "cvmatch CNN": lambda count: cvmatch.CNN.create(count),
    "cvmatch CNN accurate": lambda count: cvmatch.CNN.create(count, "accurate"),
    "cvmatch DeepCD": lambda count: cvmatch.DeepCD.create(count),
    "cv2 ORB": cv2.ORB.create,
    "cv2 SIFT": cv2.SIFT.create,
}
SEARCHES = ["cvmatch exact", "cvmatch shortlist", "faiss 128 floats"]


def extraction(grey, method):
    features, image = FEATURES[method](1000), cv2.resize(grey("leuvenA.jpg"), (640, 480), interpolation=cv2.INTER_AREA)
    features.detectAndCompute(image, None)
    return lambda: features.detectAndCompute(image, None)


def search(grey, method):
    features = cvmatch.DeepCD.create(2000, "real")
    query, train = (features.detectAndCompute(grey(name), None)[1] for name in ("graf1.png", "graf3.png"))
    if method.startswith("faiss"):
        faiss = pytest.importorskip("faiss")
        query, train = (np.ascontiguousarray(features.split(rows)[0]) for rows in (query, train))
        return lambda: faiss.knn(query, train, 2)
    matcher = cvmatch.DeepCDMatcher.create(shortlist=16 if method.endswith("shortlist") else None)
    matcher.knnSearch(query, train, 2)
    return lambda: matcher.knnSearch(query, train, 2)


@pytest.mark.parametrize("method", SEARCHES)
def test_search(benchmark, grey, method):
    benchmark.group = "DeepCD search 2000 x 2000"
    benchmark(search(grey, method))


@pytest.fixture
def one_thread():
    before = cv2.getNumThreads(), cvmatch.getNumThreads()
    cv2.setNumThreads(1), cvmatch.setNumThreads(1)
    yield
    cv2.setNumThreads(before[0]), cvmatch.setNumThreads(before[1])


@pytest.mark.parametrize(
    ("method", "factor"), [("cvmatch CNN", 1.2), ("cvmatch DeepCD", 1.2), ("cvmatch CNN accurate", 4)]
)
def test_about_orbs_cost_on_one_thread(grey, seconds, one_thread, method, factor):
    ours, orb = (seconds(extraction(grey, name)) for name in (method, "cv2 ORB"))
    assert ours <= factor * orb


@pytest.mark.parametrize("method", ["cvmatch CNN", "cvmatch DeepCD"])
def test_a_few_keypoints_cost_little(grey, seconds, one_thread, method):
    features, pyramid = FEATURES[method](20), cvmatch.Pyramid(grey("leuvenA.jpg"))
    keypoints = features.detect(pyramid)
    assert seconds(lambda: features.compute(pyramid, keypoints)) <= 0.15 * seconds(extraction(grey, "cv2 ORB"))


@pytest.mark.parametrize("method", SEARCHES[:2])
def test_twice_as_quick_as_faiss(grey, seconds, method):
    assert 2 * seconds(search(grey, method)) <= seconds(search(grey, SEARCHES[2]))


@pytest.mark.parametrize("method", list(FEATURES)[:3])
def test_twelve_megapixels_take_under_400_mb(grey, method):
    image, describe = np.tile(grey("building.jpg"), (5, 5))[:3000, :4000], FEATURES[method](10_000).detectAndCompute
    describe(grey("box.png"), None)
    tracemalloc.start()
    describe(image, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 400e6
