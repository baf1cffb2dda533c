"""Find a box in a cluttered scene with the one-way matcher."""

import argparse
from pathlib import Path

from cvmatch.finding.pair import match_pair
from cvmatch.finding.picture import draw_pair

from cvmatch.io.images import read_image, write_image
from cvmatch.methods import create_method

DATA = Path(__file__).resolve().parents[1] / "data"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/box_in_scene.png", help="default: %(default)s")
output = parser.parse_args().output

box, scene = read_image(DATA / "box.png"), read_image(DATA / "box_in_scene.png")
result = match_pair(box, scene, create_method("oneway", 500))
write_image(output, draw_pair(box, scene, result))
print(f"{result.summary()}\nWrote {output}")
