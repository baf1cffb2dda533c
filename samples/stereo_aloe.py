"""Find the depth of Middlebury's Aloe pair, and draw it beside SGBM's and the truth."""

import argparse
from pathlib import Path

import cv2
import numpy as np

import cvmatch

DATA = Path(__file__).resolve().parents[1] / "data"
FACTOR, LEVELS = 3, 80

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/stereo_aloe.png", help="default: %(default)s")
parser.add_argument("--method", default="graphcut", choices=["graphcut", "fast", "trws", "bp"])
arguments = parser.parse_args()

left, right = (
    cv2.resize(cvmatch.io.readImage(DATA / name), None, fx=1 / FACTOR, fy=1 / FACTOR, interpolation=cv2.INTER_AREA)
    for name in ("aloeL.jpg", "aloeR.jpg")
)
truth = cvmatch.io.readImage(DATA / "aloeGT.png")[1::FACTOR, 1::FACTOR] / FACTOR  # 0 is unknown

# SGBM leaves as many columns empty as it has levels, so it gets that many more.
sgbm = cv2.StereoSGBM.create(0, LEVELS, 3, 216, 864, 1, 0, 10, 100, 2, cv2.STEREO_SGBM_MODE_HH)
padded = [cv2.copyMakeBorder(view, 0, 0, LEVELS, 0, cv2.BORDER_REPLICATE) for view in (left, right)]
maps = {
    "SGBM": sgbm.compute(*padded)[:, LEVELS:],
    arguments.method: cvmatch.StereoMRF.create(0, LEVELS, arguments.method).compute(left, right),
}

for name, disparity in maps.items():
    found = disparity >= 0
    wrong = np.abs(disparity / 16 - truth)[found & (truth > 0)] > 1
    print(f"{name}: {found.mean():.0%} of the pixels have a disparity, and {wrong.mean():.1%} of those are wrong")

# One picture, so that the three maps share a colour scale.
panels = cvmatch.drawDisparity(np.hstack([*maps.values(), np.where(truth > 0, truth * 16, -16).astype(np.int16)]))
cvmatch.io.writeImage(arguments.output, np.hstack([left, panels]))
print(f"Wrote {arguments.output}: the left view, {', '.join(maps)}, the truth")
