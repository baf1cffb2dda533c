"""Find a box in a cluttered scene, and draw the matches."""

import argparse
from pathlib import Path

import cvmatch

DATA = Path(__file__).resolve().parents[1] / "data"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/box_in_scene.png", help="default: %(default)s")
parser.add_argument("--method", default="auto", help="auto, oneway, sift, orb, cnn, deepcd ...")
args = parser.parse_args()

box, scene = DATA / "box.png", DATA / "box_in_scene.png"
result = cvmatch.findTarget(box, scene, method=args.method)
cvmatch.io.writeImage(args.output, cvmatch.drawTarget(box, scene, result))
print(f"{result}\nWrote {args.output}")
