"""NumPy arrays and torch tensors side by side, without importing torch."""

import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a torch tensor


def is_tensor(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(array: Array) -> Any:
    """numpy or torch, for the functions that the two spell alike."""
    return sys.modules["torch"] if is_tensor(array) else np


def type_name(array: Array) -> str:
    """Such as "float32"."""
    return _name(array.dtype)


@lru_cache(maxsize=64)
def _name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")  # NumPy takes microseconds over it


def on_host(value: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    if not is_tensor(value):
        return value
    return (value.float() if type_name(value) == "bfloat16" else value).numpy(force=True)


def like(array: Array, other: Any) -> Array:
    """As a tensor on the device of `other` if that is a tensor, and otherwise as a NumPy array."""
    return namespace(other).as_tensor(array, device=other.device) if is_tensor(other) else on_host(array)


def positions(array: Array) -> Array:
    """0, 1, 2 ... for the rows of an array, in the same place."""
    return namespace(array).arange(len(array), device=array.device) if is_tensor(array) else np.arange(len(array))


def stable_order(rows: Array) -> Array:
    """The indices that sort each row, with ties left in order."""
    return rows.argsort(dim=1, stable=True) if is_tensor(rows) else rows.argsort(axis=1, kind="stable")


def copied(array: Array) -> Array:
    return array.clone() if is_tensor(array) else array.copy()


def contiguous(array: Array) -> Array:
    return array.contiguous() if is_tensor(array) else np.ascontiguousarray(array)


def joined(arrays: list[Array]) -> Array:
    """Concatenated, on the device if any of them is there."""
    if len(arrays) == 1:
        return arrays[0]
    first = max(arrays, key=lambda array: (is_tensor(array) and not array.is_cpu, is_tensor(array)))
    return namespace(first).concatenate([like(array, first) for array in arrays])


def pack_signs(values: Array) -> Array:
    """`np.packbits(values > 0, axis=1)`, of rows whose length is a multiple of 8."""
    if not is_tensor(values):
        return np.packbits(values > 0, axis=1)
    weights = _bit_values(values.device)
    return ((values > 0).view(len(values), -1, 8) * weights).sum(2, dtype=weights.dtype)


@cache
def _bit_values(device: Any) -> Array:
    return sys.modules["torch"].tensor(128 >> np.arange(8, dtype=np.uint8), device=device)


def into(buffer: Any, result: np.ndarray) -> np.ndarray:
    """As OpenCV treats an output argument: the caller's array, filled, if it fits, and otherwise `result`."""
    fits = isinstance(buffer, np.ndarray) and (buffer.shape, buffer.dtype) == (result.shape, result.dtype)
    if not fits or not buffer.flags.writeable:
        return result
    buffer[:] = result
    return buffer
