"""Images and masks as users pass them, turned into the few forms that kernels read."""

from typing import Any

import cv2
import numpy as np

from cvmatch.core.checks import as_array
from cvmatch.core.errors import error

MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535
WIDEN = 257  # maps 8-bit white onto 16-bit white


def as_image(image: Any, name: str = "image") -> np.ndarray:
    """Contiguous H x W grey or H x W x 3 BGR: uint8, or uint16 if 8 bits would lose something.

    Alpha is dropped, as OpenCV drops it. Floats run to 1, 255 or 65535, whichever their maximum suggests.
    """
    if image is None:
        raise error(f"{name} is None; cv2.imread and VideoCapture.read give None when they fail")
    array = as_array(image, name)
    if array.ndim == 3 and array.shape[2] in (1, 3, 4):
        array = array[..., 0] if array.shape[2] == 1 else array
    elif array.ndim != 2:
        raise error(f"{name} must be H x W, or H x W x 1, 3 or 4 channels, not of shape {array.shape}")
    height, width = array.shape[:2]
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise error(f"{name} is {width} x {height}; the limit is {MAX_PIXELS:,} pixels and {MAX_SIDE:,} a side")
    if array.size == 0:
        return np.empty((height, width), np.uint8)
    if array.dtype != np.uint8:
        return _as_unsigned(array[..., :3] if array.ndim == 3 else array, name)
    array = np.ascontiguousarray(array)
    return cv2.cvtColor(array, cv2.COLOR_BGRA2BGR) if array.shape[2:] == (4,) else array


def as_grey(image: Any, name: str = "image") -> np.ndarray:
    """Contiguous H x W, uint8 or uint16."""
    array = as_image(image, name)
    return array if array.ndim == 2 else cv2.cvtColor(array, cv2.COLOR_BGR2GRAY)


def white_gain(image: np.ndarray) -> int:
    """The factor that brings an image's white to 65535. Sensors fill 10 to 16 bits, so only those in use count."""
    return WIDEN if image.dtype == np.uint8 else 65535 // (2 ** max(int(image.max()).bit_length(), 8) - 1)


def as_bytes(image: np.ndarray) -> np.ndarray:
    """The result of `as_image` or `as_grey` in 8 bits."""
    return image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=white_gain(image) / WIDEN)


def as_mask(mask: Any, shape: tuple[int, ...], name: str = "mask") -> np.ndarray | None:
    """A boolean array of the image's height and width, or None for no mask. Alpha is ignored."""
    if mask is None:
        return None
    array = as_array(mask, name)
    if array.size == 0:
        return None
    if array.shape[:2] != shape[:2] or array.ndim > 3:
        raise error(f"{name} has shape {array.shape} but the image has {shape[:2]}; they must be the same size")
    return np.ascontiguousarray(array[..., :3].any(axis=2) if array.ndim == 3 else array != 0)


def _as_unsigned(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype == np.uint16:
        wide = np.ascontiguousarray(array)
    else:
        low, high = float(array.min()), float(array.max())
        if not np.isfinite([low, high]).all():
            raise error(f"{name} holds NaN or infinite values")
        # Resampling and sharpening overshoot the nominal range a little.
        white = next((white for white in (1, 255, 65535) if high <= 1.5 * white and low >= -0.5 * white), None)
        if white is None or -low > high:
            raise error(f"{name} runs from {low:g} to {high:g}; scale it to 0-1, 0-255 or 0-65535")
        scaled = np.multiply(array, 65535 / white, dtype=np.float32, order="C")
        wide = np.rint(scaled.clip(0, 65535, out=scaled), out=scaled).astype(np.uint16)
    # An 8-bit picture in a wider container must give exactly the 8-bit picture's results.
    upper, lower = (wide >> 8).astype(np.uint8), wide.astype(np.uint8)
    if not lower.any() or np.array_equal(upper, lower):
        return upper
    return wide if upper.any() or array.dtype != np.uint16 else lower


def rehearsal_picture() -> np.ndarray:
    """A small made-up image with many keypoints, to run kernels on before their first real use."""
    return cv2.resize(np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8), (160, 160))
