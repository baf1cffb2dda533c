"""Hold a book up to the camera and drag a box on it. An outline and a cube stay on it.

    python samples/webcam_tracking.py [CAMERA | VIDEO | demo]

Keys: r resets, space pauses, q quits.
"""

import sys
import time
from pathlib import Path

import cv2

import cvmatch
from cvmatch.io import drawLabel, drawPaths, openVideo, toCanvas
from cvmatch.tracking.demo import DemoClip

WINDOW = "cvmatch"
DATA = Path(__file__).parents[1] / "data"


class Mouse:
    """The two ends of a drag, and whether it is over."""

    def __init__(self):
        self.ends, self.released = [], False

    def __call__(self, event, x, y, *_):
        if event == cv2.EVENT_LBUTTONDOWN:
            self.ends, self.released = [(x, y), (x, y)], False
        elif self.ends and not self.released:
            self.ends[1], self.released = (x, y), event == cv2.EVENT_LBUTTONUP

    def box(self):
        (left, right), (top, bottom) = map(sorted, zip(*self.ends, strict=True))
        return left, top, right - left, bottom - top


def run(source):
    tracker, mouse, paused = cvmatch.PlanarTracker.create(), Mouse(), False
    cv2.namedWindow(WINDOW, cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
    cv2.setMouseCallback(WINDOW, mouse)
    for _, _, frame in source:
        due = time.monotonic() + (0 if source.live else 1 / source.rate)
        if not tracker.empty():
            tracker.update(frame)
        while True:  # the frame stays during a pause or a drag, and a video waits for its target
            canvas = toCanvas(frame)
            tracker.draw(canvas)
            if mouse.ends:
                x, y, width, height = mouse.box()
                drawPaths(canvas, [[(x, y), (x + width, y), (x + width, y + height), (x, y + height)]], closed=True)
            drawLabel(canvas, "drag a box" if tracker.empty() else "lost" if tracker.getQuad() is None else "tracking")
            cv2.imshow(WINDOW, canvas)
            key = chr(cv2.waitKey(max(round(1000 * (due - time.monotonic())), 1)) & 0xFF)
            paused ^= key == " "
            if key in "q\x1b":
                return
            if key == "r":
                tracker.clear()
            if mouse.ends and mouse.released:
                try:
                    tracker.init(frame, mouse.box())
                except cvmatch.error as cause:
                    print(cause)
                mouse.ends = []
            if not (paused or mouse.ends or (tracker.empty() and not source.live)):
                break
            due = time.monotonic() + 0.02


def main(name="0"):
    cvmatch.warmup("tracking")
    book, wall = (cv2.imread(str(DATA / picture)) for picture in ("graf1.png", "building.jpg"))
    try:
        with DemoClip(book, wall) if name == "demo" else openVideo(name) as source:
            run(source)
    except cvmatch.error as cause:
        sys.exit(f"{cause}. With `demo`, this sample needs no camera.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
