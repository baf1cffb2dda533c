"""Images of any type and in any units, brought to unsigned levels.

An 8-bit picture in a wider container is recognised and comes back exactly. Anything else is stretched over 16 bits
between limits that hot pixels, dead rows and no-data values do not move, and that change smoothly through a video.
"""

import math

import cv2
import numpy as np

from cvmatch.core.errors import error

_WHITE = 65535
_SAMPLES = 10_000
_TAIL = 0.01  # of the pixels at either end, which may stretch the range by at most its own length
_MARGIN = 0.05  # of the range, at either end, for small highlights
_CONTAINERS = 1, 255, 255 * 256, 65535  # what white becomes when 8 bits are converted
_NO_DATA = 0.5  # ranges past a limit, from where a masked pixel is taken to hold no measurement


def to_levels(array: np.ndarray, name: str, valid: np.ndarray | None = None, holes: bool = False) -> np.ndarray:
    """Contiguous uint8 or uint16 of the same shape. Only `valid` pixels count; with `holes`, NaN is never valid."""
    array = array.view(np.uint8) if array.dtype == bool else array
    if array.dtype.kind == "f" and not (finite := _of_all_channels(np.isfinite(array))).all():
        if not holes and (valid is None or (valid & ~finite).any()):
            raise error(f"{name} holds NaN or infinite values; fill them, or exclude them with a mask")
        valid = finite if valid is None else valid & finite
    if valid is not None and not valid.any():
        return np.zeros(array.shape, np.uint8)
    sample = _sample(array, valid)
    low, high = _bulk(sample)
    relative = _scaled(array, low, high - low or 1.0)
    bottom, top = (low + (high - low or 1.0) * limit for limit in _limits(relative, valid, flat=low == high))
    white = _container(sample, bottom, top, np.finfo(array.dtype).eps if array.dtype.kind == "f" else 0)
    if not white:
        margin = _MARGIN * (top - bottom)
        near = sample[(sample >= bottom - margin) & (sample <= top + margin)]
        bottom, top = near.min(initial=bottom), near.max(initial=top)
    levels = _scaled(array, 0, white / 255) if white else _scaled(array, bottom, (top - bottom or 1.0) / _WHITE)
    kind, most = (np.uint8, 255) if white else (np.uint16, _WHITE)
    if valid is not None:
        known = valid | _of_all_channels(np.abs(levels - most / 2) <= (0.5 + _NO_DATA) * most)
        levels = _filled(levels.clip(0, most), known) if not known.all() else levels
    return np.rint(levels.clip(0, most, out=levels), out=levels).astype(kind)


def _of_all_channels(flags: np.ndarray) -> np.ndarray:
    return flags if flags.ndim == 2 else flags[..., 0] & flags[..., 1] & flags[..., 2]


def _sample(array: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """Some of the valid values, sorted."""
    pixels = array.shape[0] * array.shape[1] if valid is None else np.count_nonzero(valid)
    step = math.isqrt(pixels // _SAMPLES) | 1  # odd, so that it meets every colour of a mosaic
    some = array[::step, ::step]
    if valid is not None:
        some = some[kept] if (kept := valid[::step, ::step]).any() else array[valid]
    return np.sort(some, axis=None).astype(np.float64)


def _bulk(sample: np.ndarray) -> tuple[float, float]:
    """Where most values lie. The least and the greatest are left out, as they may mean no data, or saturation."""
    inner = sample[sample.searchsorted(sample[0], "right") : sample.searchsorted(sample[-1])]
    for values in inner, sample:
        tail = int(_TAIL * len(values))
        if len(values) >= _TAIL * len(sample) and values[tail] < values[-1 - tail]:
            return float(values[tail]), float(values[-1 - tail])
    return (float(sample[len(sample) // 2]),) * 2


def _scaled(array: np.ndarray, origin: float, unit: float) -> np.ndarray:
    """`(array - origin) / unit` as contiguous float32, without losing small changes on a large value."""
    exact = array.itemsize <= 2 or (array.dtype == np.float32 and 1e-30 < unit < 1e30)
    with np.errstate(all="ignore"):
        values = np.subtract(array, origin, dtype=np.float32 if exact else np.float64, order="C")
        return np.divide(values, unit, out=values).astype(np.float32, copy=False)


def _limits(relative: np.ndarray, valid: np.ndarray | None, flat: bool) -> tuple[float, float]:
    """Black and white for an image whose bulk runs from 0 to 1: its extremes, less lone pixels and thin lines."""
    if valid is not None:
        relative[~valid] = 0
    smooth = cv2.medianBlur(relative, 3)
    if not flat:
        return min(max(float(smooth.min()), -1.0), 0.0), max(min(float(smooth.max()), 2.0), 1.0)
    extremes = smooth if smooth.any() else relative  # a few marks on a plain ground are all that there is
    return float(np.nan_to_num(extremes.min())), float(np.nan_to_num(extremes.max()))


def _container(sample: np.ndarray, bottom: float, top: float, precision: float) -> int | None:
    """The white of an 8-bit picture that these values are, if they are one."""
    values = sample[(sample >= bottom) & (sample <= top)]
    values = values[:: len(values) // 256 + 1]
    for white in _CONTAINERS:
        step, slack = white / 255, max(255 * precision, 1e-2)
        levels = values / step
        fits = -slack <= bottom / step and top / step <= 255 + slack and (top == bottom or top - bottom > step / 2)
        if fits and np.abs(levels - np.rint(levels)).max(initial=0) <= slack:
            return white
    return None


def _filled(levels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """With the unknown pixels blended from the nearest known ones, so that their edge does not look like detail."""
    weights = known.astype(np.float32)
    levels[~known] = 0
    return _spread(levels, weights if levels.ndim == 2 else np.dstack([weights] * 3))


def _spread(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    height, width = weights.shape[:2]
    if max(height, width) == 1:
        return weighted / weights
    coarse = _spread(cv2.pyrDown(weighted), cv2.pyrDown(weights))
    return weighted + (1 - weights) * cv2.resize(coarse, (width, height))
