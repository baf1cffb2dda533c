"""The upright detector's network: three small convolutions in 8 bits, which give every pixel a score.

`cvmatch train keypoints --teacher` makes its weights. The score is the log of the odds that a keypoint lies there.
"""

from functools import cache, partial

import cv2
import numpy as np

from cvmatch.core.files import MODELS, load_arrays
from cvmatch.kernels import simd
from cvmatch.kernels.jit import kernel
from cvmatch.nets import image_network
from cvmatch.nets.architecture import Layer
from cvmatch.nets.image_network import ImageNetwork

KIND, VERSION = "upright keypoint network", 1
CELL = 4  # pixels on a side, whose scores are the channels of one place in the last layer
LAYERS = (
    Layer(width=32, kernel=2 * CELL, stride=CELL),
    Layer(width=32, kernel=3),
    Layer(width=32, kernel=2),
    Layer(width=CELL * CELL, kernel=1, activation="none"),
)
MARGIN = 8  # pixels around a cell that its scores depend on
SPARE = 64  # scores past the last row, so that a vector may start at any pixel

framed = partial(image_network.framed, cell=CELL, margin=MARGIN, border=cv2.BORDER_REPLICATE)


@cache
def shipped_score_network() -> ImageNetwork:
    return ImageNetwork(LAYERS, load_arrays(MODELS / "keypoints-upright.npz", KIND, VERSION))


def pixel_scores(network: ImageNetwork, levels: np.ndarray) -> np.ndarray:
    """The scores of a `framed` image, or of a band of one, within its margin. They are flat, with SPARE more."""
    return _unfold(network(levels))


@kernel
def _unfold(cells: np.ndarray) -> np.ndarray:
    """Each place's channels as a square of pixels."""
    rows, columns, channels = cells.shape
    width = columns * CELL
    scores = np.empty(rows * CELL * width + SPARE, np.uint16)
    scores[-SPARE:] = 0
    for y in range(rows * CELL):
        first = y // CELL * columns * channels + y % CELL * CELL
        for column in range(columns):
            simd.store(scores, y * width + column * CELL, simd.load(cells, first + column * channels, CELL))
    return scores
