"""The odometry sample

`samples/odometry.py` follows one camera through each sequence with 500 points: on cvmatch's parts, and with
`--method orb` on OpenCV's. Both use the same loop and solvers, whose few constants were chosen with the first four
sequences in view. Small changes to either can move an error by a third.

- A sequence's column is the RMS error of the positions in metres, once the path is scaled and moved onto the truth.
- `ms` is the mean time for a frame, without reading it.
"""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks.accuracy.tables import Table, Wanted, chosen, mean
from benchmarks.accuracy.timing import timed

SEQUENCES = "motion/street motion/room odometry/kitti07 odometry/kitchen odometry/fountain odometry/entry"


def sample(name: str) -> ModuleType:
    if (folder := str(Path(__file__).parents[2] / "samples")) not in sys.path:
        sys.path.append(folder)
    return import_module(name)


def measure(data: Path, wanted: Wanted) -> Table:
    loop, files, table = sample("odometry"), sample("odometry_files"), {}
    for name, method in chosen({"OpenCV": "orb", "cvmatch": "deepcd"}, wanted).items():
        row, seconds = {}, []
        for sequence in SEQUENCES.split():
            recording = files.open_recording(data / sequence, None, None, True)
            odometry = loop.Odometry(*loop.parts(method, 500), recording.camera)
            path = np.array([timed(seconds, odometry.track, frame)[:3, 3] for frame in recording.frames])
            truth = recording.truth(range(len(path)))
            row[Path(sequence).name] = float(np.sqrt(3 * np.mean((files.aligned(path, truth, False) - truth) ** 2)))
        table[name] = row | {"ms": 1e3 * mean(seconds)}
    return table
