"""A lost target, anywhere in a frame."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.descriptors.cnn import CNN
from cvmatch.finding.consensus import Proposal, propose
from cvmatch.finding.judge import Fault, Verdict, choose, is_new
from cvmatch.finding.keypoints import Described, from_poses, match, placed
from cvmatch.finding.looks import Look, at_level, tiles
from cvmatch.finding.pictures import halvings
from cvmatch.geometry.homographies import IDENTITY, invert, project
from cvmatch.geometry.polygons import centre, coincide, contains
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.oneway.descriptor import OneWayDescriptor
from cvmatch.patches.detection import Detector
from cvmatch.patches.keypoints import Detection
from cvmatch.patches.pyramid import Pyramid
from cvmatch.tracking.planar.alignment import Fit, best_of
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.spots import match_spots
from cvmatch.tracking.planar.target import Target, keypoints_to_target
from cvmatch.tracking.planar.verdicts import fit_of, rule, sparse_fit

TURNS = 4  # frames in which the tiles of a large frame are all searched once
LOOK_ALIKE = 0.06  # between the merits of poses that cannot be told apart
_KEYPOINTS = 700  # of a frame, and of each tile
_SEARCHED_AREA = 700_000  # pixels
_GUESSES, _LEAST = 3, 6  # proposals from one set of matches, and learned features that must agree on one


class Sought(NamedTuple):
    """Where to search."""

    turn: int | None  # which share of the tiles; None for all of them
    taken: Sequence[np.ndarray] = ()  # outlines of the places that other targets have


class Searched:
    """A level of a frame, or a tile of one, with its keypoints. Each kind of descriptor is made when first needed."""

    def __init__(self, look: Look) -> None:
        self.pyramid, self.to_frame = Pyramid.of(look.image), look.to_picture
        self.keypoints = Detector(_KEYPOINTS).detectArrays(self.pyramid)

    @cached_property
    def patches(self) -> np.ndarray:
        return OneWayDescriptor().computeFrames(self.pyramid, self.keypoints.frames)

    @cached_property
    def learned(self) -> Described:
        return Described(
            *placed(self.keypoints.table, self.to_frame), CNN().computeFrames(self.pyramid, self.keypoints.frames)
        )

    def outside(self, places: Sequence[np.ndarray]) -> np.ndarray | slice:
        points = project(self.keypoints.points, self.to_frame)
        return ~np.any([contains(place, points) for place in places], axis=0) if places else np.s_[:]


def search(target: Target, frame: Frame, last: Fit | None, where: Sought) -> Fit | None:
    """The target wherever it is. Of poses that look alike, the one turned most like `last` is taken."""
    verdicts: list[Verdict] = []
    for proposals in _stages(target, frame, where):
        sparse = None
        for pose, support, _ in proposals:
            if is_new(target.quad, pose, verdicts):
                verdict = rule(target, frame, pose, support)
                if any(coincide(project(target.quad, verdict.homography), place) for place in where.taken):
                    continue
                verdicts.append(verdict)
                if verdict.convincing:
                    break
                sparse = best_of(sparse, sparse_fit(target, frame, verdict))
        best = choose(target.quad, verdicts)
        if best and best.fault is Fault.AMBIGUOUS:
            break
        if fit := (fit_of(target, frame, best) if best and best.fault is None else sparse):
            return _choose_turn(target, frame, fit, IDENTITY if last is None else last.pose)
    return None


def _stages(target: Target, frame: Frame, where: Sought) -> Iterator[Iterator[Proposal]]:
    """The whole frame by patches. Then, in turns, the whole frame by learned features, and tiles by patches."""
    parts = searched_parts(frame, where.turn)
    whole = next(parts)
    yield _by_patches(target, whole, where.taken)
    if where.turn is None or where.turn % TURNS == 0:
        yield _by_features(target, whole, where.taken)
    for tile in parts:
        yield _by_patches(target, tile, where.taken)


def searched_parts(frame: Frame, turn: int | None) -> Iterator[Searched]:
    """The whole frame at a size that is quick to search, and then this turn's share of the tiles of larger sizes."""
    first = halvings(frame.shape[0] * frame.shape[1], _SEARCHED_AREA)
    yield _searched(frame, (first, 0), at_level(frame.whole, first))
    finer = (((level, n), look) for level in reversed(range(first)) for n, look in enumerate(tiles(frame.whole, level)))
    for count, (key, look) in enumerate(finer, 1):
        if turn is None or (count - turn) % TURNS == 0:
            yield _searched(frame, key, look)


def _searched(frame: Frame, key: tuple[int, int], look: Look) -> Searched:
    """Once, however many targets ask."""
    if key not in frame.detections:
        frame.detections[key] = Searched(look)
    return frame.detections[key]


def _choose_turn(target: Target, frame: Frame, fit: Fit, before: np.ndarray) -> Fit:
    """A symmetric target fits several ways up."""
    quad, fits = target.quad.astype(np.float32), [fit]
    for turn in (1, 2, 3):
        pose = fit.pose @ cv2.getPerspectiveTransform(quad, np.roll(quad, turn, axis=0))
        turned = target.align(frame, pose)
        alike = turned and turned.merit >= fit.merit - LOOK_ALIKE
        if turned and alike and (len(target.spots) or rule(target, frame, turned.pose).fault is None):
            fits.append(turned)
    merit = max(fit.merit for fit in fits)
    wanted = project(target.quad, before)
    return max(
        (fit for fit in fits if fit.merit >= merit - LOOK_ALIKE),
        key=lambda fit: np.vdot(project(target.quad, fit.pose), wanted - centre(wanted)),
    )


def _by_patches(target: Target, seen: Searched, taken: Sequence[np.ndarray]) -> Iterator[Proposal]:
    """By the layout of a few spots, and then by the one-way matcher, of whose matches even one makes a proposal."""
    free, to_target = seen.outside(taken), [keypoints_to_target(view) for view in target.views]
    keypoints = Detection(seen.keypoints.table[free], seen.keypoints.frames[free])
    for own, spots in match_spots(target.spots, keypoints.table):
        if (pose := cv2.findHomography(own, spots)[0]) is not None:
            yield Proposal(seen.to_frame @ pose @ invert(to_target[0]))
    if found := target.matcher.matchWithPose(seen.pyramid, keypoints, seen.patches[free]):
        yield from propose(from_poses(found, target.tables, to_target, seen.to_frame), 1, _GUESSES)


def _by_features(target: Target, seen: Searched, taken: Sequence[np.ndarray]) -> Iterator[Proposal]:
    if target.described and len(seen.keypoints):
        free = seen.outside(taken)
        matches = match(BFMatcher(), target.described, Described(*(column[free] for column in seen.learned)))
        yield from propose(matches, _LEAST, _GUESSES)
