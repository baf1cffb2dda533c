"""From matches to homographies. A match has a scale and an angle, so each one says which others could go with it."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.geometry.estimators import fit_robustly
from cvmatch.geometry.homographies import invert, lifted, project
from cvmatch.kernels.jit import kernel

NOWHERE = np.empty((0, 2))
TOLERANCE = 3.0  # pixels of the look that shows less
_SEEDS, _TRIALS = 100, 12  # matches that may lead a group, and groups that are fitted
_PLENTY = 20  # matches of a group that is proposed without waiting for better
_RANK = 15  # a match so far down the list has half the vote of the first
_SAME_PLACE = 4  # pixels
_BEND, _JITTER = 0.4, 1.0  # what a companion may miss by: of its distance, and in keypoint radii
_UNLIKE = 0.7  # between the shapes that two matches imply, relative to their size
_FOR_PERSPECTIVE = 10  # matches


class Matches(NamedTuple):
    """Best first. A keypoint is a 2 x 3 matrix that maps the unit circle onto its outline in its picture."""

    target: np.ndarray
    scene: np.ndarray
    radii: np.ndarray  # of the smaller of the two keypoints, in the pixels that it was found in
    poses: np.ndarray | None = None  # N x 3 x 3, if each match has a homography of its own

    def take(self, chosen: np.ndarray) -> "Matches":
        return Matches(*(None if column is None else column[chosen] for column in self))  # type: ignore[arg-type]


class Proposal(NamedTuple):
    homography: np.ndarray
    support: np.ndarray = NOWHERE  # points of the target at which it is known to hold, N x 2
    matches: Matches | None = None  # all that it was chosen from


class _Group(NamedTuple):
    """Both sides' points as a seed straightens them, so that one tolerance suits every direction."""

    own: np.ndarray
    seen: np.ndarray
    from_target: np.ndarray
    from_scene: np.ndarray

    @classmethod
    def around(cls, matches: Matches, seed: int) -> "_Group":
        radius = matches.radii[seed]
        first, second = (invert(lifted(some[seed] / (radius, radius, 1))) for some in (matches.target, matches.scene))
        return cls(project(matches.target[:, :, 2], first), project(matches.scene[:, :, 2], second), first, second)

    def within(self, homography: np.ndarray, tolerance: float | np.ndarray = TOLERANCE) -> np.ndarray:
        return np.hypot(*(project(self.own, homography) - self.seen).T) < tolerance


def propose(matches: Matches, least: int, count: int) -> Iterator[Proposal]:
    """Up to `count` homographies that `least` matches agree on, the likeliest first."""
    target, scene = (np.ascontiguousarray(some, np.float64) for some in (matches.target, matches.scene))
    companions = np.zeros((min(len(target), _SEEDS), len(target)), np.bool_)
    _find_companions(target, scene, companions)
    distinct = _distinct(target) & _distinct(scene)
    weights, free = np.where(distinct, 1, 0.1) / (_RANK + np.arange(len(target))), np.ones(len(target), bool)
    spent = ~free

    def proposal(group: _Group, affine: np.ndarray) -> Iterator[Proposal]:
        homography, agree = _with_perspective(group, affine)
        if 2 * (agree & spent).sum() < agree.sum():
            spent[agree], free[agree] = True, False
            yield Proposal(invert(group.from_scene) @ homography @ group.from_target, target[agree, :, 2], matches)

    def proposals() -> Iterator[Proposal]:
        weak = []
        for _ in range(_TRIALS):
            votes = companions @ (weights * free) * (np.sqrt(weights) * free)[:_SEEDS]
            if not votes.any():
                break
            seed = int(votes.argmax())
            group, chosen = _Group.around(matches, seed), companions[seed] & free
            affine = _bend(group.own[chosen], group.seen[chosen], weights[chosen] / weights[chosen].max())
            agree = group.within(affine) & free
            free[agree] = free[seed] = False
            if (agree & distinct).sum() >= _PLENTY:
                yield from proposal(group, affine)
            elif (agree & distinct).sum() >= least:
                weak.append((weights[agree].sum(), group, affine))
        for _, group, affine in sorted(weak, key=lambda some: -some[0]):
            yield from proposal(group, affine)

    return islice(proposals(), count)


def _distinct(keypoints: np.ndarray) -> np.ndarray:
    """Whether each is the first at its place. One corner is found again at other sizes and in other looks."""
    places = np.rint(keypoints[:, :, 2] / _SAME_PLACE) @ (1, 1 << 20)
    first = np.zeros(len(places), bool)
    first[np.unique(places, return_index=True)[1]] = True
    return first


def _with_perspective(group: _Group, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A homography and the matches that agree with it. Few say nothing about perspective, so it must earn its place."""
    agree, reach = group.within(best), TOLERANCE + _BEND * np.hypot(*group.own.T)
    for _ in range(3):
        count, pool = agree.sum(), group.within(best, reach)
        if count < _FOR_PERSPECTIVE / 2 or pool.sum() < _FOR_PERSPECTIVE:
            break
        full = fit_robustly(
            cv2.findHomography, group.own[pool], group.seen[pool], cv2.USAC_DEFAULT, TOLERANCE, maxIters=200
        )[0]
        more = np.zeros_like(agree) if full is None else group.within(full)
        if more.sum() < max(min(count + 3, _PLENTY), 0.9 * count, _FOR_PERSPECTIVE) or 2 * (more & agree).sum() < count:
            break
        best, agree, reach = full, more, np.full(len(more), 5 * TOLERANCE)
        if more.sum() < 1.2 * count:
            break
    return best, agree


def _bend(own: np.ndarray, seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The affine map near the identity that fits best. It starts at the origin, where the identity holds."""
    terms, shifts, distances = np.column_stack([own, np.ones(len(own))]), seen - own, np.hypot(*own.T)
    step, prior = np.zeros((3, 2)), np.diag([TOLERANCE / _BEND, TOLERANCE / _BEND, 0.01]) ** 2
    for slack in _BEND, _BEND / 2, _BEND / 4, _BEND / 10, 0, 0:
        tolerances = TOLERANCE + slack * distances
        misses = np.hypot(*(shifts - terms @ step).T) / tolerances
        weighted = terms.T * (weights * (TOLERANCE / tolerances / (1 + misses**2)) ** 2)
        step = np.linalg.solve(weighted @ terms + prior, weighted @ shifts)
    return lifted(step.T + np.eye(2, 3))


@kernel
def _find_companions(target: np.ndarray, scene: np.ndarray, out: np.ndarray) -> None:
    """`out[i, j]`: whether match j looks the same from the target's keypoint of match i as from the scene's."""
    for i in range(len(out)):
        a, b, c, d = target[i, 0, 0], target[i, 0, 1], target[i, 1, 0], target[i, 1, 1]
        e, f, g, h = scene[i, 0, 0], scene[i, 0, 1], scene[i, 1, 0], scene[i, 1, 1]
        first, second = 1 / (a * d - b * c), 1 / (e * h - f * g)
        for j in range(len(target)):
            miss = size = 0.0
            for column in range(2, -1, -1):
                x, y, u, v = target[j, 0, column], target[j, 1, column], scene[j, 0, column], scene[j, 1, column]
                if column == 2:
                    x, y, u, v = x - target[i, 0, 2], y - target[i, 1, 2], u - scene[i, 0, 2], v - scene[i, 1, 2]
                x, y = (d * x - b * y) * first, (a * y - c * x) * first
                u, v = (h * u - f * v) * second, (e * v - g * u) * second
                miss, size = miss + (x - u) ** 2 + (y - v) ** 2, size + (x * x + y * y + u * u + v * v) / 2
                if column == 2:
                    if not miss < (_BEND * math.sqrt(size) + _JITTER) ** 2:
                        break
                    miss = size = 0.0
            out[i, j] = miss < _UNLIKE**2 * size
