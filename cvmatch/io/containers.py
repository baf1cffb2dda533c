"""What a video file's own structure says about its length and orientation.

OpenCV's count of frames cannot tell a damaged file from a whole one: it includes frames that an edit hides, and
elsewhere it is the length of the longest track times a guess at the rate. Some releases turn a portrait clip
the wrong way, and some not at all.
"""

import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MP4_STARTS = b"ftyp", b"moov", b"mdat", b"wide", b"free"
_MP4_CONTENT = b"moov", b"moof", b"mdat"  # cameras append trailers that are not boxes
_MATROSKA_START = b"\x1a\x45\xdf\xa3"
_MOST_PARTS = 1 << 20


class Outline(NamedTuple):
    """None stands for what the container does not say."""

    whole: bool | None = None  # whether the file has all the parts that it announces
    seconds: float | None = None  # how long the picture lasts
    quarter_turns: int | None = None  # clockwise, that bring the stored frames upright


def read_outline(path: Path) -> Outline:
    """Of an MP4, QuickTime, AVI, Matroska or WebM file. Other containers say nothing."""
    with path.open("rb") as file:
        start, size = file.read(12), file.seek(0, os.SEEK_END)
        try:
            if start[4:8] in _MP4_STARTS:
                return _mp4(file, size)
            if start.startswith(b"RIFF"):
                return _avi(file, size)
            return _matroska(file, size) if start.startswith(_MATROSKA_START) else Outline()
        except struct.error:
            return Outline(whole=False)


def _unpack(file: BinaryIO, place: int, form: str) -> tuple:
    file.seek(place)
    return struct.unpack(form, file.read(struct.calcsize(form)))


def _boxes(file: BinaryIO, start: int, stop: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's type, and where its content starts and stops."""
    for _ in range(_MOST_PARTS):
        if start + 8 > stop:
            return
        (length, kind), header = _unpack(file, start, ">I4s"), 8
        if length == 1:
            length, header = _unpack(file, start + 8, ">Q")[0], 16
        if length < header:  # 0 stands for "to the end of the file"
            return
        yield kind, start + header, start + length
        start += length


def _mp4(file: BinaryIO, size: int) -> Outline:
    def inside(place: tuple[int, int], *kinds: bytes) -> list[tuple[int, int]]:
        found = [(start, min(stop, size)) for kind, start, stop in _boxes(file, *place) if kind == kinds[0]]
        return [inner for box in found for inner in inside(box, *kinds[1:])] if kinds[1:] else found

    def fields(header: tuple[int, int], narrow: str, wide: str) -> tuple:
        """A header box's first byte says whether its times are 64 bits wide."""
        return _unpack(file, header[0], wide if _unpack(file, header[0], "?")[0] else narrow)

    def seconds(track: tuple[int, int]) -> float | None:
        """Editors trim without loss by listing the parts of the stored frames that are to be shown."""
        headers = inside((0, size), b"moov", b"mvhd") + inside(track, b"mdia", b"mdhd")
        clocks = [fields(header, ">12xII", ">20xIQ") for header in headers]  # ticks in a second, and in all
        if len(clocks) != 2 or not all(rate for rate, _ in clocks):
            return None
        (movie_rate, _), (rate, ticks) = clocks
        for edits in inside(track, b"edts", b"elst"):
            count, shown, first = fields(edits, ">4xIIi", ">4xIQq") if edits[1] - edits[0] > 8 else (0, 0, 0)
            return min(shown / movie_rate, (ticks - first) / rate) if count == 1 else None
        return ticks / rate

    if any(kind in _MP4_CONTENT and stop > size for kind, _, stop in _boxes(file, 0, size)):
        return Outline(whole=False)
    for track in inside((0, size), b"moov", b"trak"):
        if any(_unpack(file, start, "8x4s") == (b"vide",) for start, _ in inside(track, b"mdia", b"hdlr")):
            for header in inside(track, b"tkhd"):
                cosine, sine = fields(header, ">40x2i", ">52x2i")
                return Outline(True, seconds(track), round(math.atan2(sine, cosine) / (math.pi / 2)) % 4)
    return Outline()


def _avi(file: BinaryIO, size: int) -> Outline:
    place = 0
    while place + 8 <= size and (chunk := _unpack(file, place, "<4sI"))[0] == b"RIFF":
        if chunk[1] in (0, 0xFFFFFFFF):  # written to a pipe, so the lengths were never filled in
            return Outline()
        place += 8 + chunk[1]
    kind, microseconds, frames = _unpack(file, 24, "<4s4xI12xI")
    return Outline(place <= size, microseconds * frames / 1e6 if kind == b"avih" else None)


def _matroska(file: BinaryIO, size: int) -> Outline:
    place = 0
    for _ in ("header", "segment"):
        width = 9 - _unpack(file, place + 4, "B")[0].bit_length()
        unknown = (1 << 7 * width) - 1  # as a live recording leaves it
        length = int.from_bytes(_unpack(file, place + 4, f"{width}s")[0], "big") & unknown
        if length == unknown:
            return Outline()
        place += 4 + width + length
    # A download that reserved its space and then stopped ends in zeros.
    return Outline(place <= size and any(_unpack(file, max(place - 4096, 0), f"{min(place, 4096)}B")))
