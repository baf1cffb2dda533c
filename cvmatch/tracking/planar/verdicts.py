"""Putting a pose before the judge that the tracker shares with `findTarget`."""

import math

import numpy as np

from cvmatch.finding.consensus import NOWHERE
from cvmatch.finding.judge import Fault, Verdict, judge, same_place
from cvmatch.finding.readings import AREAS
from cvmatch.geometry.homographies import invert, is_plausible, project
from cvmatch.geometry.polygons import area
from cvmatch.tracking.planar.alignment import Fit
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.target import Target

_FINEST = AREAS[2]  # a frame of video seldom has more detail
_SPARSE = 80**2  # pixels, below which a target may have too few blocks to convince the judge
_FLAWLESS = 0.88  # merit, at which such a target is believed all the same


def rule(target: Target, frame: Frame, pose: np.ndarray, support: np.ndarray = NOWHERE, held: bool = False) -> Verdict:
    """With the homography and the points of the verdict in the target's first image."""
    view = target.view_at(pose, frame.shape) if is_plausible(pose, target.quad) else target.views[0]
    to_view = invert(view.to_target)
    verdict = judge(view.picture, frame.whole, pose @ view.to_target, project(support, to_view), _FINEST, held)
    return verdict._replace(homography=verdict.homography @ to_view, points=project(verdict.points, view.to_target))


def fit_of(target: Target, frame: Frame, verdict: Verdict, aligned: Fit | None = None) -> Fit | None:
    """For a verdict that accepts. Alignment is the more precise where it holds, which is while enough is uncovered."""
    pose, agreement = verdict.homography, verdict.evidence.agreement
    if not is_plausible(pose, target.quad):
        return None
    if not (aligned and same_place(target.quad, aligned.pose, pose)):
        drawing = target.draw(pose, frame.shape)
        aligned = drawing.align(frame, skip=max(drawing.coarsest - drawing.finest - 1, 0)) if drawing else None
    if aligned and same_place(target.quad, aligned.pose, pose):
        return aligned
    return Fit(pose, agreement, verdict.error * math.sqrt(area(project(target.quad, pose))), agreement)


def sparse_fit(target: Target, frame: Frame, verdict: Verdict) -> Fit | None:
    """A few spots, or a tiny target, give little evidence however well they fit. Then the fit must be flawless."""
    if verdict.fault not in (Fault.CHANCE, Fault.LOOSE) or not is_plausible(verdict.homography, target.quad):
        return None
    if not len(target.spots) and area(target.quad) > _SPARSE:
        return None
    fit = target.align(frame, verdict.homography)
    return fit if fit and fit.merit >= _FLAWLESS else None
