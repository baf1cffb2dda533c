"""Exact search

These are the milliseconds to find two nearest neighbours among real descriptors, on all threads. A row is named after
its descriptors (ORB's bits, SIFT's whole numbers, or RootSIFT's floats) and its numbers of queries and of train
descriptors. The `arrays` columns return indices and distances, and the `DMatch` columns return `cv2.DMatch` objects.
The run fails if cvmatch's distances differ from those of `cv2.BFMatcher`.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import faiss
import numpy as np

import cvmatch
from benchmarks.accuracy.data import first_images, sequence_pairs
from benchmarks.accuracy.pipelines import RootSIFT
from benchmarks.accuracy.tables import Table, Wanted
from benchmarks.accuracy.timing import race

SIZES = ((300, 300), (2000, 2000), (1000, 50_000))


def harvest(features: Any, images: Iterable[np.ndarray], count: int) -> np.ndarray:
    found: list[np.ndarray] = []
    for image in images:
        if sum(map(len, found)) < count:
            found.append(features.detectAndCompute(image, None)[1])
    return np.concatenate(found)


def check(matcher: cvmatch.BFMatcher, norm: int, query: np.ndarray, train: np.ndarray) -> None:
    expected = [[match.distance for match in two] for two in cv2.BFMatcher(norm).knnMatch(query, train, 2)]
    indices, distances = matcher.knnSearch(query, train, 2)
    measured = [[cv2.norm(one, train[j], norm) for j in two] for one, two in zip(query, indices, strict=True)]
    np.testing.assert_allclose([distances, measured], [expected, expected], rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal([[m.trainIdx for m in two] for two in matcher.knnMatch(query, train, 2)], indices)


def measure(data: Path, wanted: Wanted) -> Table:
    kinds = {
        "hamming256": (cv2.ORB.create(4000), cv2.NORM_HAMMING, faiss.knn_hamming),
        "sift128": (cv2.SIFT.create(4000), cv2.NORM_L2, faiss.knn),
        "float128": (RootSIFT(4000), cv2.NORM_L2, faiss.knn),
    }
    firsts, others = first_images(data), [pair.second for pair in sequence_pairs(data)]
    table: Table = {}
    for kind, (features, norm, faiss_search) in kinds.items():
        if not (sizes := [size for size in SIZES if wanted(f"{kind} {size[0]}x{size[1]}")]):
            continue
        most_queries, most_trains = np.max(sizes, axis=0)
        queries, trains = harvest(features, firsts, most_queries), harvest(features, others, most_trains)
        for query_count, train_count in sizes:
            query, train, matcher = queries[:query_count], trains[:train_count], cvmatch.BFMatcher.create(norm)
            check(matcher, norm, query, train)
            searches = {
                "cv2 DMatch": cv2.BFMatcher(norm).knnMatch,
                "faiss arrays": faiss_search,
                "ours DMatch": matcher.knnMatch,
                "ours arrays": matcher.knnSearch,
            }
            jobs = {name: partial(search, query, train, 2) for name, search in searches.items()}
            table[f"{kind} {len(query)}x{len(train)}"] = race(jobs, repeats=1 if train_count > 10_000 else 7)
    return table
