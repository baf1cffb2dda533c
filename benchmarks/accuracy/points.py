"""Tracking points

A tracker keeps 500 points, and finds new ones as old ones are lost. KLT is `cv2.goodFeaturesToTrack` and
`cv2.calcOpticalFlowPyrLK` with a check by tracking back, as VINS-Mono uses them, and "cvmatch KLT" is the same code
with cvmatch's optical flow. The rendered clips have a plane that turns, tilts and zooms, a second one that passes in
front of it, and a changing exposure.

- `room` and `street` are real video. They give the mean number of tracks that last 10 frames and then fit one essential
  matrix within 1 px. `pose` is the area, in %, under the curve of the error of the pose from those tracks, up to 10°.
- `alive` is the share of rendered tracks, in %, that are within 1 px of the truth 20 frames after they began, among
  those whose point stayed in sight. `px` is the median error at that age.
- `wrong` is the share of all reported positions, in %, that are over 3 px from the truth.
- `ms` is the mean time for a rendered frame of 640 x 480, detection included. `flow ms` is one call of optical flow on
  500 points.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import cvmatch
from benchmarks.accuracy.data import Trajectory, first_images, trajectories
from benchmarks.accuracy.errors import area, has_baseline, pose_error
from benchmarks.accuracy.rendering import SIZE, paste, view_of
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen, mean, percent
from benchmarks.accuracy.timing import race, timed
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import outline

POINTS, LENGTH, LATER, GAP = 500, 60, 20, 10
MARGIN = 8  # pixels from the edge of a plane or of the frame, within which a point has no clear truth
History = list[dict[int, np.ndarray]]  # each frame's points, by id


class Klt:
    def __init__(self, flow: Callable[..., tuple]) -> None:
        self.flow, self.previous, self.count = flow, None, 0
        self.ids, self.points = np.zeros(0, int), np.zeros((0, 2), np.float32)

    def update(self, frame: np.ndarray) -> "Klt":
        if len(self.ids):
            self._follow(frame)
        if len(self.ids) < 0.9 * POINTS:
            self._refill(frame)
        self.previous = frame
        return self

    def _follow(self, frame: np.ndarray) -> None:
        moved, found, _ = self.flow(self.previous, frame, self.points, None)
        back, returned, _ = self.flow(
            frame, self.previous, moved, self.points.copy(), maxLevel=1, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        kept = (found & returned).ravel().astype(bool) & (np.linalg.norm(back - self.points, axis=1) < 0.5)
        kept &= ((moved >= 1) & (moved < np.array(frame.shape[::-1]) - 2)).all(1)
        self.ids, self.points = self.ids[kept], moved[kept]

    def _refill(self, frame: np.ndarray) -> None:
        free = np.full(frame.shape, 255, np.uint8)
        for point in self.points.astype(int).tolist():
            cv2.circle(free, point, 10, 0, -1)
        if (new := cv2.goodFeaturesToTrack(frame, POINTS - len(self.ids), 0.01, 10, mask=free)) is not None:
            self.ids, self.points = np.r_[self.ids, self.count + np.arange(len(new))], np.r_[self.points, new[:, 0]]
            self.count += len(new)


class Clip:
    """Two planes: layer 0 is a wall, and layer 1 passes in front of it."""

    def __init__(self, wall: np.ndarray, front: np.ndarray, turn: float) -> None:
        rng, self.frames, self.warps = np.random.default_rng(0), [], []
        self.outlines = [outline(texture.shape) for texture in (wall, front)]
        for t in np.arange(LENGTH) / LENGTH:
            centre = (320 + 60 * np.sin(9 * t), 240 + 40 * np.sin(7 * t))
            far = view_of(wall, 35 * t, 90 * t, turn * t, 1000 * 1.5**t, centre)
            near = view_of(front, 20 * t, 0, -turn * t, 200, (80 + 480 * t, 260))
            frame = paste(front, near, paste(wall, far, np.zeros((4, 4), np.uint8))) * (0.8 + 0.2 * np.sin(14 * t))
            self.frames.append(np.uint8((frame + rng.normal(0, 2, frame.shape)).clip(0, 255)))
            self.warps.append((far, near))

    def grade(self, history: History) -> Iterator[tuple[list[float], float | None]]:
        """For each track that began clear of edges: its errors, and the one LATER frames on if it stayed in sight."""
        known: set[int] = set()
        for birth, tracks in enumerate(history):
            for key in tracks.keys() - known:
                in_wall, in_front = (self._depth(layer, birth, tracks[key]) for layer in (0, 1))
                if in_wall >= MARGIN and abs(in_front) >= MARGIN:
                    yield self._grade_track([frame.get(key) for frame in history[birth:]], birth, int(in_front > 0))
            known.update(tracks)

    def _grade_track(self, track: list, birth: int, layer: int) -> tuple[list[float], float | None]:
        origin = project(track[0], np.linalg.inv(self.warps[birth][layer]))
        path = [project(origin, warps[layer])[0] for warps in self.warps[birth:]]
        errors = [
            np.inf if seen is None else np.linalg.norm(seen - true) for seen, true in zip(track, path, strict=True)
        ]
        stayed = len(path) > LATER and all(self._shows(layer, birth + age, path[age]) for age in range(LATER + 1))
        return [error for error in errors[1:] if error < np.inf], errors[LATER] if stayed else None

    def _shows(self, layer: int, index: int, point: np.ndarray) -> bool:
        inside = (point >= MARGIN).all() and (point < np.subtract(SIZE, MARGIN)).all()
        return bool(inside and (layer or self._depth(1, index, point) < -MARGIN))

    def _depth(self, layer: int, index: int, point: np.ndarray) -> float:
        """How far inside a layer's outline a point lies."""
        corners = np.float32(project(self.outlines[layer], self.warps[index][layer]))
        return cv2.pointPolygonTest(corners, tuple(point), True)


def follow(tracker: Any, frames: list[np.ndarray], seconds: list[float]) -> History:
    results = (timed(seconds, tracker.update, frame) for frame in frames)
    return [dict(zip(tracks.ids.tolist(), np.float64(tracks.points), strict=True)) for tracks in results]


def grade_real(history: History, scene: Trajectory) -> tuple[float, float]:
    """The mean number of lasting tracks that fit one motion, and the mean area of their pose."""
    counts, areas = [], []
    for i in range(0, len(history) - GAP, 2):
        both = [key for key in history[i] if key in history[i + GAP]]
        source, target = (np.reshape([history[k][key] for key in both], (-1, 2)) for k in (i, i + GAP))
        fits = cv2.findEssentialMat(source, target, scene.camera, cv2.RANSAC, 0.999, 1.0)[1] if len(both) >= 8 else None
        counts.append(0 if fits is None else fits.sum())
        if has_baseline(motion := scene.motion(i, i + GAP)):
            areas.append(area(pose_error(source, target, scene.camera, motion), 10))
    return mean(counts), mean(areas)


def grade(create: Callable[[], Any], scenes: list[Trajectory], clips: list[Clip]) -> Row:
    real = {scene.name: grade_real(follow(create(), scene.frames, []), scene) for scene in scenes}
    seconds: list[float] = []
    tracks = [track for clip in clips for track in clip.grade(follow(create(), clip.frames, seconds))]
    later = np.array([error for _, error in tracks if error is not None])
    return {name: count for name, (count, _) in real.items()} | {
        "pose": percent(share for _, share in real.values()),
        "alive": percent(later <= 1),
        "wrong": percent(np.concatenate([errors for errors, _ in tracks]) > 3),
        "px": float(np.median(later[np.isfinite(later)])),
        "ms": 1e3 * mean(seconds),
    }


def measure(data: Path, wanted: Wanted) -> Table:
    cvmatch.warmup("points")
    flows = chosen({"KLT": cv2.calcOpticalFlowPyrLK, "cvmatch KLT": cvmatch.calcOpticalFlowPyrLK}, wanted)
    trackers = {name: partial(Klt, flow) for name, flow in flows.items()}
    trackers |= chosen({"cvmatch.PointTracker": partial(cvmatch.PointTracker.create, POINTS)}, wanted)
    images, scenes = first_images(data), list(trajectories(data / "motion"))
    clips = [Clip(images[k], images[k - 1], turn) for k, turn in ((1, 0), (3, 40), (5, -90))]
    table = {name: grade(create, scenes, clips) for name, create in trackers.items()}
    first, second = clips[1].frames[10:12]
    corners = cv2.goodFeaturesToTrack(first, POINTS, 0.001, 7)
    for name, ms in race({name: partial(flow, first, second, corners, None) for name, flow in flows.items()}).items():
        table[name]["flow ms"] = ms
    return table
