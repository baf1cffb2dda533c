"""What `cvmatch track` does with each frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from cvmatch.cli.playback import Follower
from cvmatch.cli.window import KEYS, Window
from cvmatch.core.errors import error
from cvmatch.geometry.camera import Camera
from cvmatch.io.drawing import GREEN, RED, WHITE, draw_label, to_canvas
from cvmatch.io.video import Shot
from cvmatch.tracking.planar.tracker import PlanarTracker

COLUMNS = "frame", "seconds", "target", "ok", "score", "x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"
POSE_COLUMNS = "rx", "ry", "rz", "tx", "ty", "tz"


class Session(Follower):
    """Follows the targets of `trackers`, those in `regions` of the first frame, and those that the user selects.

    Those with `names` are a catalogue: each is announced when it comes into view, and has rows only while it is there.
    """

    keys = KEYS

    def __init__(
        self,
        trackers: list[PlanarTracker],
        regions: Sequence[np.ndarray] = (),
        calibration: Camera | None = None,
        size: tuple[float, float] | None = None,
        names: Mapping[PlanarTracker, str] | None = None,
    ) -> None:
        super().__init__()
        self.trackers, self.regions, self.calibration, self.size = trackers, regions, calibration, size
        self.needs_a_good_start = bool(regions)
        self.names, self.seen = names or {}, list[PlanarTracker]()
        self.found = 0  # frames that showed a target

    def start(self, image: np.ndarray) -> None:
        self._camera(image)  # refuses a calibration that does not suit the frames
        for region in self.regions:
            self.select(image, region)

    def track(self, image: np.ndarray) -> None:
        results, before = PlanarTracker.updateAll(self.trackers, image), self.seen
        self.seen = [tracker for tracker, (ok, _) in zip(self.trackers, results, strict=True) if ok]
        self.found += bool(self.seen)
        for tracker in self.seen:
            if tracker in self.names and tracker not in before:
                tqdm.write(f"Frame {self.frames}: target {self.trackers.index(tracker)} is {self.names[tracker]}")

    def select(self, image: np.ndarray, roi: ArrayLike) -> None:
        tracker = PlanarTracker()
        tracker.init(image, roi)
        self.trackers.append(tracker)

    def react(self, window: Window, key: str, image: np.ndarray) -> None:
        if key == "r":
            self.trackers.clear()
        if box := window.selection():
            try:
                self.select(image, box)
            except error as cause:
                window.tell(str(cause).replace("roi", "the box"))

    def is_waiting(self) -> bool:
        return not self.trackers

    def summary(self) -> str:
        return f"Found the target in {self.found} of {self.frames} frames"

    def annotated(self, image: np.ndarray) -> np.ndarray:
        image = to_canvas(image)
        seen = [tracker for tracker in self.trackers if tracker.getQuad() is not None]
        for tracker in seen:
            tracker.draw(image, self._camera(image), self.size)
        if named := [Path(self.names[tracker]).name for tracker in seen if tracker in self.names]:
            draw_label(image, ", ".join(named), GREEN, bottom=True)
        state, colour = ("tracking", GREEN) if seen else ("lost", RED) if self.trackers else ("no target", WHITE)
        if len(self.trackers) > 1:
            state += f" {len(seen)} of {len(self.trackers)}" * bool(seen)
        draw_label(image, state + self.rates(), colour)
        return image

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS + POSE_COLUMNS if self.calibration else COLUMNS

    def rows(self, shot: Shot) -> list[Sequence[float]]:
        """One for each target. A lost one has no corners and no pose."""
        rows: list[Sequence[float]] = []
        for number, tracker in enumerate(self.trackers):
            quad, camera = tracker.getQuad(), self._camera(shot.image)
            if quad is None and tracker in self.names:
                continue
            row = [shot.number, round(shot.seconds, 4), number, quad is not None, round(tracker.getTrackingScore(), 3)]
            if quad is not None:
                row += quad.round(3).ravel().tolist()
            if camera and (pose := tracker.getPose(camera, size=self.size)):
                row += np.ravel(pose).round(6).tolist()
            rows.append(row)
        return rows

    def _camera(self, image: np.ndarray) -> Camera | None:
        return self.calibration and self.calibration.resized(*image.shape[1::-1])
