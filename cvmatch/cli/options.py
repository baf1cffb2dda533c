"""Options that several commands share."""

import os
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any

import click

from cvmatch.core.errors import error
from cvmatch.geometry.camera import Camera

FILE = click.Path(dir_okay=False, path_type=Path)

device_option = click.option("--device", default="cpu", help="cpu, cuda or such as cuda:1.")


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator for several options."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


calibration_options = stacked(
    click.option("--calibration", type=FILE, help="A file from OpenCV, ROS, Kalibr, EuRoC, ORB-SLAM or KITTI."),
    click.option("--calibration-name", metavar="NAME", help="Which camera of a rig's file, such as cam1 or P2."),
)


def read_camera(calibration: Path | None, name: str | None) -> Camera | None:
    if name and not calibration:
        raise click.UsageError("--calibration-name goes with --calibration")
    return Camera.read(calibration, name) if calibration else None


def unused_names(*defaults: Path) -> list[Path]:
    """Default names for outputs, all with the same number added if any is taken: only a name that the user gave may
    replace a file."""
    numbered = ([path.with_stem(f"{path.stem}_{n}") if n > 1 else path for path in defaults] for n in count(1))
    return next(paths for paths in numbered if not any(map(os.path.lexists, paths)))


def refuse_overwriting(inputs: Iterable[str | Path | None], *outputs: Path | None) -> None:
    taken = [Path(path).resolve() for path in inputs if path]
    for path in filter(None, outputs):
        # Where file names ignore case, two spellings can be one file.
        if path.resolve() in taken or (
            path.exists() and any(other.exists() and path.samefile(other) for other in taken)
        ):
            raise error(f"{path} is named twice, and would be overwritten; choose another name for the output")
        taken.append(path.resolve())
