"""Matrix products on the calling thread.

BLAS would do, but its threads spin against the pool's, and its sums depend on how many rows a call has.
"""

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import aligned_words
from cvmatch.kernels.jit import helper, kernel

ROWS, COLUMNS = 6, 2 * simd.LANES  # the block of sums that fits in the registers of any processor


class RightFactor:
    """A matrix laid out for many products with it on the right."""

    def __init__(self, matrix: np.ndarray) -> None:
        depth, self.width = matrix.shape
        padded = np.pad(matrix, ((0, 0), (0, -self.width % COLUMNS))).reshape(depth, -1, COLUMNS).swapaxes(0, 1)
        self.panels = aligned_words(padded.size).view(np.float32).reshape(padded.shape)
        self.panels[:] = padded

    def times(self, left: np.ndarray) -> np.ndarray:
        """`left @ matrix`, in float32."""
        if left.shape[1] != self.panels.shape[1]:
            raise ValueError(f"rows of {left.shape[1]} do not fit a matrix of {self.panels.shape[1]} rows")
        product = np.empty((len(left), len(self.panels) * COLUMNS), np.float32)
        _multiply(np.require(left, np.float32, ["C", "W"]), self.panels, product)
        return product[:, : self.width]


@helper
def _block(left: np.ndarray, row: int, panels: np.ndarray, panel: int) -> tuple[simd.Vec, ...]:
    last, depth = len(left) - 1, left.shape[1]
    r1, r2, r3, r4, r5 = (
        min(row + 1, last),
        min(row + 2, last),
        min(row + 3, last),
        min(row + 4, last),
        min(row + 5, last),
    )
    s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(np.float32(0), COLUMNS)
    for k in range(depth):
        right, column = simd.load(panels, (panel * depth + k) * COLUMNS, COLUMNS), np.uint64(k)
        s0, s1 = simd.fma(right, left[row, column], s0), simd.fma(right, left[r1, column], s1)
        s2, s3 = simd.fma(right, left[r2, column], s2), simd.fma(right, left[r3, column], s3)
        s4, s5 = simd.fma(right, left[r4, column], s4), simd.fma(right, left[r5, column], s5)
    return s0, s1, s2, s3, s4, s5


@kernel
def _multiply(left: np.ndarray, panels: np.ndarray, product: np.ndarray) -> None:
    for panel in range(len(panels)):
        for row in range(0, len(left), ROWS):
            sums = _block(left, row, panels, panel)
            for i in range(min(ROWS, len(left) - row)):
                simd.store(product, (row + i) * product.shape[1] + panel * COLUMNS, sums[i])
