"""The arguments, getters and setters of cv2.ORB and cv2.SIFT, and what they mean to the built-in detector."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, TypedDict, TypeVar

import cv2
import numpy as np

from cvmatch.core.checks import as_flag, as_float, as_int
from cvmatch.core.errors import error
from cvmatch.core.locks import lock_of
from cvmatch.geometry.scale_space import patch_grid
from cvmatch.patches.keypoints import LEVEL, SIZE, X, Y, round_frames
from cvmatch.patches.peaks import MIN_CONTRAST
from cvmatch.patches.pyramid import ScaleSpace
from cvmatch.patches.sampler import sample_patches

Own = TypeVar("Own")


class OpenCVOptions(TypedDict, total=False):
    """The keywords of cv2.ORB.create and cv2.SIFT.create. docs/guides/switching.md says what each does here."""

    scaleFactor: float
    nlevels: int
    edgeThreshold: float
    firstLevel: int
    WTA_K: int
    scoreType: int
    patchSize: int
    fastThreshold: int
    nOctaveLayers: int
    contrastThreshold: float
    sigma: float
    descriptorType: int
    enable_precise_upscale: bool


_ORB = "scaleFactor", "nlevels", "edgeThreshold", "firstLevel", "WTA_K", "scoreType", "patchSize", "fastThreshold"
_SIFT = "nOctaveLayers", "contrastThreshold", "edgeThreshold", "sigma", "descriptorType", "enable_precise_upscale"
_MAX_LEVELS = 64
_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "scaleFactor": partial(as_float, high=16),
    "nlevels": partial(as_int, low=1, high=_MAX_LEVELS),
    "edgeThreshold": partial(as_float, high=1e6),
    "firstLevel": partial(as_int, high=_MAX_LEVELS),
    "WTA_K": partial(as_int, low=2, high=4),
    "scoreType": partial(as_int, high=1),
    "patchSize": partial(as_int, low=2, high=1000),
    "fastThreshold": partial(as_int, high=255),
    "nOctaveLayers": partial(as_int, low=1, high=_MAX_LEVELS),
    "contrastThreshold": partial(as_float, high=1000),
    "sigma": partial(as_float, high=1000),
    "descriptorType": partial(as_int, high=cv2.CV_32F),
    "enable_precise_upscale": as_flag,
}
# A blob's contrast in grey levels, for one unit of each threshold.
_CONTRAST_OF_FAST, _CONTRAST_OF_SIFT = 0.5, 750.0
_LEVEL_ZERO_SIZE = 2.8  # what stands for ORB's full-size level; the few smaller keypoints join it
_CURVATURE_SIDE, _CURVATURE_WINDOW = 4, 2.0


def own_argument(positional: Sequence[Any], keyword: Own, default: object) -> tuple[Own, Sequence[float]]:
    """A class's own second argument, by position or by keyword; and the numbers that ORB and SIFT take there."""
    if not positional or isinstance(positional[0], Real):
        return keyword, positional
    if len(positional) > 1 or keyword != default:
        raise TypeError(f"after {positional[0]!r}, only other arguments can follow, and only by keyword")
    return positional[0], ()


class Tuning:
    """OpenCV's arguments as they were given, checked. It never changes.

    Both detectors have an edgeThreshold. It is ORB's or SIFT's as the other arguments are, and failing those it is
    ORB's for a `binary` descriptor.
    """

    def __init__(self, positional: Sequence[Any], keywords: Mapping[str, Any], binary: bool) -> None:
        named = _named(positional, binary)
        for key in keywords:
            if key not in _CHECKS or key in named:
                raise TypeError(f"got {'multiple values for' if key in named else 'an unexpected keyword'} {key!r}")
        given = {key: _CHECKS[key](value, key) for key, value in {**named, **keywords}.items() if value is not None}
        factor = given.get("scaleFactor", 2)
        if factor < 1 or (factor == 1 and given.get("nlevels") != 1):
            raise error(
                f"scaleFactor is the ratio between pyramid levels, as for ORB, and must be above 1, not {factor:g}; "
                "to multiply keypoint sizes, give sizeFactor"
            )
        orb, sift = (bool(given.keys() & set(keys) - {"edgeThreshold"}) for keys in (_ORB, _SIFT))
        self.given, self.binary, self.edge_is_border = given, binary, binary if orb == sift else orb
        self.levelled = bool(given.keys() & {"scaleFactor", "nlevels", "firstLevel"})
        self.values: dict[str, Any] = {
            "scaleFactor": 1.2 if self.levelled else 2.0,
            "nlevels": 8 if self.levelled else 16,
            "edgeThreshold": 0,
            "firstLevel": 0,
            "WTA_K": 2,
            "scoreType": cv2.ORB_HARRIS_SCORE,
            "patchSize": 31,
            "fastThreshold": 0,
            "nOctaveLayers": 3,
            "contrastThreshold": 0.0,
            "sigma": 1.6,
        } | given
        if self.values["firstLevel"] >= self.values["nlevels"]:
            raise error(f"firstLevel must be below nlevels, {self.values['nlevels']}, not {self.values['firstLevel']}")

    @property
    def contrast(self) -> float:
        """The least that a blob must differ from its surroundings, in grey levels."""
        sift = _CONTRAST_OF_SIFT * self.values["contrastThreshold"] / self.values["nOctaveLayers"]
        return max(MIN_CONTRAST, _CONTRAST_OF_FAST * self.values["fastThreshold"], sift)

    def allowed(self, table: np.ndarray, scale_space: ScaleSpace) -> np.ndarray:
        """The built-in detector's keypoints that the arguments allow, with ORB's levels if it has named any."""
        if not self.given:
            return table
        values, (height, width) = self.values, scale_space.shape
        ratio, edge = values["scaleFactor"], values["edgeThreshold"]
        kept = table[:, SIZE] >= values["sigma"]
        if self.levelled:
            levels = np.log(table[:, SIZE] / _LEVEL_ZERO_SIZE) / math.log(ratio if ratio > 1 else 1.2)
            table[:, LEVEL] = np.maximum(np.rint(levels) + values["firstLevel"], 0)
            kept &= table[:, LEVEL] < values["nlevels"]
        if self.edge_is_border:
            x, y = table[:, X], table[:, Y]
            kept &= (x >= edge) & (y >= edge) & (x <= width - 1 - edge) & (y <= height - 1 - edge)
        elif edge:
            kept[kept] = _elongations(table[kept], scale_space) <= edge
        return table[kept]


def _named(positional: Sequence[Any], binary: bool) -> dict[str, Any]:
    """ORB's begin with a fraction and a whole number, and SIFT's with a whole number and a fraction."""
    whole = [isinstance(value, Integral) for value in positional[:2]]
    names: Sequence[str] = _ORB if (whole[-1] if len(whole) == 2 else binary or not all(whole)) else _SIFT
    if len(positional) > len(names):
        raise TypeError(f"got {len(positional) + 1} positional arguments; OpenCV's are nfeatures, {', '.join(names)}")
    if names is _SIFT and len(positional) == 5 and isinstance(positional[4], bool):
        names = (*_SIFT[:4], _SIFT[5])  # its other overload
    return dict(zip(names, positional, strict=False))


def _elongations(table: np.ndarray, scale_space: ScaleSpace) -> np.ndarray:
    """The ratio of each keypoint's principal curvatures, from the quadratic that fits the pixels around it."""
    frames = round_frames(table, table[:, SIZE] / 2, 0.0)
    patches = sample_patches(scale_space, frames, _CURVATURE_SIDE, _CURVATURE_WINDOW)
    u, v = patch_grid(_CURVATURE_SIDE, _CURVATURE_WINDOW)
    fit = np.linalg.pinv(np.column_stack([u * u / 2, v * v / 2, u * v, u, v, np.ones_like(u)]))[:3]
    xx, yy, xy = np.einsum("tp,np->tn", fit, patches.reshape(-1, len(u)))
    mean, spread = np.abs(xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return (mean + spread) / np.maximum(np.abs(mean - spread), 1e-9)


class Tuned:
    """ORB's and SIFT's getters and setters. Each setter does what its keyword does in `create`."""

    _tuning: Tuning

    def _tune(self, **changes: Any) -> None:
        with lock_of(self):
            self._tuning = Tuning((), self._tuning.given | changes, self._tuning.binary)

    def getScaleFactor(self) -> float:
        """How many times larger keypoints are from one `octave` to the next."""
        return self._tuning.values["scaleFactor"]

    def setScaleFactor(self, scaleFactor: float) -> None:
        self._tune(scaleFactor=scaleFactor)

    def getNLevels(self) -> int:
        """Every keypoint's `octave` is below this."""
        return self._tuning.values["nlevels"]

    def setNLevels(self, nlevels: int) -> None:
        self._tune(nlevels=nlevels)

    def getEdgeThreshold(self) -> float:
        """ORB's border in pixels, or SIFT's greatest ratio of curvatures; 0 for neither."""
        edge = self._tuning.values["edgeThreshold"]
        return round(edge) if self._tuning.edge_is_border else edge

    def setEdgeThreshold(self, edgeThreshold: float) -> None:
        self._tune(edgeThreshold=edgeThreshold)

    def getFirstLevel(self) -> int:
        """The `octave` of keypoints at the image's own resolution."""
        return self._tuning.values["firstLevel"]

    def setFirstLevel(self, firstLevel: int) -> None:
        self._tune(firstLevel=firstLevel)

    def getWTA_K(self) -> int:
        """It has no effect."""
        return self._tuning.values["WTA_K"]

    def setWTA_K(self, wta_k: int) -> None:
        self._tune(WTA_K=wta_k)

    def getScoreType(self) -> int:
        """It has no effect."""
        return self._tuning.values["scoreType"]

    def setScoreType(self, scoreType: int) -> None:
        self._tune(scoreType=scoreType)

    def getPatchSize(self) -> int:
        """It has no effect: a patch follows its keypoint's size."""
        return self._tuning.values["patchSize"]

    def setPatchSize(self, patchSize: int) -> None:
        self._tune(patchSize=patchSize)

    def getFastThreshold(self) -> int:
        """The least contrast, on ORB's scale; 0 keeps all that stands out from the noise."""
        return self._tuning.values["fastThreshold"]

    def setFastThreshold(self, fastThreshold: int) -> None:
        self._tune(fastThreshold=fastThreshold)

    def getNOctaveLayers(self) -> int:
        """What divides the contrast threshold, as in SIFT."""
        return self._tuning.values["nOctaveLayers"]

    def setNOctaveLayers(self, nOctaveLayers: int) -> None:
        self._tune(nOctaveLayers=nOctaveLayers)

    def getContrastThreshold(self) -> float:
        """The least contrast, on SIFT's scale; 0 keeps all that stands out from the noise."""
        return self._tuning.values["contrastThreshold"]

    def setContrastThreshold(self, contrastThreshold: float) -> None:
        self._tune(contrastThreshold=contrastThreshold)

    def getSigma(self) -> float:
        """The least keypoint size, as it is in SIFT."""
        return self._tuning.values["sigma"]

    def setSigma(self, sigma: float) -> None:
        self._tune(sigma=sigma)
