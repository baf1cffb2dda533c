"""A stack of 8-bit convolutions over a whole image, as the upright detector's networks are."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from cvmatch.nets.architecture import Layer
from cvmatch.nets.convolution import SLACK, Convolution
from cvmatch.nets.stages import FINE_TOP, TOP, Weights

GREY = 64  # the input level that stands for zero
STEPS, LEAST = 2048, -24.0  # outputs are uint16: so many steps make 1, and they start from this


class ImageNetwork:
    """From the arrays of its file, which are the `weight`, `bias` and `scale` of each layer, followed by its number."""

    def __init__(self, layers: Sequence[Layer], arrays: dict[str, np.ndarray]) -> None:
        self.layers = layers
        self.weights = [Weights(*(arrays[f"{part}{n}"] for part in Weights._fields[:3])) for n in range(len(layers))]

    def __call__(self, levels: np.ndarray) -> np.ndarray:
        """Rows x columns of cells x channels, which may be padded, for a `framed` image or a band of one."""
        rows, width = levels.shape
        maps = np.append(levels, np.zeros(SLACK, np.uint8))
        for layer, convolution in zip(self.layers, _convolutions(self, width), strict=True):
            rows = (rows - layer.kernel) // layer.stride + 1
            maps = convolution(maps, rows, np.uint16 if layer is self.layers[-1] else np.uint8)
        shape = rows, len(convolution.places), convolution.width
        return maps[: rows * shape[1] * shape[2]].reshape(shape)


def framed(levels: np.ndarray, cell: int, margin: int, border: int) -> np.ndarray:
    """Filled up to whole cells, with the margin around them that their outputs depend on."""
    bottom, right = (margin + -side % cell for side in levels.shape)
    return cv2.copyMakeBorder(levels, margin, bottom, margin, right, border)


@lru_cache(maxsize=64)
def _convolutions(network: ImageNetwork, width: int) -> list[Convolution]:
    """Each makes one row of its output from what it takes for a map, so any number of rows can be asked for."""
    convolutions, channels = [], 1
    for layer, (weight, bias, scale, _) in zip(network.layers, network.weights, strict=True):
        assert scale is not None
        limits = 0, FINE_TOP if layer is network.layers[-1] else TOP
        convolution = Convolution(
            weight.transpose(0, 2, 3, 1), bias, scale, (layer.kernel, width), layer.stride, limits
        )
        convolution.map_size = layer.stride * width * channels
        convolutions.append(convolution)
        width, channels = len(convolution.places), convolution.width
    return convolutions
