"""Where keypoints land

Each method matches 1000 keypoints of four sample photographs, at 640 x 480, to six copies of each. The copies are
turned by any angle, zoomed by up to 1.25, seen in perspective, and given noise of 2 grey levels. `right` is the mean
number of mutual nearest neighbours within 3 px of the truth, and the errors are those of the right ones. `RMS under 2`
leaves out those over 2 px, which a tight RANSAC would reject. SIFT has `enable_precise_upscale`. For the upright
row, the copies are turned by up to 6 degrees.
"""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.accuracy.data import SAMPLES
from benchmarks.accuracy.errors import TOLERANCE, transfer_errors
from benchmarks.accuracy.pipelines import BUDGET, OURS, extract, mutual_points
from benchmarks.accuracy.rendering import SIZE, shrunk
from benchmarks.accuracy.tables import Row, Table, Wanted, chosen

PHOTOS, WARPS = ("graf1.png", "building.jpg", "leuvenA.jpg", "aloeL.jpg"), 6


def photo(name: str) -> np.ndarray:
    return shrunk(cv2.imread(str(SAMPLES / name), cv2.IMREAD_GRAYSCALE))


def random_warp(rng: np.random.Generator, level: bool) -> np.ndarray:
    """Any turn or a small one, a zoom of up to 1.25 either way, and corners that move by up to 30 px."""
    corners = np.float32([[0, 0], [SIZE[0], 0], SIZE, [0, SIZE[1]]])
    turn = cv2.getRotationMatrix2D(
        np.divide(SIZE, 2), rng.uniform(0, 360) / (60 if level else 1), 1.25 ** rng.uniform(-1, 1)
    )
    moved = cv2.transform(corners[None], turn)[0] + rng.uniform(-30, 30, (4, 2))
    return cv2.getPerspectiveTransform(corners, np.float32(moved))


def grade(features: Any, level: bool = False) -> Row:
    rng, matcher, by_view = np.random.default_rng(0), cv2.BFMatcher(features.defaultNorm(), True), []
    for image in map(photo, PHOTOS):
        known = extract(features, image)
        for warp in (random_warp(rng, level) for _ in range(WARPS)):
            view = cv2.warpPerspective(image, warp, SIZE, flags=cv2.INTER_CUBIC) + rng.normal(0, 2, image.shape)
            seen = extract(features, view.clip(0, 255).round().astype(np.uint8))
            by_view.append(transfer_errors(warp, *mutual_points(matcher, known, seen)))
    errors = np.concatenate(by_view)
    right = errors[errors < TOLERANCE]
    rms, close = (float(np.sqrt(np.mean(some**2))) for some in (right, right[right < 2]))
    return {
        "right": len(right) / len(by_view),
        "median px": float(np.median(right)),
        "RMS px": rms,
        "RMS under 2": close,
    }


def measure(data: Path, wanted: Wanted) -> Table:
    sift = partial(cv2.SIFT.create, BUDGET, enable_precise_upscale=True)
    makers = {"ORB": partial(cv2.ORB.create, BUDGET), "SIFT": sift, "cvmatch.DeepCD": OURS["cvmatch.DeepCD"]}
    makers["cvmatch.DeepCD upright"] = partial(OURS["cvmatch.DeepCD"], upright=True)
    return {name: grade(make(), "upright" in name) for name, make in chosen(makers, wanted).items()}
