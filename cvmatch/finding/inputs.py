"""Targets and scenes as users give them: arrays or files, with masks and transparency."""

import math
from os import PathLike
from typing import TypeAlias

import cv2
import numpy as np

from cvmatch.core.arrays import on_host
from cvmatch.core.files import StrPath
from cvmatch.core.images import as_bytes, as_grey, as_mask, as_pixels, split_alpha
from cvmatch.core.types import Image, Mask
from cvmatch.finding.pictures import Picture
from cvmatch.geometry.polygons import area
from cvmatch.io.images import read_image
from cvmatch.patches.pyramid import Pyramid

ImageOrFile: TypeAlias = Image | StrPath

_MIN_SIDE = 12  # pixels
_HALO = 0.06  # of a silhouette's size: the ground around it that is needed to see its edge
_TEXTURED = 0.15  # of an opaque part, which must show detail inside it to do without its edge
_DETAIL = 8  # grey levels within 5 x 5 pixels


def pixels_of(image: ImageOrFile, name: str) -> np.ndarray:
    """With the values and the alpha that it has."""
    if isinstance(image, str | PathLike):
        return read_image(image, alpha=True)
    return as_pixels(image.grey if isinstance(image, Pyramid) else on_host(image), name)


def as_scene(image: ImageOrFile, mask: Mask = None) -> Picture:
    pixels = pixels_of(image, "scene")
    counted = as_mask(on_host(mask), pixels.shape, "sceneMask")
    return Picture.of(as_bytes(as_grey(pixels, "scene", counted, holes=counted is None)), counted)


def as_target(image: ImageOrFile, mask: Mask = None, name: str = "target") -> Picture:
    pixels = pixels_of(image, name)
    counted = as_mask(on_host(mask), pixels.shape, "targetMask")
    if pixels.shape[2:] != (4,):
        return Picture.of(as_bytes(as_grey(pixels, name, counted, holes=counted is None)), counted)
    picture, opaque = split_alpha(pixels, name)
    grey = as_bytes(as_grey(picture))
    if opaque is not None:
        grey, opaque = _cut_out(grey, opaque)
        counted = opaque if counted is None else counted & opaque
    return Picture.of(grey, counted)


def unusable(picture: Picture, name: str) -> str:
    """Why there is nothing to search in a picture; empty if there is something."""
    height, width = picture.shape
    if min(height, width) < _MIN_SIDE:
        return f"the {name} is too small: it is {width} x {height} pixels, and needs {_MIN_SIDE} a side"
    if not len(picture.polygon):
        return f"the {name} is wholly masked"
    if area(picture.polygon) < (_MIN_SIDE - 1) ** 2:
        return f"the {name} is too small: its mask leaves less than {_MIN_SIDE} x {_MIN_SIDE} pixels"
    darkest, brightest, *_ = cv2.minMaxLoc(picture.levels[0], None if picture.mask is None else picture.mask[0])
    return f"the {name} is blank" if brightest - darkest <= 2 else ""


def _cut_out(grey: np.ndarray, opaque: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A photograph is known by its inside, whatever lies around it. A logo has only its edge, and a rim of ground."""
    square = np.ones((5, 5), np.uint8)
    inner = cv2.erode(opaque.view(np.uint8), square, iterations=2) > 0
    if (
        np.count_nonzero(inner & (cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, square) > _DETAIL))
        > _TEXTURED * opaque.sum()
    ):
        return np.where(opaque, grey, np.uint8(grey[opaque].mean())), opaque
    halo = max(_HALO * math.sqrt(math.prod(cv2.boundingRect(opaque.view(np.uint8))[2:])), 4)
    return grey, cv2.distanceTransform((~opaque).view(np.uint8), cv2.DIST_L2, 3) <= halo
