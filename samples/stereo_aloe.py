"""Find the depth of Middlebury's Aloe pair, and draw it beside SGBM's and the truth."""

import argparse
from pathlib import Path

import numpy as np

import cvmatch
from cvmatch.evaluation.stereo_protocol import grade, padded_sgbm
from cvmatch.evaluation.stereo_scenes import StereoScene, visibility
from cvmatch.io.images import read_image, write_image
from cvmatch.stereo.output import colourise, in_pixels
from cvmatch.stereo.views import shrink

DATA = Path(__file__).resolve().parents[1] / "data"
FACTOR, LEVELS = 3, 80

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/stereo_aloe.png", help="default: %(default)s")
parser.add_argument("--method", default="graphcut", choices=["graphcut", "trws", "bp"])
arguments = parser.parse_args()

left, right = (shrink(read_image(DATA / f"aloe{side}.jpg"), FACTOR) for side in "LR")
maps = {
    "SGBM": padded_sgbm(left, right, LEVELS),
    arguments.method: cvmatch.StereoMRF.create(0, LEVELS, arguments.method).compute(left, right),
}

stored = read_image(DATA / "aloeGT.png")[1::FACTOR, 1::FACTOR]
truth = np.where(stored > 0, stored / FACTOR, np.nan)
scene = StereoScene("aloe", left, right, truth, visibility(truth), LEVELS)
for name, disparity in maps.items():
    scores = grade(scene, in_pixels(disparity, 0))
    print(f"{name}: {scores['bad']:.1f}% of visible pixels are wrong; occlusion F-measure {scores['occlusion_f']:.0f}%")

# One picture, so that the three maps share a colour scale.
panels = colourise(np.hstack([*maps.values(), np.where(scene.visible, truth * 16, -16)]), 0)
write_image(arguments.output, np.hstack([left, panels]))
print(f"Wrote {arguments.output}: the left view, {', '.join(maps)}, the truth")
