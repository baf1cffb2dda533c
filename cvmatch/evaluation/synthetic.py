"""Scenes from plain photographs: the six families of Fischer, Dosovitskiy and Brox, at four strengths each."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cvmatch.core.checks import as_choice, as_int
from cvmatch.core.files import StrPath
from cvmatch.evaluation.scenes import Change, Scene, Warped, read_grey
from cvmatch.io.images import list_images

NOISE = 2.0  # grey levels; without it, unchanged pixels would match exactly
_WAVES = 3


def warp_photos(
    folder: StrPath, families: Sequence[str] | None = None, photos: int = 16, max_side: int = 800, seed: int = 0
) -> list[Scene]:
    """Up to `photos` images from across a folder, shrunk to `max_side`, under every strength of each family."""
    paths, seed, max_side = list_images(folder), as_int(seed, "seed"), as_int(max_side, "max_side", 32, 8192)
    families = [families] if isinstance(families, str) else families or list(FAMILIES)
    names = dict.fromkeys(as_choice(name, "family", FAMILIES) for name in families)
    chosen = np.linspace(0, len(paths), min(as_int(photos, "photos", 1), len(paths)), endpoint=False, dtype=int)
    return [
        Scene(
            paths[n].relative_to(folder).as_posix(),
            partial(_read_shrunk, paths[n], max_side),
            [
                Change(name, strength, partial(_change, FAMILIES[name][0], amount, (seed, n)))
                for name in names
                for strength, amount in enumerate(FAMILIES[name][1], 1)
            ],
        )
        for n in chosen.tolist()
    ]


def _read_shrunk(path: Path, max_side: int) -> np.ndarray:
    image = read_grey(path)
    scale = min(max_side / max(image.shape), 1)
    return cv2.resize(image, [max(round(side * scale), 1) for side in image.shape[::-1]], interpolation=cv2.INTER_AREA)


def _change(family: Callable[..., Warped], amount: float, seed: tuple[int, int], image: np.ndarray) -> Warped:
    # Every strength draws the same directions, so that a family's curve shows the strength alone.
    rng = np.random.default_rng(seed)
    warped = family(image.astype(np.float32), amount, rng)
    noisy = warped.image + NOISE * rng.standard_normal(image.shape, np.float32)
    return warped._replace(image=np.rint(noisy.clip(0, 255)).astype(np.uint8))


def _about_centre(image: np.ndarray, matrix: np.ndarray) -> Warped:
    """Rendered at twice the size and averaged down, so that foreshortened texture does not alias."""
    height, width = image.shape
    shift = np.array([[1, 0, (width - 1) / 2], [0, 1, (height - 1) / 2], [0, 0, 1]])
    homography = shift @ matrix @ np.linalg.inv(shift)
    doubled = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ homography
    large = cv2.warpPerspective(image, doubled, (2 * width, 2 * height), borderValue=[float(image.mean())])
    return Warped.planar(cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA), homography)


def _zoom(image: np.ndarray, factor: float, rng: np.random.Generator) -> Warped:
    return _about_centre(image, np.diag([factor, factor, 1]))


def _rotation(image: np.ndarray, degrees: float, rng: np.random.Generator) -> Warped:
    return _about_centre(image, cv2.Rodrigues(np.array([0, 0, np.radians(degrees)]))[0])


def _perspective(image: np.ndarray, degrees: float, rng: np.random.Generator) -> Warped:
    direction, focal = rng.uniform(0, 2 * np.pi), 1.25 * max(image.shape)
    rotation = cv2.Rodrigues(np.radians(degrees) * np.array([np.cos(direction), np.sin(direction), 0]))[0]
    return _about_centre(image, np.column_stack([rotation[:, :2] / [[1], [1], [focal]], [0, 0, 1]]))


def _lighting(image: np.ndarray, gamma: float, rng: np.random.Generator) -> Warped:
    """A steeper tone curve, under patchy shade that deepens with it."""
    shade = cv2.resize(rng.random((5, 5), np.float32), image.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return Warped.planar(255 * (image / 255) ** gamma * gamma**-shade, np.eye(3))


def _blur(image: np.ndarray, sigma: float, rng: np.random.Generator) -> Warped:
    return Warped.planar(cv2.GaussianBlur(image, (0, 0), sigma), np.eye(3))


def _nonlinear(image: np.ndarray, strain: float, rng: np.random.Generator) -> Warped:
    """Ripples, as on cloth. Their slopes add up to `strain`, which is below 1, so the image never folds."""
    height, width = image.shape
    frequency = 2 * np.pi * 4 / max(height, width)
    travel, push, phase = rng.uniform(0, 2 * np.pi, (3, _WAVES))
    waves = frequency * np.stack([np.cos(travel), np.sin(travel)])
    shifts = strain / (_WAVES * frequency) * np.stack([np.cos(push), np.sin(push)], axis=1)

    def displacement(points: np.ndarray) -> np.ndarray:
        return np.sin(points @ waves + phase) @ shifts

    def mapping(points: np.ndarray) -> np.ndarray:
        mapped = points
        for _ in range(int(np.log(1e-7) / np.log(strain))):  # each round cuts the error by `strain` or more
            mapped = points - displacement(mapped)
        return mapped

    grid = np.indices((height, width))[::-1].reshape(2, -1).T.astype(np.float64)
    sources = (grid + displacement(grid)).astype(np.float32).reshape(height, width, 2)
    warped = cv2.remap(image, sources[..., 0], sources[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Warped(warped, mapping)


FAMILIES: dict[str, tuple[Callable[..., Warped], tuple[float, ...]]] = {
    "zoom": (_zoom, (1.3, 1.7, 2.2, 3.0)),
    "perspective": (_perspective, (30, 45, 55, 65)),
    "lighting": (_lighting, (1.5, 2.0, 2.6, 3.4)),
    "rotation": (_rotation, (15, 45, 100, 160)),
    "blur": (_blur, (1, 2, 3, 5)),
    "nonlinear": (_nonlinear, (0.2, 0.4, 0.6, 0.8)),
}
