"""Results as files. Each takes its name only once it is whole."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error
from cvmatch.core.files import replacing

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


@contextmanager
def writing_video(path: Path, rate: float, size: tuple[int, int]) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends a BGR frame. One of another size is fitted to `size`, between black bars."""
    if path.suffix.lower() not in CODECS:
        raise error(f"cannot write {path}: end the name with {', '.join(CODECS)}")
    width, height = (side + side % 2 for side in size)  # the codecs would drop an odd row or column

    def write(image: np.ndarray) -> None:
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


@contextmanager
def writing_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Sequence[float]], None]]:
    """A function that appends a row of numbers to a CSV file. A short row leaves its last cells empty."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda row: writer.writerow([*(f"{value:.9g}" for value in row), *[""] * (len(columns) - len(row))])
