"""Hold a book up to the camera and drag a box on it. An outline and a cube stay on it.

    python samples/webcam_tracking.py [CAMERA | VIDEO | demo]

Keys: r resets, space pauses, q quits.
"""

import sys
import time
from pathlib import Path

import cv2

import cvmatch
from cvmatch.cli.window import Window, can_open_window
from cvmatch.io.drawing import draw_label
from cvmatch.io.video import Source, open_source
from cvmatch.tracking.demo import DemoClip
from cvmatch.tracking.planar.overlay import draw_target


def run(source: Source, window: Window) -> None:
    tracker = cvmatch.PlanarTracker.create()
    before, interval = time.perf_counter(), 1 / source.rate
    for _, _, frame in source:
        if not tracker.empty():
            tracker.update(frame)
        interval += 0.1 * (time.perf_counter() - before - interval)
        before = time.perf_counter()
        while True:
            picture = frame.copy()
            draw_target(picture, tracker)
            state = "no target" if tracker.empty() else "lost" if tracker.getQuad() is None else "tracking"
            draw_label(picture, f"{state}   {1 / interval:.0f} fps")
            if window.show(picture) == "r":
                tracker.clear()
            if box := window.selection():
                try:
                    tracker.init(frame, box)
                except cvmatch.error as cause:
                    window.tell(str(cause))
            if window.closed:
                return
            if not window.holding and (source.live or not tracker.empty()):  # a video waits for its target
                break
            before = time.perf_counter()


def main(name: str = "0") -> None:
    if not can_open_window():
        sys.exit("There is no display to open a window on. `cvmatch track` can write files without one.")
    cvmatch.warmup("tracking")
    data = Path(__file__).parents[1] / "data"
    book, wall = (cv2.imread(str(data / picture)) for picture in ("graf1.png", "building.jpg"))
    try:
        source = DemoClip(book, wall) if name == "demo" else open_source(name)
        with source, Window() if source.live else Window(rate=source.rate) as window:
            run(source, window)
    except cvmatch.error as cause:
        sys.exit(f"{cause}. With `demo`, this sample needs no camera.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
