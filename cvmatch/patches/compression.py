"""Which peaks are only the blocks of JPEG compression, which turns the noise of a blank wall into faint tiles."""

import numpy as np

from cvmatch.core.images import WIDEN
from cvmatch.patches.keypoints import SIZE
from cvmatch.patches.pyramid import HEIGHT, STRIDE, WIDTH, ScaleSpace

_BLOCK = 8  # pixels
_LARGE = 14.0  # the keypoint size that no block or two can make
_HIGHEST_STEP = 12.0  # grey levels between blocks; higher steps on that grid are a pattern of the scene's
_BLOCKY = 2.0  # times the difference between neighbours within a block
_REACH = 4.0  # steps of contrast that no tile reaches


def above_blocks(pyramid: ScaleSpace, peaks: np.ndarray, contrasts: np.ndarray) -> np.ndarray | bool:
    """Whether each peak is more than a tile. Any dim scene has some large blobs, and with those all are kept."""
    large = contrasts[peaks[:, SIZE] > _LARGE]
    height, width, stride = pyramid.planes[0, [HEIGHT, WIDTH, STRIDE]]
    if large.max(initial=0) > _HIGHEST_STEP or width <= 4 * _BLOCK:
        return True
    rows = pyramid.pixels[: height * stride].reshape(height, stride)[:: _BLOCK - 1, : width - (width - 1) % _BLOCK]
    squares = (np.diff(rows.astype(np.float32)) / WIDEN).reshape(-1, _BLOCK) ** 2
    differences = np.sqrt((squares * (squares <= _HIGHEST_STEP**2)).mean(axis=0))  # or a lamp's edge would be a grid
    edge = differences.argmax()  # a cropped image has its grid anywhere
    if differences[edge] <= _BLOCKY * np.delete(differences, edge).mean():
        return True
    step = np.sqrt(squares[:, edge].sum() / np.count_nonzero(squares[:, edge]))
    return True if step > _HIGHEST_STEP or np.count_nonzero(large > step) > 1 else contrasts > _REACH * step
