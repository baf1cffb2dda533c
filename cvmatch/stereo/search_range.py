"""Which disparities a pair holds, and whether a given range holds them.

The rig's few matches cost nothing more, but miss small objects, and a repeated pattern can fool many of them. So they
only say where to look, and a coarse solve on a wide range decides.
"""

import math
from typing import NamedTuple

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.types import Image
from cvmatch.stereo.doubts import doubtful
from cvmatch.stereo.energy import LEFT
from cvmatch.stereo.model import build_energy
from cvmatch.stereo.pair import corrected
from cvmatch.stereo.result import MAX_DISPARITY
from cvmatch.stereo.rig import Rig, measure_rig
from cvmatch.stereo.sweeps import sweep
from cvmatch.stereo.views import as_views, shrink

_COARSE_PIXELS = 40_000
_REACH = 3 / 8  # of the width: how far the coarse solve looks, unless the rig's matches lie farther
_SMOOTHNESS = 0.3  # more would smooth away small near objects
_MARGIN = 2  # coarse levels
_SLACK = 2  # pixels by which a match may miss a range
_FEW = 0.1  # of the matches, which may be false


class _Survey(NamedTuple):
    disparities: np.ndarray  # coarse height x view x coarse width, in the views' own pixels
    doubted: np.ndarray
    factor: int

    @property
    def found(self) -> np.ndarray:
        return self.disparities[:, LEFT][~self.doubted[:, LEFT]]


def estimate_range(left: Image, right: Image) -> tuple[int, int]:
    """The (minDisparity, numDisparities) that hold a rectified pair's disparities.

    It errs on the wide side, since too narrow a range does more harm. It starts from 0 unless the pair clearly has
    negative disparities, and raises `cvmatch.error` if the views are unrelated or far from rectified.

    Args:
        left, right: As for `StereoMRF.compute`.
    """
    views = as_views(left, right)
    rig = measure_rig(views)
    if rig.fault:
        raise error(rig.reason)
    survey = _survey(views, rig)
    found, margin = survey.found, _MARGIN * survey.factor
    if found.size < _FEW * survey.doubted[:, LEFT].size and not rig.disparities.size:
        raise error("no part of the two views matches; are they a rectified pair?")
    found = found if found.size else rig.disparities
    first = max(int(found.min()) - margin, -MAX_DISPARITY) if np.mean(found < -margin) > _FEW / 2 else 0
    return first, min(max(int(found.max()) + margin, 0), MAX_DISPARITY) - first + 1


def judge_range(views: list[np.ndarray], rig: Rig, first: int, last: int) -> tuple[Rig, np.ndarray | None]:
    """If the scene does not lie from `first` to `last`: the rig with that fault, and the pixels that cannot be placed
    in that range, as height x view x width. Otherwise the same rig, and None."""
    if rig.fault or not rig.disparities.size or _missed(rig.disparities, first, last, _SLACK) <= _FEW:
        return rig, None
    survey = _survey(views, rig, first, last)
    found, slack = survey.found if survey.found.size else rig.disparities, max(survey.factor, _SLACK)
    if (missed := _missed(found, first, last, slack)) <= _FEW:
        return rig, None
    extent = "their disparities run from {:.0f} to {:.0f}".format(*np.quantile(found, [_FEW / 2, 1 - _FEW / 2]))
    if first + last > 0 and np.mean(found > slack) < 2 * _FEW and _missed(-found, first, last, slack) <= missed:
        reason = f"the views seem to be swapped: {extent}; give the left one first"
        return rig._replace(fault="swapped", reason=reason), None
    reason = f"the range {first} to {last} misses {missed:.0%} of what the views show: {extent}"
    outside = survey.doubted | (np.abs(2 * survey.disparities - first - last) > last - first + survey.factor)
    sides = zip(views[LEFT].shape, outside.shape[::2], strict=False)
    y, x = (np.minimum(np.arange(fine) // survey.factor, coarse - 1) for fine, coarse in sides)
    return rig._replace(fault="range", reason=reason), outside[y][..., x]


def _missed(disparities: np.ndarray, first: int, last: int, slack: int) -> float:
    return float(np.mean((disparities < first - slack) | (disparities > last + slack)))


def _survey(views: list[np.ndarray], rig: Rig, first: int = 0, last: int = 0) -> _Survey:
    """On a range that holds this one."""
    factor = min(math.ceil(math.sqrt(math.prod(rig.size) / _COARSE_PIXELS)), *rig.size)
    bulk = np.quantile(rig.disparities, [_FEW / 2, 1 - _FEW / 2]) if rig.disparities.size else np.zeros(2)
    reach = min(max(_REACH * rig.size[0], 1.25 * np.abs(bulk).max()), MAX_DISPARITY)
    low = math.floor(min(-reach if bulk[0] < -_SLACK or not rig.disparities.size else 0, first) / factor)
    levels = math.ceil(max(reach, last) / factor) - low + 1
    small_rig = rig._replace(rows=rig.rows / factor, noise=rig.noise / factor)
    pair = corrected([shrink(view, factor) for view in views], small_rig)
    labels = sweep(build_energy(pair, low, levels, smoothness=_SMOOTHNESS))
    return _Survey((labels.astype(np.int32) + low) * factor, doubtful(labels, low), factor)
