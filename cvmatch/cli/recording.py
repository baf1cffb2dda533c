"""Results as files. Each takes its name only once it is whole."""

import csv
import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error
from cvmatch.core.files import replacing
from cvmatch.io.containers import read_outline

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_PROBE_BYTES = 1 << 16


@contextmanager
def writing_video(path: Path, rate: float, size: tuple[int, int]) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends a BGR frame. One of another size is fitted to `size`, between black bars."""
    if path.suffix.lower() not in CODECS:
        raise error(f"cannot write {path}: end the name with {', '.join(CODECS)}")
    width, height = (side + side % 2 for side in size)  # the codecs would drop an odd row or column
    written = 0

    def write(image: np.ndarray) -> None:
        nonlocal written
        if written % 32 == 31 and (disk := shutil.disk_usage(draft)).total and not disk.free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # now, and not at the end of a long recording
        written += 1
        if image.shape[1::-1] != size:
            scale = min(width / image.shape[1], height / image.shape[0])
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        rows, columns = height - image.shape[0], width - image.shape[1]
        bars = rows // 2, rows - rows // 2, columns // 2, columns - columns // 2
        writer.write(cv2.copyMakeBorder(image, *bars, cv2.BORDER_CONSTANT))

    with replacing(path) as draft:
        draft.touch()  # says why a folder cannot be written to, which OpenCV does not
        codec = cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()])
        writer = cv2.VideoWriter(as_utf8(str(draft), "the output's path"), codec, rate, (width, height))
        if not writer.isOpened():
            raise error(f"cannot write {path}: this OpenCV has no encoder for it; try .avi")
        try:
            yield write
        finally:
            writer.release()
        # OpenCV does not report a write that failed.
        if not read_outline(draft).whole or _count_frames(draft) < written:
            with draft.open("ab") as file:
                file.write(bytes(_PROBE_BYTES))  # fails for the same reason, and names it
            raise error(f"cannot write {path}: the video came out incomplete; the disk may be full")


def _count_frames(path: Path) -> int:
    capture, count = cv2.VideoCapture(str(path)), 0
    capture.set(cv2.CAP_PROP_FORMAT, -1)  # without decoding them
    while capture.grab():
        count += 1
    capture.release()
    return count


@contextmanager
def writing_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Sequence[float]]], None]]:
    """A function that appends rows of numbers to a CSV file. A short row leaves its last cells empty."""

    def append(rows: Iterable[Sequence[float]]) -> None:
        writer.writerows([*(f"{value:.9g}" for value in row), *[""] * (len(columns) - len(row))] for row in rows)
        file.flush()  # a full disk then shows before any output has replaced an older one

    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield append
