"""Recognising places

The maps of three sets are stored among 2000 other images, with 1000 keypoints an image. The cvmatch row is
`ImageDatabase` on `DeepCD`. The peers vote with each keypoint's nearest descriptor in FAISS's inverted file, which is
trained on the stored set. They then fit a fundamental matrix to the matches of the three best images, and accept 25
inliers.

- Each set's column is the share of its queries, in %, whose best answer is right.
- `accepted` is the share of all queries, in %, whose best answer is right and verified.
- `false` counts the queries that get a verified answer, among 300 whose place is not stored.
- `ms` is the median time of a query, with verification and without detection. `add ms` is the mean time to store an
  image.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import cv2
import faiss
import numpy as np

import cvmatch
from benchmarks.accuracy.data import folders, photographs
from benchmarks.accuracy.pipelines import BUDGET, positions
from benchmarks.accuracy.rendering import SIZE
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen, percent, with_mean
from benchmarks.accuracy.timing import timed
from cvmatch.evaluation.scenes import read_grey

OTHERS, ABSENT, LISTS, INLIERS = 2000, 300, 4096, 25
Answer = tuple[int, bool]  # the best image, and whether it is verified


class Collection(NamedTuple):
    """Images, each as its keypoints and descriptors."""

    stored: list[tuple]
    queries: list[tuple[str, tuple, list[int]]]  # the column, the query, and the stored images that are right
    absent: list[tuple]


class Voting:
    def fill(self, images: list[tuple]) -> None:
        self.images = [(np.float32(positions(keypoints)), descriptors) for keypoints, descriptors in images]
        stacked = np.vstack([descriptors for points, descriptors in self.images if len(points)])
        self.owners = np.repeat(np.arange(len(images)), [len(points) for points, _ in self.images])
        self.index = faiss.index_binary_factory(8 * stacked.shape[1], f"BIVF{LISTS}")
        self.index.nprobe, self.index.cp.niter = 4, 4
        self.index.train(stacked[:: len(stacked) // (40 * LISTS)].copy())
        self.index.add(stacked)

    def best(self, keypoints: tuple, descriptors: np.ndarray) -> Answer:
        if len(keypoints) < 8:
            return -1, False
        nearest = self.index.search(descriptors, 1)[1][:, 0]
        votes = np.bincount(self.owners[nearest[nearest >= 0]], minlength=len(self.images))
        points = cv2.KeyPoint.convert(keypoints)
        inliers, image = max((count_inliers(points, descriptors, *self.images[i]), i) for i in np.argsort(-votes)[:3])
        return (image, True) if inliers >= INLIERS else (int(votes.argmax()), False)


class Database:
    def fill(self, images: list[tuple]) -> None:
        self.database = cvmatch.ImageDatabase.create()
        for keypoints, descriptors in images:
            self.database.add(keypoints, descriptors)

    def best(self, keypoints: tuple, descriptors: np.ndarray) -> Answer:
        found = self.database.query(keypoints, descriptors, k=1)
        return (found[0].id, found[0].verified) if found else (-1, False)


def count_inliers(points: np.ndarray, descriptors: np.ndarray, stored_points: np.ndarray, stored: np.ndarray) -> int:
    if len(stored_points) < 8:
        return 0
    distances, nearest = faiss.knn_hamming(descriptors, stored, 2)
    good = np.flatnonzero(distances[:, 0] < 0.8 * distances[:, 1])
    good = good[np.unique(nearest[good, 0], return_index=True)[1]]
    if len(good) < INLIERS:
        return 0
    _, inliers = cv2.findFundamentalMat(points[good], stored_points[nearest[good, 0]], cv2.FM_RANSAC, 2.0, 0.99, 500)
    return 0 if inliers is None else int(inliers.sum())


def views(paths: list[Path], count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Crops of photographs, turned, and half of them mirrored."""
    for k in range(count):
        photo = read_grey(paths[k % len(paths)])[:, :: rng.choice([1, -1])].copy()
        centre = np.array(photo.shape[::-1]) * rng.uniform(0.35, 0.65, 2)
        turn, zoom = rng.uniform(-20, 20), rng.uniform(1, 1.5) * SIZE[0] / max(photo.shape)
        warp = cv2.getRotationMatrix2D(tuple(centre), turn, zoom)
        warp[:, 2] += np.divide(SIZE, 2) - centre
        yield cv2.warpAffine(photo, warp, SIZE, borderMode=cv2.BORDER_REFLECT)


def describe(data: Path, features: Any) -> Collection:
    rng, photos, queries = np.random.default_rng(0), photographs(data), []
    absent = [features.detectAndCompute(view, None) for view in views(photos[::4], ABSENT, rng)]
    others = sorted(set(photos) - set(photos[::4]))
    stored = [features.detectAndCompute(view, None) for view in views(others, OTHERS, rng)]
    for folder in folders(data / "places"):
        for number, *right in map(str.split, (folder / "truth.txt").read_text().splitlines()):
            query = features.detectAndCompute(read_grey(folder / "query" / f"{int(number):04}.jpg"), None)
            queries.append((folder.name, query, [len(stored) + int(index) for index in right]))
        stored += [features.detectAndCompute(read_grey(path), None) for path in sorted(folder.glob("map/*.jpg"))]
    return Collection(stored, queries, absent)


def grade(store: Voting | Database, images: Collection) -> Row:
    hits, accepted, filling, seconds = defaultdict(list), [], [], []
    timed(filling, store.fill, images.stored)
    for column, query, right in images.queries:
        image, verified = timed(seconds, store.best, *query)
        hits[column].append(image in right)
        accepted.append(image in right and verified)
    return with_mean({column: percent(values) for column, values in hits.items()}) | {
        "accepted": percent(accepted),
        "false": int(sum(store.best(*query)[1] for query in images.absent)),
        "ms": 1e3 * median(seconds),
        "add ms": 1e3 * filling[0] / len(images.stored),
    }


def measure(data: Path, wanted: Wanted) -> Table:
    cvmatch.warmup("retrieval")
    groups = {cv2.ORB.create: {"ORB IVF": Voting}, cvmatch.DeepCD.create: {"DeepCD IVF": Voting, "cvmatch": Database}}
    table: Table = {}
    for create, every_store in groups.items():
        if stores := chosen(every_store, wanted):
            images = describe(data, create(BUDGET))
            table |= {name: grade(store(), images) for name, store in stores.items()}
    return table
