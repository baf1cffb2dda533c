"""The odometry sample

`samples/odometry.py` follows one camera through each sequence: on cvmatch's parts, and with `--method orb` on
OpenCV's. Both use the same loop and solvers, whose few constants were chosen with these sequences in view. One run's
error can be several times another's, so each figure is the median of five runs, with 420 to 580 points.

- A sequence's column is the RMS error of the positions in metres, once the path is scaled and moved onto the truth.
- `ms` is the mean time for a frame, without reading it.
"""

import sys
from importlib import import_module
from pathlib import Path
from statistics import median
from types import ModuleType

import numpy as np

from benchmarks.accuracy.tables import Table, Wanted, chosen, mean
from benchmarks.accuracy.timing import timed

SEQUENCES = "motion/street motion/room odometry/kitti07 odometry/kitchen odometry/fountain odometry/entry"
COUNTS = 420, 460, 500, 540, 580


def sample(name: str) -> ModuleType:
    if (folder := str(Path(__file__).parents[2] / "samples")) not in sys.path:
        sys.path.append(folder)
    return import_module(name)


def error_of(folder: Path, method: str, count: int, seconds: list[float]) -> float:
    loop, files = sample("odometry"), sample("odometry_files")
    recording = files.open_recording(folder, None, None, True)
    odometry = loop.Odometry(*loop.parts(method, count), recording.camera)
    for frame in recording.frames:
        timed(seconds, odometry.track, frame)
    path, truth = np.array(odometry.poses)[:, :3, 3], recording.truth(range(len(odometry.poses)))
    return float(np.sqrt(3 * np.mean((files.aligned(path, truth, False) - truth) ** 2)))


def measure(data: Path, wanted: Wanted) -> Table:
    table: Table = {}
    for name, method in chosen({"OpenCV": "orb", "cvmatch": "deepcd"}, wanted).items():
        row, seconds = {}, []
        for sequence in map(Path, SEQUENCES.split()):
            row[sequence.name] = median(error_of(data / sequence, method, count, seconds) for count in COUNTS)
        table[name] = row | {"ms": 1e3 * mean(seconds)}
    return table
