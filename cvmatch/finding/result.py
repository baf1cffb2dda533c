"""What `findTarget` answers."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class TargetResult:
    """Whether a scene shows a target, and where. It is true in an `if` when the target was found.

    Attributes:
        found: whether the target is there.
        homography: 3 x 3, from the target's pixels to the scene's; None if it was not found.
        outline: the target's corners in the scene, 4 x 2, clockwise from its top left; None if it was not found. Where
            the target's image reaches towards the horizon of the matched plane, the outline is of the part before it.
        targetPoints: the matched points of the target, N x 2.
        scenePoints: those of the scene, N x 2.
        inliers: N booleans, true for the matches that agree with `homography`. Only a named method reports any others.
        reason: why the target was not found, in words; empty if it was.
        score: the share of the target's detail within the scene that looks as it should, from 0 to 1.
        localHomographies: each match's own homography, N x 3 x 3, if the one-way matcher made the matches.
        keypointCounts: of the target and of the scene, in the last search that used keypoints.
        seconds: the time spent on learning the target, and on the rest.
    """

    found: bool
    homography: NDArray[np.float64] | None = None
    outline: NDArray[np.float64] | None = None
    targetPoints: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    scenePoints: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    inliers: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool), repr=False)
    reason: str = ""
    score: float = 0.0
    localHomographies: NDArray[np.float64] | None = field(default=None, repr=False)
    keypointCounts: tuple[int, int] = (0, 0)
    seconds: tuple[float, float] = (0.0, 0.0)

    def __bool__(self) -> bool:
        return self.found

    def __str__(self) -> str:
        if not self.found:
            return f"target not found: {self.reason}"
        matches = f"{len(self.inliers)} matches" + ("" if self.inliers.all() else f", of which {self.inliers.sum()}")
        return f"target found: {matches} agree on one homography"
