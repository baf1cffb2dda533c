"""Stereo on modern pairs and faulty rigs

These are five pairs of Middlebury 2014 at a quarter of their size, and one of KITTI 2015. Each column is the mean share
of bad pixels, in %, after each invalid pixel is filled from the farther of its neighbours in the row. A pixel is bad if
it is over 1 px off, or 3 px for KITTI. Some of cvmatch's constants were chosen with these pairs in view.

- `clean` has the pairs as they were published, which includes unequal exposure and imperfect rectification.
- `lowered` has the right view 1.5 px lower and turned by 0.1°.
- `darker` has the right view with 60% of the light, another gamma and sensor noise.
- `s` is the mean seconds for a clean pair.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import cvmatch
from benchmarks.accuracy.data import folders
from benchmarks.accuracy.tables import Table, Wanted, chosen, mean, percent
from benchmarks.accuracy.timing import timed
from cvmatch.evaluation.stereo_protocol import fill_gaps, padded_sgbm
from cvmatch.stereo.output import in_pixels


def matchers(levels: int) -> dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    return {
        "SGBM": partial(padded_sgbm, levels=levels),
        "SGBM 3-way": partial(padded_sgbm, levels=levels, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY),
        "cvmatch": cvmatch.StereoMRF.create(numDisparities=levels).compute,
        "cvmatch fast": cvmatch.StereoMRF.create(numDisparities=levels, method="fast").compute,
    }


def right_views(right: np.ndarray) -> dict[str, np.ndarray]:
    height, width = right.shape[:2]
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), 0.1, 1)
    warp[1, 2] += 1.5
    lowered = cv2.warpAffine(right, warp, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    darker = 153 * (right / 255) ** 1.15 + np.random.default_rng(0).normal(0, 1, right.shape)
    return {"clean": right, "lowered": lowered, "darker": np.uint8(darker.clip(0, 255).round())}


def measure(data: Path, wanted: Wanted) -> Table:
    cvmatch.warmup("stereo")
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders(data / "rigs"):
        left, right, stored = (cvmatch.io.readImage(folder / f"{name}.png") for name in ("left", "right", "truth"))
        truth, info = stored / 256, json.loads((folder / "info.json").read_text())
        for name, compute in chosen(matchers(info["levels"]), wanted).items():
            seconds: list[float] = []
            for column, view in right_views(right).items():
                errors = np.abs(fill_gaps(in_pixels(timed(seconds, compute, left, view), 0)) - truth)
                results[name][column].append(percent(errors[truth > 0] > info["tolerance"]))
            results[name]["s"].append(seconds[0])
    return {name: {column: mean(values) for column, values in row.items()} for name, row in results.items()}
