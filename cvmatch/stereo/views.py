"""A stereo pair as users pass it, turned into the one form that the kernels read."""

import math

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.images import as_bytes, as_image, as_images
from cvmatch.core.types import Image
from cvmatch.io.images import read_image

MAX_PIXELS = 100_000_000  # keeps the arcs of an expansion's graph within 32 bits
_SAMPLES, _TAIL = 10_000, 0.002  # a tail of highlights or shadows does not set the contrast


def as_views(left: Image, right: Image) -> np.ndarray:
    """uint8, view x height x width x 3."""
    views = as_images({"left": left, "right": right})
    height, width = views[0].shape[:2]
    if not 0 < height * width <= MAX_PIXELS:
        raise error(f"the views are {width} x {height}; they must have from 1 to {MAX_PIXELS:,} pixels")
    both = _stretched(np.concatenate(views))
    return (cv2.cvtColor(both, cv2.COLOR_GRAY2BGR) if both.ndim == 2 else both).reshape(2, height, width, 3)


def _stretched(image: np.ndarray) -> np.ndarray:
    """Over 8 bits, so that a dim or hazy pair is as good as a bright one."""
    step = math.isqrt(image.shape[0] * image.shape[1] // _SAMPLES) + 1
    low, high = np.quantile(image[::step, ::step], [_TAIL, 1 - _TAIL])
    gain = 255 / max(high - low, 1)
    return cv2.addWeighted(image, gain, image, 0, -gain * low, dtype=cv2.CV_8U)


def read_views(left: StrPath, right: StrPath) -> np.ndarray:
    """`as_views` of two files, which need not have the same depth."""
    views = [read_image(left), read_image(right)]
    if views[0].dtype != views[1].dtype:
        views = [as_bytes(as_image(view, str(path))) for view, path in zip(views, (left, right), strict=True)]
    return as_views(*views)


def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """Means of whole `factor` x `factor` blocks, so that every disparity is divided by exactly `factor`."""
    height, width = image.shape[0] // factor, image.shape[1] // factor
    if not height or not width:
        raise error(f"an image of {image.shape[1]} x {image.shape[0]} cannot be made {factor} times smaller")
    return cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
