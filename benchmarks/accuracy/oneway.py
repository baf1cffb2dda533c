"""Steep views of a plane

The first image of each Oxford and HPatches sequence is learned once, with 500 keypoints. It is then sought in the
sequence's other images (`real`), and in renderings from 30° to 75° off its normal that are turned, scaled, blurred and
noisy, over clutter. The peers and `knnMatch` use a ratio test of 0.8.

- `real` and `tilt` are the shares of views, in %, whose homography from the matches is within 5 px on the visible part.
- `precision` is the share of matches within 3 px of the truth, in %, and `correct` is their mean number in a view.
- `strays` is the mean number of matches that an unrelated image gets.
- `pose px` is the median error of a right match's own homography, 16 px from its keypoint.
- `learn ms` is the time to learn one image, and `find ms` is the time to detect and match in a view of 640 x 480.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import cvmatch
from benchmarks.accuracy.data import sequence_pairs
from benchmarks.accuracy.errors import TOLERANCE, transfer_errors
from benchmarks.accuracy.pipelines import extract, matched_points, positions, ratio_test
from benchmarks.accuracy.rendering import degrade, paste, view_of
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen, mean, percent
from benchmarks.accuracy.timing import race
from cvmatch.geometry.homographies import project

BUDGET = 500
TILTS = (30, 50, 60, 70, 75) * 3
RING = np.array([[0, 0], [16, 0], [0, 16], [-16, 0], [0, -16]])  # a keypoint, and where its pose is tested


class Scene(NamedTuple):
    target: np.ndarray
    unrelated: np.ndarray
    views: list[tuple[str, np.ndarray, np.ndarray]]  # the column, the image and the true homography


class RatioTest:
    """OpenCV's usual pipeline. `find` gives N x 1 x 2 points in the target and in the view."""

    def __init__(self, learner: Any, finder: Any, matcher: Any) -> None:
        self.learner, self.finder, self.matcher = learner, finder, matcher

    def learn(self, image: np.ndarray) -> None:
        self.points, descriptors = extract(self.learner, image)
        self.matcher.clear()
        self.matcher.add([descriptors])

    def search(self, image: np.ndarray) -> tuple:
        keypoints, descriptors = self.finder.detectAndCompute(image, None)
        return keypoints, self.matcher.knnMatch(descriptors, k=2) if keypoints else ()

    def find(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keypoints, neighbours = self.search(image)
        seen, known = matched_points(ratio_test(neighbours), positions(keypoints), self.points)
        return known[:, None], seen[:, None]


class WithPose:
    """The one-way matcher's own path. `find` gives each match's whole RING, in the target and in the view."""

    def __init__(self) -> None:
        self.detector, self.matcher = cvmatch.OneWayDescriptor.create(BUDGET), cvmatch.OneWayDescriptorMatcher.create()

    def learn(self, image: np.ndarray) -> None:
        keypoints = self.detector.detect(image)
        self.points = positions(keypoints)
        self.matcher.clear()
        self.matcher.addImages([image], [keypoints])

    def search(self, image: np.ndarray) -> tuple:
        return self.matcher.matchWithPose(image, self.detector.detect(image))

    def find(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matches = self.search(image)
        rings = self.points[[match.trainIdx for match in matches], None] + RING
        landed = [project(ring, match.homography) for ring, match in zip(rings, matches, strict=True)]
        return rings, np.reshape(landed, rings.shape)


def all_methods() -> dict[str, Any]:
    orb, sift, patches = cv2.ORB.create(BUDGET), cv2.SIFT.create(BUDGET), cvmatch.OneWayDescriptor.create(BUDGET)
    return {
        "ORB": RatioTest(orb, orb, cv2.BFMatcher(cv2.NORM_HAMMING)),
        "SIFT": RatioTest(sift, sift, cv2.BFMatcher()),
        "ASIFT (learning side)": RatioTest(cv2.AffineFeature.create(cv2.SIFT.create(BUDGET)), sift, cv2.BFMatcher()),
        "cvmatch knnMatch": RatioTest(patches, patches, cvmatch.OneWayDescriptorMatcher.create()),
        "cvmatch matchWithPose": WithPose(),
    }


def make_scenes(data: Path) -> list[Scene]:
    rng, pairs, scenes = np.random.default_rng(0), sequence_pairs(data), []
    targets = {pair.sequence: pair.first for pair in pairs}
    for number, (name, target) in enumerate(targets.items()):
        unrelated = list(targets.values())[(number + 1) % len(targets)]
        views = [("real", pair.second, pair.homography) for pair in pairs if pair.sequence == name]
        for tilt in TILTS:
            truth = view_of(target, tilt, *rng.uniform(0, 360, 2), width=rng.uniform(480, 800))
            views.append((f"tilt {tilt}", degrade(paste(target, truth, unrelated), rng), truth))
        scenes.append(Scene(target, unrelated, views))
    return scenes


def is_solved(known: np.ndarray, seen: np.ndarray, truth: np.ndarray, target: np.ndarray, view: np.ndarray) -> bool:
    estimate = cv2.findHomography(known, seen, cv2.USAC_MAGSAC, 3.0, maxIters=5000)[0] if len(known) >= 4 else None
    grid = np.mgrid[0 : target.shape[1] : 40, 0 : target.shape[0] : 40].reshape(2, -1).T
    expected = project(grid, truth)
    inside = ((expected >= 0) & (expected < view.shape[::-1])).all(1)
    return estimate is not None and bool(transfer_errors(estimate, grid, expected)[inside].mean() < 5)


def grade(method: Any, scenes: list[Scene]) -> Row:
    solved, by_view, strays = defaultdict(list), [], []
    for scene in scenes:
        method.learn(scene.target)
        strays.append(len(method.find(scene.unrelated)[0]))
        for column, view, truth in scene.views:
            known, seen = method.find(view)
            solved[column].append(is_solved(known[:, 0].copy(), seen[:, 0].copy(), truth, scene.target, view))
            by_view.append(transfer_errors(truth, known, seen.reshape(-1, 2)).reshape(known.shape[:2]))
    errors = np.concatenate(by_view)
    right = errors[:, 0] <= TOLERANCE
    row = {column: percent(hits) for column, hits in solved.items()}
    row |= {"precision": percent(right), "correct": float(right.sum() / len(by_view)), "strays": mean(strays)}
    return row | ({"pose px": float(np.median(errors[right, 1:].mean(1)))} if isinstance(method, WithPose) else {})


def measure(data: Path, wanted: Wanted) -> Table:
    scenes, methods = make_scenes(data), chosen(all_methods(), wanted)
    table = {name: grade(method, scenes) for name, method in methods.items()}
    timed = scenes[3 % len(scenes)]
    view = next(view for column, view, _ in timed.views if column != "real")
    learning = race({name: partial(method.learn, timed.target) for name, method in methods.items()}, 2, 2)
    finding = race({name: partial(method.search, view) for name, method in methods.items()})
    return {name: row | {"learn ms": learning[name], "find ms": finding[name]} for name, row in table.items()}
