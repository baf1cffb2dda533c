"""Synthetic 3-D scenes: photographs on uneven surfaces at several depths, which slide over and hide one another.

Every surface has its photograph's pixels for coordinates. A view knows which surface, and which point of it, lies
under each of its pixels, and that is the ground truth for keypoints.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cvmatch.geometry.rotations import rotations
from cvmatch.training.lighting import relight
from cvmatch.training.photometry import degrade, smooth_noise
from cvmatch.training.recipe import Scenes

_CELL = 8  # a view's warp is computed this many pixels apart, and interpolated
_BASELINE = 10.0  # pixels that a surface at depth 1 moves by, typically
_LARGEST_VIEW = 560


def foreshortening(tilt: float | np.ndarray, direction: float | np.ndarray) -> np.ndarray:
    """Matrices that stretch `tilt` times more along `direction` than across it, and neither turn nor change areas."""
    stretches = np.stack([np.sqrt(tilt), 1 / np.sqrt(tilt)], -1)[..., None, :]
    return rotations(direction) * stretches @ rotations(-direction)


@dataclass(frozen=True)
class Surface:
    photo: np.ndarray
    outline: np.ndarray  # uint8; 255 where the surface exists
    distance: float
    waves: np.ndarray  # the relief: rows of x and y frequency, phase and height

    def depth(self, points: np.ndarray) -> np.ndarray:
        return self.distance + np.sin(points @ self.waves[:, :2].T + self.waves[:, 2]) @ self.waves[:, 3]


@dataclass(frozen=True)
class Camera:
    homography: np.ndarray  # from the view onto the plane at depth 0
    baseline: np.ndarray
    shape: tuple[int, int]

    def trace(self, surface: Surface, pixels: np.ndarray) -> np.ndarray:
        """The points of a surface that N x 2 pixels show."""
        points = cv2.perspectiveTransform(pixels[None].astype(np.float64), self.homography)[0]
        return points + surface.depth(points)[:, None] * self.baseline

    def jacobians(self, surface: Surface, pixels: np.ndarray) -> np.ndarray:
        points = self.trace(surface, pixels)
        return np.stack([self.trace(surface, pixels + step) - points for step in np.eye(2)], axis=2)


@dataclass(frozen=True)
class SceneView:
    image: np.ndarray
    clean: np.ndarray  # before any change of light, blur or noise
    seen: np.ndarray  # int8: the surface at each pixel, or -1 beyond them all
    camera: Camera


def random_scene(photos: Sequence[np.ndarray], random: np.random.Generator) -> list[Surface]:
    """From back to front. One photograph makes a plane; further ones are cut into pieces in front of it."""
    shape = photos[0].shape
    surfaces = []
    for layer, photo in enumerate(photos):
        outline = np.full(shape, 255, np.uint8)
        if layer:
            photo = cv2.copyMakeBorder(photo, 0, shape[0], 0, shape[1], cv2.BORDER_REFLECT)[: shape[0], : shape[1]]
            outline[smooth_noise(shape, random.uniform(50, 160), random) < 0.7] = 0
            # Mirrored padding would show some points twice.
            outline[photos[layer].shape[0] :], outline[:, photos[layer].shape[1] :] = 0, 0
        lengths = random.uniform(12, 80, 6)  # of a radian
        heights = lengths * random.uniform(0, 0.008) * (len(photos) > 1)
        frequencies = rotations(random.uniform(0, np.pi, 6))[:, 0] / lengths[:, None]
        waves = np.column_stack([frequencies, random.uniform(0, 2 * np.pi, 6), heights])
        surfaces.append(Surface(photo, outline, layer * random.uniform(0.2, 1), waves))
    return surfaces


def random_view(
    scene: Sequence[Surface], settings: Scenes, random: np.random.Generator, level: bool = False
) -> SceneView:
    """From a camera at any angle about its axis, or from one that is about `level`."""
    camera = _random_camera(scene[0].photo.shape, settings, random, level)
    height, width = camera.shape
    # One cell beyond each edge, where cv2.resize would repeat the border.
    xs, ys = ((np.arange(-1, side // _CELL + 1) + 0.5) * _CELL - 0.5 for side in (width, height))
    nodes = np.stack(np.meshgrid(xs, ys), axis=2)
    image: np.ndarray = np.zeros(camera.shape, np.uint8)
    seen = np.full(camera.shape, -1, np.int8)
    for layer, surface in enumerate(scene):
        coarse = camera.trace(surface, nodes.reshape(-1, 2)).reshape(nodes.shape).astype(np.float32)
        warp = cv2.resize(coarse, None, fx=_CELL, fy=_CELL)[_CELL:-_CELL, _CELL:-_CELL]
        smooth = cv2.filter2D(surface.photo, -1, _footprint(camera, surface))
        painted = cv2.remap(smooth, warp, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        cover = cv2.remap(surface.outline, warp, None, cv2.INTER_LINEAR)
        opacity = cover * np.float32(1 / 255)
        image = cv2.blendLinear(painted, image, opacity, 1 - opacity) if layer else painted
        seen[cover > 127] = layer
    lit = relight(image, random) if settings.harsh and random.random() < settings.harsh else image
    return SceneView(degrade(lit, random), image, seen, camera)


def _random_camera(shape: tuple[int, ...], settings: Scenes, random: np.random.Generator, level: bool) -> Camera:
    step = settings.zoom ** (random.random() ** 1.5) * 0.9  # photograph pixels in one of the view
    tilt = foreshortening(settings.tilt ** (random.random() ** 1.5), random.uniform(0, np.pi))
    angle = random.uniform(-np.pi, np.pi) if not level and random.random() < 0.5 else random.normal(0, 0.1)
    height, width = (int(np.clip(side / step, 4 * _CELL, _LARGEST_VIEW)) // _CELL * _CELL for side in shape)
    centred, warp, placed = np.eye(3), np.eye(3), np.eye(3)
    centred[:2, 2] = -width / 2, -height / 2
    warp[:2, :2], warp[2, :2] = step * tilt @ rotations(angle), random.uniform(-0.3, 0.3, 2) / (width, height)
    placed[:2, 2] = random.uniform(0.45, 0.55, 2) * shape[::-1]
    return Camera(placed @ warp @ centred, random.normal(0, _BASELINE, 2), (height, width))


def _footprint(camera: Camera, surface: Surface) -> np.ndarray:
    """The blur that keeps a photograph from aliasing in a view: strongest along the direction that shrinks most."""
    axes, steps, _ = np.linalg.svd(camera.jacobians(surface, np.array([camera.shape[::-1]]) / 2)[0])
    deviations = 0.45 * np.sqrt(np.maximum(steps**2 - 1, 0.3))
    offsets = np.stack(np.meshgrid(np.arange(-3, 4), np.arange(-3, 4)), axis=2) @ axes / deviations
    weights = np.exp(-0.5 * (offsets**2).sum(axis=2))
    return weights / weights.sum()
