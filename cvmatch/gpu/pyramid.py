"""The planes of the Gaussian pyramid that patches are read from; geometry/scale_space.py gives their geometry.

Blurring down the columns is a banded matrix times the image. An octave's matrices, borders included, are stacked into
one sparse product, so an octave takes two products however many planes and images it has. Unlike torch's
convolutions, they are float32 under every setting.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from cvmatch.geometry.scale_space import LEVELS, PLANES, blur_taps, octave_shapes
from cvmatch.gpu.tensors import constant

START, STRIDE, WIDTH, HEIGHT, OCTAVE = range(5)  # the columns of `layout`
_INPUT = -1  # as a plane of the first octave


def build_planes(images: Tensor, octaves: int) -> list[Tensor]:
    """Flat pieces that `layout` describes once they are joined, from N x H x W float32 images."""
    pieces, source = [], images.transpose(0, 1)
    for octave in range(octaves):
        height, count, width = source.shape
        down = _blur(source.reshape(height, -1), _blurs(height, octave == 0, False, images.device))
        across = down.view(-1, height, count, width).permute(0, 3, 2, 1).reshape(-1, count * height)
        planes = _blur(across, _blurs(width, octave == 0, True, images.device))
        pieces.append(planes.view(-1))
        source = planes.view(-1, width, count, height)[-1, ::2, :, ::2].permute(2, 1, 0)
    return pieces


@lru_cache(maxsize=64)
def layout(count: int, height: int, width: int) -> np.ndarray:
    """A row for the input and then PLANES rows an octave, as in the CPU's pyramid.

    Pixel (x, y) of image n is at START + x * STRIDE + n * HEIGHT + y.
    """
    shapes = octave_shapes(height, width)
    table, start = np.zeros((1 + len(shapes) * PLANES, 5), np.int64), 0
    for octave, (rows, columns) in enumerate(shapes):
        for plane in _sampled_planes(octave == 0):
            table[1 + octave * PLANES + plane] = start, count * rows, columns, rows, octave
            start += count * rows * columns
    return table


def pixel_count(planes: np.ndarray, octaves: int) -> int:
    """In the first `octaves` of a layout."""
    last = planes[1 + (octaves - 1) * PLANES + LEVELS]
    return int(last[START] + last[STRIDE] * last[WIDTH])


def _sampled_planes(is_first_octave: bool) -> Sequence[int]:
    return range(_INPUT if is_first_octave else 1, LEVELS + 1)


def _blur(rows: Tensor, matrix: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    sources, starts, weights = matrix
    return embedding_bag(sources, rows.contiguous(), starts, mode="sum", per_sample_weights=weights)


@lru_cache(maxsize=512)
def _blurs(length: int, is_first_octave: bool, is_stacked: bool, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The sparse rows that make each sampled plane from an octave's source, or from its own part of a stacked one."""
    planes = _sampled_planes(is_first_octave)
    kernels = [blur_taps(plane) if plane != _INPUT else np.ones(1) for plane in planes]
    reach, positions = sum(len(taps) - 1 for taps in kernels), np.arange(length)[:, None]
    # No row reaches two sources that are a period apart, so blurring that many combs gives every weight.
    period = 2 * reach + 1
    sources = positions + np.arange(-reach, reach + 1)
    combs, bands = (positions % period == np.arange(period)).astype(np.float64), []
    for taps in kernels:
        shifts = range(1 - len(taps), len(taps))
        combs = np.add.reduce([taps[abs(s)] * combs.take(positions[:, 0] + s, 0, mode="clip") for s in shifts])
        bands.append(combs[positions, sources % period])
    weights = np.concatenate(bands)
    sources = np.concatenate([sources + is_stacked * length * number for number in range(len(planes))])
    used = weights > 0
    starts = np.cumsum(used.sum(1)) - used.sum(1)
    return constant(sources[used], device), constant(starts, device), constant(weights[used].astype("f4"), device)
