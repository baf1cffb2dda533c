"""Guessing from descriptors where lost tracks are. Alignment and their neighbours then decide."""

import numpy as np

from cvmatch.descriptors.cnn import CNN
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.patches.keypoints import ANGLE, point_table
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sizes import to_frames
from cvmatch.tracking.points.corners import CORNER_SIZE

_RATIO = 0.8
_TURNED = np.radians(20)  # a smaller change of angle is more likely noise than a turn


class Recall:
    """The descriptors of the lost tracks, each in its track's row.

    They are made only when they are needed, so a recent frame is kept for the tracks that are lost meanwhile.
    """

    def __init__(self, rows: int) -> None:
        self.features, self.matcher = CNN(), BFMatcher()
        self.descriptors = np.zeros((rows, self.features.descriptorSize()), np.float32)
        self.keyframe: Pyramid | None = None

    def keep(self, tracks: np.ndarray, frame: Pyramid) -> None:
        """Make the frame that the tracks are now in the keyframe."""
        self.keyframe, tracks["keyed"] = frame, tracks["warp"]
        tracks["keyed"][tracks["missed"] > 0] = np.nan

    def remember(self, tracks: np.ndarray, rows: np.ndarray, last: Pyramid, step: float) -> None:
        """Describe those of these missing tracks that have no descriptor yet, if either frame showed them."""
        rows = rows[np.isnan(tracks["bearing"][rows])]
        recent, keyed = tracks["missed"][rows] == 0, np.isfinite(tracks["keyed"][rows, 0, 0])
        for frame, field, some in (last, "warp", rows[recent]), (self.keyframe, "keyed", rows[keyed & ~recent]):
            if frame is not None and len(some):
                warps = tracks[field][some]
                self.descriptors[some], angles = self._describe(frame, warps[:, :, 2], step)
                tracks["bearing"][some] = angles - _angles_of(warps)

    def suggest(
        self, tracks: np.ndarray, rows: np.ndarray, frame: Pyramid, step: float, points: np.ndarray, reach: np.ndarray
    ) -> np.ndarray:
        """Move the guesses of those tracks that match one of the `points` within their `reach`. Returns their rows."""
        descriptors, angles = self._describe(frame, points, step)
        lost, found = self.matcher.matchArrays(self.descriptors[rows], descriptors, _RATIO)[0].T
        near = np.hypot(*(points[found] - tracks["guess"][rows[lost], :, 2]).T) < reach[lost]
        rows, found = rows[lost[near]], found[near]
        warps = tracks["warp"][rows]
        turns = (angles[found] - tracks["bearing"][rows] - _angles_of(warps) + np.pi) % (2 * np.pi) - np.pi
        turns[np.abs(turns) < _TURNED] = 0
        cos, sin = np.cos(turns)[:, None], np.sin(turns)[:, None]
        warps = np.stack([cos * warps[:, 0] - sin * warps[:, 1], sin * warps[:, 0] + cos * warps[:, 1]], axis=1)
        warps[:, :, 2] = points[found]
        tracks["guess"][rows] = warps
        return rows

    def _describe(self, frame: Pyramid, points: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        table = point_table(points, CORNER_SIZE * step)
        return self.features.computeFrames(frame, to_frames(table, frame, 1.0)), np.radians(table[:, ANGLE])


def _angles_of(warps: np.ndarray) -> np.ndarray:
    return np.arctan2(warps[:, 1, 0] - warps[:, 0, 1], warps[:, 0, 0] + warps[:, 1, 1])
