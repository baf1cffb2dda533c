"""Views of a textured plane, with exact ground truth."""

import cv2
import numpy as np

SIZE = (640, 480)
FOCAL = 800.0
SUPERSAMPLING = 3


def view_of(
    texture: np.ndarray, tilt: float, axis: float, roll: float, width: float, centre: tuple[float, float] = (320, 240)
) -> np.ndarray:
    """The homography into a camera that would see the texture's long side `width` pixels wide from the front."""
    tilt, axis, roll = np.radians([tilt, axis, roll])
    tilting = cv2.Rodrigues(tilt * np.array([np.cos(axis), np.sin(axis), 0]))[0]
    rotation = cv2.Rodrigues(np.array([0, 0, roll]))[0] @ tilting
    scale = width / max(texture.shape)
    plane = np.array([[scale, 0, -scale * texture.shape[1] / 2], [0, scale, -scale * texture.shape[0] / 2], [0, 0, 1]])
    camera = np.array([[FOCAL, 0, centre[0]], [0, FOCAL, centre[1]], [0, 0, 1]])
    return camera @ np.c_[rotation[:, :2], [0, 0, FOCAL]] @ plane


def paste(texture: np.ndarray, homography: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The plane over a background, supersampled so that steep views do not alias."""
    k = SUPERSAMPLING
    size = (k * SIZE[0], k * SIZE[1])
    enlarge = np.array([[k, 0, (k - 1) / 2], [0, k, (k - 1) / 2], [0, 0, 1]])
    canvas = cv2.resize(background, size)
    cv2.warpPerspective(texture, enlarge @ homography, size, canvas, borderMode=cv2.BORDER_TRANSPARENT)
    return shrunk(canvas)


def shrunk(image: np.ndarray, size: tuple[int, int] = SIZE) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def degrade(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a cheap camera would see it: with some defocus, another exposure and sensor noise."""
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.0)) / 255
    exposed = 255 * rng.uniform(0.6, 1.0) * blurred ** rng.uniform(0.8, 1.25)
    return np.clip(exposed + rng.normal(0, 3, image.shape), 0, 255).astype(np.uint8)
