"""Image files."""

import os
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from cvmatch.core.checks import as_array
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath, as_path, read_bytes, write_bytes
from cvmatch.core.images import as_pixels
from cvmatch.io.pfm import decode_pfm, encode_pfm, is_pfm

IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
REPORT_NAME = "results.json"  # marks a folder that an evaluation wrote to


def read_image(path: StrPath, alpha: bool = False) -> np.ndarray:
    """An image file as H x W grey or H x W x 3 BGR, with the values that it stores, turned as its EXIF tag says.

    With `alpha`, a file that has transparency comes as BGRA. Unlike cv2.imread, it takes any path on any system, and
    raises `cvmatch.error` for a missing or damaged file.
    """
    image = as_pixels(decode_image(path), str(path))
    if not alpha or image.ndim == 2 or (stored := decode_image(path, cv2.IMREAD_UNCHANGED)).shape[2:] != (4,):
        return image
    # OpenCV keeps alpha or obeys EXIF, but not both, so find the turn that it made.
    turned = (np.rot90(side, turns) for side in (stored, stored[:, ::-1]) for turns in range(4))
    return np.ascontiguousarray(next((one for one in turned if np.array_equal(one[..., :3], image)), stored))


def decode_image(path: StrPath, flags: int = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR) -> np.ndarray:
    """The values as they are stored."""
    content, image = read_bytes(path), None
    if is_pfm(content):
        image = decode_pfm(content)
    elif not _is_unfinished_jpeg(content):
        with suppress(cv2.error):
            image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise error(f"{path} is not an image that OpenCV can read, or is cut short")
    return image


def write_image(path: StrPath, image: np.ndarray) -> None:
    """Write an image in the format that the name's suffix gives, whole or not at all. Missing folders are made."""
    suffix, image = as_path(path).suffix, as_array(image, "image")
    if suffix.lower() == ".pfm" and image.ndim in (2, 3) and image.shape[2:] in ((), (1,), (3,)):
        write_bytes(path, encode_pfm(image))
        return
    if not suffix.isascii() or not cv2.haveImageWriter(f"image{suffix}"):
        raise error(f"cannot write {path}: end the name with an image type, such as .png or .jpg")
    with opencv_failing_as(f"cannot write {path}"):
        encoded, content = cv2.imencode(suffix, image)
    if not encoded:
        raise error(f"cannot write {path}: {suffix} does not hold a {image.dtype} image of shape {image.shape}")
    write_bytes(path, content.tobytes())


def list_images(folder: StrPath, recursive: bool = True) -> list[Path]:
    """The image files in `folder`, and below it if `recursive`, sorted by name.

    Hidden files are left out, and so are the plots that `cvmatch evaluate` wrote.
    """
    root = as_path(folder, "folder")
    if not os.path.isdir(root):  # noqa: PTH112 (it never raises)
        raise error(f"{folder} is not a folder")
    found = root.rglob("*") if recursive else root.glob("*")
    visible = (path for path in found if not any(part[0] == "." for part in path.relative_to(root).parts))
    paths = sorted(path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir())
    if broken := next((path for path in paths if not path.exists()), None):
        raise error(f"cannot read {broken}: it links to nothing")
    reports = {place for place in {path.parent for path in paths} if (place / REPORT_NAME).exists()}
    paths = [path for path in paths if not (path.parent in reports and _is_plot(path))]
    if not paths:
        raise error(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return paths


def _is_plot(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"Software\0Matplotlib" in file.read(256)
    return False


def _is_unfinished_jpeg(content: bytes) -> bool:
    """Up to 4.10, OpenCV reads such a file as if the rest were blank."""
    if not content.startswith(b"\xff\xd8"):
        return False
    place = 2
    # Skip the headers, in which a thumbnail has an end mark of its own.
    while content[place : place + 1] == b"\xff" and content[place + 1 : place + 2] not in (b"\xda", b"\xff"):
        place += 2 + int.from_bytes(content[place + 2 : place + 4], "big")
    return content.find(b"\xff\xd9", place) < 0
