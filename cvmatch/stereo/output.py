"""Disparity maps as pictures and files. Each function takes the int16 map and the matcher's minDisparity."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cvmatch.core.checks import as_array, as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.io.images import write_image
from cvmatch.stereo.result import DISP_SCALE, MAX_DISPARITY

_PNG_SCALE = 256  # KITTI's
PNG_LIMIT = 255  # the largest whole disparity that it holds
_MILLIMETRES = 1000


def in_pixels(disparity: np.ndarray, min_disparity: int) -> np.ndarray:
    """float32, infinite where there is no disparity."""
    disparity = as_array(disparity, "disparity")
    if disparity.ndim != 2 or not disparity.size or disparity.dtype != np.int16:
        raise error(f"disparity must be the H x W int16 map of `compute`, not {disparity.dtype} {disparity.shape}")
    least = as_int(min_disparity, "minDisparity", -MAX_DISPARITY, MAX_DISPARITY) * DISP_SCALE
    return np.where(disparity < least, np.inf, disparity / DISP_SCALE).astype(np.float32)


def draw_disparity(disparity: NDArray[np.int16], minDisparity: int = 0) -> NDArray[np.uint8]:
    """An H x W x 3 BGR picture in which blue is far, red is near, and black has no disparity.

    Args:
        disparity: The H x W map of a stereo matcher's `compute`. A few outliers do not set the scale of colours.
        minDisparity: That matcher's.
    """
    pixels = in_pixels(disparity, minDisparity)
    valid = np.isfinite(pixels)
    low, high = np.percentile(pixels[valid], [0.1, 99.9]) if valid.any() else (0, 1)
    # The ends of the colour map are nearly black.
    shades = np.interp(pixels, [low, max(high, low + 1)], [24, 240]).astype(np.uint8)
    return cv2.applyColorMap(shades, cv2.COLORMAP_TURBO) * valid[..., None]


def check_format(path: StrPath, lowest: float, highest: float) -> None:
    """Raise unless `write_disparity` can store this range of disparities under this name."""
    suffix = as_path(path).suffix.lower()
    if suffix not in (".pfm", ".png"):
        raise error(f"cannot write disparities to {path}: end the name with .pfm or .png")
    if suffix == ".png" and (lowest < 0 or highest >= 65536 / _PNG_SCALE):
        raise error(f"{path}: a 16-bit PNG holds disparities from 0 to 255, not {lowest:g} to {highest:g}; use .pfm")


def write_disparity(path: StrPath, disparity: NDArray[np.int16], minDisparity: int = 0) -> None:
    """Store disparities as Middlebury's .pfm (pixels; infinite for none) or KITTI's .png (pixels x 256; 0 for none).

    Args:
        path: Its suffix chooses the format.
        disparity: The H x W map of a stereo matcher's `compute`.
        minDisparity: That matcher's.
    """
    pixels = in_pixels(disparity, minDisparity)
    valid = np.isfinite(pixels)
    check_format(path, *((pixels[valid].min(), pixels[valid].max()) if valid.any() else (0, 0)))
    if as_path(path).suffix.lower() == ".png":
        pixels = np.where(valid, np.maximum(pixels * _PNG_SCALE, 1), 0).astype(np.uint16)
    write_image(path, pixels)


def write_depth(path: StrPath, depth: np.ndarray) -> None:
    """From depths with NaN for none: PFM in their units (infinite for none), or PNG in thousandths of them (0)."""
    if as_path(path).suffix.lower() != ".png":
        return write_image(path, np.where(np.isnan(depth), np.float32(np.inf), depth))
    stored = np.rint(depth * _MILLIMETRES)
    if (stored > 65535).sum() > (stored <= 65535).sum():
        raise error(f"{path}: a 16-bit PNG holds depths up to 65.535 metres, and most of these are more; use .pfm")
    return write_image(path, np.where(stored <= 65535, stored, 0).astype(np.uint16))
