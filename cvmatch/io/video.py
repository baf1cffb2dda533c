"""Where frames come from. A file gives every frame; a camera gives its newest, however slow the reader."""

import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error

USUAL_RATE = 30.0  # frames a second, where a source does not say
_PATIENCE = 5.0  # seconds without a frame before a camera counts as gone
_RETRY = 0.02  # seconds between failed reads


class Shot(NamedTuple):
    number: int  # counts the frames that were skipped too
    seconds: float
    image: np.ndarray


class Source:
    """An iterable of shots, to be used in a `with` block."""

    rate = USUAL_RATE
    length: int | None = None  # in frames, as far as it is known
    live = False

    def __iter__(self) -> Iterator[Shot]:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_source(name: str | int) -> Source:
    """A camera by its number, device or URL, or a video file."""
    name = as_utf8(str(name), "the source")
    if name.isdecimal() or name.startswith("/dev/video") or "://" in name:
        capture = cv2.VideoCapture(min(int(name), 99) if name.isdecimal() else name)
        if not capture.isOpened():
            raise error(f"cannot open camera {name}: it is missing, in use, or not allowed")
        return LiveSource(capture, f"camera {name}")
    return VideoFile(Path(name))


class VideoFile(Source):
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise error(f"cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}")
        self._capture = cv2.VideoCapture(as_utf8(str(path.resolve()), "the video's path"))
        if not self._capture.grab():
            raise error(f"{path} is not a video that OpenCV can read, or is cut short")
        self.rate, self.length = _rate(self._capture), max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None

    def __iter__(self) -> Iterator[Shot]:
        number = 0
        ok, image = self._capture.retrieve()
        while ok:
            # Phones record at a varying rate, so the file's own times come first.
            yield Shot(number, max(self._capture.get(cv2.CAP_PROP_POS_MSEC), 0) / 1000 or number / self.rate, image)
            number += 1
            ok, image = self._capture.read()

    def close(self) -> None:
        self._capture.release()


class LiveSource(Source):
    """Reads a cv2.VideoCapture on a thread of its own, so that frames do not queue up in the driver."""

    live = True

    def __init__(self, capture: Any, name: str = "the camera", patience: float = _PATIENCE) -> None:
        self.rate, self._name, self._patience = _rate(capture), name, patience
        self._newest: Shot | None = None
        self._arrival, self._closing = threading.Condition(), threading.Event()
        self._reader = threading.Thread(target=self._read, args=(capture,), name="cvmatch camera", daemon=True)
        self._reader.start()

    def __iter__(self) -> Iterator[Shot]:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._newest is not None, self._patience)
                shot, self._newest = self._newest, None
            if shot is None:
                raise error(f"{self._name} has sent no frame for {self._patience:g} s")
            yield shot

    def close(self) -> None:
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
