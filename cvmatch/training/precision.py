"""Sixteen-bit arithmetic, on the devices where it is the faster kind."""

from functools import cache

import torch

from cvmatch.kernels.simd import has_feature


@cache
def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and has_feature("avx512bf16")


def half_precision(device: torch.device) -> torch.autocast:
    """A block in which products and convolutions are in bfloat16."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device), cache_enabled=False)
