"""For odometry.py: recordings in KITTI's, TUM's and EuRoC's layouts, and the plot and trajectory that it writes."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np
import yaml

import cvmatch
from cvmatch.io import listImages, openVideo, readImage, toCanvas

TUM_CAMERAS = {  # as published with the benchmark: fx, fy, cx, cy, and the distortion
    "freiburg1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "freiburg2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "freiburg3": ((535.4, 539.2, 320.1, 247.6), None),
}
TUM_DEPTH_UNITS = 5000  # in a metre
LARGEST_GAP = 0.03  # seconds between an image and the depth or the true pose that goes with it


class Frame(NamedTuple):
    seconds: float
    image: np.ndarray  # 8-bit grey
    right: np.ndarray | None = None  # rectified with it
    depth: np.ndarray | None = None  # in metres; 0 where there is none


class Recording(NamedTuple):
    frames: Iterable[Frame]
    camera: cvmatch.Camera
    baseline: float | None  # of a stereo pair, in metres
    truth: Callable  # from the frames' times to their N x 3 true positions, NaN where unknown; or to None


def open_recording(source, calibration, poses, mono):
    source, camera = source.resolve(), calibration and cvmatch.Camera.read(calibration)
    if (source / "rgb.txt").is_file():
        return open_tum(source, camera, poses, mono)
    if root := first_that_exists(source / "mav0" / "cam0" / "data.csv", source / "cam0" / "data.csv"):
        return open_euroc(root.parents[1], camera, poses, mono)
    return open_kitti(source, calibration, poses, mono)


def open_kitti(source, calibration, poses, mono):
    """Also a plain folder of frames with a K.txt, or a video."""
    left = first_that_exists(source / "image_0", source / "image_2")
    number = int(left.name[-1]) if left else 0
    right = left and not mono and first_that_exists(source / f"image_{number + 1}")
    shots = iter(openVideo(left or source))
    if not (calibration := calibration or first_that_exists(source / "calib.txt", source / "K.txt")):
        raise cvmatch.error(f"{source} comes with no calib.txt or K.txt; name a file with --calibration")
    camera, baseline = (
        cvmatch.Camera.read(calibration, f"P{number}" if left and calibration.name == "calib.txt" else None),
        None,
    )
    if right:
        offsets = dict(re.findall(r"^P(\d): *(?:\S+ +){3}(\S+)", calibration.read_text("utf-8-sig"), re.MULTILINE))
        if not {str(number), str(number + 1)} <= offsets.keys():
            raise cvmatch.error(f"{calibration} has no P{number} and P{number + 1} to give the baseline; try --mono")
        baseline = (float(offsets[str(number)]) - float(offsets[str(number + 1)])) / camera.matrix[0, 0]
    others = iter(openVideo(right)) if right else None
    times = read_table(path)[:, 0] if (path := first_that_exists(source / "times.txt")) else ()
    frames = (
        Frame(times[n] if n < len(times) else seconds, grey(image), others and grey(next(others).image))
        for n, seconds, image in shots
    )
    poses = poses or first_that_exists(source / "poses.txt", source.parent.parent / "poses" / f"{source.name}.txt")
    return Recording(frames, camera, baseline, read_truth(poses))


def open_tum(source, camera, poses, mono):
    if not camera and not (known := re.search("freiburg[123]", source.name)):
        raise cvmatch.error(f"the name of {source} does not tell its camera; name a file with --calibration")
    if not camera:
        (fx, fy, cx, cy), distortion = TUM_CAMERAS[known[0]]
        camera = cvmatch.Camera([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], distortion)
    listed = not mono and first_that_exists(source / "depth.txt")
    depths = read_table(listed, str) if listed else None
    depth_times = depths[:, 0].astype(float) if listed else None

    def frame(seconds, name):
        if not listed:
            return Frame(float(seconds), grey(readImage(source / name)))
        gaps = np.abs(depth_times - float(seconds))
        depth = readImage(source / depths[gaps.argmin(), 1]) * np.float32((gaps.min() <= LARGEST_GAP) / TUM_DEPTH_UNITS)
        return Frame(float(seconds), grey(readImage(source / name)), depth=depth)

    frames = (frame(*row[:2]) for row in read_table(source / "rgb.txt", str))
    return Recording(frames, camera, None, read_truth(poses or first_that_exists(source / "groundtruth.txt")))


def open_euroc(root, camera, poses, mono):
    """Both views are rectified, so the pose is that of the rectified left camera."""
    camera = camera or cvmatch.Camera.read(root / "cam0" / "sensor.yaml")
    paths = sorted(listImages(root / "cam0" / "data"), key=lambda path: int(path.stem))
    truth = read_truth(poses or first_that_exists(root / "state_groundtruth_estimate0" / "data.csv"))
    if mono or not (root / "cam1").is_dir():
        return Recording((Frame(int(path.stem) / 1e9, grey(readImage(path))) for path in paths), camera, None, truth)
    other = cvmatch.Camera.read(root / "cam1" / "sensor.yaml")
    if "fisheye" in (camera.model, other.model):
        raise cvmatch.error(f"{root} has fisheye lenses, which this sample does not rectify; try --mono")
    sensors = ((root / name / "sensor.yaml").read_text("utf-8-sig") for name in ("cam0", "cam1"))
    to_body = [np.reshape(yaml.safe_load(re.sub(r"%YAML.*", "", text))["T_BS"]["data"], (4, 4)) for text in sensors]
    motion, lenses = np.linalg.inv(to_body[1]) @ to_body[0], [(one.matrix, one.distortion) for one in (camera, other)]
    *turns, matrix, _ = cv2.stereoRectify(*lenses[0], *lenses[1], camera.size, motion[:3, :3], motion[:3, 3:], alpha=0)[
        :4
    ]
    maps = [
        cv2.initUndistortRectifyMap(*lens, turn, matrix, camera.size, cv2.CV_16SC2)
        for lens, turn in zip(lenses, turns, strict=True)
    ]

    def frame(*views):
        left, right = (
            cv2.remap(grey(readImage(view)), *to, cv2.INTER_LINEAR) for view, to in zip(views, maps, strict=True)
        )
        return Frame(int(views[0].stem) / 1e9, left, right)

    frames = (frame(path, twin) for path in paths if (twin := root / "cam1" / "data" / path.name).exists())
    return Recording(frames, cvmatch.Camera(matrix[:, :3]), np.linalg.norm(motion[:3, 3]), truth)


def first_that_exists(*candidates):
    return next((path for path in candidates if path.exists()), None)


def grey(image):
    return image if image.ndim == 2 and image.dtype == np.uint8 else cv2.cvtColor(toCanvas(image), cv2.COLOR_BGR2GRAY)


def read_table(path, kind=float):
    try:
        return np.loadtxt(path.read_text("utf-8-sig").replace(",", " ").splitlines(), kind, ndmin=2)
    except (OSError, ValueError) as cause:
        raise cvmatch.error(f"{path} must hold a table of numbers: {cause}") from None


def read_truth(path):
    """KITTI's has a 3 x 4 matrix a frame. TUM's and EuRoC's have a time and a position first, in s and in ns."""
    table = path and read_table(path)
    if path and table.shape[1] < 8:
        raise cvmatch.error(f"{path} must hold poses in KITTI's, TUM's or EuRoC's format")

    def positions(times):
        if not path:
            return None
        if table.shape[1] != 12:
            stamps = table[:, 0] / (1e9 if path.suffix == ".csv" else 1)
            return np.column_stack([np.interp(times, stamps, axis, np.nan, np.nan) for axis in table[:, 1:4].T])
        if len(table) != len(times):
            raise cvmatch.error(f"{path} has {len(table)} poses for {len(times)} frames")
        return table[:, 3::4]

    return positions


def aligned(path, truth, is_metric):
    """The path, moved onto the truth as evo's --align does it, and scaled too if it came from one camera."""
    known = np.isfinite(truth[:, 0])
    path, centre = path - path[known].mean(axis=0), truth[known].mean(axis=0)
    u, spreads, v = np.linalg.svd(path[known].T @ (truth[known] - centre))
    signs = [1, 1, np.linalg.det(u @ v)]
    return (
        path @ (u * signs) @ v * (1 if is_metric else spreads @ signs / max((path[known] ** 2).sum(), 1e-12)) + centre
    )


def plot(output, title, path, truth, loops, is_metric):
    """Draws the path along its two longest axes. Returns a line on its error, if there is a truth."""
    from matplotlib.figure import Figure

    axes, error = (figure := Figure((8, 6), layout="constrained")).subplots(), ""
    if has_truth := truth is not None and np.isfinite(truth).any():
        path, length = aligned(path, truth, is_metric), np.nansum(np.linalg.norm(np.diff(truth, axis=0), axis=1))
        error = f"\nRMS error {np.sqrt(3 * np.nanmean((path - truth) ** 2)):.3f} over a path of {length:.1f}"
    shown = np.sort(np.argsort(np.ptp(path, axis=0))[1:])
    if has_truth:
        axes.plot(*truth[:, shown].T, color="grey", label="truth")
    axes.plot(*path[:, shown].T, ".-", markersize=3, label="estimate")
    for number, loop in enumerate(loops):
        axes.plot(*path[list(loop)][:, shown].T, color="red", linewidth=0.7, label=None if number else "loops")
    axes.set(xlabel="xyz"[shown[0]], ylabel="xyz"[shown[1]])
    axes.set_title(title + error, fontsize=10)
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend()
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(output)
    except (OSError, ValueError) as cause:
        raise cvmatch.error(f"cannot write {output}: {cause}") from None
    return error


def write_trajectory(path, times, poses):
    """In TUM's format, as in `evo_traj tum odometry.txt`: seconds, the position, and the quaternion with w last."""
    turns = np.array([cv2.Rodrigues(pose[:3, :3])[0].ravel() for pose in poses])
    angles = np.linalg.norm(turns, axis=1, keepdims=True)
    quaternions = np.hstack([turns * np.sinc(angles / (2 * np.pi)) / 2, np.cos(angles / 2)])
    np.savetxt(path, np.column_stack([times, np.array(poses)[:, :3, 3], quaternions]), "%.6f")
