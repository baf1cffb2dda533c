"""Learn the corners of a chessboard in one view and recover each corner's pose in others.

One corner looks like every other, so which corner a match names cannot be trusted, but its pose can. A pose is right
if it carries the learned corner and its neighbours onto corners that cv2.findChessboardCorners finds.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

import cvmatch
from cvmatch.io import readImage, writeImage

DATA = Path(__file__).resolve().parents[1] / "data"
VIEWS = ("left02.jpg", "left03.jpg", "left05.jpg", "left12.jpg")
COLUMNS, ROWS = 9, 6
SIZE = 12  # of a keypoint: its patch then takes in the squares around the corner
TOLERANCE = 2  # pixels


def project(points, homography):
    return cv2.perspectiveTransform(np.float64(points).reshape(1, -1, 2), homography)[0]


def board_corners(image):
    _, corners = cv2.findChessboardCorners(image, (COLUMNS, ROWS))
    return cv2.cornerSubPix(image, corners, (5, 5), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 20, 0)).reshape(
        ROWS, COLUMNS, 2
    )


def pose_error(pose, place, learned, seen):
    """How far the pose puts a corner, its neighbour across and its neighbour down from the view's corners, at worst."""
    row, column = divmod(place, COLUMNS)
    across = [learned[row, c] for c in (column - 1, column + 1) if 0 <= c < COLUMNS]
    down = [learned[r, column] for r in (row - 1, row + 1) if 0 <= r < ROWS]
    # Of two neighbours, the better counts: at the rim of the board the other has no corner to land on.
    groups = (project(np.array(group), pose) for group in ([learned[row, column]], across, down))
    return max(np.linalg.norm(points[:, None] - seen.reshape(-1, 2), axis=2).min() for points in groups)


def milliseconds(job):
    job()  # compiles or loads the kernels
    start = time.perf_counter()
    return job(), 1e3 * (time.perf_counter() - start)


def learn(image, keypoints):
    matcher = cvmatch.OneWayDescriptorMatcher.create()
    matcher.addImages([image], [keypoints])
    return matcher


def find(matcher, image):
    keypoints = cv2.KeyPoint.convert(cv2.goodFeaturesToTrack(image, 200, 0.05, 8).reshape(-1, 2), size=SIZE)
    matches, left = [], keypoints
    # A call uses each learned corner once. If it took the board to be two squares over, the rim needs another.
    while found := matcher.matchWithPose(image, left):
        matches += found
        left = np.delete(left, [match.queryIdx for match in found])
    return matches


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="output/chessboard.png", help="default: %(default)s")
output = parser.parse_args().output

first = readImage(DATA / "left01.jpg")
learned = board_corners(first)
corners = cv2.KeyPoint.convert(learned.reshape(-1, 2), size=SIZE)
matcher, learn_ms = milliseconds(lambda: learn(first, corners))

pictures = []
for name in VIEWS:
    view = readImage(DATA / name)
    matches, find_ms = milliseconds(lambda view=view: find(matcher, view))
    seen = board_corners(view)
    errors = np.array([pose_error(match.homography, match.trainIdx, learned, seen) for match in matches])
    right = errors <= TOLERANCE
    grade = f"{right.sum()} of {len(matches)} poses within {TOLERANCE} px of the board's corners"
    points, poses = learned.reshape(-1, 2)[[m.trainIdx for m in matches]], np.array([m.homography for m in matches])
    landed = np.vstack([project(point, pose) for point, pose in zip(points, poses, strict=True)])
    result = cvmatch.TargetResult(
        False, targetPoints=points, scenePoints=landed, inliers=right, localHomographies=poses
    )
    caption = f"{name}: {grade}, median {np.median(errors):.2f} px; learn {learn_ms:.1f} ms, find {find_ms:.1f} ms"
    legend = f"{caption}\ngreen: within it, red: the rest"
    pictures.append(cvmatch.drawTarget(first, view, result, caption=legend, lines=False))
    print(caption)

sheet = np.vstack([np.hstack(pictures[:2]), np.hstack(pictures[2:])])
writeImage(output, cv2.resize(sheet, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA))
print(f"Wrote {output}")
