"""`cvmatch track`."""

import re
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

from cvmatch.cli.options import calibration_options, read_camera
from cvmatch.cli.playback import Playback, playback_options
from cvmatch.cli.session import Session
from cvmatch.core.errors import error
from cvmatch.io.images import list_images
from cvmatch.tracking.demo import DemoClip
from cvmatch.tracking.planar.tracker import PlanarTracker
from cvmatch.warming import warmup


def _numbers(text: str, counts: tuple[int, ...], form: str) -> np.ndarray:
    try:
        numbers = np.array(re.split(r"[\s,x]+", text.strip("()[] ")), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise click.BadParameter(f"{text!r} is not {form}")
    return numbers


def _regions(_context: Any, _parameter: Any, texts: tuple[str, ...]) -> list[np.ndarray]:
    regions = [_numbers(text, (4, 8), "X,Y,W,H or the eight numbers of four corners") for text in texts]
    return [region if len(region) == 4 else region.reshape(4, 2) for region in regions]


def _size(_context: Any, _parameter: Any, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    width, height = _numbers(text, (2,), "W,H").tolist()
    if min(width, height) <= 0:
        raise click.BadParameter("the width and the height must be above 0")
    return width, height


@click.command()
@click.option(
    "--roi", "regions", multiple=True, callback=_regions, metavar="X,Y,W,H",
    help="A target's box in the first frame, or its four corners. Repeat it for more.",
)  # fmt: skip
@click.option(
    "--target",
    "pictures",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A picture of a target, a saved one (.npz), or a folder of pictures.",
)
@calibration_options
@click.option("--size", callback=_size, metavar="W,H", help="The target's real size, in the unit that the pose takes.")
@playback_options
def track(
    regions: list[np.ndarray],
    pictures: tuple[Path, ...],
    calibration: Path | None,
    calibration_name: str | None,
    size: tuple[float, float] | None,
    **options: Any,
) -> None:
    """Follow a flat target in a video, a folder of frames, or through a camera, by default number 0.

    In the window, drag a box to add a target; r resets, space pauses and q quits. With no camera, try --demo.
    A calibration adds the pose to the table.
    """
    camera = read_camera(calibration, calibration_name)
    with Playback(**options) as playback:
        if isinstance(playback.source, DemoClip) and not (regions or pictures):
            regions = [playback.source.quad(0)]
        if not (playback.windowed or regions or pictures):
            raise error(f"{playback.why_no_window.lower()} the target must be given: add --roi or --target")
        warmup("tracking")  # now, and not when the target is first lost
        targets = [target for path in pictures for target in _targets_in(path)]
        names = {tracker: click.format_filename(path) for path, tracker in targets if path not in pictures}
        session = Session([tracker for _, tracker in targets], regions, camera, size, names)
        playback.run(session, "tracked", [calibration, *(path for path, _ in targets)])


def _targets_in(path: Path) -> list[tuple[Path, PlanarTracker]]:
    """A file's, or those of a folder's pictures that can be tracked."""
    if not path.is_dir():
        return [(path, _tracker_of(path))]
    targets = []
    for picture in tqdm(list_images(path), "learning", unit="picture", disable=None):
        try:
            targets.append((picture, _tracker_of(picture)))
        except error as cause:
            tqdm.write(f"Skipped: {cause}", sys.stderr)
    if not targets:
        raise error(f"no picture in {path} can be tracked")
    return targets


def _tracker_of(path: Path) -> PlanarTracker:
    if path.suffix.lower() == ".npz":
        return PlanarTracker.load(path)
    tracker = PlanarTracker()
    tracker.setTarget(path)
    return tracker
