"""Disparity maps as pictures and files. Each function takes the int16 map and the matcher's minDisparity."""

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.io.images import write_image
from cvmatch.stereo.matcher import DISP_SCALE

_PNG_SCALE = 256  # KITTI's


def in_pixels(disparity: np.ndarray, min_disparity: int) -> np.ndarray:
    """float32, infinite where there is no disparity."""
    return np.where(disparity < min_disparity * DISP_SCALE, np.inf, disparity / DISP_SCALE).astype(np.float32)


def colourise(disparity: np.ndarray, min_disparity: int) -> np.ndarray:
    """BGR: blue is far, red is near, and black is occluded. A few outliers do not set the scale."""
    pixels = in_pixels(disparity, min_disparity)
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


def write_disparity(path: StrPath, disparity: np.ndarray, min_disparity: int) -> None:
    """Middlebury's PFM (pixels, infinite if occluded) or KITTI's PNG (pixels x 256, 0 if occluded)."""
    pixels = in_pixels(disparity, min_disparity)
    valid = np.isfinite(pixels)
    check_format(path, *((pixels[valid].min(), pixels[valid].max()) if valid.any() else (0, 0)))
    if as_path(path).suffix.lower() == ".png":
        pixels = np.where(valid, np.maximum(pixels * _PNG_SCALE, 1), 0).astype(np.uint16)
    write_image(path, pixels)
