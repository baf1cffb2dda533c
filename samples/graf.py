"""Match Graffiti 1 to 3, some 30 degrees apart, and grade every match against the published homography.

The wall below the ledge stands out of that plane, so true matches there are graded wrong.
"""

import argparse
from pathlib import Path

import numpy as np
from cvmatch.finding.pair import match_pair
from cvmatch.finding.picture import draw_pair

from cvmatch.core.storage import read_storage
from cvmatch.geometry.homographies import corner_error, project
from cvmatch.io.images import read_image, write_image
from cvmatch.methods import create_method

DATA = Path(__file__).resolve().parents[1] / "data"
TOLERANCE = 3  # pixels

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/graf.png", help="default: %(default)s")
parser.add_argument("--method", default="oneway", help="oneway, sift, orb, cnn, deepcd ...")
args = parser.parse_args()

first, third = read_image(DATA / "graf1.png"), read_image(DATA / "graf3.png")
storage = read_storage(DATA / "H1to3p.xml")
truth = storage.getNode("H13").mat()

result = match_pair(first, third, create_method(args.method, 500))
right = np.linalg.norm(project(result.sources, truth) - result.destinations, axis=1) <= TOLERANCE
grade = f"{right.sum()} of {len(right)} within {TOLERANCE} px of the published homography"
write_image(
    args.output, draw_pair(first, third, result, right, f"{result.summary()}\ngreen: the {grade}, red: the rest")
)
print(f"{result.summary()}\n{grade}; corners off by {corner_error(result.homography, truth, first.shape):.1f} px")
print(f"Wrote {args.output}")
