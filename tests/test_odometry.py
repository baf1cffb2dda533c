"""The odometry sample, in a corridor whose walls are photographs, in each layout that it reads."""

import importlib
import re
import runpy
import sys

import cv2
import numpy as np
import pytest
import yaml

import cvmatch
from cvmatch.io import writeImage

pytest.importorskip("matplotlib")
CAMERA, SIZE, BASELINE = np.array([[400.0, 0, 240], [0, 400, 180], [0, 0, 1]]), (480, 360), 0.4
WALLS = {  # columns: a step of one pixel right, one down, and the top left corner
    "building.jpg": [[0.03, 0, -12], [0, 0.03, -9], [0, 0, 20]],
    "graf1.png": [[0, 0, -3], [0, 0.012, -4], [0.012, 0, 5]],
    "aloeL.jpg": [[0, 0, 4], [0, 0.008, -4], [-0.008, 0, 15]],
}
WAYS = [0, 0.6, 1.5, 1.5, 1.5, 2.1, 3.1, 3.8]  # steps of uneven length, and a stop in which frame 4 is blank


def pose_at(way):
    return cv2.Rodrigues(np.array([0, 0.03 * way, 0]))[0], np.array([0.08 * way**2, 0, way])


@pytest.fixture(scope="module")
def render(grey):
    pictures = {name: cv2.GaussianBlur(grey(name), (0, 0), 1) for name in WALLS}

    def view(turn, position):
        frame, depth = np.zeros(SIZE[::-1], np.uint8), np.zeros(SIZE[::-1], np.float32)
        for name, wall in WALLS.items():
            homography, (y, x) = (
                CAMERA @ turn.T @ (wall - np.outer(position, [0, 0, 1])),
                np.indices(pictures[name].shape),
            )
            distances = np.float32(homography[2, 0] * x + homography[2, 1] * y + homography[2, 2])
            for source, target in (pictures[name], frame), (distances, depth):
                cv2.warpPerspective(source, homography, SIZE, target, borderMode=cv2.BORDER_TRANSPARENT)
        return frame, depth

    return view


@pytest.fixture(scope="module")
def drive(render, tmp_path_factory):
    root = tmp_path_factory.mktemp("drive")
    video = cv2.VideoWriter(str(root / "drive.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, SIZE, False)
    texts = dict.fromkeys(["poses/07.txt", "tum/rgb.txt", "tum/depth.txt", "tum/groundtruth.txt"], "")
    texts["mav0/state_groundtruth_estimate0/data.csv"] = texts["mav0/cam0/data.csv"] = "#timestamp, and so on\n"
    for number, (turn, position) in enumerate(map(pose_at, WAYS)):
        (left, depth), (right, _) = render(turn, position), render(turn, position + BASELINE * turn[:, 0])
        stamp, place = 10**9 * (number + 5), " ".join(map(str, position))
        for side, image in enumerate([left * (number != 4), right]):
            for path in f"sequences/07/image_{side}/{number + 6}.png", f"mav0/cam{side}/data/{stamp}.png":
                writeImage(root / path, image)
        writeImage(root / f"tum/rgb/{number}.png", np.dstack([left * (number != 4)] * 3))
        writeImage(root / f"tum/depth/{number}.png", np.uint16(5000 * depth * (depth < 13)))
        video.write(left * (number != 4))
        texts["poses/07.txt"] += " ".join(map(str, np.column_stack([turn, position]).ravel())) + "\n"
        texts["tum/rgb.txt"] += f"{number} rgb/{number}.png\n"
        texts["tum/depth.txt"] += f"{number + 0.01} depth/{number}.png\n"
        texts["tum/groundtruth.txt"] += f"{number} {place} 0 0 0 1\n"
        texts["mav0/state_groundtruth_estimate0/data.csv"] += f"{stamp} {place} 1 0 0 0\n".replace(" ", ",")
    video.release()
    texts["sequences/07/calib.txt"] = ""
    for side in 0, 1:
        projection, to_body = np.column_stack([CAMERA, [-400 * BASELINE * side, 0, 0]]), np.eye(4)
        texts["sequences/07/calib.txt"] += f"P{side}: {' '.join(map(str, projection.ravel()))}\r\n"
        to_body[0, 3] = BASELINE * side
        sensor = {"T_BS": {"rows": 4, "cols": 4, "data": to_body.ravel().tolist()}, "resolution": list(SIZE)}
        sensor |= {"camera_model": "pinhole", "intrinsics": [400, 400, 240, 180], "distortion_coefficients": [0] * 4}
        texts[f"mav0/cam{side}/sensor.yaml"] = yaml.safe_dump(sensor | {"distortion_model": "radial-tangential"})
    for name, text in texts.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(text.encode("utf-8-sig"))
    return root


@pytest.fixture
def run(data, drive, monkeypatch, capsys, tmp_path):
    def sample(arguments):
        monkeypatch.chdir(drive)
        monkeypatch.syspath_prepend(data.parent / "samples")
        monkeypatch.setattr(sys, "argv", ["odometry.py", *arguments.split(), "-o", str(tmp_path / "path.png")])
        runpy.run_path(str(data.parent / "samples/odometry.py"), run_name="__main__")
        assert cv2.imread(str(tmp_path / "path.png")) is not None
        return capsys.readouterr().out

    return sample


@pytest.mark.parametrize(
    "arguments",
    [
        "sequences/07",
        "sequences/07 --mono",
        "sequences/07 --method orb",
        ".",
        "tum --calibration sequences/07/calib.txt",
        "drive.avi --calibration mav0/cam0/sensor.yaml --poses poses/07.txt --method cnn",
    ],
)
def test_the_path_follows_the_truth(run, arguments):
    printed = run(arguments)
    assert "8 frames, 1 lost" in printed and "over a path of 4.0" in printed
    limit = 0.1 if re.search("mono|avi|orb", arguments) else 0.05
    assert float(re.search(r"RMS error (\S+)", printed)[1]) < limit


def test_evo_reads_the_trajectory(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # it writes its settings there
    run("sequences/07")
    files = pytest.importorskip("evo.tools.file_interface")
    last = files.read_tum_trajectory_file(tmp_path / "path.txt").poses_se3[-1]
    np.testing.assert_allclose(last[:3], np.column_stack(pose_at(WAYS[-1])), atol=0.1)


def test_it_relocalises_after_a_long_gap_and_needs_no_truth(run, render, drive):
    for number, way in enumerate([0, 0.5, 1, 1.5, 2, *[None] * 12, 0.7, 0.3]):
        writeImage(drive / f"gap/{number}.png", render(*pose_at(way or 0))[0] * (way is not None))
    printed = run("gap --calibration sequences/07/calib.txt")
    assert "12 lost, 1 relocalised" in printed and "RMS" not in printed


def test_a_place_that_is_seen_again_is_a_loop(render, grey, data, monkeypatch):
    monkeypatch.syspath_prepend(data.parent / "samples")
    sample = importlib.import_module("odometry")
    monkeypatch.setattr(sample, "RECENT", 2)
    odometry, (home, depth) = sample.Odometry(*sample.parts("deepcd", 300), cvmatch.Camera(CAMERA)), render(*pose_at(0))
    elsewhere = [cv2.resize(grey(name), SIZE) for name in ("leuvenA.jpg", "box.png", "left01.jpg")]
    odometry.tracker = cvmatch.PointTracker(300, maxGap=0)
    for number, image in enumerate([home, *elsewhere, render(*pose_at(0.3))[0]]):
        odometry.track(sample.Frame(number, image, depth=depth))
    assert odometry.loops == [(0, 4)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("drive.avi", "--calibration"),
        ("tum", "--calibration"),
        ("absent.mp4", "no such file"),
        ("sequences/07 --calibration tum/rgb.txt", "rgb.txt"),
        ("sequences/07 --poses mav0/cam0/sensor.yaml", "sensor.yaml must hold"),
    ],
)
def test_bad_input_is_one_line(run, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        run(arguments)
