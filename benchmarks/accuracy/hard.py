"""Features on hard pairs

Each method finds and describes 1000 keypoints an image. Mutual nearest neighbours are kept if they pass a ratio test,
at whichever of 0.9, 0.95 and 1 suits the method best, and MAGSAC fits a model to them. The scores are areas under error
curves, in %.

- `light` has fixed outdoor cameras by day and by night. The error is that of a homography's corners, up to 10 px.
- `appearance` has other seasons, sensors and viewpoints. The error is the distance of marked points from their epipolar
  lines, up to 10 px.
- `office`, `tourists` and `walls` have wide baselines with known poses. The error is that of the pose, up to 20°.
- `mean` is the mean of those five. It moves by about 1.5 by chance.
- `right` counts the mutual nearest neighbours within 3 px of the truth or of its epipolar line, as a geometric mean
  over the five sets.
- `ms` is the time of `detectAndCompute` on a frame of 640 x 480, on **one thread**, and `x ORB` is that over ORB's
  in the same run.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy.data import marked_views
from benchmarks.accuracy.errors import TOLERANCE, area, epipolar_errors, fit_homography, pose_error, transfer_errors
from benchmarks.accuracy.pipelines import BUDGET, OURS, Aliked, RootSIFT, extract
from benchmarks.accuracy.rendering import shrunk
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen, mean, with_mean
from benchmarks.accuracy.timing import one_thread, race
from cvmatch.evaluation.scenes import read_grey
from cvmatch.geometry.homographies import corner_error, project

RATIOS = (0.9, 0.95, 1.0)
SHUFFLES = 3  # MAGSAC's draws follow the order of the matches


class Case(NamedTuple):
    column: str
    first: Path
    second: Path
    errors: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of each match, in pixels
    area: Callable[[np.ndarray, np.ndarray], float]  # of the model fitted to the matches, from 0 to 1


def plane_area(truth: np.ndarray, shape: tuple[int, ...], source: np.ndarray, target: np.ndarray) -> float:
    return area(corner_error(fit_homography(source, target), truth, shape), 10)


def marked_area(marks: np.ndarray, source: np.ndarray, target: np.ndarray) -> float:
    fit, _ = cv2.findFundamentalMat(source, target, cv2.USAC_MAGSAC, 1.0, 0.9999, 10000)
    return 0.0 if fit is None else mean(area(error, 10) for error in epipolar_errors(fit[:3], *np.hsplit(marks, 2)))


def pose_area(cameras: np.ndarray, motion: np.ndarray, source: np.ndarray, target: np.ndarray) -> float:
    common = np.diag([cameras[:, 0, 0].mean()] * 2 + [1])
    to_common = common @ np.linalg.inv(cameras)
    return area(pose_error(project(source, to_common[0]), project(target, to_common[1]), common, motion, most=100), 20)


def read_cases(root: Path) -> Iterator[Case]:
    for path in sorted(root.glob("light/*/H_1_*")):
        truth, first, second = np.loadtxt(path), path.parent / "1.jpg", path.parent / f"{path.name[4:]}.jpg"
        graders = partial(transfer_errors, truth), partial(plane_area, truth, read_grey(first).shape)
        yield Case("light", first, second, *graders)
    for path in sorted(root.glob("appearance/*.txt")):
        marks = np.loadtxt(path)
        truth, _ = cv2.findFundamentalMat(marks[:, :2].copy(), marks[:, 2:].copy(), cv2.FM_8POINT)
        yield Case("appearance", *marked_views(path), partial(epipolar_errors, truth), partial(marked_area, marks))
    for path in sorted(root.glob("posed/*/pairs.txt")):
        for first, second, *values in map(str.split, path.read_text().splitlines()):
            cameras, motion = np.float64(values[:18]).reshape(2, 3, 3), np.float64(values[18:]).reshape(3, 4)
            essential = np.cross(np.eye(3), motion[:, 3]) @ motion[:, :3]
            truth = np.linalg.inv(cameras[1]).T @ essential @ np.linalg.inv(cameras[0])
            graders = partial(epipolar_errors, truth), partial(pose_area, cameras, motion)
            yield Case(path.parent.name, path.parent / first, path.parent / second, *graders)


def mutual_matches(first: tuple, second: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matched points of two results of `extract`, and each match's ratio to the second nearest."""
    if min(len(first[0]), len(second[0])) < 2:
        return first[0][:0], second[0][:0], np.zeros(0)
    bits = first[1].dtype == np.uint8
    a, b = (np.float32(np.unpackbits(found[1], axis=1) if bits else found[1]) for found in (first, second))
    squares = np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 1e-9)
    nearest, two = squares.argmin(1), np.partition(squares, 1, axis=1)
    kept = np.flatnonzero(squares.argmin(0)[nearest] == np.arange(len(a)))
    return first[0][kept], second[0][nearest[kept]], (two[kept, 0] / two[kept, 1]) ** (1 if bits else 0.5)


def mean_area(case: Case, source: np.ndarray, target: np.ndarray) -> float:
    orders = [np.random.default_rng(seed).permutation(len(source)) for seed in range(SHUFFLES)]
    return mean(case.area(source[order], target[order]) for order in orders) if len(source) >= 8 else 0.0


def grade(features: Any, cases: list[Case]) -> Row:
    paths = {path for case in cases for path in (case.first, case.second)}
    found = {path: extract(features, read_grey(path)) for path in paths}
    areas, right = defaultdict(list), defaultdict(list)
    for case in cases:
        source, target, ratios = mutual_matches(found[case.first], found[case.second])
        right[case.column].append((case.errors(source, target) < TOLERANCE).sum())
        areas[case.column].append([mean_area(case, source[ratios <= r], target[ratios <= r]) for r in RATIOS])
    by_ratio = 100 * np.array([np.mean(values, axis=0) for values in areas.values()])
    best = by_ratio[:, by_ratio.mean(0).argmax()].tolist()
    return with_mean(dict(zip(areas, best, strict=True))) | {"right": geometric_mean(map(mean, right.values()))}


def measure(data: Path, wanted: Wanted) -> Table:
    peers = {"ORB": partial(cv2.ORB.create, BUDGET), "RootSIFT": RootSIFT, "ALIKED": partial(Aliked, data)}
    upright = {f"{name} upright": partial(make, upright=True) for name, make in OURS.items()}
    methods = {name: make() for name, make in chosen(peers | OURS | upright, wanted).items()}
    cases = list(read_cases(data / "hard"))
    table = {name: grade(features, cases) for name, features in methods.items()}
    frame = shrunk(read_grey(cases[0].first))
    timed = {"ORB": peers["ORB"]()} | methods
    with one_thread():
        times = race({name: partial(features.detectAndCompute, frame, None) for name, features in timed.items()})
    return {name: row | {"ms": times[name], "x ORB": times[name] / times["ORB"]} for name, row in table.items()}
