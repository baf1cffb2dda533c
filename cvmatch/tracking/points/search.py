"""The search for all tracks in one new frame, from the cheapest way to the dearest."""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import Pyramid
from cvmatch.tracking.points.following import NEAR, follow, retry
from cvmatch.tracking.points.judging import judge, survey
from cvmatch.tracking.points.recall import Recall
from cvmatch.tracking.points.spacing import Spacing
from cvmatch.tracking.points.table import FREE, MISSING, Frames
from cvmatch.tracking.points.upkeep import expect

RECALL_PERIOD = 6  # the most frames between two searches by descriptor
_GRAIN = 20  # tracks
_SCOUT_SPACING = 16
_CALM = 0.7  # the share of the scouts that must be near their guesses
_JOLT = 0.4  # of the live tracks: if more are missing, the camera did not move on as it had
_ROUNDS, _WORTH_A_ROUND = 4, 0.15  # tracks that are found help their neighbours, while this share of the missing is
_FEWEST_RIVALS = 48  # corners that a descriptor is compared with, for the ratio test to mean something
_FEWEST_RECALLED = 3  # for the others to be looked for beside them
_REACH = 0.04  # of the frame's diagonal: how far a lost track can stray from its neighbours in a frame
_SMALLEST_PLANE = 8


class Search:
    """Leaves each track's `state` and, if it is found, its `next` warp."""

    def __init__(self, last: Pyramid, frame: Pyramid, tracks: np.ndarray, patches: np.ndarray) -> None:
        self.last, self.frame, self.tracks, self.patches = last, frame, tracks, patches
        self.frames = Frames.of(last.patch_space, frame.patch_space)
        rows = np.flatnonzero(tracks["id"] != FREE)
        # From the top of the frame down, so that one track's pixels are still in the cache for the next.
        self.rows = rows[np.argsort(tracks["warp"][:, 1, 2].take(rows), kind="stable")]
        self.live = self.rows[tracks["missed"][self.rows] == 0]
        self.steady = False
        expect(tracks)

    def by_motion(self, predicted: np.ndarray, positions: np.ndarray) -> None:
        """The rows that are `predicted` are first looked for at those `positions`."""
        guesses, frames = self.tracks["guess"], self.frames
        if len(predicted):
            usual, guesses[predicted, :, 2] = guesses[predicted], positions
            self._follow(predicted, frames.octave + 1)
            self._follow(self._missing(self.live), frames.top)
            failed = self.tracks["state"][predicted] == MISSING
            guesses[predicted[failed]] = usual[failed]
            self._follow(predicted[failed], frames.top)
        else:
            self._follow_scouts()
        missing = self._missing(self.live)
        if len(missing) > _JOLT * len(self.live) and (shift := self._overall_shift()) is not None:
            usual, guesses[missing, :, 2] = guesses[missing], self.tracks["warp"][missing, :, 2] + shift
            self._follow(missing, frames.top)
            guesses[missing] = usual
        field, found = survey(self.tracks)
        surprises = field.motions[:, :, 2] - self.tracks["warp"][found, :, 2] - self.tracks["velocity"][found]
        self.steady = bool(np.count_nonzero(np.hypot(*surprises.T) < frames.step) > _CALM * len(found))
        self._by_neighbours()

    def confine(self, mask: np.ndarray | None) -> None:
        """Lose the tracks that were found outside it."""
        if mask is not None:
            field, found = survey(self.tracks)
            x, y = np.rint(field.motions[:, :, 2]).astype(np.intp).T
            masked = found[~mask[y, x]]
            self.tracks["state"][masked], self.tracks["guess"][masked] = MISSING, self.tracks["next"][masked]

    def count_found(self) -> int:
        return len(self.rows) - len(self._missing(self.rows))

    def count_returned(self) -> int:
        return self.count_found() - (len(self.live) - len(self._missing(self.live)))

    def by_descriptors(self, recall: Recall, spacing: Spacing, corners: np.ndarray) -> None:
        """Among the strongest `corners` that no older track is on."""
        tracks, (missing, held) = self.tracks, self._worth_recalling()
        recall.remember(tracks, missing, self.last, self.frames.step)
        missing = missing[np.isfinite(tracks["bearing"][missing])]
        if not len(missing) or not len(corners):
            return
        # A young track may have begun on the very corner that a lost one is back at.
        settled = (tracks["state"][self.rows] != MISSING) & (tracks["age"][self.rows] >= RECALL_PERIOD)
        found = tracks["next"][self.rows[settled], :, 2]
        wanted = max(len(missing) if held else 2 * len(missing), _FEWEST_RIVALS)
        points = corners[spacing.strongest(np.ascontiguousarray(found), corners, wanted), :2]
        reach = (tracks["missed"][missing] + 1) * (_REACH * math.hypot(*self.frame.shape) if held else np.inf)
        usual = tracks["guess"].copy()
        suggested = recall.suggest(tracks, missing, self.frame, self.frames.step, points, reach)
        self._follow(suggested, self.frames.octave)
        failed = self._missing(suggested)
        tracks["guess"][failed] = usual[failed]
        if len(suggested) - len(failed) >= _FEWEST_RECALLED:
            self.steady = False  # what came back may have moved while it was hidden, and its neighbours with it
            self._by_neighbours()

    def _worth_recalling(self) -> tuple[np.ndarray, bool]:
        """The missing tracks that may be in view, and whether enough are held for their guesses to say so."""
        missing = self._missing(self.rows)
        if len(self.rows) - len(missing) <= _JOLT * max(len(self.live), len(missing)):
            return missing, False
        (height, width), (x, y) = self.frame.shape, self.tracks["guess"][missing, :, 2].T
        return missing[(x >= 0) & (y >= 0) & (x < width) & (y < height)], True

    def _missing(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.tracks["state"][rows] == MISSING]

    def _follow(self, rows: np.ndarray, top: int) -> None:
        self._attempt(partial(follow, self.frames, self.tracks, self.patches, top), rows)

    def _follow_scouts(self) -> None:
        """If a few tracks, searched in full, are where they were expected, the rest can skip the coarse octaves."""
        frames, tracks, scouts = self.frames, self.tracks, self.live[::_SCOUT_SPACING]
        follow(frames, tracks, self.patches, frames.top, scouts)
        errors = np.abs(tracks["next"][scouts, :, 2] - tracks["guess"][scouts, :, 2]).max(axis=1)
        expected = (tracks["state"][scouts] != MISSING) & (errors < NEAR * frames.step)
        calm, others = np.count_nonzero(expected) > _CALM * len(scouts), np.delete(self.live, np.s_[::_SCOUT_SPACING])
        self._follow(others, frames.octave + 1 if calm else frames.top)
        if calm and len(missing := self._missing(others)) > (1 - _CALM) / 2 * len(others):
            self._follow(missing, frames.top)

    def _by_neighbours(self) -> None:
        for _ in range(_ROUNDS):
            missing = self._missing(self.rows)
            if not 0 < len(missing) < len(self.rows):
                break
            self._attempt(
                partial(retry, self.frames, self.tracks, self.patches, survey(self.tracks)[0], self.steady), missing
            )
            if len(missing) - len(self._missing(missing)) <= _WORTH_A_ROUND * min(
                len(missing), len(self.rows) - len(missing)
            ):
                break

    def _attempt(self, find: Callable[[np.ndarray], None], rows: np.ndarray) -> None:
        parallel_ranges(lambda a, b: find(rows[a:b]), len(rows), _GRAIN)
        judge(self.tracks, *survey(self.tracks))

    def _overall_shift(self) -> np.ndarray | None:
        """By phase correlation of the coarsest planes that are searched."""
        frames = self.frames
        plane = min(1 + frames.top * PLANES, len(frames.planes) - PLANES)
        start, width, height, stride, octave = frames.planes[plane].tolist()
        if min(width, height) < _SMALLEST_PLANE:
            return None
        before, after = (
            pixels[start : start + height * stride].reshape(height, stride)[:, :width].astype(np.float32)
            for pixels in (frames.before, frames.after)
        )
        window = np.sqrt(cv2.createHanningWindow((width, height), cv2.CV_32F))
        return np.multiply(cv2.phaseCorrelate(before, after, window)[0], 1 << octave)
