"""Distance thresholds

Each method describes 1000 keypoints of the sample images Graffiti 3 and Graffiti 1, and a nearest neighbour is right if
it lies within 5 px of the truth. `within` is the distance that 95% of the right matches stay within. `kept` counts the
matches that pass a ratio test of 0.8, and `right` counts the right ones among those.
"""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

import cvmatch
from benchmarks.accuracy.data import SAMPLES
from benchmarks.accuracy.errors import transfer_errors
from benchmarks.accuracy.pipelines import BUDGET, MODES, OURS, RootSIFT, extract, matched_points, matcher_for
from benchmarks.accuracy.tables import Table, Wanted, chosen
from cvmatch.evaluation.scenes import read_grey

ONE_WAY = "cvmatch.OneWayDescriptor"


def measure(data: Path, wanted: Wanted) -> Table:
    peers = {"ORB": partial(cv2.ORB.create, BUDGET), "SIFT": partial(cv2.SIFT.create, BUDGET), "RootSIFT": RootSIFT}
    makers = peers | OURS | MODES | {ONE_WAY: partial(cvmatch.OneWayDescriptor.create, BUDGET)}
    storage = cv2.FileStorage(str(SAMPLES / "H1to3p.xml"), cv2.FILE_STORAGE_READ)
    truth = storage.getFirstTopLevelNode().mat()
    table: Table = {}
    for name, make in chosen(makers, wanted).items():
        features = make()
        matcher = cvmatch.OneWayDescriptorMatcher.create() if name == ONE_WAY else matcher_for(name, features, False)
        query, train = (extract(features, read_grey(SAMPLES / f"graf{number}.png")) for number in (3, 1))
        neighbours = matcher.knnMatch(query[1], train[1], k=2)
        seen, known = matched_points([best for best, _ in neighbours], query[0], train[0])
        nearest, second = np.transpose([[match.distance for match in two] for two in neighbours])
        right, kept = transfer_errors(truth, known, seen) < 5, nearest < 0.8 * second
        within = float(np.quantile(nearest[right], 0.95))
        table[name] = {"within": within, "kept": int(kept.sum()), "right": int((right & kept).sum())}
    return table
