"""StereoMRF: the energy and its solvers behind cv2.StereoMatcher's interface."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_choice, as_flag, as_float, as_int
from cvmatch.core.errors import error
from cvmatch.core.settings import Setting, Settings
from cvmatch.core.types import Image
from cvmatch.stereo import expansion, messages
from cvmatch.stereo.energy import Energy, Progress, Step, unmatched
from cvmatch.stereo.memory import needing
from cvmatch.stereo.model import MAX_SMOOTHNESS, build_energy
from cvmatch.stereo.subpixel import refine
from cvmatch.stereo.views import as_views

Method = Literal["graphcut", "trws", "bp"]
DISP_SHIFT = 4
DISP_SCALE = 1 << DISP_SHIFT
MAX_DISPARITY = np.iinfo(np.int16).max // DISP_SCALE
_MAX_BLOCK = 51
_BYTES_PER_PIXEL = 80  # of pictures, weights, labels and results


class _Solver(NamedTuple):
    steps: Callable[[Energy, Progress], Iterator[Step]]
    bytes_per_pixel: Callable[[int, bool], int]
    iterations: int  # by default: after these, the energy still falls but the error hardly does


SOLVERS: dict[Method, _Solver] = {
    "graphcut": _Solver(expansion.expand, expansion.bytes_per_pixel, 2),
    "trws": _Solver(messages.reweight, messages.bytes_per_pixel, 40),
    "bp": _Solver(messages.propagate, messages.bytes_per_pixel, 15),
}


@dataclass(frozen=True)
class StereoResult:
    """What `StereoMRF.solve` found. In both views a disparity is x in the left view less x in the right view.

    Attributes:
        left, right: H x W disparities x 16, with (minDisparity - 1) x 16 where there is none.
        leftOccluded, rightOccluded: H x W, true where the other view does not show the pixel.
        labels: 2 x H x W whole disparities of the lowest energy found, occluded pixels' too.
        energies: The energy after each iteration.
        lowerBounds: A bound below every energy, after each iteration. It is empty unless the method is "trws".
        seconds: The time from the call to the end of each iteration.
    """

    left: NDArray[np.int16]
    right: NDArray[np.int16]
    leftOccluded: NDArray[np.bool_]
    rightOccluded: NDArray[np.bool_]
    labels: NDArray[np.int16]
    energies: tuple[float, ...]
    lowerBounds: tuple[float, ...]
    seconds: tuple[float, ...]

    @property
    def energy(self) -> float:
        """The lowest of `energies`."""
        return min(self.energies)

    @property
    def lowerBound(self) -> float | None:
        """The highest of `lowerBounds`, or None if there are none."""
        return max(self.lowerBounds, default=None)


class StereoMRF(Algorithm):
    """Dense disparity for both views of a rectified pair, with occlusions, by minimising one energy.

    It has the interface of cv2.StereoMatcher.

    Args:
        minDisparity: The smallest disparity to search. It may be negative.
        numDisparities: How many to search. `estimateDisparityRange` finds both numbers.
        method: "graphcut" is the most accurate, "trws" also bounds the energy, and "bp" is belief propagation.
        occlusions: With False the views are solved apart, and every pixel gets a disparity.
        blockSize: The odd side of the window over which matching costs are averaged.
        smoothness: Multiplies the automatic weight of the smoothness term; from 0 to 4.
        iterations: The most to run, or None for the method's own number.
        subpixel: Whether to fit fractions of a pixel.
        disp12MaxDiff: A pixel is occluded if it sees a point more than this many levels nearer; -1 marks none.
        speckleWindowSize: Patches of up to this many pixels lose their disparity, as in SGBM.
        speckleRange: The largest step of disparity within one such patch.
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
    ) -> None:
        self._min_disparity = as_int(minDisparity, "minDisparity", -MAX_DISPARITY, MAX_DISPARITY)
        self._levels = as_int(numDisparities, "numDisparities", 1, MAX_DISPARITY + 1 - self._min_disparity)
        self._method = as_choice(method, "method", SOLVERS)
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

    def compute(self, left: Image, right: Image, disparity: NDArray[np.int16] | None = None) -> NDArray[np.int16]:
        """The left view's H x W disparity x 16, with (minDisparity - 1) x 16 where there is none.

        Args:
            left, right: Rectified views of one size and type, grey or BGR, in any units of brightness.
            disparity: As in cv2, this array is filled and returned if it has the result's type and shape.
        """
        found = self.solve(left, right).left
        fits = isinstance(disparity, np.ndarray) and (disparity.shape, disparity.dtype) == (found.shape, found.dtype)
        if disparity is None or not fits or not disparity.flags.writeable:
            return found
        disparity[:] = found
        return disparity

    def solve(self, left: Image, right: Image, progress: Progress | None = None) -> StereoResult:
        """Both views' disparities and occlusions, and the solver's history.

        Args:
            left, right: As for `compute`.
            progress: Is called with the part that is done, from 0 to 1, and may raise to cancel.
        """
        if progress is not None and not callable(progress):
            raise error(f"progress must be a function of the part done, not {type(progress).__name__}")
        start, views = time.perf_counter(), as_views(left, right)
        _, height, width, _ = views.shape
        first, last = self._min_disparity, self._min_disparity + self._levels - 1
        if first >= width or last <= -width:
            raise error(f"the disparity range {first} to {last} is empty for views {width} pixels wide")
        with needing(
            self.getMemoryRequired((width, height)),
            f"{self._method} on {width} x {height} pixels with {self._levels} disparities",
            "shrink the views or narrow the range" + ("" if self._method == "graphcut" else ', or use "graphcut"'),
        ):
            energy = build_energy(views, first, self._levels, self._occlusions, self._block_size, self._smoothness)
            labels, energies, bounds, ends = self._minimise(energy, progress or (lambda done: None))
            maps, occluded = self._maps(energy, labels)
        whole = np.ascontiguousarray(labels.swapaxes(0, 1)) + np.int16(first)
        seconds = tuple(end - start for end in ends)
        return StereoResult(maps[0], maps[1], occluded[0], occluded[1], whole, tuple(energies), tuple(bounds), seconds)

    def getMemoryRequired(self, imageSize: tuple[int, int]) -> int:
        """About how many bytes a solve takes for views of (width, height)."""
        if not isinstance(imageSize, tuple | list) or len(imageSize) != 2:
            raise error(f"imageSize must be (width, height), not {imageSize!r}")
        pixels = as_int(imageSize[0], "width") * as_int(imageSize[1], "height")
        solver = SOLVERS[self._method].bytes_per_pixel(self._levels, self._occlusions)
        return pixels * (_BYTES_PER_PIXEL + self._levels + max(self._levels, solver))  # costs are built in two copies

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
        return self._iterations or SOLVERS[self._method].iterations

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

    def _minimise(self, energy: Energy, progress: Progress) -> tuple[np.ndarray, list[float], list[float], list[float]]:
        """The best labels, and each iteration's energy, bound and end. Message passing does not always improve."""
        solver, iterations = SOLVERS[self._method], self.getIterations()
        energies: list[float] = []
        bounds, ends = [], []
        for step in islice(
            solver.steps(energy, lambda done: progress((len(energies) + done) / iterations)), iterations
        ):
            if not energies or step.value < min(energies):
                labels = step.labels
            energies.append(step.value)
            ends.append(time.perf_counter())
            if step.bound is not None:
                bounds.append(step.bound)
        progress(1.0)
        return labels, energies, bounds, ends

    def _maps(self, energy: Energy, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Disparities and occlusions, as view x height x width."""
        marks = self._occlusions and self._tolerance >= 0
        occluded = unmatched(labels, self._min_disparity, self._tolerance) if marks else np.zeros(labels.shape, bool)
        levels = (
            refine(energy, labels, occluded).clip(0, self._levels - 1) if self._subpixel else labels.astype(np.float32)
        )
        levels[occluded] = -1
        maps = np.rint((levels.swapaxes(0, 1) + self._min_disparity) * DISP_SCALE).astype(np.int16, order="C")
        if self._speckle_size:
            for view in maps:
                cv2.filterSpeckles(
                    view, (self._min_disparity - 1) * DISP_SCALE, self._speckle_size, self._speckle_range * DISP_SCALE
                )
        return maps, np.ascontiguousarray(occluded.swapaxes(0, 1))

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
        }

    def _change(self, **settings: Setting) -> None:
        self._configure(self._settings() | settings)
