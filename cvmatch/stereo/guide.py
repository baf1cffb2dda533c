"""The few labels that each pixel can still have, given a good guess."""

import cv2
import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import kernel
from cvmatch.stereo.energy import LEFT, RIGHT, Energy, overlap

_CELL = 8  # pixels
_AROUND = np.ones((3, 3), np.uint8)


class Guide:
    """A label is offered in the cells where the guess has it, and in those around them."""

    def __init__(self, energy: Energy, guess: np.ndarray) -> None:
        height, levels, width = energy.rewards.shape
        self._shape, self._min_disparity = guess.shape, energy.min_disparity
        self._seen = np.zeros((levels, 2, -(-height // _CELL), -(-width // _CELL)), np.uint8)
        y, view, x = np.ogrid[:height, :2, :width]
        self._seen[guess, view, y // _CELL, x // _CELL] = 1

    def offered(self, alpha: int) -> np.ndarray:
        """A mask of the labels' shape."""
        near = np.stack([cv2.dilate(cells, _AROUND) for cells in self._seen[alpha]], axis=1).view(bool)
        rows = np.ascontiguousarray(near.repeat(_CELL, axis=2)[..., : self._shape[2]])
        _share(rows, self._min_disparity + alpha)
        return rows.repeat(_CELL, axis=0)[: self._shape[0]]


@kernel
def _share(offered: np.ndarray, disparity: int) -> None:
    """A match needs both of its pixels, so they are offered together."""
    offered = borrowed(offered)
    start, stop = overlap(offered.shape[2], disparity)
    for y in range(len(offered)):
        left, right = offered[y, LEFT, start:stop], offered[y, RIGHT, start - disparity :]
        for x in range(len(left)):
            left[x] = right[x] = left[x] | right[x]
