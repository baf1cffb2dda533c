"""Several targets in one frame: which are searched for, and which gets a place that more than one fits."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cvmatch.geometry.polygons import coincide
from cvmatch.tracking.planar.alignment import Fit
from cvmatch.tracking.planar.catalogue import Catalogue
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.pursuit import Pursuit
from cvmatch.tracking.planar.search import Sought, search
from cvmatch.tracking.planar.verdicts import rule

_SEARCHED_SINGLY = 6  # lost targets; any more are looked up in a catalogue
_CLEARLY_BETTER = 0.015  # in the share of the detail that agrees


def update_all(pursuits: Sequence[Pursuit], frame: Frame) -> None:
    absent = {pursuit: None for pursuit in pursuits if pursuit.is_long_lost()}
    catalogued = absent if len(absent) > _SEARCHED_SINGLY else {}
    for pursuit in pursuits:
        pursuit.follow(frame, look=pursuit not in catalogued)
    _separate(pursuits, frame)
    frames = max((pursuit.frames for pursuit in pursuits), default=0)  # one for all, so that they share their tiles
    singly = [pursuit for pursuit in pursuits if pursuit not in catalogued and pursuit.wants_search()]
    _search_for(singly, pursuits, frame, frames)
    if catalogued:
        _look_up(list(catalogued), pursuits, frame, frames)
    for pursuit in pursuits:
        pursuit.conclude(frame)


def _look_up(wanted: list[Pursuit], pursuits: Sequence[Pursuit], frame: Frame, frames: int) -> None:
    """Search for those that a catalogue suggests, and ask it again about the rest of the frame while any turns up."""
    catalogue, (rounds, place) = Catalogue.of(wanted), divmod(frames, len(wanted))
    in_turn, turn = wanted[place], frames if wanted[-1].frames else None
    while wanted:
        likely = catalogue.likely(wanted, frame, turn, [some.quad(some.fit) for some in pursuits if some.fit])
        _search_for(likely, pursuits, frame, frames)
        wanted = [some for some in wanted if some not in likely] if any(some.fit for some in likely) else []
    if in_turn.fit is None:  # features miss steep views and plain targets
        _search_for([in_turn], pursuits, frame, rounds)


def _search_for(wanted: Sequence[Pursuit], pursuits: Sequence[Pursuit], frame: Frame, turn: int) -> None:
    """In order. One that loses a place to another of `pursuits` is searched for elsewhere."""
    waiting, refused = list(wanted), defaultdict[Pursuit, list[np.ndarray]](list)
    while waiting:
        pursuit = waiting.pop(0)
        # A target's first frame may be its only one, so all of it is searched.
        found = search(pursuit.target, frame, pursuit.last, Sought(turn if pursuit.frames else None, refused[pursuit]))
        if not (found and pursuit.prefers(found)):
            continue
        place = pursuit.quad(found)
        owners = (other for other in pursuits if other is not pursuit and other.fit)
        loser = owner = next((other for other in owners if other.fit and coincide(other.quad(other.fit), place)), None)
        if owner and owner.fit and not _fits_better(pursuit, found, owner, owner.fit, frame):
            loser = pursuit
        else:
            pursuit.fit = found
        if loser:
            loser.fit = None if loser is owner else loser.fit
            refused[loser].append(place)
            waiting += [loser] if len(refused[loser]) < len(pursuits) and loser not in waiting else []


def _separate(pursuits: Sequence[Pursuit], frame: Frame) -> None:
    """Two that have followed their targets onto one place cannot both be right, unless both were put there."""
    quads = {pursuit: pursuit.quad(pursuit.fit) for pursuit in pursuits if pursuit.fit and len(pursuits) > 1}
    for pair in combinations(quads, 2):
        first, second = sorted(pair, key=lambda pursuit: pursuit.lost_for)
        if not (first.fit and second.fit and first.last and second.last and coincide(quads[first], quads[second])):
            continue
        if second.lost_for or not coincide(first.quad(first.last), second.quad(second.last)):
            (first if _fits_better(second, second.fit, first, first.fit, frame) else second).fit = None


def _fits_better(claimant: Pursuit, claim: Fit, owner: Pursuit, fit: Fit, frame: Frame) -> bool:
    theirs, own = (
        rule(some.target, frame, at.pose, held=True).evidence for some, at in ((claimant, claim), (owner, fit))
    )
    return theirs.agreement - theirs.conflict > own.agreement - own.conflict + _CLEARLY_BETTER
