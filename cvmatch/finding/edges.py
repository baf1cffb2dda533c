"""Which way an image's edges run, whatever their contrast and whichever side is the brighter."""

import cv2
import numpy as np

from cvmatch.kernels.jit import kernel

_SURROUND = 15, 15  # pixels
_FLOOR = 0.05  # squared grey levels a pixel; less is rounding


def softened(grey: np.ndarray) -> np.ndarray:
    """As float32, without the finest detail, which noise and resampling do not keep."""
    taps = np.array([1, 4, 6, 4, 1], np.float32) / 16
    return cv2.sepFilter2D(grey, cv2.CV_32F, taps, taps, borderType=cv2.BORDER_REPLICATE)


def edge_field(soft: np.ndarray) -> np.ndarray:
    """2 x H x W: the cosine and sine of twice the gradient's angle, weaker where an edge does not stand out."""
    field = np.empty((3, *soft.shape), np.float32)
    _square_gradients(soft, field)
    for plane in field:
        cv2.GaussianBlur(plane, (3, 3), 0, plane)
    usual = np.sort(field[2, ::5, ::5], axis=None)
    scale = cv2.addWeighted(
        field[2], 1, cv2.blur(field[2], _SURROUND), 0.5, 0.5 * float(usual[len(usual) // 2]) + _FLOOR
    )
    return np.divide(field[:2], scale, out=field[:2])


@kernel
def _square_gradients(soft: np.ndarray, out: np.ndarray) -> None:
    """The gradient squared as a complex number, and its squared length."""
    height, width = soft.shape
    half = np.float32(0.5)
    for y in range(height):
        above, here, below = soft[max(y - 1, 0)], soft[y], soft[min(y + 1, height - 1)]
        real, imaginary, length = out[0, y], out[1, y], out[2, y]
        for x in range(width - 2):
            across, down = half * (here[x + 2] - here[x]), half * (below[x + 1] - above[x + 1])
            real[x + 1], imaginary[x + 1] = across * across - down * down, (across + across) * down
            length[x + 1] = across * across + down * down
        real[0] = imaginary[0] = length[0] = real[width - 1] = imaginary[width - 1] = length[width - 1] = 0
