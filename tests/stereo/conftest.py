import cv2
import numpy as np
import pytest

from cvmatch.io.images import read_image
from cvmatch.stereo.views import shrink


@pytest.fixture(scope="session")
def box_pair():
    """Makes (left, right, the left view's truth): a box 6 levels in front of a wall, both of random colours."""

    def make(wall=3, height=48, width=96):
        random = np.random.default_rng(0)
        back, front = (cv2.blur(random.integers(0, 256, (height, 3 * width, 3), np.uint8), (2, 2)) for _ in range(2))
        left, right = back[:, width : 2 * width].copy(), back[:, width + wall : 2 * width + wall].copy()
        rows, near = slice(height // 4, 3 * height // 4), wall + 6
        left[rows, 40:70] = right[rows, 40 - near : 70 - near] = front[rows, :30]
        truth = np.full((height, width), float(wall))
        truth[rows, 40:70] = near
        return left, right, truth

    return make


@pytest.fixture(scope="session")
def aloe(data):
    """(left, right, truth) at a seventh of the size, where 32 levels suffice."""
    left, right = (shrink(read_image(data / f"aloe{side}.jpg"), 7) for side in "LR")
    stored = read_image(data / "aloeGT.png")[3::7, 3::7][: left.shape[0], : left.shape[1]]
    return left, right, np.where(stored > 0, stored / 7, np.nan)
