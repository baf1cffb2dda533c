"""`cvmatch track`."""

import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from tqdm import tqdm

from cvmatch.cli.options import FILE, refuse_overwriting
from cvmatch.cli.recording import writing_table, writing_video
from cvmatch.cli.session import Session
from cvmatch.cli.window import Window, can_open_window
from cvmatch.core.errors import error
from cvmatch.geometry.camera import Camera
from cvmatch.io.images import read_image
from cvmatch.io.video import Source, open_source
from cvmatch.tracking.demo import DemoClip
from cvmatch.tracking.planar.tracker import PlanarTracker
from cvmatch.warming import warmup

_WAKING = 1.0  # seconds in which a camera still sets its exposure, and may send black frames
_INTERRUPTED = 130  # the shell's status for Ctrl-C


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
@click.argument("source", required=False, metavar="[CAMERA|VIDEO]")
@click.option(
    "--roi", "regions", multiple=True, callback=_regions, metavar="X,Y,W,H",
    help="A target's box in the first frame, or its four corners. Repeat it for more.",
)  # fmt: skip
@click.option("--target", "pictures", multiple=True, type=FILE, help="A picture of a target, or a saved one (.npz).")
@click.option("--calibration", type=FILE, help="An OpenCV calibration. It adds the pose to the CSV.")
@click.option("--size", callback=_size, metavar="W,H", help="The target's real size, in the unit that the pose takes.")
@click.option("-o", "--output", type=FILE, help="Write the video with the outline and cube: .mp4, .mov, .mkv or .avi.")
@click.option("--csv", "table", type=FILE, help="Write a row for each frame and target.")
@click.option("--no-window", is_flag=True, help="Only write files.")
@click.option("--demo", is_flag=True, help="Render a clip, from a picture if one is named in place of VIDEO.")
@click.option("--background", type=FILE, help="The picture behind the target of --demo.")
def track(
    source: str | None,
    regions: list[np.ndarray],
    pictures: tuple[Path, ...],
    calibration: Path | None,
    size: tuple[float, float] | None,
    output: Path | None,
    table: Path | None,
    no_window: bool,
    demo: bool,
    background: Path | None,
) -> None:
    """Follow a flat target in a video or through a camera, by default number 0.

    In the window, drag a box to add a target; r resets, space pauses and q quits. With no camera, try --demo.
    """
    if background and not demo:
        raise click.UsageError("--background goes with --demo")
    _silence_opencv()
    session = Session([], Camera.read(calibration) if calibration else None, size)
    windowed = not no_window and can_open_window()
    with _open(source, demo, background) as frames:
        if isinstance(frames, DemoClip) and not (regions or pictures):
            regions = [frames.quad(0)]
        if not windowed:
            reason = "With --no-window," if no_window else "There is no display to open a window on, so"
            if not (regions or pictures):
                raise error(f"{reason.lower()} the target must be given: add --roi or --target")
            if not (output or table):
                stem = "demo" if demo else "camera" if frames.live else Path(str(source)).stem
                output, table = Path(f"{stem}_tracked.mp4"), Path(f"{stem}_tracked.csv")
            ending = " Ctrl-C ends it." if frames.live else ""
            click.echo(f"{reason} the results go to {_both(output, table)}.{ending}", err=True)
        refuse_overwriting([source, calibration, background, *pictures], output, table)
        warmup("tracking")  # now, and not when the target is first lost
        session.trackers += map(_tracker_of, pictures)
        failure = _run(session, frames, regions, windowed, output, table)
    click.echo(
        f"Found the target in {session.found} of {session.frames} frames, "
        f"at {1e3 * session.busy / max(session.frames, 1):.1f} ms a frame"
        + (f"; wrote {_both(output, table)}" if output or table else "")
    )
    if failure:
        raise failure


def _run(
    session: Session, frames: Source, regions: list[np.ndarray], windowed: bool, output: Path | None, table: Path | None
) -> Exception | None:
    """Returns what cut the run short, if anything did. The files are whole all the same."""
    shots = iter(frames)
    first = next(shot for shot in shots if not (frames.live and regions) or shot.seconds >= _WAKING)
    for region in regions:
        session.select(first.image, region)
    session.annotated(first.image)  # a calibration that does not suit the frames is refused before any file is made
    with _catching_interrupts() as stop, ExitStack() as stack:
        record = output and stack.enter_context(writing_video(output, frames.rate, first.image.shape[1::-1]))
        append = table and stack.enter_context(writing_table(table, session.columns))
        window = windowed and stack.enter_context(Window() if frames.live else Window(rate=frames.rate))
        progress = stack.enter_context(tqdm(total=frames.length, unit="frame", leave=False, disable=windowed or None))
        try:
            for shot in chain([first], shots):
                session.track(shot.image)
                if window:
                    session.interact(window, shot.image, wait=not frames.live, stopped=stop.is_set)
                if record:
                    record(session.annotated(shot.image))
                if append:
                    for row in session.rows(shot):
                        append(row)
                progress.update()
                if stop.is_set() or (window and window.closed):
                    return click.exceptions.Exit(_INTERRUPTED) if stop.is_set() and not frames.live else None
        except error as cause:
            return cause
    # A container's count of frames can be an estimate.
    if frames.length and session.frames < 0.9 * frames.length - 2:
        return error(f"the video ends after {session.frames} of its {frames.length} frames; it is damaged or cut short")
    return None


def _open(source: str | None, demo: bool, background: Path | None) -> Source:
    if demo:
        return DemoClip(read_image(source) if source else None, read_image(background) if background else None)
    try:
        return open_source(0 if source is None else source)
    except error as cause:
        raise error(f"{cause}; --demo needs no camera" if source is None else str(cause)) from None


def _tracker_of(path: Path) -> PlanarTracker:
    if path.suffix.lower() == ".npz":
        return PlanarTracker.load(path)
    tracker = PlanarTracker()
    tracker.setTarget(path)
    return tracker


def _both(*paths: Path | None) -> str:
    return " and ".join(str(path) for path in paths if path)


def _silence_opencv() -> None:
    """Its backends print a screenful about a source that this command reports in one line."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it moved after OpenCV 4.10


@contextmanager
def _catching_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C and `kill` set a flag, so that the frame in hand is finished."""
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
