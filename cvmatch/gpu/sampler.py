"""Standardised patches, sampled as patches/sampler.py does it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from cvmatch.core.images import WIDEN
from cvmatch.geometry.scale_space import patch_grid
from cvmatch.gpu.pyramid import build_planes
from cvmatch.gpu.tensors import constant

_BGR_WEIGHTS, _BGR_SHIFT = (3735, 19235, 9798), 15  # cv2.cvtColor's


def as_levels(image: Tensor, gain: int) -> Tensor:
    """H x W float32 with white at 65535, from grey, BGR or BGRA integers."""
    if image.ndim == 3 and image.shape[2] > 1:
        blue, green, red = (image[..., channel].int() * weight for channel, weight in enumerate(_BGR_WEIGHTS))
        image = (blue + green + red + (1 << _BGR_SHIFT - 1)) >> _BGR_SHIFT
    return image.float().mul_(gain).reshape(image.shape[:2])


def build_pixels(stacks: Sequence[Tensor], octaves: Sequence[int]) -> Tensor:
    """The pyramids of N x H x W stacks of images, end to end, with each pixel beside the one below it."""
    pieces = [piece for stack, count in zip(stacks, octaves, strict=True) for piece in build_planes(stack, count)]
    # Reads run, with no weight, one column and one pixel past a plane. Rounding keeps flat regions exactly flat.
    tail = pieces[0].new_zeros(max(len(stack) * stack.shape[1] for stack in stacks) + 1)
    return torch.cat([*pieces, tail]).round_().unfold(0, 2, 1)


def empty_places(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where `count` patches are to be read: one array, so that one transfer moves it, and a float32 view of it.

    A patch's first eight floats are (x, y) of its frame's three columns and of its plane's last pixel, in that plane's
    pixels. Its last two integers are the plane's start and stride.
    """
    places = np.zeros((count, 6), np.int64)
    return places, places.view(np.float32)


def sample(pixels: Tensor, places: Tensor, side: int, window: float, flat_deviation: float) -> Tensor:
    """N x side x side."""
    u, v = _grid(side, window, pixels.device)
    *maps, _, _ = places.view(torch.float32).view(-1, 6, 2, 1).unbind(1)
    (along_u, along_v, centres, limits), starts, strides = maps, places[:, 4:5], places[:, 5:]
    points = torch.addcmul(centres, along_v, v).addcmul_(along_u, u).clamp_min_(0).clamp_max_(limits)
    (left, top), (across, down) = points.long().unbind(1), points.frac_().unbind(1)
    index = torch.addcmul(top, left, strides).add_(starts)
    upper, lower = pixels[index].lerp_(pixels[index.add_(strides)], across[..., None]).unbind(2)
    values = torch.lerp(upper, lower, down)
    deviations, means = torch.std_mean(values, 1, correction=0, keepdim=True)
    return values.sub_(means).div_(deviations.add_(flat_deviation * WIDEN)).view(-1, side, side)


@lru_cache(maxsize=16)
def _grid(side: int, window: float, device: torch.device) -> tuple[Tensor, ...]:
    return constant(patch_grid(side, window), device).unbind()
