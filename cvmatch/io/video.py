"""Where frames come from. A file gives every frame; a camera gives its newest, however slow the reader."""

import atexit
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.io.containers import read_outline
from cvmatch.io.frame_files import frame_times, is_pattern, list_frames
from cvmatch.io.images import decode_image

USUAL_RATE = 30.0  # frames a second, where a source does not say
_PATIENCE = 5.0  # seconds without a frame before a camera counts as gone
_RETRY = 0.02  # seconds between failed reads
_MOST_BAD_FRAMES = 300  # in a row, before a file counts as ended
_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Shot(NamedTuple):
    """A frame of a video, with its place in time.

    Attributes:
        number: Counts from 0, with the frames that were skipped too.
        seconds: From the start.
        image: BGR. A frame from an image file keeps that file's depth, and may be grey.
    """

    number: int
    seconds: float
    image: np.ndarray


class Source:
    """An iterable of shots, to be used in a `with` block.

    Attributes:
        rate: Frames a second.
        length: In frames, or None if that is not known. For a video file, it is an estimate.
        live: Whether frames are skipped while the reader is busy.
    """

    name = "camera"  # to name its results by
    rate = USUAL_RATE
    length: int | None = None
    live = False

    def __iter__(self) -> Iterator[Shot]:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_source(name: StrPath | int) -> Source:
    """Open a camera or a recording, to be iterated over in a `with` block.

    Args:
        name: a camera's number, device or URL; a video file; a folder of frames; or a name that matches the frames,
            such as "frames/%04d.png" or "left*.png".

    A recording gives every frame, upright. A camera gives its newest, however slow the reader is. A damaged file gives
    the frames that it can and then raises `cvmatch.error`, and so does a camera that stops.
    """
    text = str(name if isinstance(name, int | np.integer | str) else as_path(name, "the source"))
    # KITTI's folders have such names as 07.
    numbered = text.isdecimal() and not isinstance(name, os.PathLike) and (len(text) == 1 or not Path(text).is_dir())
    if numbered or text.startswith(("/dev/video", "/dev/v4l/")) or "://" in text:
        capture = cv2.VideoCapture(min(int(text), 99) if numbered else as_utf8(text, "the source"))
        if not capture.isOpened():
            raise error(f"cannot open camera {name}: it is missing, in use, or not allowed")
        return LiveSource(capture, f"camera {name}")
    path = as_path(text, "the source")
    try:
        return FrameFiles(path) if path.is_dir() or (is_pattern(path) and not path.exists()) else VideoFile(path)
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None


class FrameFiles(Source):
    def __init__(self, path: Path) -> None:
        self._paths = list_frames(path)
        self.name, self.length = (path if path.is_dir() else path.parent).resolve().name, len(self._paths)
        self._times = frame_times(self._paths) or [number / self.rate for number in range(self.length)]
        if self.length > 1 and (interval := float(np.median(np.diff(self._times)))) > 0:
            self.rate = round(1 / interval, 3) or USUAL_RATE

    def __iter__(self) -> Iterator[Shot]:
        return (Shot(number, self._times[number], decode_image(path)) for number, path in enumerate(self._paths))


class VideoFile(Source):
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise error(f"cannot read {path}: there is no such file")
        self.name, self._path, self._outline = path.stem, path, read_outline(path)
        self._capture = cv2.VideoCapture(as_utf8(str(path.resolve()), "the video's path"))
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, float(self._outline.quarter_turns is None))
        self._stumbled = False
        self._first = self._read()
        if self._first is None:
            raise error(f"{path} is not a video that OpenCV can read, or is cut short")
        self.rate, self.length = _rate(self._capture), max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None
        self._given, self._seconds, self._interval = 0, -1 / self.rate, 1 / self.rate

    def __iter__(self) -> Iterator[Shot]:
        while (image := self._read() if self._given else self._first) is not None:
            # Phones record at a varying rate, so the file's own times come first. The last frames may have none.
            if (stated := max(self._capture.get(cv2.CAP_PROP_POS_MSEC), 0) / 1000) > self._seconds:
                self._seconds, self._interval = stated, stated - self._seconds
            else:
                self._seconds += self._interval
            self._given, self._first = self._given + 1, None
            yield Shot(self._given - 1, self._seconds, image)
        if self._capture.isOpened() and self._has_lost_frames():
            stated_count = f" of its {self.length}" if self.length and self.length > self._given else ""
            raise error(f"{self._path} ends after {self._given}{stated_count} frames; it is damaged or cut short")

    def close(self) -> None:
        self._capture.release()

    def _read(self) -> np.ndarray | None:
        """OpenCV reports a frame that it cannot decode just as it does the end of the file."""
        for attempt in range(_MOST_BAD_FRAMES):
            ok, image = self._capture.read()
            if ok:
                self._stumbled |= attempt > 0
                turns = self._outline.quarter_turns
                return cv2.rotate(image, _TURNS[turns]) if turns else image
        return None

    def _has_lost_frames(self) -> bool:
        stated = self.length or 0
        if self._outline.whole is False or (self._stumbled and self._given < stated):
            return True
        # Trimming makes the count too high, and a long last frame the duration, so both must fall short.
        early = self._seconds + self._interval < 0.9 * (self._outline.seconds or 0)
        return early and self._given < 0.9 * stated - 2


class LiveSource(Source):
    """Reads a cv2.VideoCapture on a thread of its own, so that frames do not queue up in the driver."""

    live = True

    def __init__(self, capture: Any, name: str = "the camera", patience: float = _PATIENCE) -> None:
        self.rate, self._name, self._patience = _rate(capture), name, patience
        self._newest: Shot | None = None
        self._arrival, self._closing = threading.Condition(), threading.Event()
        self._reader = threading.Thread(target=self._read, args=(capture,), name="cvmatch camera", daemon=True)
        self._reader.start()
        atexit.register(self.close)  # a thread that is inside OpenCV when Python ends aborts the process

    def __iter__(self) -> Iterator[Shot]:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._newest is not None, self._patience)
                shot, self._newest = self._newest, None
            if shot is None:
                raise error(f"{self._name} has sent no frame for {self._patience:g} s")
            yield shot

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._reader.join(1)  # a driver that hangs must not hang the program

    def _read(self, capture: Any) -> None:
        start, number = time.monotonic(), 0
        while not self._closing.is_set():
            try:
                ok, image = capture.read()
            except cv2.error:  # some drivers hand on a torn JPEG
                ok = False
            if not ok or image is None or not image.size:
                self._closing.wait(_RETRY)
                continue
            with self._arrival:
                self._newest = Shot(number, time.monotonic() - start, image)
                self._arrival.notify()
            number += 1
        capture.release()


def _rate(capture: Any) -> float:
    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if math.isfinite(rate) and 0 < rate <= 1000 else USUAL_RATE
