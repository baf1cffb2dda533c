"""Stereo on the classic pairs

These are six of Middlebury's pairs of 2001 and 2003. The rows are `StereoMRF`'s methods and OpenCV's SGBM with 8 paths,
which is padded so that it leaves no columns empty. Some of cvmatch's constants were chosen with these pairs in view.

- `bad` is the share of visible pixels, in %, that are over 1 px off, after each invalid pixel is filled from the
  farther of its neighbours in the row.
- `occluded` is the F-measure, in %, of the pixels marked as invalid against those that the right view cannot see.
- `s` is the seconds for one pair.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

import cvmatch
from benchmarks.accuracy.tables import Row, Table, Wanted, mean
from benchmarks.accuracy.timing import timed
from cvmatch.evaluation.stereo_protocol import grade, padded_sgbm
from cvmatch.evaluation.stereo_scenes import StereoScene, read_stereo_scenes
from cvmatch.stereo.output import in_pixels

METHODS = ("SGBM", "graphcut", "trws", "bp")


def grade_method(method: str, scene: StereoScene) -> Row:
    if method == "SGBM":
        compute = partial(padded_sgbm, levels=scene.levels)
    else:
        compute = cvmatch.StereoMRF.create(numDisparities=scene.levels, method=method).compute
    seconds: list[float] = []
    scores = grade(scene, in_pixels(timed(seconds, compute, scene.left, scene.right), 0))
    return {"bad": scores["bad"], "occluded": scores["occlusion_f"], "s": seconds[0]}


def measure(data: Path, wanted: Wanted) -> Table:
    cvmatch.warmup("stereo")
    table: Table = {}
    by_method = defaultdict(list)
    for scene in read_stereo_scenes(data / "stereo"):
        for method in METHODS:
            if wanted(name := f"{method} {scene.name}"):
                table[name] = grade_method(method, scene)
                by_method[method].append(table[name])
    for method, rows in by_method.items():
        table[f"{method} mean"] = {column: mean(row[column] for row in rows) for column in rows[0]}
    return dict(sorted(table.items()))
