"""Match Graffiti 1 to 3, some 30 degrees apart, and grade every match against the published homography.

The wall below the ledge stands out of that plane, so true matches there are graded wrong.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import cvmatch

DATA = Path(__file__).resolve().parents[1] / "data"
TOLERANCE = 3  # pixels

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/graf.png", help="default: %(default)s")
parser.add_argument("--method", default="oneway", help="oneway, sift, orb, cnn, deepcd ...")
args = parser.parse_args()

first, third = (cvmatch.io.readImage(DATA / name) for name in ("graf1.png", "graf3.png"))
storage = cv2.FileStorage((DATA / "H1to3p.xml").read_text(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
truth = storage.getNode("H13").mat()


def misses(points, places):
    """How far from `places` the published homography puts the points."""
    return np.linalg.norm(cv2.perspectiveTransform(points[None], truth)[0] - places, axis=1)


result = cvmatch.findTarget(first, third, method=args.method, nfeatures=500)
if not result.found:
    raise SystemExit(str(result))
right, (height, width) = misses(result.targetPoints, result.scenePoints) <= TOLERANCE, first.shape[:2]
corners = np.float64([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])
grade = f"{right.sum()} of {len(right)} within {TOLERANCE} px of the published homography"
caption = f"{result}\ngreen: the {grade}, red: the rest"
cvmatch.io.writeImage(args.output, cvmatch.drawTarget(first, third, replace(result, inliers=right), caption=caption))
print(f"{result}\n{grade}; corners off by {misses(corners, result.outline).mean():.1f} px\nWrote {args.output}")
