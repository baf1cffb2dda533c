"""Which parts of a level view will still be there on another day: buildings outlast crowds, leaves and water.

`cvmatch train keypoints --teacher --lasting` makes the network's weights. For each cell of the halved image, it gives
the logarithm of how much more its teacher thinks of the keypoints there than score_map.py does, which sees too little
to tell.
"""

from functools import cache, partial

import cv2
import numpy as np

from cvmatch.core.files import MODELS, load_arrays
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.nets import image_network
from cvmatch.nets.architecture import Layer
from cvmatch.nets.image_network import LEAST, STEPS, ImageNetwork
from cvmatch.patches.keypoints import RESPONSE, X, Y

KIND, VERSION = "lasting keypoint network", 1
LAYERS = (
    Layer(width=32, kernel=8, stride=4),
    Layer(width=64, kernel=2, stride=2),
    Layer(width=64, kernel=3),
    Layer(width=64, kernel=3),
    Layer(width=64, kernel=3),
    Layer(width=1, kernel=1, activation="none"),
)
CELL, MARGIN = 8, 26  # pixels of the halved image: across a cell, and around it that its value depends on
_POWER = 1.5  # a higher one gives more right matches, but crowds them into too little of the image for a good pose
_FINER = 4  # the map is enlarged so many times, so that responses do not jump between cells
_FEWEST_ROWS = 16  # of cells in a thread's share, for its margins to be worth it

framed = partial(image_network.framed, cell=CELL, margin=MARGIN, border=cv2.BORDER_REFLECT)


@cache
def shipped_lasting_network() -> ImageNetwork:
    return ImageNetwork(LAYERS, load_arrays(MODELS / "keypoints-lasting.npz", KIND, VERSION))


def lasting_map(network: ImageNetwork, halved: np.ndarray) -> np.ndarray:
    """The float32 logarithm for each cell of a halved image's levels."""
    levels, rows = framed(halved), -(-len(halved) // CELL)
    bands = parallel_ranges(lambda a, b: network(levels[a * CELL : b * CELL + 2 * MARGIN])[..., 0], rows, _FEWEST_ROWS)
    return np.concatenate(bands, dtype=np.float32) / STEPS + LEAST


def favour_lasting(peaks: np.ndarray, cells: np.ndarray) -> None:
    """Multiply the peaks' responses by what a `lasting_map` says of their surroundings."""
    factors = cv2.resize(np.exp(_POWER * cv2.GaussianBlur(cells, (5, 5), 1)), None, fx=_FINER, fy=_FINER)
    rows, columns = (
        np.minimum(((peaks[:, axis] + 0.5) * (_FINER / (2 * CELL))).astype(np.intp), side - 1)
        for axis, side in zip((Y, X), factors.shape, strict=True)
    )
    peaks[:, RESPONSE] *= factors[rows, columns]
