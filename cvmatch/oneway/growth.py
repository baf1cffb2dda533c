"""From coarse candidates to verified matches.

One rectified patch can agree by chance; several that predict each other cannot. So a verified seed predicts the
poses of its neighbours in the train image, those that verify predict theirs, and the region is kept if the evidence
adds up. This also finds the keypoints that the coarse search missed. Nothing assumes that a region is one plane.
"""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.alignment.rectify import SCORE, SPREAD, STEP, Images, rectify
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import kernel, routine
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import HEIGHT, WIDTH

_MIN_SCORE = 0.7  # NCC
_SPACING = 30.0  # picture pixels between keypoints whose evidence counts as independent
_MIN_OVERLAP_GAP = 0.2  # spacings between keypoints whose evidence counts at all
_RANGE = 6.0  # spacings that a prediction may span
_FAILURE, _ABANDON = 0.5, 3.0  # the evidence that a failed prediction costs, and the loss that ends a trial


class Region(NamedTuple):
    """Keypoints of one train image whose poses agree."""

    evidence: float
    trains: np.ndarray
    poses: np.ndarray
    quality: np.ndarray

    def has(self, train: int, pose: np.ndarray) -> bool:
        """Whether this keypoint is a member, and lands within a cell of the same place."""
        member = min(int(self.trains.searchsorted(train)), len(self.trains) - 1)
        return (
            self.trains[member] == train
            and math.dist(self.poses[member, :2, 2], pose[:2, 2]) < self.quality[member, STEP]
        )


def grow_region(images: Images, train: int, pose: np.ndarray, quality: np.ndarray, proof: float) -> Region | None:
    """The region around a verified seed, or None if its evidence stays below `proof`."""
    count = len(images.frames)
    poses, qualities, parents = np.empty((count, 3, 3)), np.zeros((count, 3)), np.full(count, -1)
    poses[train], qualities[train] = pose, quality
    evidence = _grow(images, train, proof, poses, qualities, parents)
    if evidence < proof:
        return None
    rest = np.flatnonzero(parents >= 0)
    parallel_ranges(lambda a, b: _follow(images, rest[a:b], parents, poses, qualities), len(rest), grain=24)
    members = np.flatnonzero(qualities[:, SCORE] > 0)
    return Region(evidence, members, poses[members], qualities[members])


@routine
def _evidence(score: float) -> float:
    """The log of how much more often right patches reach this correlation than wrong ones, roughly."""
    return -1.5 * math.log(1.02 - score**2) - 1


@kernel
def _follow(images: Images, trains: np.ndarray, parents: np.ndarray, poses: np.ndarray, quality: np.ndarray) -> None:
    """Predict each keypoint's pose from its parent's and rectify it. It scores 0 if it fails, and -1 if out of view."""
    frames, planes = images.frames, images.planes
    for n in range(len(trains)):
        train = trains[n]
        pose, known = poses[train], poses[parents[train]]
        dx, dy = frames[train, 0, 2] - frames[parents[train], 0, 2], frames[train, 1, 2] - frames[parents[train], 1, 2]
        for axis in range(2):
            pose[axis, 0] = known[axis, 0] - known[axis, 2] * known[2, 0]
            pose[axis, 1] = known[axis, 1] - known[axis, 2] * known[2, 1]
            pose[axis, 2] = known[axis, 2] + pose[axis, 0] * dx + pose[axis, 1] * dy
        pose[2, 0], pose[2, 1], pose[2, 2] = 0, 0, 1
        x, y = pose[0, 2], pose[1, 2]
        quality[train, SCORE] = -1
        if not (0 <= x <= planes[0, WIDTH] - 1 and 0 <= y <= planes[0, HEIGHT] - 1):
            continue
        rectify(images, trains[n : n + 1], poses[train : train + 1], quality[train : train + 1])
        span = math.hypot(x - known[0, 2], y - known[1, 2])
        agrees = math.hypot(pose[0, 2] - x, pose[1, 2] - y) <= 0.75 * quality[train, STEP] + 0.1 * span
        if not (agrees and quality[train, SCORE] >= _MIN_SCORE and quality[train, SPREAD] <= images.max_spread):
            quality[train, SCORE] = 0


@kernel
def _grow(
    images: Images, seed: int, proof: float, poses: np.ndarray, quality: np.ndarray, parents: np.ndarray
) -> float:
    """Spread a sparse skeleton from the seed, nearest keypoint first, and return its evidence.

    Every keypoint that is left untried gets the nearest member as its parent.
    """
    frames, steps, count = images.frames, images.steps, len(images.frames)
    gaps = np.full(count, np.inf, np.float32)  # squared, to the nearest member, in each keypoint's own spacings
    tried, chosen = np.zeros(count, np.bool_), scratch(np.int64, 1, 1)[0]
    evidence = peak = _evidence(quality[seed, SCORE])
    latest, tried[seed] = seed, True
    while True:
        grown = quality[latest, SCORE] > 0
        nearest, least, overlapping, most = -1, _RANGE**2, -1, _MIN_OVERLAP_GAP**2
        for i in range(count):
            if tried[i]:
                continue
            if grown:
                dx, dy = frames[i, 0, 2] - frames[latest, 0, 2], frames[i, 1, 2] - frames[latest, 1, 2]
                gap = (dx * dx + dy * dy) / (_SPACING * steps[i]) ** 2
                if gap < gaps[i]:
                    gaps[i], parents[i] = gap, latest
            if 1 <= gaps[i] < least:
                nearest, least = i, gaps[i]
            elif most < gaps[i] < 1:
                overlapping, most = i, gaps[i]
        # A small target has few independent keypoints, so it may draw on overlapping ones, for part of their worth.
        latest, worth = (overlapping, math.sqrt(most)) if nearest < 0 and peak < proof else (nearest, 1.0)
        if latest < 0 or (peak < proof and evidence < peak - _ABANDON):
            break
        chosen[0] = latest
        _follow(images, chosen, parents, poses, quality)
        score, tried[latest], parents[latest] = quality[latest, SCORE], True, -1
        evidence += worth * _evidence(score) if score > 0 else -_FAILURE if score == 0 else 0
        peak = max(peak, evidence)
    for i in range(count):
        if gaps[i] >= 1:
            parents[i] = -1
    return peak
