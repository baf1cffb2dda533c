"""The timings that the manual prints. They need no data set, and a function's docstring is its title and method.

From a file of benchmarks, the manual takes each case whose group is named "table: row". Its `method` is its column.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

from benchmarks.accuracy.tables import Table, Wanted, chosen

HERE = Path(__file__).parent
PROGRAMS = {
    "import cvmatch": ["-c", "import cvmatch"],
    "cvmatch match, on the box": ["-m", "cvmatch", "match", "data/box.png", "data/box_in_scene.png"],
    'cvmatch.warmup("features")': ["-c", "import cvmatch; cvmatch.warmup('features')"],
    "cvmatch.warmup()": ["-c", "import cvmatch; cvmatch.warmup()"],
}


def overview(data: Path, wanted: Wanted) -> Table:
    """Times from small to large

    These are median milliseconds on mosaics of the sample images, on all threads unless a row says otherwise. SIFT's
    times vary from row to row, because it allocates a large pyramid in every call.
    """
    return run_benchmarks("test_overview.py")


def searches(data: Path, wanted: Wanted) -> Table:
    """Other forms of search

    These are median milliseconds for 2000 x 2000 descriptors of the sample images, on all threads. The dense mask
    allows half of the pairs and the sparse one 1 in 500. The other norms are `NORM_HAMMING2` and `NORM_L1`, the radius
    gives 20 hits a query, and the stored set has 20 images. Guided search is within 15 px of a point, or 2 px of an
    epipolar line, in a frame of 1280 x 720.
    """
    return run_benchmarks("test_matching.py", "-k", "test_time or test_guided")


def startup(data: Path, wanted: Wanted) -> Table:
    """Starting up

    These are the seconds that a whole process takes: first with an empty kernel cache, and then with the one that it
    left.
    """
    table: Table = {}
    for name, arguments in chosen(PROGRAMS, wanted).items():
        with TemporaryDirectory() as cache:
            options = {"cwd": HERE.parent, "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
            run = partial(subprocess.run, [sys.executable, *arguments], check=True, **options)
            table[name] = {column: timeit(run, number=1) for column in ("first time", "afterwards")}
    return table


def run_benchmarks(name: str, *selection: str) -> Table:
    with TemporaryDirectory() as folder:
        results = Path(folder) / "results.json"
        options = [f"--benchmark-{option}" for option in (f"json={results}", "max-time=0.25", "min-rounds=3", "quiet")]
        subprocess.run([sys.executable, "-m", "pytest", "-q", HERE / name, *selection, *options], check=True)
        cases = json.loads(results.read_text())["benchmarks"]
    table: Table = defaultdict(dict)
    for case in cases:
        table[case["group"]][case["params"]["method"]] = 1e3 * case["stats"]["median"]
    return dict(table)
