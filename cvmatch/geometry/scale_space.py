"""The geometry of the Gaussian pyramid, shared by its Numba and its torch implementation.

An octave has PLANES planes, blurred by SIGMAS in its own pixels. Its first plane takes every other pixel of plane
LEVELS of the octave before, so pixel (x, y) of octave o lies at (x, y) * 2**o in the image.
"""

import numpy as np

LEVELS = 2  # scales searched per octave
PLANES = LEVELS + 2  # with one more on either side, to compare with
CAMERA_SIGMA = 0.5  # the blur assumed of the input
BASE_SIGMA = 1.0
SIGMAS = BASE_SIGMA * 2 ** (np.arange(PLANES) / LEVELS)
SOFTNESS = 0.6  # a patch is read from the plane whose blur is nearest to this many of its own pixels
SMALLEST_OCTAVE = 4  # pixels on the long side


def blur_taps(plane: int) -> np.ndarray:
    """The centre and right half of the Gaussian that makes `plane` from the one before it, or from the input."""
    sigma = np.sqrt(SIGMAS[plane] ** 2 - (SIGMAS[plane - 1] if plane else CAMERA_SIGMA) ** 2)
    taps = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.6) + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


def octave_shapes(height: int, width: int) -> list[tuple[int, int]]:
    shapes = [(height, width)]
    while max(height, width) > SMALLEST_OCTAVE:
        height, width = (height + 1) // 2, (width + 1) // 2
        shapes.append((height, width))
    return shapes


def patch_grid(side: int, window: float) -> np.ndarray:
    """The 2 x side**2 pixel centres (u, v), in a frame's units, of a patch that is `window` keypoint sizes wide."""
    steps = (np.arange(side) - (side - 1) / 2) * (2 * window / side)
    return np.stack(np.meshgrid(steps, steps)).reshape(2, -1).astype(np.float32)
