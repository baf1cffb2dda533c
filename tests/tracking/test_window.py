"""The real window, on a virtual display, with a real mouse drag."""

import csv
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from cvmatch.cli.recording import writing_video
from cvmatch.cli.window import can_open_window
from cvmatch.io.drawing import AMBER, GREEN
from cvmatch.tracking.demo import DemoClip

SAMPLE = Path(__file__).parents[2] / "samples" / "webcam_tracking.py"
WIDTH, HEIGHT = 800, 600
needs_a_desktop = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")) or bool(re.search(r"GUI: +NONE", cv2.getBuildInformation())),
    reason="needs Xvfb, xdotool and an OpenCV that can open windows",
)


class Desktop:
    def __init__(self, folder, number):
        self.folder, self.environment = folder, os.environ | {"DISPLAY": f":{number}", "QT_QPA_PLATFORM": "xcb"}

    def do(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False).stdout

    def pixels(self, colour):
        """The (x, y) on screen that have a colour. Xvfb keeps the screen at the end of a file."""
        screen = np.fromfile(self.folder / "Xvfb_screen0", np.uint8)[-4 * WIDTH * HEIGHT :].reshape(HEIGHT, WIDTH, 4)
        return np.argwhere(cv2.inRange(screen[..., :3], np.subtract(colour, 12), np.add(colour, 12)))[:, ::-1]

    def shows(self, colour):
        """With no window manager, Qt now and then never paints a new window, so an unpainted one is mapped again."""
        if len(self.pixels(colour)) > 100:
            return True
        self.do("search", "--onlyvisible", "--name", "cvmatch", "windowunmap", "windowmap")
        time.sleep(1)
        return False

    def drag(self, start, end):
        for words in ("mousemove", *start), ("mousedown", 1), ("mousemove", *end), ("mouseup", 1):
            self.do(*words, "sleep", 0.1)

    def press(self, key):
        self.do("search", "--onlyvisible", "--name", "cvmatch", "windowfocus", "--sync", "key", key)

    @contextmanager
    def running(self, *arguments):
        with subprocess.Popen([sys.executable, *map(str, arguments)], env=self.environment, cwd=self.folder) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def desktop(tmp_path):
    screen = ["-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-fbdir", tmp_path, "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(["Xvfb", "-displayfd", "1", *screen], stdout=subprocess.PIPE) as server:
        try:
            yield Desktop(tmp_path, int(server.stdout.readline()))
        finally:
            server.terminate()


def eventually(condition, process):
    deadline = time.monotonic() + 120  # the first run compiles
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


@needs_a_desktop
@pytest.mark.parametrize("program", [["-m", "cvmatch", "track", "--csv", "out.csv"], [SAMPLE]], ids=["track", "sample"])
def test_drag_pause_reset_and_quit(desktop, grey, program):
    marker, wall = (255, 0, 255), cv2.resize(grey("building.jpg"), (640, 480))
    clip = DemoClip(grey("graf1.png"), wall)
    with writing_video(desktop.folder / "clip.avi", 2, clip.size) as write:
        for number in 2 * [*range(20), *range(20, 0, -1)]:
            frame = clip.render(number)
            frame[96:112, 16:32] = marker  # tells where the window put the frame
            write(frame)
    with desktop.running(*program, "clip.avi") as process:
        eventually(lambda: desktop.shows(marker), process)
        origin = np.rint(desktop.pixels(marker).mean(axis=0) - (23.5, 103.5)).astype(int)
        assert not len(desktop.pixels(AMBER))
        desktop.drag(origin + np.array([440, 340]), origin + np.array([200, 140]))
        eventually(lambda: len(desktop.pixels(AMBER)) > 100, process)
        first = desktop.pixels(AMBER)
        eventually(lambda: not np.array_equal(desktop.pixels(AMBER), first), process)

        desktop.press("space")
        time.sleep(1)
        paused = desktop.pixels(GREEN)
        time.sleep(1.2)
        assert len(paused) > 300
        assert np.array_equal(desktop.pixels(GREEN), paused)

        desktop.press("r")
        eventually(lambda: not len(desktop.pixels(AMBER)), process)
        desktop.press("q")
        assert process.wait(30) == 0
    if SAMPLE not in program:
        rows = list(csv.DictReader((desktop.folder / "out.csv").read_text().splitlines()))
        assert [float(rows[0][name]) for name in ("x1", "y1", "x3", "y3")] == pytest.approx([200, 140, 440, 340], abs=2)
        assert {row["ok"] for row in rows} == {"1"}


@pytest.mark.skipif(sys.platform != "linux", reason="only X11 names its display")
def test_there_is_no_window_without_a_display(monkeypatch):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.delenv("DISPLAY", raising=False)
    assert not can_open_window()
