"""Exact matching beside cv2.BFMatcher and FAISS, on descriptors of the sample images."""

import tracemalloc
from functools import cache, partial
from pathlib import Path

import cv2
import faiss
import numpy as np
import pytest

import cvmatch

DATA = Path(__file__).parents[1] / "data"
NORMS = {"orb": cv2.NORM_HAMMING, "sift": cv2.NORM_L2, "rootsift": cv2.NORM_L2}
SIZES = [(300, 300), (2000, 2000), (1000, 50_000)]
every_kind = pytest.mark.parametrize("kind", NORMS)
every_size = pytest.mark.parametrize("size", SIZES, ids=lambda size: "{}x{}".format(*size))


@cache
def descriptors(kind):
    """Query rows from one view of Graf, and train rows from another view and from other scenes."""
    if kind == "rootsift":
        return tuple(np.sqrt(rows / rows.sum(1, keepdims=True)) for rows in descriptors("sift"))
    finder = cv2.ORB.create(20_000) if kind == "orb" else cv2.SIFT.create()
    names = ("graf1.png", "graf3.png", "building.jpg", "aloeL.jpg", "aloeR.jpg")
    query, *train = (finder.detectAndCompute(cv2.imread(str(DATA / name), 0), None)[1] for name in names)
    return query, np.concatenate(train)


def rows_of(kind, size):
    query, train = (rows[:count] for rows, count in zip(descriptors(kind), size, strict=True))
    assert (len(query), len(train)) == size
    return query, train


def searches(kind, size):
    ours, arguments = cvmatch.BFMatcher(NORMS[kind]), (*rows_of(kind, size), 2)
    return {
        "cvmatch knnSearch": partial(ours.knnSearch, *arguments),
        "cvmatch knnMatch": partial(ours.knnMatch, *arguments),
        "faiss": partial(faiss.knn_hamming if kind == "orb" else faiss.knn, *arguments),
        "cv2 knnMatch": partial(cv2.BFMatcher(NORMS[kind]).knnMatch, *arguments),
    }


@every_kind
@every_size
@pytest.mark.parametrize("library", ["cvmatch knnSearch", "cvmatch knnMatch", "faiss", "cv2 knnMatch"])
def test_two_nearest(benchmark, kind, size, library):
    benchmark.group = "{} {} x {}".format(kind, *size)
    job = searches(kind, size)[library]
    job()
    benchmark(job)


@every_kind
@every_size
def test_two_nearest_meets_its_targets(seconds, kind, size):
    times = {name: seconds(job) for name, job in searches(kind, size).items()}
    over_faiss, over_opencv = (1, 1) if size == SIZES[0] else (2, 4 if kind == "orb" else 7)
    assert times["faiss"] >= over_faiss * times["cvmatch knnSearch"]
    assert times["cv2 knnMatch"] >= over_opencv * times["cvmatch knnMatch"]


def call_form(library, kind, form):
    (query, train), random = rows_of(kind, SIZES[1]), np.random.default_rng(0)
    norm = NORMS[kind] if form != "other norm" else cv2.NORM_HAMMING2 if kind == "orb" else cv2.NORM_L1
    matcher, draws = library.BFMatcher(norm, form == "crossCheck"), random.random(SIZES[1])
    matcher.add(np.split(train, 20) if form == "stored" else [train])
    radius = float(np.quantile(cvmatch.BFMatcher(norm).knnSearch(query[::20], train, len(train))[1], 0.01))
    return {
        "other norm": partial(matcher.knnMatch, query, train, 2),
        "k=100": partial(matcher.knnMatch, query, train, 100),
        "dense mask": partial(matcher.knnMatch, query, train, 2, np.uint8(draws < 0.5)),
        "sparse mask": partial(matcher.knnMatch, query, train, 2, np.uint8(draws < 0.002)),
        "crossCheck": partial(matcher.match, query, train),
        "stored": partial(matcher.knnMatch, query, k=2),
        "radius": partial(matcher.radiusMatch, query, train, radius),
    }[form]


@pytest.mark.parametrize("kind", ["orb", "sift"])
@pytest.mark.parametrize("form", ["other norm", "k=100", "dense mask", "sparse mask", "crossCheck", "stored", "radius"])
class TestCallForms:
    @pytest.mark.parametrize("method", ["cvmatch", "cv2"])
    def test_time(self, benchmark, kind, form, method):
        benchmark.group = f"On {kind.upper()}'s descriptors: {form}"
        job = call_form(cvmatch if method == "cvmatch" else cv2, kind, form)
        job()
        benchmark(job)

    def test_is_no_slower_than_opencv(self, seconds, kind, form):
        assert seconds(call_form(cvmatch, kind, form)) <= seconds(call_form(cv2, kind, form))


@pytest.mark.parametrize("kind", ["orb", "sift"])
@pytest.mark.parametrize("method", ["unguided", "radius", "epipolar"])
def test_guided(benchmark, kind, method):
    benchmark.group = f"matchArrays: {kind.upper()}"
    centres, points = np.random.default_rng(0).random((2, 2000, 2)) * [1280, 720]
    options = {} if method == "unguided" else {"queryPoints": centres, "trainPoints": points, "radius": 15}
    if method == "epipolar":
        options |= {"radius": 2, "fundamental": [[0, -1e-4, 0.2], [1e-4, 0, -1], [-0.2, 1, 0]]}
    job = partial(cvmatch.BFMatcher(NORMS[kind]).matchArrays, *rows_of(kind, SIZES[1]), **options)
    job()
    benchmark(job)


@pytest.mark.parametrize("kind", ["orb", "sift"])
def test_20000_by_300000_takes_under_200_mb(benchmark, kind):
    query, train = descriptors(kind)
    query, train = np.resize(query, (20_000, query.shape[1])), np.resize(train, (300_000, train.shape[1]))
    matcher = cvmatch.BFMatcher(NORMS[kind])
    matcher.knnMatch(query[:9], train[:9], 2)
    tracemalloc.start()
    benchmark.pedantic(matcher.knnMatch, (query, train, 2))
    benchmark.extra_info["peak MB"] = peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    assert peak <= 200
