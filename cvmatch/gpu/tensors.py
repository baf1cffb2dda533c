"""Small things that all inference on a device needs."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cvmatch.core.arrays import Array

_STAGED = range(1 << 19, 1 << 26)  # bytes; torch never gives pinned memory back, so larger arrays go without it


def as_tensor(array: Array) -> Tensor:
    """Records become bytes. It may share the array's memory: never write to it."""
    if isinstance(array, Tensor):
        return array.detach()
    array = array if array.flags.carray and min(array.strides) >= 0 else array.copy()
    return torch.from_numpy(array.view(np.uint8) if array.dtype.names else array)


def upload(array: Array, device: torch.device) -> Tensor:
    """`as_tensor` on the device, without waiting for it."""
    tensor, is_ours = as_tensor(array), isinstance(array, np.ndarray)
    if is_ours and device.type == "cuda" and array.nbytes in _STAGED:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=is_ours)


@cache
def fused_kernels(device: torch.device) -> Any:
    """gpu/triton_kernels.py where Triton works, and otherwise None. It needs a C compiler and a recent GPU."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
        return None
    try:
        from cvmatch.gpu import triton_kernels as kernels

        ones = torch.ones((1, 1), dtype=torch.float32, device=device)
        kernels.find_peak(ones, ones[0])
    except Exception:  # a missing package, compiler or header each raises its own kind
        return None
    return kernels


def constant(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy that is complete on return, and so can be kept for any thread or stream."""
    return torch.tensor(array, device=device)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """The caller's autocast block, which is local to its thread, must not change the types chosen here."""
    return torch.autocast(device.type, enabled=False) if torch.is_autocast_enabled(device.type) else nullcontext()


def products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` of float16 rows, multiplied exactly and summed in float32 whatever torch's settings say."""
    if left.is_cuda and not torch.backends.cuda.matmul.allow_fp16_accumulation:
        return torch.mm(left, right.T, out_dtype=torch.float32)
    # TensorFloat-32 holds every float16. The bfloat16 that a processor may be told to use instead does not.
    wide = torch.float32 if left.is_cuda else torch.float64
    return torch.mm(left.to(wide), right.T.to(wide)).float()


def square_root(values: Tensor) -> Tensor:
    """Of float32, correctly rounded, which torch's vector library for the CPU does not promise."""
    return values.sqrt() if values.is_cuda else values.double().sqrt().float()
