"""A stereo pair as users pass it, turned into one form."""

import math

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.images import as_bytes, as_image, as_images
from cvmatch.core.types import Image
from cvmatch.io.images import read_image

MAX_PIXELS = 100_000_000  # keeps the arcs of an expansion's graph within 32 bits
_SAMPLES, _TAIL = 3000, 0.002


def as_views(left: Image, right: Image) -> list[np.ndarray]:
    """Two H x W x 3 arrays of uint8, on one scale of brightness."""
    views = as_images({"left": left, "right": right})
    height, width = views[0].shape[:2]
    if not 0 < height * width <= MAX_PIXELS:
        raise error(f"the views are {width} x {height}; they must have from 1 to {MAX_PIXELS:,} pixels")
    return [cv2.cvtColor(view, cv2.COLOR_GRAY2BGR) if view.ndim == 2 else view for view in map(as_bytes, views)]


def read_views(left: StrPath, right: StrPath) -> list[np.ndarray]:
    """`as_views` of two files, which need not have the same depth."""
    views = [read_image(left), read_image(right)]
    if views[0].dtype != views[1].dtype:
        views = [as_bytes(as_image(view, str(path))) for view, path in zip(views, (left, right), strict=True)]
    return as_views(*views)


def brightness_limits(view: np.ndarray) -> tuple[float, float]:
    """Black and white, leaving out a few highlights and shadows."""
    step = math.isqrt(view.shape[0] * view.shape[1] // _SAMPLES) + 1
    values = np.sort(view[::step, ::step], axis=None, kind="stable")
    tail = int(_TAIL * len(values))
    return float(values[tail]), float(values[-1 - tail])


def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """Means of whole `factor` x `factor` blocks, so that every disparity is divided by exactly `factor`."""
    height, width = image.shape[0] // factor, image.shape[1] // factor
    if not height or not width:
        raise error(f"an image of {image.shape[1]} x {image.shape[0]} cannot be made {factor} times smaller")
    return cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
