"""The arguments of cv2.DescriptorMatcher's overloads."""

import math
from collections.abc import Sequence
from numbers import Number
from typing import Any

import cv2
import numpy as np

from cvmatch.core.arrays import Array, is_tensor, on_host, type_name
from cvmatch.core.checks import as_array, for_kernels
from cvmatch.core.errors import error

STORED: Any = type("Stored", (), {"__repr__": lambda _: "<the stored set>"})()  # None is an image without rows
_ROW_TYPES = {np.dtype(np.uint8), np.dtype(np.float32)}


def bind(name: str, train: Any, value: Any, mask: Any, compact: Any, masks: Any) -> tuple[Any, Any, Any, Any]:
    """The train rows or STORED, the number called `name`, the mask or masks, and compactResult, of either form.

    The stored form has no train rows, so what it is given by position arrives one place early.
    """
    if isinstance(train, Number):
        if isinstance(value, Number):
            raise error(f"the call got {name} twice")
        compact, mask = (mask, None) if isinstance(mask, Number) else (compact, mask)
        train, value, masks = STORED, train, _once("masks", value, masks, None)
    if value is None:
        raise error(f"the call needs {name}")
    return train, value, _mask_of_form(train, mask, masks), compact


def bind_match(second: Any, mask: Any, train: Any, masks: Any) -> tuple[Any, Any]:
    """The train rows or STORED, and the mask or masks, of either form of `match`."""
    if _is_masks(second):
        masks = _once("masks", second, masks, None)
    else:
        train = _once("trainDescriptors", second, train, STORED)
    return train, _mask_of_form(train, mask, masks)


def _once(name: str, by_position: Any, by_keyword: Any, absent: Any) -> Any:
    if by_position is not absent and by_keyword is not absent:
        raise error(f"the call got {name} twice")
    return by_keyword if by_position is absent else by_position


def _mask_of_form(train: Any, mask: Any, masks: Any) -> Any:
    if train is STORED and mask is not None:
        raise error("the call got an unexpected keyword 'mask'; the stored set takes masks, one for each image")
    if train is not STORED and masks is not None:
        raise error("the call got an unexpected keyword 'masks'; with trainDescriptors, give one mask")
    return masks if train is STORED else mask


def _is_masks(value: Any) -> bool:
    """Tell a list of masks from a list of rows."""
    return isinstance(value, list | tuple) and (not value or _is_image(value[0]))


def _is_image(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not value or not isinstance(value[0], Number)
    return value is None or isinstance(value, cv2.UMat) or np.ndim(value) > 1 or np.size(value) == 0


def by_image(value: Any) -> Sequence[Any]:
    """What `add` was given, as one entry an image."""
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 3:
        return value
    return [value]


def unwrap(value: Any) -> Any:
    """Rows without their UMat, or None if there are none."""
    if isinstance(value, np.ndarray):
        return value if value.size else None
    value = value.get() if isinstance(value, cv2.UMat) else value
    empty = len(value) == 0 if isinstance(value, list | tuple) else 0 in getattr(value, "shape", ())
    return None if empty else value


def plain_rows(value: Any, name: str) -> Array:
    """Contiguous N x D rows, uint8 or float32; `itemsize` tells which. One dimension is one row. A tensor stays one."""
    rows: Array = value if (tensor := is_tensor(value)) else as_array(value, name)
    if rows.ndim not in (1, 2):
        raise error(f"{name} must be an array of N x D, not of shape {tuple(rows.shape)}")
    if rows.dtype not in _ROW_TYPES and type_name(rows) != "uint8":
        if not (rows.is_floating_point() if tensor else rows.dtype.kind == "f"):
            raise error(f"{name} must be float32, or uint8 with any bits packed by np.packbits, not {type_name(rows)}")
        with np.errstate(over="ignore"):
            rows = rows.float() if tensor else rows.astype(np.float32)
    rows = rows if rows.ndim == 2 else rows[None]
    return rows.detach().contiguous() if tensor else for_kernels(rows)


def check_alike(rows: Array, name: str, others: Array, others_name: str) -> None:
    if rows.shape[1:] != others.shape[1:] or (rows.dtype is not others.dtype and type_name(rows) != type_name(others)):
        raise error(f"{name} has {_kind(rows)} but {others_name} has {_kind(others)}; they must be the same")


def _kind(rows: Array) -> str:
    return f"rows of {math.prod(rows.shape[1:])} {type_name(rows)}"


def as_pair_mask(mask: Any, shape: tuple[int, int], name: str = "mask") -> Array | None:
    """Contiguous uint8, or a tensor on a GPU as it is, queries x train rows; or None for no mask."""
    if mask is None or (mask := unwrap(mask)) is None:
        return None
    array: Array = mask if is_tensor(mask) else as_array(mask, name)
    if array.shape != shape:
        raise error(f"{name} has shape {tuple(array.shape)} but must be queries x train rows, {shape}")
    if is_tensor(array):
        return array if not array.is_cpu else as_pair_mask(on_host(array), shape, name)
    return for_kernels(array if array.dtype in (np.uint8, np.bool_) else array != 0).view(np.uint8)


def join_masks(masks: Any, count: int, starts: np.ndarray) -> Array | None:
    """One mask over all stored rows, from a list with one mask or None an image, or from one that is whole."""
    if (masks := unwrap(masks)) is None or not isinstance(masks, list | tuple):
        return as_pair_mask(masks, (count, int(starts[-1])), "masks")
    if len(masks) != len(starts) - 1:
        raise error(f"masks has {len(masks)} entries but {len(starts) - 1} images are stored; give one, or None, each")
    joined = None
    for image, (mask, start, stop) in enumerate(zip(masks, starts.tolist(), starts[1:].tolist(), strict=False)):
        if (mask := as_pair_mask(on_host(mask), (count, stop - start), f"masks[{image}]")) is not None:
            joined = np.ones((count, starts[-1]), np.uint8) if joined is None else joined
            joined[:, start:stop] = mask
    return joined
