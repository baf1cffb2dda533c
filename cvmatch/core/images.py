"""Images and masks as users pass them, turned into the few forms that kernels read."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from cvmatch.core.brightness import to_levels
from cvmatch.core.checks import as_array
from cvmatch.core.errors import error

MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535
WIDEN = 257  # maps 8-bit white onto 16-bit white


def as_image(image: Any, name: str = "image", mask: Any = None, holes: bool = False) -> np.ndarray:
    """Contiguous H x W grey or H x W x 3 BGR: uint8, or uint16 with white at 65535 if 8 bits would lose something.

    core/brightness.py says how other types are scaled. They may hold anything where `mask` is zero, and with `holes`
    they may hold NaN anywhere. Alpha is dropped, as OpenCV drops it, unless the picture is in its alpha alone.
    """
    array = as_pixels(image, name)
    if array.size == 0:
        return np.empty(array.shape[:2], np.uint8)
    if array.shape[2:] == (4,):
        if _is_stencil(array):
            return split_alpha(array, name)[0]
        array = cv2.cvtColor(array, cv2.COLOR_BGRA2BGR) if array.dtype == np.uint8 else array[..., :3]
    if array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    return to_levels(array, name, as_mask(mask, array.shape), holes)


def as_images(images: Mapping[str, Any]) -> list[np.ndarray]:
    """`as_image` of each, by name, on one scale of brightness. They must be alike in size, channels and type."""
    arrays = {name: as_pixels(image, name) for name, image in images.items()}
    kinds = [(name, _kind(array)) for name, array in arrays.items()]
    for (name, kind), (other, other_kind) in pairwise(kinds):
        for what, ours, theirs in zip(("the same size", "of the same type"), kind, other_kind, strict=True):
            if ours != theirs:
                raise error(f"{name} is {ours} and {other} is {theirs}; they must be {what}")
    first = next(iter(arrays.values()))
    if first.dtype == np.uint8 or first.size == 0:
        return [as_image(array, name) for name, array in arrays.items()]
    stacked = np.concatenate([array[..., :3] if array.ndim == 3 else array for array in arrays.values()])
    return np.split(to_levels(stacked, " or ".join(arrays)), len(arrays))


def as_pixels(image: Any, name: str = "image") -> np.ndarray:
    """H x W, or H x W x 3 or 4, within the size limits, with its values as they were given."""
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
    return array


def split_alpha(image: Any, name: str = "image") -> tuple[np.ndarray, np.ndarray | None]:
    """A target as `as_image` gives it, and where it is at least half opaque: None if that is everywhere.

    Its clear parts show a white ground if it is dark and a black one if it is light, so that its outline can be seen.
    """
    array = as_pixels(image, name)
    alpha = np.nan_to_num(array[..., 3], posinf=0, neginf=0).astype(np.float32) if array.shape[2:] == (4,) else None
    if alpha is None or alpha.size == 0 or alpha.min() == alpha.max() or alpha.min() < 0:
        return as_image(array if alpha is None else array[..., :3], name), None
    alpha /= alpha.max()
    opaque = alpha >= 0.5
    picture = as_image(array[..., :3], name, opaque)
    if opaque.all():
        return picture, None
    white = np.iinfo(picture.dtype).max
    ground = np.float32(white * (picture[opaque].mean() < white / 2))
    return np.rint(ground + alpha[..., None] * (picture - ground)).astype(picture.dtype), opaque


def _is_stencil(array: np.ndarray) -> bool:
    """Whether a BGRA image has one colour throughout, and so shows nothing but by its alpha."""
    return all((some[..., :3] == array[0, 0, :3]).all() for some in (array[::16, ::16], array))


def _kind(array: np.ndarray) -> tuple[str, str]:
    return f"{array.shape[1]} x {array.shape[0]}", f"{'grey' if array.ndim == 2 else 'colour'} {array.dtype.name}"


def as_grey(image: Any, name: str = "image", mask: Any = None, holes: bool = False) -> np.ndarray:
    """`as_image` in grey: contiguous H x W, uint8 or uint16."""
    array = as_image(image, name, mask, holes)
    return array if array.ndim == 2 else cv2.cvtColor(array, cv2.COLOR_BGR2GRAY)


def white_gain(image: np.ndarray) -> int:
    """The factor that brings the white of `as_image`'s result to 65535."""
    return WIDEN if image.dtype == np.uint8 else 1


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


def rehearsal_picture() -> np.ndarray:
    """A small made-up image with many keypoints, to run kernels on before their first real use."""
    return cv2.resize(np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8), (160, 160))
