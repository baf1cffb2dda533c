"""Image files."""

import os
from pathlib import Path

import cv2
import numpy as np

from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath, as_path, read_bytes, write_bytes
from cvmatch.core.images import as_image

IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})


def read_image(path: StrPath) -> np.ndarray:
    """Grey or BGR as `as_image` gives it, turned as its EXIF tag says."""
    content = np.frombuffer(read_bytes(path), np.uint8)
    try:
        image = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise error(f"{path} is not an image that OpenCV can read, or is cut short")
    return as_image(image, str(path))


def write_image(path: StrPath, image: np.ndarray) -> None:
    suffix = as_path(path).suffix
    if not suffix.isascii() or not cv2.haveImageWriter(f"image{suffix}"):
        raise error(f"cannot write {path}: end the name with an image type, such as .png or .jpg")
    with opencv_failing_as(f"cannot write {path}"):
        encoded, content = cv2.imencode(suffix, image)
    if not encoded:
        raise error(f"cannot write {path}: {suffix} does not hold a {image.dtype} image of shape {image.shape}")
    write_bytes(path, content.tobytes())


def list_images(folder: StrPath) -> list[Path]:
    """The images in and below `folder`, sorted, without hidden files."""
    root = as_path(folder, "folder")
    if not os.path.isdir(root):  # noqa: PTH112 (it never raises)
        raise error(f"{folder} is not a folder")
    visible = (path for path in root.rglob("*") if not any(part[0] == "." for part in path.relative_to(root).parts))
    paths = sorted(path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir())
    if broken := next((path for path in paths if not path.exists()), None):
        raise error(f"cannot read {broken}: it links to nothing")
    if not paths:
        raise error(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return paths
