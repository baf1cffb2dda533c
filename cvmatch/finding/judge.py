"""The one judge of "is it really there?", for `findTarget` and the planar tracker.

A place must have more support than chance gives, the support must fix the target's corners, too little may speak
against it, and no place that overlaps it may fit as well.
"""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from cvmatch.finding.consensus import NOWHERE
from cvmatch.finding.evidence import Evidence
from cvmatch.finding.pictures import Picture
from cvmatch.finding.readings import AREAS, Reading, descend, read
from cvmatch.finding.rivals import shifted_rivals, turned_rivals
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import area, centre, hull, shared_area

_NEEDED, _NEEDED_PER_BLOCK, _OVER_CHANCE = 5.0, 0.008, 5.0
_FLAWLESS = 0.85  # an icon has few blocks, but if all of them agree, fewer will do
_SUSPECT = 0.76, 0.6  # fidelity below, with evenness above
_HELD = 0.45  # of the support that finding needs
_MAX_ERROR = 0.03, 2.0  # of the target's size, and pixels beyond that
_MANY, _SEVERAL = 30, 10  # matches that need no coarse grid, and that deserve a second one
# Limits that depend on the fidelity, as points to interpolate between. Two views of a changed place differ here and
# there throughout. A reproduction has no such excuse: if part of it is exact, the rest must be too.
_MAX_CONFLICT = (0.7, 0.78, 0.85, 0.93), (1.0, 0.75, 0.42, 0.26)
_MAX_CONFLICT_IF_EVEN = (0.6, 0.75, 0.9), (1.0, 0.4, 0.19)  # by the evenness, which chance agreement cannot lower
_MAX_PATCHES = (0.62, 0.8, 0.86, 0.92), (0.45, 0.28, 0.16, 0.06)
_MIN_SPREAD = (0.75, 0.88), (0.4, 0.0)
# Overlapping places are ranked by their agreement if the target is reproduced, and otherwise by their support.
_REPRODUCTION = 0.85  # fidelity
_TIE, _WEAK_TIE = (
    0.04,
    1.4,
)  # a difference of agreements and a ratio of supports, within which places cannot be told apart
_WIDER_TIE = (0.9, 0.97), (0.15, _TIE)
_WORTH_CLIMBING, _COMPLETE = 0.15, 0.95  # agreement below the best place's, and that of a perfect place
_OUTWEIGHS = 1.2  # ratio of supports
_SAME_PLACE = 0.02  # of the target's size
_AS_SHARP = 0.6  # of the scene's detail over the target's, from a coarse grid to a finer one
_ROUNDS = 12


class Fault(Enum):
    """Why a place is refused, from the least telling reason to the most."""

    CHANCE = "no place in the scene agrees with the target more than chance would"
    BLURRED = "the scene is too blurred to tell"
    LOOSE = "too little of the target is in view to fix where it lies"
    MIRRORED = "the target is not in the scene, but its mirror image is"
    LOOKALIKE = "the scene shows something that shares part of the target, but differs from it elsewhere"
    AMBIGUOUS = "the target is part of a repeated pattern, and fits equally well in several overlapping places"


class Verdict(NamedTuple):
    fault: Fault | None  # None if the target is there
    homography: np.ndarray
    points: np.ndarray  # of the target, where the scene confirms it
    evidence: Evidence
    certainty: float = 0.0  # the support, over what was needed
    error: float = math.inf  # the standard error of the least certain corner in view, over the target's size
    fidelity: float = 0.0

    @property
    def convincing(self) -> bool:
        """Whether other proposals need not be heard: the support is ample, much agrees and little differs."""
        evidence = self.evidence
        final = self.fault is None or (self.fault is Fault.AMBIGUOUS and evidence.agreement > _COMPLETE)
        return final and self.certainty > 3 and evidence.agreement > 0.45 and evidence.conflict < 0.15

    @property
    def merit(self) -> float:
        """Ranks places for one target."""
        return self.evidence.support * (1 - self.evidence.patches) * (1 - self.evidence.conflict / 2)


def judge(
    target: Picture,
    scene: Picture,
    homography: np.ndarray,
    support: np.ndarray = NOWHERE,
    finest: int = AREAS[-1],
    held: bool = False,
) -> Verdict:
    """Refine a rough homography and rule on it, comparing up to `finest` pixels.

    `support` holds the points of the target at which the homography is known to hold. A target that is `held` was
    there a moment ago: it needs less evidence, anything may have come to cover it, and it wins a tie.
    """
    first = _rule(target, scene, homography, support, finest, held)
    if not len(first.points):
        return first
    places = _Places(target, scene, first, finest, held)
    places.climb()
    best, *ties = places.leaders()
    moved = [other for other in ties if not _same_outline(target, best, other)]
    if moved and not held:
        return best._replace(fault=Fault.AMBIGUOUS)
    return first if any(other is first for other in ties) else best


class _Places:
    """The overlapping places at which a repeated pattern fits, since it also fits one period off."""

    def __init__(self, target: Picture, scene: Picture, first: Verdict, finest: int, held: bool) -> None:
        self.target, self.scene, self.finest, self.held = target, scene, finest, held
        self.tried, self.exact = [first], first.fidelity > _REPRODUCTION

    def climb(self) -> None:
        """From the best places to their neighbours, until none is better or two are perfect."""
        turned_at = -math.inf
        for climbed in range(_ROUNDS):
            self.tried[climbed:] = sorted(self.tried[climbed:], key=self._standing, reverse=True)
            if climbed == len(self.tried) or not self._is_worth_climbing(start := self.tried[climbed]):
                return
            self._hear(shifted_rivals(self.target, self.scene, start.homography, centre(start.points)))
            repeats = sum(other.fault is None for other in self.tried) > 1
            if repeats and self._standing(start) > turned_at + _TIE and not self._is_hopeless():
                turned_at = self._standing(start)
                self._hear(turned_rivals(self.target, self.scene, start.homography))

    def leaders(self) -> list[Verdict]:
        """The best place, and then those that cannot be told from it."""
        best = max(self.tried, key=self._standing)
        # The less of the best place agrees, the less a small difference says.
        least = self._standing(best) - (np.interp(best.evidence.agreement, *_WIDER_TIE) if self.exact else _TIE)
        near = (other for other in self.tried if other is not best and self._standing(other) > least)
        enough = best.evidence.support / _WEAK_TIE
        return [best, *(other for other in near if other.fault is None or other.evidence.support > enough)]

    def _standing(self, verdict: Verdict) -> float:
        return verdict.evidence.agreement if self.exact else _TIE * math.log(verdict.merit + 1e-9, _WEAK_TIE)

    def _is_worth_climbing(self, start: Verdict) -> bool:
        best = max(map(self._standing, self.tried))
        slack = 0 if start.fault else _WORTH_CLIMBING if self.exact else _TIE
        return len(start.points) > 0 and self._standing(start) >= best - slack and not self._is_hopeless()

    def _is_hopeless(self) -> bool:
        best, *ties = self.leaders()
        return best.evidence.agreement > _COMPLETE and not all(_same_outline(self.target, best, tie) for tie in ties)

    def _hear(self, homographies: list[np.ndarray]) -> None:
        for homography in homographies:
            if is_new(self.target.polygon, homography, self.tried) and not self._is_hopeless():
                self.tried.append(_rule(self.target, self.scene, homography, NOWHERE, self.finest, self.held))


def choose(polygon: np.ndarray, verdicts: Sequence[Verdict]) -> Verdict | None:
    """The best place that is accepted, or else the refusal that tells most.

    A lookalike also fits a little in other ways, so a place is no better than its best explanation. And a pattern that
    has no one place where it shows best has none where it shows less.
    """

    def overruled(verdict: Verdict) -> bool:
        own = verdict.evidence
        for other in verdicts:
            stronger = other.evidence.support > _OUTWEIGHS * own.support
            if other.fault is Fault.AMBIGUOUS and (stronger or other.evidence.agreement > own.agreement - _TIE):
                return True
            if other.fault is Fault.LOOKALIKE and outweighs(polygon, other, verdict):
                return True
        return False

    standing, ranks = [some for some in verdicts if some.fault or not overruled(some)], [*Fault, None]
    return max(standing, key=lambda some: (ranks.index(some.fault), some.merit), default=None)


def outweighs(polygon: np.ndarray, rival: Verdict, verdict: Verdict) -> bool:
    """Whether a rival, whose target has this polygon, explains the same part of the scene with clearly more support."""
    if rival.evidence.support <= _OUTWEIGHS * verdict.evidence.support:
        return False
    here, there = project(hull(verdict.points), verdict.homography), project(polygon, rival.homography)
    return 2 * shared_area(here, there) > area(here)


def is_new(polygon: np.ndarray, homography: np.ndarray, verdicts: Sequence[Verdict]) -> bool:
    """Whether a proposal puts the target's polygon anywhere that has not been ruled on."""
    return not any(len(some.points) and same_place(polygon, some.homography, homography) for some in verdicts)


def same_place(polygon: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    here, there = project(polygon, first), project(polygon, second)
    return bool(np.abs(here - there).max() < _SAME_PLACE * math.sqrt(area(here)))


def _same_outline(target: Picture, first: Verdict, second: Verdict) -> bool:
    """A symmetric target may be turned, but it must not have moved."""
    here, there = (project(target.polygon, some.homography) for some in (first, second))
    gaps = np.abs(here[:, None] - there).max(axis=2).min(axis=1)
    return bool(gaps.max() < 2 * _SAME_PLACE * math.sqrt(area(here)))


def _rule(
    target: Picture, scene: Picture, homography: np.ndarray, support: np.ndarray, finest: int, held: bool
) -> Verdict:
    areas = tuple(pixels for pixels in AREAS[len(support) >= _MANY :] if pixels <= finest)
    focus = centre(support if len(support) else target.polygon)
    readings = descend(target, scene, homography, focus, areas, patient=not 0 < len(support) < _SEVERAL)
    passed = [reading for reading in readings if _certainty(reading.evidence) >= (_HELD if held else 1)]
    if not passed:
        blurred = held and bool(readings) and _is_blurred(target, scene, readings[-1])
        return Verdict(Fault.BLURRED if blurred else Fault.CHANCE, homography, NOWHERE, Evidence(NOWHERE, 0))
    best = max(passed, key=lambda reading: reading.evidence.support)
    evidence, fidelity = best.evidence, max(reading.evidence.fidelity for reading in passed)
    if fidelity < _MAX_CONFLICT[0][-1] and _differs(evidence, 1.0, held) and readings[0].pixels > AREAS[0]:
        # Blur would pass for a change of season, but it does not show on a coarser grid.
        overlap = best.overlap._replace(homography=best.homography)
        fidelity = max(fidelity, read(target, scene, overlap, readings[0].pixels / 3).evidence.fidelity)
    fault, allowed = None, (_MAX_ERROR[0] + _MAX_ERROR[1] / math.sqrt(best.pixels)) / (_HELD if held else 1)
    if _differs(evidence, fidelity, held) or (not held and _differs_in_fine_print(best, readings[-1])):
        fault = Fault.LOOKALIKE
    elif best.error > allowed or evidence.spread < np.interp(fidelity, *_MIN_SPREAD):
        fault = Fault.LOOSE
    certainty = max(_certainty(reading.evidence) for reading in passed)
    return Verdict(fault, best.homography, best.points, evidence, certainty, best.error, fidelity)


def _certainty(evidence: Evidence) -> float:
    """Bars and text of one style agree a little anywhere, so poor agreement between such images counts for half."""
    needed = _NEEDED / 2 if min(evidence.fidelity, evidence.agreement, evidence.evenness) > _FLAWLESS else _NEEDED
    suspect = evidence.fidelity < _SUSPECT[0] and evidence.evenness > _SUSPECT[1]
    return (
        (0.5 if suspect else 1)
        * evidence.support
        / max(needed + _NEEDED_PER_BLOCK * evidence.blocks, 1 + _OVER_CHANCE * evidence.chance)
    )


def _differs(evidence: Evidence, fidelity: float, held: bool) -> bool:
    limit = min(np.interp(fidelity, *_MAX_CONFLICT), np.interp(evidence.evenness, *_MAX_CONFLICT_IF_EVEN))
    if held:
        return bool(evidence.conflict > 1.6 * limit)
    return bool(evidence.conflict > limit or evidence.patches > np.interp(fidelity, *_MAX_PATCHES))


def _is_blurred(target: Picture, scene: Picture, fine: Reading) -> bool:
    coarse = read(target, scene, fine.overlap, fine.pixels / 8)
    return fine.evidence.sharpness < _AS_SHARP * coarse.evidence.sharpness


def _differs_in_fine_print(best: Reading, finest: Reading) -> bool:
    """Two pages of one layout agree from afar. Up close both are sharp, and little agrees."""
    coarse, fine = best.evidence, finest.evidence
    as_sharp = _AS_SHARP * coarse.sharpness < fine.sharpness < coarse.sharpness / _AS_SHARP
    return coarse.fidelity > 0.85 and as_sharp and fine.support < coarse.support / 2 and fine.agreement < 0.25
