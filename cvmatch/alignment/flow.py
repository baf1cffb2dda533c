"""Pyramidal Lucas-Kanade optical flow with OpenCV's arguments and results."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from cvmatch.alignment.shifts import cut, mean_difference, moments, new_window, slide, touches
from cvmatch.core.arrays import into, on_host
from cvmatch.core.checks import as_array, as_float, as_int, is_sequence
from cvmatch.core.errors import error
from cvmatch.core.images import WIDEN, as_images, white_gain
from cvmatch.core.types import Image, Matrix
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import LANES
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import HEIGHT, WIDTH

MAX_WINDOW = 1023
_SCHARR_SCALE = 1 / 1024  # OpenCV's eigenvalues are of 32 times the gradient, over 2**20
_SINGULAR = float(np.finfo(np.float32).eps)
_GRAIN = 32  # points


def calcOpticalFlowPyrLK(
    prevImg: Image,
    nextImg: Image,
    prevPts: Matrix | cv2.UMat | Sequence[Sequence[float]],
    nextPts: Matrix | cv2.UMat | None = None,
    status: Matrix | cv2.UMat | None = None,
    err: Matrix | cv2.UMat | None = None,
    winSize: Sequence[int] = (21, 21),
    maxLevel: int = 3,
    criteria: tuple[int, int, float] = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01),
    flags: int = 0,
    minEigThreshold: float = 1e-4,
) -> tuple[Matrix | Any, Matrix | Any, Matrix | Any]:
    """Follow points from one frame into the next, as `cv2.calcOpticalFlowPyrLK` does.

    Args:
        prevImg, nextImg: Grey, BGR or BGRA, alike in size and type and of any depth, or Pyramids.
        prevPts: N x 2 or N x 1 x 2 positions (x, y) in `prevImg`.
        nextPts: With cv2.OPTFLOW_USE_INITIAL_FLOW, the first guesses. It is filled if it fits, as are the next two.
        winSize: The window's width and height at every level.
        maxLevel: How many times the images are halved.
        criteria: (type, maxCount, epsilon): when to stop at each level.
        flags: cv2.OPTFLOW_USE_INITIAL_FLOW and cv2.OPTFLOW_LK_GET_MIN_EIGENVALS, alone or together.
        minEigThreshold: A window with less texture than this, by OpenCV's measure, is not followed.

    Returns:
        The positions in `nextImg`, in the shape of `prevPts`; N x 1 uint8 `status`, which is 0 for a point that was
        lost, NaN or outside `prevImg`; and N x 1 `err`, the windows' mean difference in 8-bit levels, or the
        eigenvalue. As in OpenCV, these are UMats if any argument is one, and all None if there are no points.
    """
    width, height = _as_window(winSize)
    (iterations, epsilon), max_level = _as_criteria(criteria), as_int(maxLevel, "maxLevel")
    flags, threshold = as_int(flags, "flags"), as_float(minEigThreshold, "minEigThreshold", -math.inf)
    first, second = as_images({"prevImg": on_host(prevImg), "nextImg": on_host(nextImg)})
    if first.size == 0:
        raise error("prevImg and nextImg are empty")
    points = _as_points(prevPts, "prevPts")
    moved = _as_points(nextPts, "nextPts") if flags & cv2.OPTFLOW_USE_INITIAL_FLOW else points.copy()
    if moved.size != points.size:
        raise error(f"OPTFLOW_USE_INITIAL_FLOW needs {points.size // 2} guesses in nextPts, not {moved.size // 2}")
    if points.size == 0:
        return None, None, None
    planes, length = _layout(first.shape, width, height, max_level)
    before, after = _levels(first, planes, length), _levels(second, planes, length)
    starts, ends = points.reshape(-1, 2), moved.reshape(-1, 2)
    found, errors = np.empty((len(starts), 1), np.uint8), np.empty((len(starts), 1), np.float32)
    unit = white_gain(first) / WIDEN
    settings = (
        width,
        height,
        first[0, 0].size,
        iterations,
        epsilon,
        threshold,
        unit,
        bool(flags & cv2.OPTFLOW_LK_GET_MIN_EIGENVALS),
    )

    def follow(a: int, b: int) -> None:
        _follow(before, after, planes, *settings, starts[a:b], ends[a:b], found[a:b], errors[a:b])

    parallel_ranges(follow, len(starts), _GRAIN)
    if any(isinstance(argument, cv2.UMat) for argument in (prevImg, nextImg, prevPts, nextPts, status, err)):
        return cv2.UMat(moved), cv2.UMat(found), cv2.UMat(errors)
    return into(nextPts, moved), into(status, found), into(err, errors)


def _as_window(size: Any) -> tuple[int, int]:
    if not is_sequence(size) or len(size) != 2:
        raise error(f"winSize must be (width, height), not {size!r}")
    return as_int(size[0], "winSize's width", 3, MAX_WINDOW), as_int(size[1], "winSize's height", 3, MAX_WINDOW)


def _as_criteria(criteria: Any) -> tuple[int, float]:
    """The most iterations and the shortest step, with OpenCV's defaults and limits."""
    if not is_sequence(criteria) or len(criteria) != 3:
        raise error(f"criteria must be (type, maxCount, epsilon), not {criteria!r}")
    kind, count = as_int(criteria[0], "criteria's type"), as_int(criteria[1], "criteria's maxCount", -(2**31))
    epsilon = as_float(criteria[2], "criteria's epsilon", -math.inf)
    return (
        min(max(count, 0), 100) if kind & cv2.TERM_CRITERIA_COUNT else 30,
        min(max(epsilon, 0.0), 10.0) if kind & cv2.TERM_CRITERIA_EPS else 0.01,
    )


def _as_points(value: Any, name: str) -> np.ndarray:
    """A float32 copy in the shape that OpenCV would give back."""
    points = as_array(on_host(value), name)
    if points.size and (points.shape[-1:] != (2,) or points.size != 2 * max(points.shape[:-1], default=1)):
        raise error(f"{name} must be an array of N x 2 or N x 1 x 2, not of shape {points.shape}")
    with np.errstate(over="ignore"):
        return np.array(points, np.float32, order="C", ndmin=2)


@lru_cache(maxsize=16)
def _layout(shape: tuple[int, ...], width: int, height: int, max_level: int) -> tuple[np.ndarray, int]:
    """The planes' table and their length in all. As in OpenCV, every level but the first is larger than the window."""
    rows, columns, channels = (*shape, 1)[:3]
    planes, start = [], 0
    for level in range(max_level + 1):
        planes.append((start, columns, rows, columns * channels, level))
        start += rows * columns * channels
        rows, columns = (rows + 1) // 2, (columns + 1) // 2
        if columns <= width or rows <= height:
            break
    return np.array(planes, np.int64), start + 2 * LANES  # reads run past the last row


def _levels(image: np.ndarray, planes: np.ndarray, length: int) -> np.ndarray:
    pixels = np.empty(length, np.uint16)
    for start, _, _, _, level in planes.tolist():
        image = cv2.pyrDown(image) if level else image
        pixels[start : start + image.size] = image.reshape(-1)
    return pixels


@kernel
def _follow(
    before: np.ndarray,
    after: np.ndarray,
    planes: np.ndarray,
    width: int,
    height: int,
    channels: int,
    iterations: int,
    epsilon: float,
    threshold: float,
    unit: float,
    wants_eigenvalues: bool,
    starts: np.ndarray,
    ends: np.ndarray,
    found: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Move `ends` from their first guesses. `unit` turns the planes' values into 8-bit grey levels."""
    window = new_window(width, height, channels)
    half_x, half_y, scale = (width - 1) / 2, (height - 1) / 2, _SCHARR_SCALE * unit**2
    for n in range(len(starts)):
        found[n, 0], errors[n, 0] = 0, 0
        if not (-0.5 <= starts[n, 0] <= planes[0, WIDTH] - 0.5 and -0.5 <= starts[n, 1] <= planes[0, HEIGHT] - 0.5):
            continue
        for level in range(len(planes) - 1, -1, -1):
            shrink = 1 / (1 << level)
            x, y = starts[n, 0] * shrink - half_x, starts[n, 1] * shrink - half_y
            cut(before, planes, level, window, x, y, x, y)
            xx, xy, yy, _, _ = sums = moments(window)
            least = (xx + yy - math.sqrt((xx - yy) ** 2 + 4 * xy**2)) * scale / (2 * width * height)
            if wants_eigenvalues:
                errors[n, 0] = least
            if least < threshold or (xx * yy - xy * xy) * scale**2 < _SINGULAR:
                continue
            x, y = ends[n, 0] * shrink - half_x, ends[n, 1] * shrink - half_y
            x, y = slide(after, planes, level, window, sums, x, y, iterations, epsilon)
            ends[n, 0], ends[n, 1] = (x + half_x) * (1 << level), (y + half_y) * (1 << level)
            if level == 0 and touches(planes, level, window, x, y):
                found[n, 0] = 1
                if not wants_eigenvalues:
                    errors[n, 0] = mean_difference(after, planes, level, window, x, y) * unit
