"""What a tracker knows of its target from frame to frame, and when it asks the judge."""

import numpy as np

from cvmatch.finding.judge import Fault, same_place
from cvmatch.geometry.homographies import IDENTITY, invert, project, zoom
from cvmatch.tracking.planar.alignment import Fit
from cvmatch.tracking.planar.following import follow
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.plane import Plane
from cvmatch.tracking.planar.search import LOOK_ALIKE
from cvmatch.tracking.planar.target import Target
from cvmatch.tracking.planar.verdicts import fit_of, rule, sparse_fit

_WORSE = 0.85  # of the merit that was last vouched for; a fall to below it goes before the judge
_SWAPPED = 0.12  # of the target's middle; nothing covers so much of it from one frame to the next
_GOOD = 0.75  # merit, at which alignment is believed where the judge finds too little to go on
_DOUBTFUL = 0.6  # merit, below which a blurred fit may be of something else
_FIRST_CHECK, _CHECK_EVERY = 8, 64  # doubtful frames before a search makes sure, and between later ones
_MOMENT = 5  # frames for which a lost target is expected back where it was
_LEARNING_PAUSE = 5  # frames between looks at whether a view is worth learning


class Pursuit:
    """Each frame is `follow`ed, perhaps searched by someone else who then sets `fit`, and `conclude`d."""

    def __init__(self, target: Target, plane: Plane | None, shape: tuple[int, ...] | None = None) -> None:
        """`shape` is that of the frame that the target was selected in, if it is in view."""
        self.target, self.plane, self.shape = target, plane, shape
        self.fit = self.last = Fit(IDENTITY, 1.0, 0.0, 1.0) if shape else None  # of this frame; of the last with one
        self.rotation: np.ndarray | None = None  # what getPose last answered
        self.frames = self.lost_for = 0
        self._motion, self._vouched, self._doubts = IDENTITY, 1.0, 0
        self._followed: Fit | None = None
        self._confirmed = True

    def quad(self, fit: Fit) -> np.ndarray:
        return project(self.target.quad, fit.pose)

    def is_long_lost(self) -> bool:
        return self.last is None or self.lost_for > _MOMENT

    def follow(self, frame: Frame, look: bool = True) -> None:
        """Begin a frame, and unless told not to, look near where the target was."""
        if self.last and self.shape and self.shape != frame.shape:
            self.last = self.last._replace(pose=zoom(frame.shape[1] / self.shape[1]) @ self.last.pose)
            self._motion = IDENTITY
        self.shape, self._confirmed = frame.shape, True
        fit = follow(self.target, frame, self.last, self._motion) if self.last and look else None
        if self.last and not self.lost_for:
            fit = fit if fit and fit.merit >= _WORSE * self._vouched else self._hold(frame, self.last, fit)
        elif self.last and fit:
            fit = self._resume(frame, self.last, fit)
        self.fit = self._followed = fit
        self._doubts = self._doubts + 1 if fit is None or fit.merit < _DOUBTFUL else 0

    def wants_search(self) -> bool:
        return self.fit is None or not self._confirmed or self._doubts % _CHECK_EVERY == _FIRST_CHECK

    def prefers(self, found: Fit) -> bool:
        """To what it followed."""
        return self.fit is None or found.merit > self.fit.merit + LOOK_ALIKE

    def conclude(self, frame: Frame) -> None:
        fit, self.frames = self.fit, self.frames + 1
        if fit and self.last and not self.lost_for and fit is self._followed:
            self._motion, self._vouched = fit.pose @ invert(self.last.pose), max(self._vouched, fit.merit)
        else:
            self._motion, self._vouched, self.rotation = IDENTITY, fit.merit if fit else 1.0, None
        self.last, self.lost_for = fit or self.last, 0 if fit else self.lost_for + 1
        if fit and self.plane and fit.merit >= _DOUBTFUL:
            self.plane.note(self.quad(fit), fit.error, frame.shape)
        if fit and self.frames % _LEARNING_PAUSE == 0:
            self.target = self.target.learning(frame, fit.pose)

    def _hold(self, frame: Frame, last: Fit, fit: Fit | None) -> Fit | None:
        """The fit has worsened or failed: the target may be covered, blurred, gone, or swapped for a lookalike."""
        verdict = rule(self.target, frame, fit.pose if fit else self._motion @ last.pose, held=True)
        if verdict.fault is None:
            fit = fit_of(self.target, frame, verdict, fit)
            if fit and fit.merit < _WORSE * last.merit and verdict.evidence.holes > _SWAPPED:
                fit = None
        elif fit and (verdict.fault is Fault.LOOKALIKE or (verdict.fault is Fault.CHANCE and fit.merit < _GOOD)):
            fit = None
        self._confirmed, self._vouched = verdict.fault is None, fit.merit if fit else 1.0
        return fit

    def _resume(self, frame: Frame, last: Fit, fit: Fit) -> Fit | None:
        """Something fits near where the target was lost. That counts for little, unless it was a moment ago."""
        verdict = rule(self.target, frame, fit.pose)
        if verdict.fault is None:
            return fit_of(self.target, frame, verdict, fit)
        if verdict.fault is Fault.AMBIGUOUS:
            return fit if same_place(self.target.quad, last.pose, fit.pose) else None
        if verdict.fault is not Fault.LOOKALIKE and self.lost_for <= _MOMENT and fit.merit >= _DOUBTFUL:
            self._confirmed = False
            return self._hold(frame, last, fit)
        return sparse_fit(self.target, frame, verdict)
