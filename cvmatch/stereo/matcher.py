"""StereoMRF: the energy and its solvers behind cv2.StereoMatcher's interface."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import NDArray

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_choice, as_flag, as_float, as_int
from cvmatch.core.errors import error
from cvmatch.core.settings import Setting, Settings
from cvmatch.core.types import Image
from cvmatch.stereo.doubts import doubtful, occluded
from cvmatch.stereo.energy import BOTH, LEFT, RIGHT, Energy, Progress
from cvmatch.stereo.memory import Workspace, needing
from cvmatch.stereo.model import MAX_SMOOTHNESS, build_energy
from cvmatch.stereo.pair import corrected, in_given_grid, unshared_rows
from cvmatch.stereo.result import DISP_SCALE, DISP_SHIFT, MAX_DISPARITY, StereoResult
from cvmatch.stereo.rig import Rig, ideal_rig, measure_rig
from cvmatch.stereo.search_range import judge_range
from cvmatch.stereo.solvers import METHODS, History, Method, bytes_needed, solve
from cvmatch.stereo.subpixel import refine
from cvmatch.stereo.views import as_views

_MAX_BLOCK = 51


class StereoMRF(Algorithm):
    """Dense disparity for both views of a rectified pair, with occlusions, by minimising one energy.

    It has the interface of cv2.StereoMatcher. Each pair is first measured: rows that are a little out of line, unequal
    exposure, vignetting and noise are corrected. A pair that is swapped, far from rectified or unrelated gets no
    disparities, and `solve` says why.

    Args:
        minDisparity: The smallest disparity to search. It may be negative.
        numDisparities: How many to search. `estimateDisparityRange` finds both numbers.
        method: "graphcut" is the most accurate, and "fast" is for video. "trws" also gives a lower bound on the energy,
            and "bp" is belief propagation.
        occlusions: With False the views are solved apart, and every pixel gets a disparity.
        blockSize: The odd side of the window over which matching costs are averaged.
        smoothness: Multiplies the automatic weight of the smoothness term; from 0 to 4.
        iterations: The most to run, or None for the method's own number: 1 for "graphcut" and "fast", 32 for "trws"
            and 12 for "bp". Graph cuts offer each pixel its likely disparities in the first, and all in later ones.
        subpixel: Whether to fit fractions of a pixel.
        disp12MaxDiff: A pixel is occluded if it sees a point more than this many levels nearer; -1 marks none.
        speckleWindowSize: Patches of up to this many pixels lose their disparity, as in SGBM.
        speckleRange: The largest step of disparity within one such patch.
        checkRig: With False the views are trusted: they are neither corrected nor refused.
    """

    DISP_SHIFT, DISP_SCALE = DISP_SHIFT, DISP_SCALE

    def __init__(
        self,
        minDisparity: int = 0,
        numDisparities: int = 16,
        method: Method = "graphcut",
        occlusions: bool = True,
        *,
        blockSize: int = 7,
        smoothness: float = 1.0,
        iterations: int | None = None,
        subpixel: bool = True,
        disp12MaxDiff: int = 1,
        speckleWindowSize: int = 0,
        speckleRange: int = 2,
        checkRig: bool = True,
    ) -> None:
        self._min_disparity = as_int(minDisparity, "minDisparity", -MAX_DISPARITY, MAX_DISPARITY)
        self._levels = as_int(numDisparities, "numDisparities", 1, MAX_DISPARITY + 1 - self._min_disparity)
        self._method = as_choice(method, "method", METHODS)
        self._occlusions = as_flag(occlusions, "occlusions")
        self._block_size = as_int(blockSize, "blockSize", 1, _MAX_BLOCK)
        if self._block_size % 2 == 0:
            raise error(f"blockSize must be odd, not {blockSize}")
        self._smoothness = as_float(smoothness, "smoothness", 0, MAX_SMOOTHNESS)
        self._iterations = None if iterations is None else as_int(iterations, "iterations", 1)
        self._subpixel = as_flag(subpixel, "subpixel")
        self._tolerance = as_int(disp12MaxDiff, "disp12MaxDiff", -1)
        self._speckle_size = as_int(speckleWindowSize, "speckleWindowSize")
        self._speckle_range = as_int(speckleRange, "speckleRange", 0, MAX_DISPARITY)
        self._check_rig = as_flag(checkRig, "checkRig")
        self._spare: list[Workspace] = []  # a call takes one for itself, so threads never share one

    def compute(self, left: Image, right: Image, disparity: NDArray[np.int16] | None = None) -> NDArray[np.int16]:
        """The left view's H x W disparity x 16, with (minDisparity - 1) x 16 where there is none.

        Args:
            left, right: Rectified views of one size and type, grey or BGR, in any units of brightness.
            disparity: As in cv2, this array is filled and returned if it has the result's type and shape.
        """
        found = self._run(left, right, [LEFT], lambda done: None)[0][LEFT]
        fits = isinstance(disparity, np.ndarray) and (disparity.shape, disparity.dtype) == (found.shape, found.dtype)
        if disparity is None or not fits or not disparity.flags.writeable:
            return found
        disparity[:] = found
        return disparity

    def solve(self, left: Image, right: Image, progress: Progress | None = None) -> StereoResult:
        """Both views' disparities and occlusions, what was corrected, and the solver's history.

        Args:
            left, right: As for `compute`.
            progress: Is called with the part that is done, from 0 to 1, and may raise to cancel.
        """
        if progress is not None and not callable(progress):
            raise error(f"progress must be a function of the part done, not {type(progress).__name__}")
        start = time.perf_counter()
        maps, hidden, history, rig = self._run(left, right, BOTH, progress or (lambda done: None))
        labels = history.labels + np.int16(self._min_disparity)
        return StereoResult(
            maps[LEFT],
            in_given_grid(maps[RIGHT], rig),
            hidden[:, LEFT].copy(),
            in_given_grid(hidden[:, RIGHT].astype(np.uint8), rig).view(bool),
            np.stack([labels[:, LEFT], in_given_grid(labels[:, RIGHT], rig)]),
            tuple(history.energies),
            tuple(history.bounds),
            tuple(end - start for end in history.ends),
            rig.correction,
            rig.fault,
            rig.reason,
        )

    def getMemoryRequired(self, imageSize: tuple[int, int]) -> int:
        """About how many bytes a solve takes for views of (width, height)."""
        if not isinstance(imageSize, tuple | list) or len(imageSize) != 2:
            raise error(f"imageSize must be (width, height), not {imageSize!r}")
        width, height = as_int(imageSize[0], "width"), as_int(imageSize[1], "height")
        return bytes_needed(self._method, width, height, self._levels, self._occlusions)

    def getMinDisparity(self) -> int:
        """The smallest disparity that is searched."""
        return self._min_disparity

    def setMinDisparity(self, minDisparity: int) -> None:
        """Set the smallest disparity that is searched."""
        self._change(minDisparity=minDisparity)

    def getNumDisparities(self) -> int:
        """How many disparities are searched."""
        return self._levels

    def setNumDisparities(self, numDisparities: int) -> None:
        """Set how many disparities are searched."""
        self._change(numDisparities=numDisparities)

    def getMethod(self) -> Method:
        """The name of the solver."""
        return self._method

    def setMethod(self, method: Method) -> None:
        """Set the name of the solver."""
        self._change(method=method)

    def getOcclusions(self) -> bool:
        """Whether the views are solved together, with occlusions."""
        return self._occlusions

    def setOcclusions(self, occlusions: bool) -> None:
        """Set whether the views are solved together, with occlusions."""
        self._change(occlusions=occlusions)

    def getBlockSize(self) -> int:
        """The side of the window over which costs are averaged."""
        return self._block_size

    def setBlockSize(self, blockSize: int) -> None:
        """Set the side of the window over which costs are averaged."""
        self._change(blockSize=blockSize)

    def getSmoothness(self) -> float:
        """The factor on the automatic weight of smoothness."""
        return self._smoothness

    def setSmoothness(self, smoothness: float) -> None:
        """Set the factor on the automatic weight of smoothness."""
        self._change(smoothness=smoothness)

    def getIterations(self) -> int:
        """The most iterations that are run."""
        return self._iterations or METHODS[self._method]

    def setIterations(self, iterations: int | None) -> None:
        """Set the most iterations that are run."""
        self._change(iterations=iterations)

    def getSubpixel(self) -> bool:
        """Whether fractions of a pixel are fitted."""
        return self._subpixel

    def setSubpixel(self, subpixel: bool) -> None:
        """Set whether fractions of a pixel are fitted."""
        self._change(subpixel=subpixel)

    def getDisp12MaxDiff(self) -> int:
        """By how many levels the views may disagree at a visible pixel."""
        return self._tolerance

    def setDisp12MaxDiff(self, disp12MaxDiff: int) -> None:
        """Set by how many levels the views may disagree at a visible pixel."""
        self._change(disp12MaxDiff=disp12MaxDiff)

    def getSpeckleWindowSize(self) -> int:
        """The area up to which a patch loses its disparity."""
        return self._speckle_size

    def setSpeckleWindowSize(self, speckleWindowSize: int) -> None:
        """Set the area up to which a patch loses its disparity."""
        self._change(speckleWindowSize=speckleWindowSize)

    def getSpeckleRange(self) -> int:
        """The largest step of disparity within a speckle."""
        return self._speckle_range

    def setSpeckleRange(self, speckleRange: int) -> None:
        """Set the largest step of disparity within a speckle."""
        self._change(speckleRange=speckleRange)

    def getCheckRig(self) -> bool:
        """Whether each pair is measured and corrected."""
        return self._check_rig

    def setCheckRig(self, checkRig: bool) -> None:
        """Set whether each pair is measured and corrected."""
        self._change(checkRig=checkRig)

    def _run(
        self, left: Image, right: Image, wanted: Sequence[int], progress: Progress
    ) -> tuple[list[np.ndarray], np.ndarray, History, Rig]:
        """The maps of the `wanted` views, and the hidden pixels as height x view x width, in the corrected grid."""
        views = as_views(left, right)
        height, width = views[LEFT].shape[:2]
        first, last = self._min_disparity, self._min_disparity + self._levels - 1
        if first >= width or last <= -width:
            raise error(f"the disparity range {first} to {last} is empty for views {width} pixels wide")
        with (
            self._workspace() as workspace,
            needing(
                self.getMemoryRequired((width, height)) - (workspace.size if workspace else 0),
                f"{self._method} on {width} x {height} pixels with {self._levels} disparities",
                "shrink the views or narrow the range" + ("" if self._method == "fast" else ', or use "fast"'),
            ),
        ):
            rig, outside = judge_range(views, measure_rig(views) if self._check_rig else ideal_rig(views), first, last)
            if rig.fault not in (None, "range"):
                progress(1.0)
                maps = [np.full((height, width), (first - 1) * DISP_SCALE, np.int16) for _ in wanted]
                nothing = History(np.zeros((height, 2, width), np.int16), [], [], [])
                return maps, np.ones((height, 2, width), bool), nothing, rig
            settings = self._occlusions, self._block_size, self._smoothness
            energy = build_energy(corrected(views, rig), first, self._levels, *settings, workspace)
            labels, history = solve(energy, self._method, self.getIterations(), wanted, progress, workspace)
            hidden = self._hidden(labels, wanted)
            if outside is not None:
                hidden |= outside
            for rows in unshared_rows(rig):
                hidden[rows] = True
            return [self._map(energy, labels, hidden, view) for view in wanted], hidden, history, rig

    @contextmanager
    def _workspace(self) -> Iterator[Workspace | None]:
        """Only "fast" is quick enough to gain by keeping its memory."""
        if self._method != "fast":
            yield None
            return
        try:
            workspace = self._spare.pop()
        except IndexError:
            workspace = Workspace()
        yield workspace
        self._spare.append(workspace)

    def _hidden(self, labels: np.ndarray, wanted: Sequence[int]) -> np.ndarray:
        if not self._occlusions or self._tolerance < 0:
            return np.zeros(labels.shape, bool)
        if self._method == "fast":
            return doubtful(labels, self._min_disparity, self._tolerance, wanted)
        return occluded(labels, self._min_disparity, self._tolerance)

    def _map(self, energy: Energy, labels: np.ndarray, hidden: np.ndarray, view: int) -> np.ndarray:
        levels = refine(energy, labels, hidden, view).clip(0, self._levels - 1) if self._subpixel else labels[:, view]
        none = (self._min_disparity - 1) * DISP_SCALE
        found = cv2.addWeighted(levels, DISP_SCALE, levels, 0, none + DISP_SCALE, dtype=cv2.CV_16S)
        np.copyto(found, none, where=hidden[:, view])
        if self._speckle_size:
            cv2.filterSpeckles(found, none, self._speckle_size, self._speckle_range * DISP_SCALE)
        return found

    def _settings(self) -> Settings:
        return {
            "minDisparity": self._min_disparity,
            "numDisparities": self._levels,
            "method": self._method,
            "occlusions": self._occlusions,
            "blockSize": self._block_size,
            "smoothness": self._smoothness,
            "iterations": self._iterations,
            "subpixel": self._subpixel,
            "disp12MaxDiff": self._tolerance,
            "speckleWindowSize": self._speckle_size,
            "speckleRange": self._speckle_range,
            "checkRig": self._check_rig,
        }

    def _change(self, **settings: Setting) -> None:
        self._configure(self._settings() | settings)
