"""The odometry sample, on views of a corridor whose walls are photographs."""

import re
import runpy
import sys

import cv2
import numpy as np
import pytest

from cvmatch.io.images import write_image

pytest.importorskip("matplotlib")
CAMERA = np.array([[400.0, 0, 240], [0, 400, 180], [0, 0, 1]])
WALLS = {  # columns: a step of one pixel right, one down, and the top left corner
    "building.jpg": [[0.03, 0, -12], [0, 0.03, -9], [0, 0, 20]],
    "graf1.png": [[0, 0, -3], [0, 0.012, -4], [0.012, 0, 5]],
    "aloeL.jpg": [[0, 0, 4], [0, 0.008, -4], [-0.008, 0, 15]],
}


@pytest.fixture(scope="module")
def drive(grey, tmp_path_factory):
    """A KITTI tree and a video, with steps of uneven length, a stop and a blank frame."""
    root = tmp_path_factory.mktemp("kitti")
    video = cv2.VideoWriter(str(root / "drive.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (480, 360), False)
    poses = []
    for number, way in enumerate([0, 0.6, 1.5, 1.5, 1.5, 2.1, 3.1, 3.8]):
        turn, position = cv2.Rodrigues(np.array([0, 0.03 * way, 0]))[0], np.array([0.08 * way**2, 0, way])
        frame = np.zeros((360, 480), np.uint8)
        for name, wall in WALLS.items() if number != 4 else ():
            homography = CAMERA @ turn.T @ (wall - np.outer(position, [0, 0, 1]))
            smooth = cv2.GaussianBlur(grey(name), (0, 0), 1)
            cv2.warpPerspective(smooth, homography, (480, 360), frame, borderMode=cv2.BORDER_TRANSPARENT)
        write_image(root / "sequences/07/image_0" / f"{number + 6}.png", frame)
        video.write(frame)
        poses.append(np.column_stack([turn, position]).ravel())
    video.release()
    (root / "poses").mkdir()
    np.savetxt(root / "poses/07.txt", poses)
    projection = " ".join(map(str, np.column_stack([CAMERA, np.zeros(3)]).ravel()))
    (root / "sequences/07/calib.txt").write_bytes(f"P0: {projection}\r\nP1: 0\r\n\r\n".encode("utf-8-sig"))
    storage = cv2.FileStorage(str(root / "camera.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", CAMERA)
    storage.write("distortion_coefficients", np.zeros((1, 5)))
    storage.release()
    return root


@pytest.fixture
def run(data, drive, monkeypatch, capsys, tmp_path):
    def sample(arguments):
        monkeypatch.chdir(drive)
        monkeypatch.setattr(sys, "argv", ["odometry.py", *arguments.split(), "-o", str(tmp_path / "path.png")])
        runpy.run_path(str(data.parent / "samples/odometry.py"), run_name="__main__")
        assert cv2.imread(str(tmp_path / "path.png")) is not None
        return capsys.readouterr().out

    return sample


@pytest.mark.parametrize(
    "arguments",
    [
        "sequences/07",
        "sequences/07 --method sift",
        "drive.avi --calibration camera.yml --poses poses/07.txt --method cnn",
    ],
)
def test_the_path_follows_the_truth(run, arguments):
    printed = run(arguments)
    assert "8 frames, 1 lost" in printed
    assert float(re.search(r"RMS error (\S+) over a path of 4.0", printed)[1]) < 0.1


def test_no_truth_is_needed(run):
    assert "RMS" not in run("drive.avi --calibration sequences/07/calib.txt --method orb")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("drive.avi", "--calibration"),
        ("absent.mp4", "no such file"),
        ("sequences/07 --calibration poses/07.txt", "3 x 3"),
        ("sequences/07 --poses camera.yml", "camera.yml must hold"),
    ],
)
def test_bad_input_is_one_line(run, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        run(arguments)
