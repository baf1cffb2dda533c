"""Tracking a plane

A tracker gets one quadrilateral in the first frame of each video. The peers do what OpenCV's tutorials do: they match
every frame with the first and fit a homography.

- Each video's column is the share of frames, in %, whose corners are within 5 px (RMS) of the truth. `chessboard`,
  `dots` and `kiosk` are real. The others are rendered with three textures each: `steep` tilts to 75°, `blur` shakes
  fast, and `return` is covered, leaves and comes back.
- `ghosts` is the share of all frames, in %, that report the target over 20 px off, or while it is absent.
- `jitter` is the standard deviation, in pixels, of the corners' error on a target that creeps under sensor noise.
- `ms` is the mean time of `update`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import cvmatch
from benchmarks.accuracy.data import first_images, folders
from benchmarks.accuracy.pipelines import extract, matched_points, ratio_test
from benchmarks.accuracy.rendering import SIZE, degrade, paste, view_of
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen, mean, percent, with_mean
from benchmarks.accuracy.timing import timed
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import outline

LENGTH, INLIERS = 60, 10
Quad = np.ndarray | None  # None where the target is absent, or is not reported
Clip = list[tuple[np.ndarray, Quad]]


class Redetect:
    def __init__(self, create: Callable[[], Any]) -> None:
        self.features = create()

    def init(self, image: np.ndarray, quad: np.ndarray) -> None:
        mask = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), np.int32(quad), 255)
        self.start, (self.points, self.descriptors) = quad, extract(self.features, image, mask)

    def update(self, image: np.ndarray) -> tuple[bool, None]:
        points, descriptors = extract(self.features, image)
        if min(len(points), len(self.points)) < INLIERS:
            return False, None
        good = ratio_test(cv2.BFMatcher(self.features.defaultNorm()).knnMatch(self.descriptors, descriptors, 2))
        if len(good) < INLIERS:
            return False, None
        self.homography, inliers = cv2.findHomography(*matched_points(good, self.points, points), cv2.USAC_MAGSAC, 3.0)
        return self.homography is not None and inliers.sum() >= INLIERS, None

    def getQuad(self) -> np.ndarray:
        return project(self.start, self.homography)


TRACKERS: dict[str, Callable[[], Any]] = {
    "ORB": partial(Redetect, partial(cv2.ORB.create, 1000)),
    "SIFT": partial(Redetect, cv2.SIFT.create),
    "cvmatch": cvmatch.PlanarTracker.create,
}


def pose_at(kind: str, texture: np.ndarray, t: float) -> np.ndarray:
    if kind == "steep":
        return view_of(texture, 75 * min(1, 1.5 * t), 120 * t, 60 * t, 380)
    if kind == "blur":
        centre = (320 + 130 * np.sin(25 * t), 240 + 60 * np.sin(17 * t))
        return view_of(texture, 30 * t, 0, 40 * np.sin(9 * t), 340, centre)
    if kind == "return" and t > 0.55:
        return view_of(texture, 50, 200 * t, 150, 280, (260, 220))
    if kind == "still":
        return view_of(texture, 0, 0, 0, 380, (320 + 2 * t, 240 + 1.3 * t))
    return view_of(texture, 0, 0, 0, 380)


def rendered(kind: str, texture: np.ndarray, background: np.ndarray) -> Clip:
    clip: Clip = []
    rng = np.random.default_rng(1)
    for t in np.arange(LENGTH) / LENGTH:
        shutter = np.linspace(-0.2, 0.2, 7) / LENGTH if kind == "blur" and t else [0]
        frame = np.mean([paste(texture, pose_at(kind, texture, t + dt), background) for dt in shutter], axis=0)
        quad: Quad = project(outline(texture.shape), pose_at(kind, texture, t))
        if kind == "return" and 0.05 < t <= 0.35:
            frame[:, : int(100 + 650 * t)] = 90
        if kind == "return" and 0.35 < t <= 0.55:
            frame, quad = cv2.resize(background, SIZE), None
        frame = frame + rng.normal(0, 3, frame.shape) if kind == "still" else degrade(frame.astype(np.uint8), rng)
        clip.append((cv2.cvtColor(frame.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR), quad))
    return clip


def clips(data: Path) -> Iterator[tuple[str, Clip]]:
    for folder in folders(data / "videos"):
        with cvmatch.io.openVideo(folder / "video.mp4") as video:
            quads = np.loadtxt(folder / "quads.txt").reshape(-1, 4, 2)
            clip = [(shot.image, quad) for quad, shot in zip(quads, video, strict=False)]
        yield folder.name, clip
    images = first_images(data)
    for kind in ("steep", "blur", "return"):
        for index in (1, 3, 5):
            yield kind, rendered(kind, images[index], images[index - 1])
    yield "still", rendered("still", images[3], images[2])


class Tally:
    """One tracker's results over the clips."""

    def __init__(self) -> None:
        self.hits, self.ghosts, self.offsets, self.seconds = defaultdict(list), [], [], []

    def follow(self, tracker: Any, kind: str, clip: Clip) -> None:
        tracker.init(clip[0][0], np.float32(clip[0][1]))
        for frame, truth in clip[1:]:
            found, _ = timed(self.seconds, tracker.update, frame)
            offset = tracker.getQuad() - truth if found and truth is not None else None
            if kind == "still":
                self.offsets += [] if offset is None else [offset]
                continue
            error = np.inf if offset is None else np.sqrt((offset**2).sum(1).mean())
            self.ghosts.append(found and not error <= 20)
            if truth is not None:
                self.hits[kind].append(error <= 5)

    def row(self) -> Row:
        row = with_mean({kind: percent(hits) for kind, hits in self.hits.items()}) | {"ghosts": percent(self.ghosts)}
        if len(self.offsets) > LENGTH / 2:
            row["jitter"] = float(np.std(self.offsets, axis=0).mean())
        return row | {"ms": 1e3 * mean(self.seconds)}


def measure(data: Path, wanted: Wanted) -> Table:
    cvmatch.warmup("tracking")
    tallies = {name: Tally() for name in chosen(TRACKERS, wanted)}
    for kind, clip in clips(data):
        for name, tally in tallies.items():
            tally.follow(TRACKERS[name](), kind, clip)
    return {name: tally.row() for name, tally in tallies.items()}
