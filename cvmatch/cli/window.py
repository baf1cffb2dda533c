"""A window in which a box can be dragged."""

import os
import subprocess
import sys
import time

import cv2
import numpy as np

from cvmatch.geometry.polygons import rectangle
from cvmatch.io.drawing import WHITE, draw_label, draw_paths
from cvmatch.io.video import Source

KEYS = "drag: select   r: reset   space: pause   q: quit"
_LARGEST = 1280, 900  # of a window when it opens
_CLICK = 4  # pixels; a shorter drag selects nothing
_NOTICE_SECONDS = 4
_ESCAPE = "\x1b"


def can_open_window() -> bool:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    # Qt aborts the whole process when a display does not answer, so another process finds out.
    probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('cvmatch')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


class Window:
    """Handles dragging, and the keys that pause and quit. `rate` is the most frames to show in a second."""

    def __init__(self, title: str = "cvmatch", rate: float = 1000, keys: str = KEYS) -> None:
        self.closed = self.paused = False
        self._title, self._interval, self._shown = title, 1 / rate, 0.0
        self._drag: list[int] = []  # where it began, and where it is
        self._box: tuple[int, int, int, int] | None = None
        self._shape: tuple[int, ...] = ()
        self._notice, self._was_visible = (keys, 0.0), False
        self._keys = keys

    @classmethod
    def showing(cls, source: Source, keys: str = KEYS) -> "Window":
        """A recording plays at its own rate, and a camera at whatever it delivers."""
        return cls(keys=keys) if source.live else cls(rate=source.rate, keys=keys)

    def __enter__(self) -> "Window":
        cv2.namedWindow(self._title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        cv2.setMouseCallback(self._title, self._on_mouse)
        return self

    def __exit__(self, *_: object) -> None:
        cv2.destroyAllWindows()

    @property
    def holding(self) -> bool:
        """Whether the same frame should be shown again."""
        return not self.closed and (self.paused or bool(self._drag))

    def show(self, image: np.ndarray) -> str:
        """Draw on a BGR image and show it. Returns the key that was pressed, if any."""
        if image.shape != self._shape:
            self._shape, (height, width) = image.shape, image.shape[:2]
            scale = min(1, _LARGEST[0] / width, _LARGEST[1] / height)
            cv2.resizeWindow(self._title, round(scale * width), round(scale * height))
        if self._drag:
            draw_paths(image, [rectangle(*self._drag)[[0, 1, 2, 3, 0]]], WHITE)
        text = self._notice[0] if time.monotonic() < self._notice[1] else "paused   " * self.paused + self._keys
        draw_label(image, text, bottom=True)
        cv2.imshow(self._title, image)
        due = self._shown + max(self._interval, 0.02 * self.holding)
        code = cv2.waitKey(max(round(1000 * (due - time.monotonic())), 1))
        self._shown, key = time.monotonic(), chr(code & 0xFF).lower() if code >= 0 else ""
        self.paused ^= key == " "
        self.closed |= key in ("q", _ESCAPE) or self._was_closed()
        return key

    def selection(self) -> tuple[int, int, int, int] | None:
        """The box of a finished drag, once."""
        box, self._box = self._box, None
        return box

    def tell(self, text: str) -> None:
        """Show a line for a few seconds."""
        self._notice = text, time.monotonic() + _NOTICE_SECONDS

    def _was_closed(self) -> bool:
        try:
            visible = cv2.getWindowProperty(self._title, cv2.WND_PROP_VISIBLE) > 0
        except cv2.error:
            visible = False
        self._was_visible |= visible  # some backends never say that it is
        return self._was_visible and not visible

    def _on_mouse(self, event: int, x: int, y: int, *_: object) -> None:
        if not self._shape:
            return
        x, y = min(max(x, 0), self._shape[1] - 1), min(max(y, 0), self._shape[0] - 1)
        if event == cv2.EVENT_LBUTTONDOWN:
            self._drag = [x, y, x, y]
        elif self._drag and event == cv2.EVENT_MOUSEMOVE:
            self._drag[2:] = x, y
        elif self._drag and event == cv2.EVENT_LBUTTONUP:
            (left, right), (top, bottom) = sorted((self._drag[0], x)), sorted((self._drag[1], y))
            self._drag = []
            if max(right - left, bottom - top) > _CLICK:
                self._box = left, top, right - left, bottom - top
