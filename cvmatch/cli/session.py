"""One run over a source: track, draw, show and record."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cvmatch.cli.window import Window
from cvmatch.core.errors import error
from cvmatch.geometry.camera import Camera
from cvmatch.io.drawing import GREEN, RED, WHITE, draw_label
from cvmatch.io.video import Shot
from cvmatch.tracking.planar.overlay import draw_target
from cvmatch.tracking.planar.tracker import PlanarTracker

COLUMNS = "frame", "seconds", "target", "ok", "score", "x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"
POSE_COLUMNS = "rx", "ry", "rz", "tx", "ty", "tz"
_RECENT = 15  # frames that the shown rates are taken over


@dataclass
class Session:
    trackers: list[PlanarTracker]
    calibration: Camera | None = None
    size: tuple[float, float] | None = None
    frames: int = 0
    found: int = 0  # frames that showed a target
    busy: float = 0.0  # seconds spent tracking
    _recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_RECENT))  # (when, busy)

    def track(self, image: np.ndarray) -> None:
        start = time.perf_counter()
        results = PlanarTracker.updateAll(self.trackers, image)
        self.frames, self.busy = self.frames + 1, self.busy + time.perf_counter() - start
        self.found += any(ok for ok, _ in results)
        self._recent.append((start, self.busy))

    def select(self, image: np.ndarray, roi: object) -> None:
        tracker = PlanarTracker()
        tracker.init(image, roi)
        self.trackers.append(tracker)

    def interact(self, window: Window, image: np.ndarray, wait: bool, stopped: Callable[[], bool]) -> None:
        """Show a frame until the user lets it go. With `wait`, it also stays for as long as there is no target."""
        while True:
            if window.show(self.annotated(image)) == "r":
                self.trackers.clear()
            if box := window.selection():
                try:
                    self.select(image, box)
                except error as cause:
                    window.tell(str(cause).replace("roi", "the box"))
            if window.closed or stopped() or not (window.holding or (wait and not self.trackers)):
                return

    def annotated(self, image: np.ndarray) -> np.ndarray:
        image = image.copy()
        for tracker in self.trackers:
            draw_target(image, tracker, self._camera(image), self.size)
        seen = sum(tracker.getQuad() is not None for tracker in self.trackers)
        state, colour = ("tracking", GREEN) if seen else ("lost", RED) if self.trackers else ("no target", WHITE)
        if len(self.trackers) > 1:
            state += f" {seen} of {len(self.trackers)}" * bool(seen)
        if (steps := len(self._recent) - 1) > 0:
            seconds, busy = np.subtract(self._recent[-1], self._recent[0]) / steps
            state += f"   {1 / seconds:.0f} fps   tracker {1e3 * busy:.1f} ms"
        draw_label(image, state, colour)
        return image

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS + POSE_COLUMNS if self.calibration else COLUMNS

    def rows(self, shot: Shot) -> list[Sequence[float]]:
        """One for each target. A lost one has no corners and no pose."""
        rows: list[Sequence[float]] = []
        for number, tracker in enumerate(self.trackers):
            quad, camera = tracker.getQuad(), self._camera(shot.image)
            row = [shot.number, round(shot.seconds, 4), number, quad is not None, round(tracker.getTrackingScore(), 3)]
            if quad is not None:
                row += quad.round(3).ravel().tolist()
            if camera and (pose := tracker.getPose(camera, size=self.size)):
                row += np.ravel(pose).round(6).tolist()
            rows.append(row)
        return rows

    def _camera(self, image: np.ndarray) -> Camera | None:
        return self.calibration and self.calibration.resized(*image.shape[1::-1])
