"""`cvmatch track` without a window."""

import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.cli.recording import writing_video
from cvmatch.io.video import open_source
from cvmatch.tracking.demo import DemoClip


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cvmatch.cli.playback.can_open_window", lambda: False)


@pytest.fixture
def quads(scene):
    """The corners in clip.avi, whose fourth frame lacks the target."""
    views = [scene.view(6 * step, x=5 * step) for step in range(8)]
    with writing_video(Path("clip.avi"), 25, (640, 480)) as write:
        for step, (frame, _) in enumerate(views):
            write(cv2.cvtColor(scene.empty() if step == 3 else frame, cv2.COLOR_GRAY2BGR))
    return np.array([quad for _, quad in views])


def run(*arguments):
    return CliRunner().invoke(main, ["track", *map(str, arguments)])


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def corners(row):
    return np.array([[float(row[f"{axis}{n}"]) for axis in "xy"] for n in "1234"])


def frames(path):
    with open_source(path) as source:
        return [shot.image for shot in source]


def test_without_a_display_it_writes_files_and_says_so(quads):
    result = run("clip.avi", "--roi", ",".join(map(str, quads[0].ravel())))
    assert result.exit_code == 0
    assert "no display" in result.stderr
    assert "7 of 8 frames" in result.stdout
    rows, video = table("clip_tracked.csv"), frames("clip_tracked.mp4")
    assert [row["ok"] for row in rows] == list("11101111")
    assert rows[3]["x1"] == ""
    assert np.abs(corners(rows[7]) - quads[7]).max() < 0.5
    coloured = [np.mean(np.ptp(frame[40:], axis=2) > 100) for frame in video]
    assert coloured[3] == 0 < min(coloured[:3] + coloured[4:])


def test_several_targets_and_a_calibration(quads, data):
    Path("camera.yml").write_text("camera_matrix: [700, 0, 320, 0, 700, 240, 0, 0, 1]\nD: [0, 0, 0, 0]\n")
    tracker = cvmatch.PlanarTracker()
    tracker.setTarget(data / "box.png")
    tracker.save("box.npz")
    targets = ["--target", data / "graf1.png", "--target", "box.npz"]
    assert run("clip.avi", *targets, "--calibration", "camera.yml", "--size", "30x24", "--csv", "a.csv").exit_code == 0
    graffiti, box = table("a.csv")[-2:]
    assert (graffiti["target"], graffiti["ok"], box["target"], box["ok"], box["tz"]) == ("0", "1", "1", "0", "")
    pose = [float(graffiti[name]) for name in ("rx", "ry", "rz", "tx", "tz")]
    assert pose == pytest.approx([np.radians(42), 0, 0, 3.5 - 15, 70 - 12 * np.sin(np.radians(42))], abs=0.02, rel=0.01)
    assert not list(Path().glob("*.mp4"))


def test_the_demo_takes_any_picture(data, monkeypatch):
    monkeypatch.setattr(DemoClip, "length", 20)
    result = run("--demo", data / "box.png", "--background", data / "building.jpg")
    assert "20 of 20 frames" in result.stdout
    assert len(frames("demo_tracked.mp4")) == 20


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("clip.avi", "add --roi or --target"),
        ("clip.avi --roi 1,2,3", "is not X,Y,W,H"),
        ("clip.avi --roi 900,0,99,99", "outside the image"),
        ("clip.avi --target none.png", "cannot read none.png"),
        ("clip.avi --roi 200,150,99,99 --size 0,1", "above 0"),
        ("clip.avi --roi 200,150,99,99 -o clip.avi", "overwritten"),
        ("clip.avi --roi 200,150,99,99 -o out.txt --csv out.csv", ".mp4"),
        ("clip.avi --roi 200,150,99,99 -o out.mp4 --csv clip.avi/out.csv", "cannot write clip.avi/out.csv"),
        ("clip.avi --roi 200,150,99,99 --calibration clip.avi", "clip.avi"),
        ("none.mp4 --roi 200,150,99,99", "no such file"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(quads, arguments, reason):
    result = run(*arguments.split())
    assert result.exit_code != 0
    assert reason in result.stderr.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["clip.avi"]


def test_a_video_that_is_cut_short_is_tracked_and_reported(quads):
    Path("cut.avi").write_bytes(Path("clip.avi").read_bytes()[:150_000])
    result = run("cut.avi", "--roi", "200,150,200,150")
    assert result.exit_code == 1
    assert f"ends after {len(table('cut_tracked.csv'))} of its 8 frames" in result.stderr


@pytest.mark.parametrize(("source", "reason"), [("97", "cannot open camera 97"), ("text.mp4", "not a video")])
def test_a_missing_camera_or_unreadable_video_is_one_line(source, reason):
    Path("text.mp4").write_text("not a video")
    command = [sys.executable, "-m", "cvmatch", "track", source, "--no-window"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert [reason in line for line in result.stderr.splitlines()] == [True]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_a_playable_video_and_a_whole_table():
    endless = (
        "from cvmatch.tracking.demo import DemoClip as D; D.length = 10**6; from cvmatch.cli.main import main; main()"
    )
    with subprocess.Popen([sys.executable, "-c", endless, "track", "--demo", "--no-window"]) as process:
        try:
            while process.poll() is None and not any(path.stat().st_size > 2000 for path in Path().glob(".*.csv")):
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    rows = table("demo_tracked.csv")
    assert len(rows) == len(frames("demo_tracked.mp4")) > 10
    assert rows[-1]["y4"] is not None
    assert len(list(Path().iterdir())) == 2


def test_default_names_replace_nothing(quads):
    Path("clip_tracked.csv").write_text("mine")
    assert "clip_tracked_2.mp4 and clip_tracked_2.csv" in run("clip.avi", "--roi", "200,150,200,150").stdout
    assert Path("clip_tracked.csv").read_text() == "mine"


@pytest.mark.parametrize("source", ["07", "07/%d.png"])
def test_frames_may_be_deep_grey_files(scene, source):
    views = [scene.view(2 * step) for step in range(11)]
    for step, (frame, _) in enumerate(views):
        cvmatch.io.writeImage(f"07/{step}.png", frame.astype(np.uint16) * 16)
    assert "11 of 11 frames" in run(source, "--roi", ",".join(map(str, views[0][1].ravel()))).stdout
    assert np.abs(corners(table("07_tracked.csv")[-1]) - views[-1][1]).max() < 0.5
    assert len(frames("07_tracked.mp4")) == 11


@pytest.mark.parametrize("name", ["out.mp4", "out.avi", "out.mkv"])
@pytest.mark.parametrize("room", [0.5, 0.999])
def test_a_full_disk_is_an_error_that_keeps_the_old_files(quads, file_limit, monkeypatch, name, room):
    monkeypatch.setattr("cvmatch.cli.playback.Follower.rates", lambda _: "")  # so that both runs write the same
    arguments = "clip.avi", "--roi", "200,150,200,150", "-o", name, "--csv", "out.csv"
    assert run(*arguments).exit_code == 0
    Path("out.csv").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with file_limit(int(room * Path(name).stat().st_size)):
        result = run(*arguments)
    assert result.exit_code == 1
    assert f"cannot write {name}: File too large" in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
