"""The camera path, with a stand-in for cv2.VideoCapture."""

import csv
import itertools
import queue
import threading
import time
from functools import partial

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli import track
from cvmatch.cli.main import main
from cvmatch.cli.recording import writing_video
from cvmatch.io import video as sources
from cvmatch.io.video import LiveSource, open_source


class StandIn:
    """Hands out what is put in `frames`: an image, None for a failed read, or an exception."""

    def __init__(self):
        self.frames, self.released = queue.Queue(), threading.Event()

    def read(self):
        try:
            frame = self.frames.get(timeout=0.02)
        except queue.Empty:
            return False, None
        if isinstance(frame, Exception):
            raise frame
        return frame is not None, frame

    def get(self, _):
        return 0.0

    def isOpened(self):
        return True

    def release(self):
        self.released.set()


def numbered(number):
    return np.full((48, 64, 3), number, np.uint8)


def test_a_slow_reader_gets_the_newest_frame():
    camera = StandIn()
    with LiveSource(camera) as source:
        for frame in *map(numbered, range(20)), None:
            camera.frames.put(frame)
        while not camera.frames.empty():
            time.sleep(0.01)
        shot = next(iter(source))
    assert shot.number == shot.image[0, 0, 0] == 19
    assert camera.released.wait(10)


def test_a_slow_camera_repeats_no_frame_and_failed_reads_are_skipped():
    camera = StandIn()
    with LiveSource(camera) as source:
        shots = iter(source)
        for number, fault in enumerate([None, cv2.error("torn"), np.empty((0, 0, 3), np.uint8)]):
            camera.frames.put(fault)
            threading.Timer(0.1, camera.frames.put, [numbered(number)]).start()
            assert next(shots).image[0, 0, 0] == number


def test_a_camera_that_stops_is_reported():
    with LiveSource(StandIn(), "camera 3", patience=0.1) as source, pytest.raises(cvmatch.error, match="camera 3 has"):
        next(iter(source))


def test_a_file_loses_no_frame(tmp_path):
    with writing_video(tmp_path / "vidéo.avi", 25, (64, 48)) as write:
        for number in range(12):
            write(numbered(20 * number))
    with open_source(tmp_path / "vidéo.avi") as source:
        shots = [(time.sleep(0.01), shot)[1] for shot in source]
    assert [round(shot.image.mean() / 20) for shot in shots] == [shot.number for shot in shots] == list(range(12))
    assert [shot.seconds for shot in shots] == pytest.approx(np.arange(12) / 25)


def test_a_camera_that_changes_size_and_then_dies_leaves_whole_files(scene, data, tmp_path, monkeypatch):
    frame, quad = scene.view(20)
    frame = cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)
    camera, script = StandIn(), iter([frame, frame * 0, cv2.resize(frame, (320, 240)), frame[60:420]])

    def feed(session, image, original=track.Session.track):
        """One frame at a time, each after a failed read, so that none is skipped."""
        original(session, image)
        for following in None, *itertools.islice(script, 1):
            camera.frames.put(following)

    camera.frames.put(next(script))
    with monkeypatch.context() as patch:
        patch.setattr(track.Session, "track", feed)
        patch.setattr(sources, "LiveSource", partial(LiveSource, patience=1))
        patch.setattr(cv2, "VideoCapture", lambda name, real=cv2.VideoCapture: real(name) if name else camera)
        files = ["-o", str(tmp_path / "out.mp4"), "--csv", str(tmp_path / "out.csv")]
        result = CliRunner().invoke(main, ["track", "0", "--no-window", "--target", str(data / "graf1.png"), *files])
    assert result.exit_code == 1
    assert "camera 0 has sent no frame" in result.stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["ok"] for row in rows] == ["1", "0", "1", "1"]
    assert [float(rows[n]["y1"]) for n in (0, 2, 3)] == pytest.approx(
        quad[0, 1] * np.array([1, 0.5, 1]) - [0, 0, 60], abs=1
    )
    with open_source(tmp_path / "out.mp4") as written:
        assert [shot.image.shape for shot in written] == 4 * [(480, 640, 3)]
