"""What light, lens, sensor and compression do to a picture."""

import cv2
import numpy as np

from cvmatch.core.files import StrPath
from cvmatch.core.images import as_bytes, as_grey
from cvmatch.io.images import read_image

LONGEST_SIDE = 800  # larger photographs are shrunk to what a camera in a tracking system gives


def read_photo(path: StrPath) -> np.ndarray:
    photo = as_bytes(as_grey(read_image(path)))
    shrink = min(1, LONGEST_SIDE / max(photo.shape))
    return cv2.resize(photo, [max(1, round(side * shrink)) for side in photo.shape[::-1]], interpolation=cv2.INTER_AREA)


def smooth_noise(shape: tuple[int, ...], cell: float, random: np.random.Generator) -> np.ndarray:
    """A float32 field of about unit deviation that changes over `cell` pixels."""
    coarse = random.standard_normal([int(side / cell) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def degrade(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The uint8 image under another light, and at random blurred, dark, noisy or compressed."""
    light = cv2.LUT(image, (np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.25))).astype(np.float32))
    shading = smooth_noise(image.shape, random.uniform(40, 250), random)
    if random.random() < 0.15:  # shadows have edges
        shading = np.clip(shading * 8, -1.5, 1.5)
    light *= np.exp(shading * random.uniform(0, 0.2))
    if random.random() < 0.3:
        light = cv2.GaussianBlur(light, (0, 0), 0.5 * 6 ** random.random())
    if random.random() < 0.15:
        light = cv2.filter2D(light, -1, _streak(random.uniform(2, 9), random.uniform(0, np.pi)))
    exposure = random.uniform(0.12, 0.6) if random.random() < 0.15 else random.uniform(0.7, 1.4)
    noise = random.standard_normal(image.shape, np.float32)
    deviation = random.exponential(1.5) * min(exposure**0.5, 1)
    picture = cv2.addWeighted(light, 255 * exposure, noise, deviation, 0, dtype=cv2.CV_8U)
    if random.random() < 0.35:
        _, content = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(95 - 92 * random.random())])
        picture = np.asarray(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE))
    return picture


def _streak(length: float, angle: float) -> np.ndarray:
    """The kernel of a straight motion blur."""
    y, x = np.mgrid[-5:6, -5:6]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    weights = np.clip(length / 2 + 0.5 - abs(along), 0, 1) * np.clip(1 - abs(across), 0, 1)
    return weights / weights.sum()
