"""Harsh changes of light and season: what makes one place look unlike itself at another hour, or to another sensor."""

import cv2
import numpy as np

from cvmatch.geometry.rotations import rotations
from cvmatch.training.photometry import smooth_noise


def relight(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A uint8 image under two or three of the effects below."""
    light = image * np.float32(1 / 255)
    effects = (_materials, _low_sun, _texture, _shadows, _lamps)
    for number in np.sort(random.choice(len(effects), random.integers(2, 4), replace=False)):
        light = effects[number](light, random)
    exposure = 0.85 / max(np.quantile(light[::4, ::4], 0.97), 0.2)  # as a camera would set it
    return cv2.convertScaleAbs(np.maximum(light, 0), alpha=255 * float(exposure))


def _regions(shape: tuple[int, ...], cell: float, sharpness: float, random: np.random.Generator) -> np.ndarray:
    """Ragged areas of 0 and of 1, about `cell` pixels across."""
    field = smooth_noise(shape, cell, random) + 0.25 * smooth_noise(shape, cell / 4, random)
    return np.clip((field + np.float32(random.normal(0, 0.4))) * np.float32(sharpness) + 0.5, 0, 1)


def _materials(light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Surfaces change brightness each in its own way, so that some edges fade and others reverse."""
    base = cv2.GaussianBlur(light, (0, 0), random.uniform(0.6, 2.5))
    levels = cv2.convertScaleAbs(base, alpha=255)

    def repaint() -> np.ndarray:
        slope = -1 if random.random() < 0.2 else 1
        curve = 0.5 + slope * np.linspace(-0.35, 0.35, 256) + 0.2 * smooth_noise((1, 256), 70, random)[0]
        return cv2.LUT(levels, curve.astype(np.float32)) + (light - base) * np.float32(slope * random.uniform(0.5, 1.2))

    share = _regions(light.shape, random.uniform(60, 250), 1.5, random)
    return share * repaint() + (1 - share) * repaint()


def _low_sun(light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Takes brightness for relief, and lights that from one side."""
    reach = random.uniform(0.8, 3)
    relief = cv2.GaussianBlur(light, (0, 0), reach)
    x, y = (rotations(random.uniform(0, 2 * np.pi))[0] * reach * random.uniform(1.5, 5)).tolist()
    slope = cv2.filter2D(relief, -1, np.array([[0, -y, 0], [-x, 0, x], [0, y, 0]], np.float32))
    return light * np.exp(slope.clip(-1, 1))


def _texture(light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Fine detail comes and goes, as with haze, leaves or snow."""
    base = cv2.GaussianBlur(light, (0, 0), random.uniform(1.5, 6))
    gain = np.exp(0.6 * smooth_noise(light.shape, random.uniform(20, 100), random))
    grain = smooth_noise(light.shape, random.uniform(2, 8), random) * np.float32(random.uniform(0.02, 0.1))
    return base + (light - base) * gain + grain * _regions(light.shape, random.uniform(30, 120), 3, random)


def _shadows(light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shade = _regions(light.shape, random.uniform(30, 160), random.uniform(5, 40), random)
    return light * (1.15 - shade * np.float32(random.uniform(0.4, 0.9)))


def _lamps(light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Night: pools of light, and lamps with their glare."""
    pools = np.exp(smooth_noise(light.shape, random.uniform(30, 120), random) * np.float32(random.uniform(0.4, 1)))
    lamps = np.zeros(light.shape, np.float32)
    for x, y in random.integers(light.shape[::-1], size=(random.poisson(light.size / 6000), 2)).tolist():
        cv2.circle(lamps, (x, y), int(random.integers(1, 5)), random.uniform(0.4, 2), cv2.FILLED)
    glare = cv2.GaussianBlur(lamps, (0, 0), 1) + cv2.blur(cv2.blur(lamps, (13, 13)), (13, 13))
    return np.maximum(light, 0) ** np.float32(random.uniform(1, 1.8)) * pools * np.float32(0.6) + glare
