"""From one frame to the next: the cheapest attempt first, and the next only if the fit is worse than it was."""

import math

import numpy as np

from cvmatch.geometry.homographies import invert, project
from cvmatch.geometry.polygons import centre
from cvmatch.tracking.planar.alignment import Drawing, Fit, best_of
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.target import Target

_AS_BEFORE = 0.9  # of the merit of the frame before
_WHOLE = 0.7  # agreement, below which part of the target may be hidden
_SHARP = 0.85  # merit, above which blur does not matter
_SHUTTERS = 0.25, 0.5, 1.0  # of the time between frames
_MIN_SMEAR = 2.0  # pixels of the finest level


def follow(target: Target, frame: Frame, last: Fit, motion: np.ndarray) -> Fit | None:
    """The target near where `motion`, a homography within the frame, would take it."""
    drawing = target.draw(motion @ last.pose, frame.shape) or target.draw(last.pose, frame.shape)
    if drawing is None:
        return None
    fit = drawing.align(frame)
    if fit is None or fit.agreement < _WHOLE:
        # At the coarsest level nearly every cell touches whatever hides the target, and is misled by it.
        fit = best_of(fit, drawing.align(frame, last.pose @ invert(drawing.pose), skip=1))
    if fit is None or fit.merit < _AS_BEFORE * last.merit:
        fit = best_of(fit, *(drawing.align(frame, shift) for shift in drawing.shifts(frame, 2)))
    return fit and _allow_for_blur(drawing, frame, last, fit)


def _allow_for_blur(drawing: Drawing, frame: Frame, last: Fit, fit: Fit) -> Fit:
    """A sharp edge fits anywhere along a smeared one, so smear the drawing too, for as long as that helps."""
    if fit.merit >= _SHARP:
        return fit
    middle = project(centre(drawing.polygon)[None], invert(drawing.pose))
    x, y = (project(middle, fit.pose) - project(middle, last.pose))[0].tolist()
    for shutter in _SHUTTERS:
        if _MIN_SMEAR * (1 << drawing.finest) <= shutter * math.hypot(x, y) < drawing.size / 3:
            smeared = drawing.smeared(shutter * x, shutter * y).align(frame, fit.pose @ invert(drawing.pose), skip=1)
            if smeared is None or smeared.merit <= fit.merit:
                break
            fit = smeared
    return fit
