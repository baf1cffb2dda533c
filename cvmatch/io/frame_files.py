"""Videos that are stored as one image file for each frame."""

import fnmatch
import re
from pathlib import Path

from cvmatch.core.errors import error
from cvmatch.io.images import list_images

_COUNTER = re.compile(r"%\d*d")
_UNIX_TIME = re.compile(r"(\d{10})(?:\.(\d+)|(\d{3}|\d{6}|\d{9}))")  # as TUM and EuRoC name their frames


def is_pattern(path: Path) -> bool:
    return bool(_COUNTER.search(path.name)) or "*" in path.name


def list_frames(path: Path) -> list[Path]:
    """The frames in a folder, or those that match a name such as `%04d.png` or `left*.png`, in order."""
    if not path.is_dir():
        counted = re.compile(r"\d+".join(map(re.escape, _COUNTER.split(path.name))))
        matches = [
            frame
            for frame in list_images(path.parent, recursive=False)
            if counted.fullmatch(frame.name) or fnmatch.fnmatchcase(frame.name, path.name)
        ]
        if not matches:
            raise error(f"no image matches {path}")
        return sorted(matches, key=_order)
    frames = list_images(path)
    folders = sorted({frame.parent for frame in frames})
    if folders[0] != path and len(folders) > 1:
        raise error(f"{path} holds several folders of images; name one, such as {folders[0]}")
    return sorted((frame for frame in frames if frame.parent == folders[0]), key=_order)


def frame_times(frames: list[Path]) -> list[float] | None:
    """Seconds from the first frame, if the names are times."""
    stamps = [match for frame in frames if (match := _UNIX_TIME.fullmatch(frame.stem))]
    if len(stamps) < len(frames) or stamps[0][1].startswith("0"):
        return None
    times = [int(stamp[1]) - int(stamps[0][1]) + float(f"0.{stamp[2] or stamp[3]}") for stamp in stamps]
    return [time - times[0] for time in times]


def _order(frame: Path) -> list[tuple[str, int, str]]:
    """9.png comes before 10.png, and 1.25.png before 1.5.png."""
    if decimal := re.fullmatch(r"(\d+)\.(\d+)", frame.stem):
        return [("", int(decimal[1]), decimal[2])]
    return [(text, int(number or -1), "") for text, number in re.findall(r"(\D*)(\d*)", frame.stem.lower())]
