"""Features on flat scenes

Each method finds and describes 1000 keypoints in every image of the Oxford and HPatches sequences, and mutual nearest
neighbours are matched. No model was trained on these images, but scores on them guided the design of the first models.

- `correct` is the mean number of matches within 3 px of the truth, and `precision` is their share of all matches, in %.
- `auc` is the area, in %, under the curve of a MAGSAC homography's corner error up to 10 px. It rests on random
  sampling, so a difference of about a point means nothing.
- `map` grades the descriptor alone, on SIFT's keypoints: the mean average precision, in %, of matches ranked by their
  ratio. It is not the `mAP` of `cvmatch evaluate`, which grades whole pipelines by the overlap of regions.
- `ms` is the time of `detectAndCompute` on a frame of 640 x 480, on all threads.

The XFeat row is `cv2.XFeat` on an export that lacks XFeat's normalisation of its input, so it understates that method.
"""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.accuracy.data import Pair, sequence_pairs
from benchmarks.accuracy.errors import TOLERANCE, area, fit_homography, transfer_errors
from benchmarks.accuracy.pipelines import BUDGET, extract, makers, matcher_for, mutual_points, positions
from benchmarks.accuracy.rendering import shrunk
from benchmarks.accuracy.tables import Table, Wanted, chosen, percent
from benchmarks.accuracy.timing import race
from cvmatch.evaluation.metrics import average_precision
from cvmatch.geometry.homographies import corner_error, project

OWN_KEYPOINTS_ONLY = ("ORB", "XFeat")


def grade_matches(pair: Pair, source: np.ndarray, target: np.ndarray) -> tuple[float, float, float]:
    correct = (transfer_errors(pair.homography, source, target) <= TOLERANCE).sum()
    error = corner_error(fit_homography(source, target), pair.homography, pair.first.shape)
    return correct, 100 * correct / max(len(source), 1), 100 * area(error, 10)


def grade_ranking(pair: Pair, first: tuple, second: tuple, matcher: Any) -> float:
    expected = project(positions(first[0]), pair.homography)
    near = np.linalg.norm(expected[:, None] - positions(second[0]), axis=2) <= TOLERANCE
    neighbours = matcher.knnMatch(first[1], second[1], k=2)
    ratios = np.array([(best.distance + 1e-9) / (other.distance + 1e-9) for best, other in neighbours])
    right = np.array([near[best.queryIdx, best.trainIdx] for best, _ in neighbours])
    return average_precision(ratios, right, int(near.any(1).sum()))


def describe_all(features: Any, frames: list[np.ndarray]) -> None:
    for frame in frames:
        features.detectAndCompute(frame, None)


def measure(data: Path, wanted: Wanted) -> Table:
    pairs = sequence_pairs(data)
    images = {id(image): image for pair in pairs for image in (pair.first, pair.second)}
    sift_keypoints = {key: cv2.SIFT.create(BUDGET).detect(image) for key, image in images.items()}
    methods = {name: make() for name, make in chosen(makers(data), wanted).items()}
    table: Table = {}
    for name, features in methods.items():
        mutual, plain = (matcher_for(name, features, cross_check) for cross_check in (True, False))
        found = {key: extract(features, image) for key, image in images.items()}
        grades = [grade_matches(p, *mutual_points(mutual, found[id(p.first)], found[id(p.second)])) for p in pairs]
        table[name] = dict(zip(("correct", "precision", "auc"), np.mean(grades, axis=0).tolist(), strict=True))
        if name not in OWN_KEYPOINTS_ONLY:
            found = {key: features.compute(image, sift_keypoints[key]) for key, image in images.items()}
            table[name]["map"] = percent(
                grade_ranking(p, found[id(p.first)], found[id(p.second)], plain) for p in pairs
            )
    frames = [shrunk(pair.first) for pair in pairs[::10][:3]]
    times = race({name: partial(describe_all, features, frames) for name, features in methods.items()}, repeats=3)
    return {name: row | {"ms": times[name] / len(frames)} for name, row in table.items()}
