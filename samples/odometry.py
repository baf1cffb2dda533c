"""Monocular visual odometry, with any of cvmatch's or OpenCV's features, plotted beside the truth.

    python samples/odometry.py sequences/07 --method deepcd
    python samples/odometry.py drive.mp4 --calibration camera.yml --method orb

A folder holds its frames, directly or in image_0/ or image_2/ as KITTI does; a calibration, calib.txt or K.txt; and
perhaps the truth, poses.txt. Each step's turn and direction come from an essential matrix, and its length from the
points that the step before it also saw. There is no map or bundle adjustment, so the features are all that counts.
"""

import argparse
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import cvmatch
from cvmatch.core.errors import require_extra
from cvmatch.core.files import read_text
from cvmatch.core.images import as_bytes, as_grey
from cvmatch.evaluation.plots import new_figure, save_figure
from cvmatch.geometry.camera import Camera
from cvmatch.io.images import list_images, read_image
from cvmatch.io.numbers import read_numbers
from cvmatch.io.video import VideoFile
from cvmatch.methods import Method, create_method

FEWEST_POINTS = 12
LEAST_MOTION = 4.0  # pixels; a smaller step tells too little about its direction, so the keyframe is kept
FARTHEST = 100.0  # steps; beyond it, a point's distance is noise


class Keyframe(NamedTuple):
    points: np.ndarray  # N x 2 pixels, undistorted
    rows: np.ndarray
    distances: np.ndarray  # of each point from the camera, or NaN
    pose: np.ndarray  # 4 x 4, camera to world


class Odometry:
    def __init__(self, method: Method, camera: Camera) -> None:
        self.method, self.camera = method, camera
        self.keyframe: Keyframe | None = None
        self.step_length, self.losses = 1.0, 0

    def track(self, image: np.ndarray) -> np.ndarray:
        """The camera's pose. Where it cannot be told, the camera is taken to have stood still."""
        last, camera = self.keyframe, self.camera.resized(*image.shape[::-1])
        keypoints, rows = self.method.features.detectAndCompute(image, None)
        pose = np.eye(4) if last is None else last.pose
        if len(keypoints) < FEWEST_POINTS:  # a blank frame; the next may match the keyframe again
            self.losses += 1
            return pose
        points = camera.undistortPoints(keypoints)
        seen = np.isfinite(points[:, 0])
        points, rows = points[seen], rows[seen]
        frame = Keyframe(points, rows, np.full(len(points), np.nan), pose)
        self.keyframe = frame if last is None else self.step(last, frame, camera.matrix)
        return self.keyframe.pose

    def step(self, last: Keyframe, frame: Keyframe, matrix: np.ndarray) -> Keyframe:
        old, new = self.method.matcher.matchArrays(last.rows, frame.rows, ratio=0.9)[0].T
        before, after = last.points[old], frame.points[new]
        essential = None
        if len(old) >= FEWEST_POINTS:
            if np.median(np.linalg.norm(after - before, axis=1)) < LEAST_MOTION:
                return last
            essential, inliers = cv2.findEssentialMat(before, after, matrix, cv2.USAC_MAGSAC, 0.9999, 1.0)
        if essential is None or inliers.sum() < FEWEST_POINTS:
            self.losses += 1
            return frame
        _, turn, direction, in_front, places = cv2.recoverPose(
            essential[:3], before, after, matrix, distanceThresh=FARTHEST, mask=inliers
        )
        seen = in_front.ravel() > 0
        places = places[:3, seen] / places[3, seen]  # in the last keyframe's axes, with this step as the unit
        lengths = last.distances[old[seen]] / np.linalg.norm(places, axis=0)
        if np.isfinite(lengths).sum() >= FEWEST_POINTS:
            self.step_length = np.nanmedian(lengths)
        frame.distances[new[seen]] = self.step_length * np.linalg.norm(turn @ places + direction, axis=0)
        motion = np.vstack([np.hstack([turn, self.step_length * direction]), [0, 0, 0, 1]])
        return frame._replace(pose=last.pose @ np.linalg.inv(motion))


def open_frames(source: Path) -> tuple[Iterable[np.ndarray], str]:
    """The frames, and the name of their camera in a KITTI calibration."""
    if not source.is_dir():
        return (shot.image for shot in VideoFile(source)), "P0"
    folder = next((source / name for name in ("image_0", "image_2") if (source / name).is_dir()), source)
    paths = sorted(list_images(folder), key=lambda path: (len(path.name), path.name))  # 9.png before 10.png
    return map(read_image, paths), f"P{folder.name[-1]}" if folder.name.startswith("image_") else "P0"


def read_camera(path: Path, name: str) -> Camera:
    return Camera.read(path, name if path.suffix == ".txt" and f"{name}:" in read_text(path) else None)


def read_truth(path: Path) -> np.ndarray:
    """Positions, in the axes of the first camera."""
    expected = "a 3 x 4 camera-to-world matrix, 12 numbers, on each line"
    if (table := read_numbers(path, expected)).shape[1] != 12 or not np.isfinite(table).all():
        raise cvmatch.error(f"{path} must hold {expected}")
    poses = table.reshape(-1, 3, 4)
    return (poses[:, :, 3] - poses[0, :, 3]) @ poses[0, :, :3]


def first_file(*candidates: Path) -> Path | None:
    return next((path for path in candidates if path.is_file()), None)


def plot(output: Path, title: str, paths: dict[str, np.ndarray], unit: str) -> None:
    figure, (axes,) = new_figure(1, 6)
    for label, path in paths.items():
        axes.plot(path[:, 0], path[:, 2], ".-", markersize=3, label=label, color="grey" if label == "truth" else None)
    axes.set(title=title, xlabel=f"right, {unit}", ylabel=f"ahead, {unit}")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend()
    save_figure(output, figure)


def main(args: argparse.Namespace) -> None:
    require_extra("evaluate", "the plot", "matplotlib")
    if args.output.suffix.lower() not in (".png", ".jpg", ".svg", ".pdf"):
        raise cvmatch.error(f"--output must end in .png, .jpg, .svg or .pdf, not {args.output}")
    source = args.source.resolve()
    frames, camera_name = open_frames(source)
    calibration = args.calibration or first_file(source / "calib.txt", source / "K.txt")
    if calibration is None:
        raise cvmatch.error(f"{args.source} comes with no calib.txt or K.txt; name a file with --calibration")
    poses = args.poses or first_file(source / "poses.txt", source.parent.parent / "poses" / f"{source.name}.txt")
    truth = None if poses is None else read_truth(poses)

    odometry = Odometry(create_method(args.method, args.nfeatures), read_camera(calibration, camera_name))
    positions, seconds = [], []
    for image in frames:
        start = time.perf_counter()
        positions.append(odometry.track(as_bytes(as_grey(image)))[:3, 3])
        seconds.append(time.perf_counter() - start)
    path = np.array(positions)
    title = f"{args.method}: {len(path)} frames, {odometry.losses} lost, {1e3 * np.median(seconds):.1f} ms a frame"
    if truth is None:
        plot(args.output, title, {"estimate": path}, "first steps")
    elif len(truth) != len(path):
        raise cvmatch.error(f"{poses} has {len(truth)} poses for {len(path)} frames")
    else:
        path *= abs(np.sum(path * truth)) / max(np.sum(path * path), 1e-12)  # one camera cannot tell the scale
        miss = np.sqrt(np.mean(np.sum((path - truth) ** 2, axis=1)))
        title += f"\nRMS error {miss:.2f} over a path of {np.linalg.norm(np.diff(truth, axis=0), axis=1).sum():.1f}"
        plot(args.output, title, {"truth": truth, "estimate": path}, "in the truth's unit")
    print(f"{title}\nWrote {args.output}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("source", type=Path, help="a folder of frames, or a video")
parser.add_argument("--method", default="deepcd", help="orb, sift, deepcd, cnn, cnn-accurate ...; default: %(default)s")
parser.add_argument("--nfeatures", type=int, default=1000, help="default: %(default)s")
parser.add_argument(
    "--calibration", type=Path, help="OpenCV's YAML or XML, KITTI's calib.txt, or a 3 x 3 matrix in .txt"
)
parser.add_argument("--poses", type=Path, help="the truth, in KITTI's format")
parser.add_argument("-o", "--output", type=Path, default="output/odometry.png", help="default: %(default)s")
try:
    main(parser.parse_args())
except cvmatch.error as cause:
    sys.exit(f"Error: {cause}")
