"""What the commands that run on video share: the source, the window, the output files and the loop over frames."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from tqdm import tqdm

from cvmatch.cli.options import FILE, refuse_overwriting, stacked, unused_names
from cvmatch.cli.recording import writing_table, writing_video
from cvmatch.cli.window import Window, can_open_window
from cvmatch.core.errors import error
from cvmatch.io.images import read_image
from cvmatch.io.video import Shot, Source, open_source
from cvmatch.tracking.demo import DemoClip

_WAKING = 1.0  # seconds in which a camera still sets its exposure, and may send black frames
_INTERRUPTED = 130  # the shell's status for Ctrl-C
_RECENT = 15  # frames that the shown rates are taken over

# A command hands these on to `Playback`.
playback_options = stacked(
    click.argument("source", required=False, metavar="[CAMERA|VIDEO|FOLDER]"),
    click.option("-o", "--output", type=FILE, help="Write the video with the results drawn: .mp4, .mov, .mkv or .avi."),
    click.option("--csv", "table", type=FILE, help="Write the results of every frame as a table."),
    click.option("--no-window", is_flag=True, help="Only write files."),
    click.option("--demo", is_flag=True, help="Render a clip, from a picture if one is named in place of VIDEO."),
    click.option("--background", type=FILE, help="The picture behind the moving one of --demo."),
)


class Follower:
    """What a command does with each frame. Frames are grey or BGR, of any depth; `to_canvas` makes one to draw on."""

    keys = "space: pause   q: quit"  # the window's line of help
    needs_a_good_start = False  # whether a camera first gets time to set its exposure

    def __init__(self) -> None:
        self.frames, self.busy = 0, 0.0  # the seconds spent in `track`
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT)  # (when, busy)

    @property
    def columns(self) -> Sequence[str]:
        raise NotImplementedError

    def start(self, image: np.ndarray) -> None:
        """Sees the first frame before any file is made, and may refuse it."""

    def track(self, image: np.ndarray) -> None:
        raise NotImplementedError

    def annotated(self, image: np.ndarray) -> np.ndarray:
        """A new 8-bit BGR image that shows the results."""
        raise NotImplementedError

    def rows(self, shot: Shot) -> Iterable[Sequence[float]]:
        """The table's rows for the frame that was just tracked."""
        raise NotImplementedError

    def summary(self) -> str:
        """The start of the last line, to which the time for a frame is added."""
        raise NotImplementedError

    def react(self, window: Window, key: str, image: np.ndarray) -> None:
        """Handle the key, if any, and the box that the user may have dragged."""

    def is_waiting(self) -> bool:
        """Whether a video should stay on its frame until the user has done something."""
        return False

    def step(self, image: np.ndarray) -> None:
        start = time.perf_counter()
        self.track(image)
        self.frames, self.busy = self.frames + 1, self.busy + time.perf_counter() - start
        self._recent.append((start, self.busy))

    def rates(self) -> str:
        """The recent speed, for the end of a label."""
        if (steps := len(self._recent) - 1) < 1:
            return ""
        seconds, busy = np.subtract(self._recent[-1], self._recent[0]) / steps
        return f"   {1 / seconds:.0f} fps   tracker {1e3 * busy:.1f} ms"


class Playback:
    """An open source and where its results go. Use it in a `with` block."""

    def __init__(
        self,
        source: str | None,
        output: Path | None,
        table: Path | None,
        no_window: bool,
        demo: bool,
        background: Path | None,
    ) -> None:
        if background and not demo:
            raise click.UsageError("--background goes with --demo")
        _silence_opencv()
        self.windowed = not no_window and can_open_window()
        self.why_no_window = "With --no-window," if no_window else "There is no display to open a window on, so"
        self._inputs, self._output, self._table = [source, background], output, table
        self.source = _open(source, demo, background)
        self._name = "demo" if demo else self.source.name

    def __enter__(self) -> "Playback":
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def run(self, follower: Follower, ending: str, inputs: Iterable[Path | None] = ()) -> None:
        """Play to the end and report. Default file names have this `ending`, and no output may be one of `inputs`."""
        if not self.windowed:
            if not (self._output or self._table):
                names = (Path(f"{self._name}_{ending}{suffix}") for suffix in (".mp4", ".csv"))
                self._output, self._table = unused_names(*names)
            how_to_end = " Ctrl-C ends it." if self.source.live else ""
            click.echo(f"{self.why_no_window} the results go to {self._outputs()}.{how_to_end}", err=True)
        refuse_overwriting([*self._inputs, *inputs], self._output, self._table)
        failure = self._play(follower)
        click.echo(
            f"{follower.summary()}, at {1e3 * follower.busy / max(follower.frames, 1):.1f} ms a frame"
            + (f"; wrote {self._outputs()}" if self._outputs() else "")
        )
        if failure:
            raise failure

    def _outputs(self) -> str:
        return " and ".join(str(path) for path in (self._output, self._table) if path)

    def _play(self, follower: Follower) -> Exception | None:
        """Returns what cut the run short, if anything did. The files are whole all the same."""
        source, shots = self.source, iter(self.source)
        skipped = _WAKING if source.live and follower.needs_a_good_start else 0
        first = next(shot for shot in shots if shot.seconds >= skipped)
        follower.start(first.image)
        with _catching_interrupts() as stop, ExitStack() as stack:
            # The video is checked as it closes, and must close first: if it fails, the old table stays too.
            append = self._table and stack.enter_context(writing_table(self._table, follower.columns))
            size = first.image.shape[1], first.image.shape[0]
            record = self._output and stack.enter_context(writing_video(self._output, source.rate, size))
            window = self.windowed and stack.enter_context(Window.showing(source, follower.keys))
            progress = stack.enter_context(
                tqdm(total=source.length, unit="frame", leave=False, disable=self.windowed or None)
            )
            try:
                for shot in chain([first], shots):
                    follower.step(shot.image)
                    if window:
                        _show(window, follower, shot.image, not source.live, stop.is_set)
                    if record:
                        record(follower.annotated(shot.image))
                    if append:
                        append(follower.rows(shot))
                    progress.update()
                    if stop.is_set() or (window and window.closed):
                        return click.exceptions.Exit(_INTERRUPTED) if stop.is_set() and not source.live else None
            except error as cause:
                return cause
        return None


def _show(window: Window, follower: Follower, image: np.ndarray, can_wait: bool, stopped: Callable[[], bool]) -> None:
    """Show a frame until the user lets it go."""
    while True:
        follower.react(window, window.show(follower.annotated(image)), image)
        if window.closed or stopped() or not (window.holding or (can_wait and follower.is_waiting())):
            return


def _open(source: str | None, demo: bool, background: Path | None) -> Source:
    if demo:
        return DemoClip(read_image(source) if source else None, read_image(background) if background else None)
    try:
        return open_source(0 if source is None else source)
    except error as cause:
        raise error(f"{cause}; --demo needs no camera" if source is None else str(cause)) from None


def _silence_opencv() -> None:
    """Its backends print a screenful about a source that these commands report in one line."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        logging: Any = getattr(getattr(cv2, "utils", cv2), "logging", cv2)  # it moved after OpenCV 4.10
        logging.setLogLevel(0)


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
