"""The upright detector's network: three small convolutions in 8 bits, which give every pixel a score.

`cvmatch train keypoints --teacher` makes its weights. The score is the log of the odds that a keypoint lies there.
"""

from functools import cache, lru_cache

import cv2
import numpy as np

from cvmatch.core.files import MODELS, load_arrays
from cvmatch.core.images import WIDEN, white_gain
from cvmatch.kernels import simd
from cvmatch.kernels.jit import kernel
from cvmatch.nets.architecture import Layer
from cvmatch.nets.convolution import SLACK, Convolution
from cvmatch.nets.stages import FINE_TOP, TOP, Weights

KIND, VERSION = "upright keypoint network", 1
CELL = 4  # pixels on a side, whose scores are the channels of one place in the last layer
LAYERS = (
    Layer(width=32, kernel=2 * CELL, stride=CELL),
    Layer(width=32, kernel=3),
    Layer(width=32, kernel=2),
    Layer(width=CELL * CELL, kernel=1, activation="none"),
)
MARGIN = 8  # pixels around a cell that its scores depend on
GREY = 64  # the input level that stands for zero
STEPS, LEAST = 2048, -24.0  # scores are uint16: so many steps make 1, and they start from this
SPARE = 64  # scores past the last row, so that a vector may start at any pixel
_LEAST_RANGE = 16 * WIDEN  # an image of less contrast is not stretched any further
_SURVEY = 4  # the range is that of squares of this side, which noise hardly changes
_HOT = 80 * WIDEN  # no lens makes a pixel this much brighter than all its neighbours
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


class ScoreNetwork:
    """From the arrays of its file, which are the `weight`, `bias` and `scale` of each layer, followed by its number."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.weights = [Weights(*(arrays[f"{part}{n}"] for part in Weights._fields[:3])) for n in range(len(LAYERS))]

    def __call__(self, levels: np.ndarray) -> np.ndarray:
        """The scores of a `framed` image, or of a band of one, within its margin. They are flat, with SPARE more."""
        rows, width = levels.shape
        maps = np.append(levels, np.zeros(SLACK, np.uint8))
        for layer, convolution in zip(LAYERS, _convolutions(self, width), strict=True):
            rows = (rows - layer.kernel) // layer.stride + 1
            maps = convolution(maps, rows, np.uint16 if layer is LAYERS[-1] else np.uint8)
        return _unfold(maps, rows, len(convolution.places), convolution.width)


@cache
def shipped_score_network() -> ScoreNetwork:
    return ScoreNetwork(load_arrays(MODELS / "keypoints-upright.npz", KIND, VERSION))


def to_levels(grey: np.ndarray) -> np.ndarray:
    """An image as `as_grey` gives it, stretched over the network's levels, from 0 to TOP."""
    grey = _without_hot_pixels(grey)
    survey = halved(halved(grey)) if min(grey.shape) >= _SURVEY else grey
    low, high, _, _ = cv2.minMaxLoc(survey)
    gain = TOP / max(high - low, _LEAST_RANGE / white_gain(grey))
    levels = cv2.addWeighted(grey, gain, grey, 0, TOP / 2 - gain * (low + high) / 2, dtype=cv2.CV_8U)
    return cv2.threshold(levels, TOP, TOP, cv2.THRESH_TRUNC, levels)[1]


def _without_hot_pixels(grey: np.ndarray) -> np.ndarray:
    around = cv2.dilate(grey, _NEIGHBOURS)
    is_usual = cv2.inRange(cv2.subtract(grey, around), np.zeros(1), np.array([_HOT / white_gain(grey)]))
    return cv2.copyTo(grey, is_usual, around)


def halved(image: np.ndarray) -> np.ndarray:
    """The means of squares of four pixels."""
    rows, columns = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)


def framed(levels: np.ndarray) -> np.ndarray:
    """Filled up to whole cells, with a MARGIN around them."""
    bottom, right = (MARGIN + -side % CELL for side in levels.shape)
    return cv2.copyMakeBorder(levels, MARGIN, bottom, MARGIN, right, cv2.BORDER_REPLICATE)


@lru_cache(maxsize=64)
def _convolutions(network: ScoreNetwork, width: int) -> list[Convolution]:
    """Each makes one row of its output from what it takes for a map, so any number of rows can be asked for."""
    convolutions, channels = [], 1
    for layer, (weight, bias, scale, _) in zip(LAYERS, network.weights, strict=True):
        assert scale is not None
        limits = 0, FINE_TOP if layer is LAYERS[-1] else TOP
        convolution = Convolution(
            weight.transpose(0, 2, 3, 1), bias, scale, (layer.kernel, width), layer.stride, limits
        )
        convolution.map_size = layer.stride * width * channels
        convolutions.append(convolution)
        width, channels = len(convolution.places), convolution.width
    return convolutions


@kernel
def _unfold(cells: np.ndarray, rows: int, columns: int, channels: int) -> np.ndarray:
    """Each place's channels as a square of pixels."""
    width = columns * CELL
    scores = np.empty(rows * CELL * width + SPARE, np.uint16)
    scores[-SPARE:] = 0
    for y in range(rows * CELL):
        first = y // CELL * columns * channels + y % CELL * CELL
        for column in range(columns):
            simd.store(scores, y * width + column * CELL, simd.load(cells, first + column * channels, CELL))
    return scores
