"""OpenCV's YAML, XML and JSON files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, read_text, write_bytes

_FORMATS = {".xml": cv2.FILE_STORAGE_FORMAT_XML, ".json": cv2.FILE_STORAGE_FORMAT_JSON}


def read_storage(path: StrPath) -> cv2.FileStorage:
    """Keep the result alive for as long as its nodes are in use."""
    text = read_text(path).lstrip()
    if not text.startswith(("<", "{")):
        # OpenCV 4 and 5 write different headers, and every version reads this one.
        text = "%YAML:1.0\n" + re.sub(r"\A%YAML.*\n", "", text)
    storage = cv2.FileStorage()
    try:
        ended = not text.startswith("<") or "</opencv_storage>" in text  # or OpenCV 4.6 may crash
        opened = ended and storage.open(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    except cv2.error:
        opened = False
    if not opened or not storage.root().isMap():
        raise error(f"{path} is not an OpenCV YAML, XML or JSON file, or is cut short")
    return storage


@contextmanager
def writing_storage(path: StrPath) -> Iterator[cv2.FileStorage]:
    """A storage that is saved to `path` if the block succeeds."""
    form = _FORMATS.get(as_path(path).suffix.lower(), cv2.FILE_STORAGE_FORMAT_YAML)
    storage = cv2.FileStorage("", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY | form)
    yield storage
    write_bytes(path, storage.releaseAndGetString().encode())
