"""`cvmatch points`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from cvmatch.cli.options import FILE
from cvmatch.cli.playback import Follower, Playback, playback_options
from cvmatch.cli.window import Window
from cvmatch.core.images import as_mask
from cvmatch.io.drawing import AMBER, GREEN, RED, draw_label, to_canvas
from cvmatch.io.images import read_image
from cvmatch.io.video import Shot
from cvmatch.tracking.points.tracker import MAX_POINTS, PointTracker
from cvmatch.warming import warmup

_SUBPIXEL_BITS = 4
_COLOURS = (0, RED), (3, AMBER), (10, GREEN)  # from these ages on


class Trails(Follower):
    """Follows points, and remembers where each live one has lately been."""

    keys = "r: start afresh   space: pause   q: quit"
    columns = "frame", "seconds", "id", "x", "y", "age", "sigma"

    def __init__(self, tracker: PointTracker, length: int, mask: np.ndarray | None) -> None:
        super().__init__()
        self.tracker, self.mask, self.tracks = tracker, mask, tracker.getTracks()
        self.trails = np.empty((0, length + 1, 2), np.float32)  # a young one repeats its first point
        self.begun = self.sightings = 0

    def start(self, image: np.ndarray) -> None:
        self.mask = as_mask(self.mask, image.shape, "--mask")

    def track(self, image: np.ndarray) -> None:
        tracks = self.tracker.update(image, self.mask)
        now, then = tracks.common(self.tracks)
        trails = np.repeat(tracks.points[:, None], self.trails.shape[1], axis=1)
        trails[now, :-1] = self.trails[then, 1:]
        self.tracks, self.trails = tracks, trails
        self.begun, self.sightings = self.begun + int((tracks.ages == 0).sum()), self.sightings + len(tracks)

    def react(self, window: Window, key: str, image: np.ndarray) -> None:
        if key == "r":
            self.tracker.clear()

    def annotated(self, image: np.ndarray) -> np.ndarray:
        canvas, ages = to_canvas(image), self.tracks.ages
        fixed, width = np.rint(self.trails * (1 << _SUBPIXEL_BITS)).astype(np.int32), max(round(len(canvas) / 600), 1)
        groups = np.searchsorted([age for age, _ in _COLOURS], ages, "right") - 1
        for group, (_, colour) in enumerate(_COLOURS):
            trails = fixed[groups == group]
            for paths, thickness in (trails, width), (trails[:, [-1, -1]].copy(), 3 * width):
                cv2.polylines(canvas, list(paths), False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        draw_label(canvas, f"{len(ages)} points{self.rates()}", GREEN if len(ages) else RED)
        return canvas

    def rows(self, shot: Shot) -> Iterable[Sequence[float]]:
        tracks, when = self.tracks, (shot.number, round(shot.seconds, 4))
        values = np.column_stack([tracks.ids, tracks.points, tracks.ages, tracks.sigmas]).round(3)
        return [(*when, *row) for row in values.tolist()]

    def summary(self) -> str:
        length = self.sightings / max(self.begun, 1)
        return f"Followed {self.begun} points through {self.frames} frames, each for {length:.1f} on average"


@click.command()
@click.option("-n", "--max-points", type=click.IntRange(1, MAX_POINTS), default=500, help="The most points in a frame.")
@click.option("--min-distance", type=click.FloatRange(1), help="Pixels between points; by default it suits the frame.")
@click.option("--mask", type=FILE, help="An image of the frames' size that is black where no point may be.")
@click.option("--trail", type=click.IntRange(0, 1000), default=10, help="How many frames back the trails are drawn.")
@playback_options
def points(max_points: int, min_distance: float | None, mask: Path | None, trail: int, **options: Any) -> None:
    """Follow corners through a video, a folder of frames, or a camera, by default number 0.

    New points are red, and turn amber and then green as they last. The table has a row for each point in each frame.
    With no camera, try --demo.
    """
    trails = Trails(PointTracker(max_points, minDistance=min_distance), trail, read_image(mask) if mask else None)
    with Playback(**options) as playback:
        warmup("points")  # now, and not when a point is first lost
        playback.run(trails, "points", [mask])
