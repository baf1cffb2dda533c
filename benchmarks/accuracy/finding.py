"""Finding a picture

One picture is sought in another with no settings. The SIFT row is OpenCV's tutorial with 8000 keypoints, which accepts
12 inliers at different places. The tracker's row gives a new `PlanarTracker` the picture, and then the scene for four
frames.

- `steep`, `changed` and `sensors` are the shares of real pairs, in %, whose marked points land within 10 px (the
  median). They have extreme views; other seasons, times of day, maps and retinas; and thermal, radar or depth against
  visible light.
- `covers` is the share of phone photographs in which their own DVD cover is found, in %.
- `small` is the share of 300 px crops that are found within 3 px in a mosaic of 12 megapixels, in %.
- `wrong` counts the real pairs and crops that were reported as found, but over 20 px off.
- `ghosts` counts the absent targets that were reported as found, among 250 unrelated photographs, 84 other covers, and
  24 cards and pages of text that share only their layout with the one in view.
- `ms` and `absent ms` are the median times for a cover that is there, and for one that is not.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

import cvmatch
from benchmarks.accuracy.data import marked_views, photographs
from benchmarks.accuracy.errors import transfer_errors
from benchmarks.accuracy.pipelines import extract, matched_points, ratio_test
from benchmarks.accuracy.rendering import degrade, paste, shrunk, view_of
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen, percent
from benchmarks.accuracy.timing import timed
from cvmatch.evaluation.scenes import read_grey
from cvmatch.geometry.polygons import outline

UNRELATED, LOOKALIKES, INLIERS = 250, 12, 12
CARD_TEXT = {
    38: "HARBOUR GALLERY",
    325: "One of twelve prints.",
    353: "Hold it to the camera",
    381: "to hear its story.",
}
WORDS = "the of and to in is that for with total amount name date period"
Finder = Callable[[np.ndarray, np.ndarray], np.ndarray | None]  # gives the homography from the target to the scene


class Case(NamedTuple):
    column: str
    target: np.ndarray
    scene: np.ndarray
    marks: np.ndarray | None = None  # N x 4: a point of the target, and its place in the scene


def by_sift(target: np.ndarray, scene: np.ndarray) -> np.ndarray | None:
    first, second = (extract(cv2.SIFT.create(8000), image) for image in (target, scene))
    if min(len(first[0]), len(second[0])) < INLIERS:
        return None
    source, landed = matched_points(ratio_test(cv2.BFMatcher().knnMatch(first[1], second[1], 2)), first[0], second[0])
    distinct = np.unique(np.rint(landed / 2), axis=0, return_index=True)[1]
    if len(distinct) < INLIERS:
        return None
    homography, inliers = cv2.findHomography(source[distinct], landed[distinct], cv2.USAC_MAGSAC, 3.0, maxIters=10000)
    return homography if homography is not None and inliers.sum() >= INLIERS else None


def by_tracker(target: np.ndarray, scene: np.ndarray) -> np.ndarray | None:
    tracker = cvmatch.PlanarTracker.create()
    try:
        tracker.setTarget(target)
    except cvmatch.error:
        return None
    return tracker.getHomography() if any(tracker.update(scene)[0] for _ in range(4)) else None


def by_search(target: np.ndarray, scene: np.ndarray) -> np.ndarray | None:
    return result.homography if (result := cvmatch.findTarget(target, scene)).found else None


def card(picture: np.ndarray) -> np.ndarray:
    face = np.full((420, 300), 235, np.uint8)
    cv2.rectangle(face, (6, 6), (293, 413), 20, 5)
    face[50:290, 22:278] = shrunk(picture, (256, 240))
    for y, text in CARD_TEXT.items():
        cv2.putText(face, text, (25, y), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 10, 1, cv2.LINE_AA)
    return face


def page(rng: np.random.Generator) -> np.ndarray:
    sheet = np.full((880, 680), 250, np.uint8)
    for y in range(60, 840, 26):
        text = " ".join(rng.choice(WORDS.split(), 20))[:60]
        cv2.putText(sheet, text, (40, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 15, 1, cv2.LINE_AA)
    return sheet


def absent_cases(photos: list[np.ndarray], rng: np.random.Generator) -> Iterator[Case]:
    for k in range(UNRELATED):
        yield Case("absent", photos[k], photos[k + 1])
    for k in range(LOOKALIKES):
        for target, other in ((card(photos[k]), card(photos[k + LOOKALIKES])), (page(rng), page(rng))):
            view = view_of(other, rng.uniform(0, 25), rng.uniform(0, 180), rng.uniform(-10, 10), 420)
            yield Case("absent", target, degrade(paste(other, view, photos[k + 2 * LOOKALIKES]), rng))


def small_cases(photos: list[np.ndarray], rng: np.random.Generator) -> Iterator[Case]:
    tiles = np.array([shrunk(photo, (500, 500)) for photo in photos[:48]])
    mosaic = tiles.reshape(6, 8, 500, 500).transpose(0, 2, 1, 3).reshape(3000, 4000)
    busiest = np.argsort([-cv2.Laplacian(tile[100:400, 100:400], cv2.CV_32F).std() for tile in tiles])
    for y, x in 500 * np.transpose(np.divmod(busiest[:24:4], 8)) + 100:
        crop = degrade(mosaic[y : y + 300, x : x + 300], rng)
        yield Case("small", crop, mosaic, np.c_[outline(crop.shape), outline(crop.shape) + np.array([x, y])])


def all_cases(data: Path) -> Iterator[Case]:
    for path in sorted(data.glob("planes/*/*.txt")):
        yield Case(path.parent.name, *map(read_grey, marked_views(path)), np.loadtxt(path))
    covers = [read_grey(path) for path in sorted(data.glob("places/covers/map/*.jpg"))]
    for shot, cover in np.loadtxt(data / "places/covers/truth.txt", int):
        scene = read_grey(data / f"places/covers/query/{shot:04}.jpg")
        yield Case("covers", covers[cover], scene)
        yield Case("absent cover", covers[(cover + 1 + shot % 7) % len(covers)], scene)
    rng = np.random.default_rng(sum(int(cover[0, 0]) for cover in covers))  # other data get other draws
    photos = [read_grey(path) for path in rng.permutation(photographs(data))]
    yield from absent_cases(photos, rng)
    yield from small_cases(photos, rng)


def grade(find: Finder, cases: list[Case]) -> Row:
    solved, seconds, wrong, ghosts = defaultdict(list), defaultdict(list), 0, 0
    for column, target, scene, marks in cases:
        homography = timed(seconds[column], find, target, scene)
        if column.startswith("absent"):
            ghosts += homography is not None
        elif homography is None or marks is None:
            solved[column].append(homography is not None)
        else:
            error = np.median(transfer_errors(homography, *np.hsplit(marks, 2)))
            solved[column].append(error <= (3 if column == "small" else 10))
            wrong += not error <= 20
    row = {column: percent(hits) for column, hits in solved.items()} | {"wrong": wrong, "ghosts": ghosts}
    return row | {"ms": 1e3 * median(seconds["covers"]), "absent ms": 1e3 * median(seconds["absent cover"])}


def measure(data: Path, wanted: Wanted) -> Table:
    finders = {"SIFT": by_sift, "cvmatch tracker": by_tracker, "cvmatch.findTarget": by_search}
    cases = list(all_cases(data))
    return {name: grade(find, cases) for name, find in chosen(finders, wanted).items()}
