"""What a stereo matcher returns."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvmatch.stereo.rig import Fault, RigCorrection

DISP_SHIFT = 4
DISP_SCALE = 1 << DISP_SHIFT
MAX_DISPARITY = np.iinfo(np.int16).max // DISP_SCALE


@dataclass(frozen=True)
class StereoResult:
    """What `StereoMRF.solve` found. In both views a disparity is x in the left view less x in the right view.

    The maps lie in the pixel grids of the views as they were given. Their values are those of the corrected rig.

    Attributes:
        left, right: H x W disparities x 16, with (minDisparity - 1) x 16 where there is none.
        leftOccluded, rightOccluded: H x W, true where the other view does not show the pixel, or it has no match.
        labels: 2 x H x W whole disparities of the lowest energy found, occluded pixels' too.
        energies: The energy after each iteration; for "fast", after the last. It is empty if the pair was refused.
        lowerBounds: A bound below every energy, after each iteration. It is empty unless the method is "trws".
        seconds: The time from the call to the end of each of those iterations.
        correction: What was measured of the rig, and undone.
        fault: None for a sound pair. With "swapped", "unrectified" or "unrelated" the pair was refused, and no pixel
            has a disparity. With "range", much of the scene lies outside the range, and those parts have none.
        reason: The fault in words, or "" if there is none.
    """

    left: NDArray[np.int16]
    right: NDArray[np.int16]
    leftOccluded: NDArray[np.bool_]
    rightOccluded: NDArray[np.bool_]
    labels: NDArray[np.int16]
    energies: tuple[float, ...]
    lowerBounds: tuple[float, ...]
    seconds: tuple[float, ...]
    correction: RigCorrection
    fault: Fault | None
    reason: str

    @property
    def energy(self) -> float:
        """The lowest of `energies`, or infinity if there are none."""
        return min(self.energies, default=math.inf)

    @property
    def lowerBound(self) -> float | None:
        """The highest of `lowerBounds`, or None if there are none."""
        return max(self.lowerBounds, default=None)
