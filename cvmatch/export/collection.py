"""Describing and matching a collection of photographs, in tasks that may run in other processes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from itertools import combinations, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from cvmatch.alignment.refine import refineMatches
from cvmatch.core.images import as_grey
from cvmatch.io.images import decode_image
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import Detection
from cvmatch.patches.pyramid import Pyramid
from cvmatch.retrieval.database import ImageDatabase
from cvmatch.retrieval.support import supported

Result = TypeVar("Result")
AS_STORED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION  # grey, and as COLMAP sees it
_LONG_SIDE = 1600  # pixels; larger photographs are described at this size
_FEWEST_ALIGNED = 30  # keypoints that are worth reading two images again for
_RATIO = 0.75  # a looser one lets in the next window of a facade, which agrees with its neighbours too
_TOLERANCE = 3.0
_WINDOW, _EXECUTOR_WINDOW = (
    32,
    1024,
)  # tasks handed out at a time, so that their arguments and results need little memory


class Described(NamedTuple):
    path: Path
    keypoints: Detection  # in the image as it was described, which may be smaller than its file
    descriptors: np.ndarray
    shrink: np.ndarray  # file pixels to one of those, across and down

    def in_file(self, shifts: np.ndarray | float = 0.0) -> np.ndarray:
        """The keypoints' N x 2 positions, from the file's top left corner and not from that pixel's centre."""
        return (self.keypoints.points + shifts + 0.5) * self.shrink


def run_all(task: Callable[[Any], Result], items: Iterable[Any], executor: Executor | None) -> Iterator[Result]:
    """`map`, on the executor or else on cvmatch's threads."""
    waiting = iter(items)
    while some := list(islice(waiting, _EXECUTOR_WINDOW if executor else _WINDOW)):
        yield from executor.map(task, some) if executor else parallel_map(task, some)


def _open(path: Path) -> tuple[Pyramid, np.ndarray]:
    grey = as_grey(decode_image(path, AS_STORED), str(path))
    size = np.ceil(np.multiply(grey.shape[::-1], min(_LONG_SIDE / max(grey.shape), 1))).astype(int)
    return Pyramid.of(cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)), grey.shape[::-1] / size


def describe(features: Feature2D, path: Path) -> Described:
    pyramid, shrink = _open(path)
    found = features.detectArrays(pyramid)
    return Described(path, Detection(found.table, found.frames), features.computeFrames(pyramid, found.frames), shrink)


def choose_pairs(images: Sequence[Described], neighbours: int) -> list[tuple[int, int]]:
    """Every pair of a small collection. In a large one, each image with the next and with those most like it."""
    if len(images) <= 2 * neighbours:
        return list(combinations(range(len(images)), 2))
    database, pairs = ImageDatabase(), set(zip(range(len(images) - 1), range(1, len(images)), strict=True))
    for image in images:
        database.add(image.keypoints, image.descriptors)
    for number, image in enumerate(images):
        alike = database.shortlist(image.descriptors, neighbours, exclude=[number])
        pairs |= {(min(number, other), max(number, other)) for other in alike}
    return sorted(pairs)


def match(first: Described, second: Described) -> np.ndarray:
    """N x 2 keypoint indices of the matches that their neighbours agree with."""
    matcher = BFMatcher(cv2.NORM_HAMMING if first.descriptors.dtype == np.uint8 else cv2.NORM_L2)
    pairs, distances = matcher.matchArrays(first.descriptors, second.descriptors, _RATIO)
    pairs = pairs[np.argsort(distances, kind="stable")]
    return pairs[supported(first.keypoints.points[pairs[:, 0]], second.keypoints.points[pairs[:, 1]], _TOLERANCE)[0]]


def sharpen(
    images: Sequence[Described], matches: Mapping[tuple[int, int], np.ndarray], executor: Executor | None
) -> list[np.ndarray]:
    """Shifts that put a track's keypoints on one point of the scene: each follows its match in an earlier image."""
    links, free = [], [np.ones(len(image.keypoints), bool) for image in images]
    for (first, second), pairs in sorted(matches.items(), key=lambda item: (item[0][1], -len(item[1]))):
        if len(pairs := pairs[free[second][pairs[:, 1]]]) >= _FEWEST_ALIGNED:
            free[second][pairs[:, 1]] = False
            links.append((first, second, pairs))
    shifts = [np.zeros((len(image.keypoints), 2)) for image in images]
    bare = [image._replace(descriptors=image.descriptors[:0]) for image in images]
    results = run_all(_align, ((bare[first], bare[second], pairs) for first, second, pairs in links), executor)
    for (first, second, pairs), (moves, aligned) in zip(links, results, strict=True):
        before, after = (
            images[image].keypoints.frames[side, :, :2] for image, side in zip((first, second), pairs.T, strict=True)
        )
        inherited = after @ np.linalg.solve(before, shifts[first][pairs[:, 0], :, None])
        shifts[second][pairs[aligned, 1]] = (moves + inherited[..., 0])[aligned]
    return shifts


def _align(task: tuple[Described, Described, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    first, second, pairs = task
    refined = refineMatches(_open(first.path)[0], first.keypoints, _open(second.path)[0], second.keypoints, pairs)
    return refined.points2 - second.keypoints.points[pairs[:, 1]], refined.aligned
