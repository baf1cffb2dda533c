"""Every way to guess where a target lies, the cheapest first. Each stage is worked out only when it is asked for."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvmatch.core.types import Device
from cvmatch.descriptors.cnn import CNN
from cvmatch.finding.consensus import Matches, Proposal, propose
from cvmatch.finding.keypoints import Described, budget, describe, from_poses, joined, match
from cvmatch.finding.layouts import EXACT, LEVEL, TURNED, by_brightness, by_edges
from cvmatch.finding.looks import Look, fitted, tiles
from cvmatch.finding.pictures import Picture, halvings
from cvmatch.geometry.homographies import invert
from cvmatch.geometry.polygons import area
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.methods import Method
from cvmatch.oneway.matcher import OneWayDescriptorMatcher
from cvmatch.patches.detection import Detector
from cvmatch.patches.keypoints import Detection
from cvmatch.patches.pyramid import Pyramid

Stage = Iterator[Proposal]

_QUICK, _WHOLE = 120_000, 500_000  # pixels of the first look at a target, and of the other looks
_SMALL, _ENLARGED = 100**2, 3.0  # a smaller picture has too few keypoints, and is enlarged up to so many times
_CROP = 12  # a picture may be a crop of one that has so many times its area
_PART = 25  # and up to this ratio, it may be one from another sensor
_ICON_SCALES = 2, 1.5, 1.25, 0.75, 0.5, 3, 1.75, 2.5, 4  # as screens scale them
_LARGE = 1_200_000  # pixels from which a picture is also searched in tiles
# Tilt and direction. Cameras are mostly held level, so steep views are mostly squeezed along the image's axes.
_SQUEEZES = (
    ((2.5, 0), (2.5, 90), (6, 0), (6, 90)),
    ((2.5, 45), (2.5, 135), *((5, angle) for angle in (22.5, 45, 67.5, 112.5, 135, 157.5))),
)
_RATIO = 0.85  # for a method that the caller chose


class Proposer:
    """`density` scales the number of keypoints, from about a thousand in a frame of video."""

    def __init__(self, target: Picture, scene: Picture, density: float, device: Device) -> None:
        self.target, self.scene, self._pixels_each, self._device = target, scene, 450 / density, device
        self._matcher = BFMatcher(device=device)
        self.keypoint_counts, self.learning_seconds = (0, 0), 0.0
        self.matches: Matches | None = None  # of the first stage that made any

    def stages(self) -> Iterator[Stage]:
        own, seen = area(self.target.polygon), area(self.scene.polygon)
        if own < _SMALL or _CROP * own < seen:
            yield by_brightness(self.target, self.scene, 1, 3)
        elif _CROP * seen < own:
            crops = by_brightness(self.scene, self.target, 1, 3)
            yield (crop._replace(homography=invert(crop.homography)) for crop in crops)
        yield self._matched(self._quick, self._scene_whole, 5, 3)
        if min(own, seen) > _SMALL:
            yield by_edges(self.target, self.scene, LEVEL, 1, 4)
            if 1.5 < max(own / seen, seen / own) < _PART:
                yield by_edges(self.target, self.scene, EXACT, seen / own, 2)
        matcher = OneWayDescriptorMatcher(device=self._device)
        yield self._by_poses(matcher, self._whole(self.target), self._whole(self.scene))
        learned, described = self._target_whole, self._scene_whole
        for squeezes in _SQUEEZES:
            learned = joined([learned, self._learn(self._squeezed(self.target, squeezes))])
            described = joined([described, self._see(self._squeezed(self.scene, squeezes))])
            yield self._matched(learned, described, 4, 4)
        yield self._matched(self._learn([self._first_look(self.target).negated()]), self._scene_whole, 5, 2)
        if min(own, seen) > _SMALL:
            yield by_edges(self.target, self.scene, TURNED, 1, 3)
        for scale in _ICON_SCALES if own < _SMALL else ():
            yield by_brightness(self.target, self.scene, scale, 2)
        for level in reversed(range(halvings(seen, _LARGE))):
            yield self._matched(self._target_whole, self._see(list(tiles(self.scene, level))), 5, 4)
        for level in reversed(range(halvings(own, _LARGE))):
            yield self._matched(self._learn(list(tiles(self.target, level))), self._scene_whole, 5, 4)

    def mirrored(self, target: Picture) -> Stage:
        """For the target's mirror image."""
        own = describe(self._features, [self._first_look(target)], self._pixels_each)
        if own and self._scene_whole:
            yield from propose(match(self._matcher, own, self._scene_whole), 6, 1)

    def by_method(self, method: Method) -> Stage:
        """With one method alone, on the images as they are."""
        own, seen = (fitted(picture, math.inf) for picture in (self.target, self.scene))
        if isinstance(method.matcher, OneWayDescriptorMatcher):
            return self._by_poses(method.matcher.clone(emptyTrainData=True), own, seen, method.features)
        learned = self._timed(partial(describe, lambda _: method.features, [own], math.inf))
        return self._matched(learned, describe(lambda _: method.features, [seen], math.inf), 4, 5, method.matcher)

    @cached_property
    def _quick(self) -> Described | None:
        return self._learn([self._first_look(self.target)])

    @cached_property
    def _target_whole(self) -> Described | None:
        return joined([self._quick, self._learn([self._whole(self.target)])])

    @cached_property
    def _scene_whole(self) -> Described | None:
        return self._see([self._whole(self.scene)])

    def _first_look(self, picture: Picture) -> Look:
        return fitted(picture, _QUICK, most=_magnification(picture))

    def _whole(self, picture: Picture) -> Look:
        return fitted(picture, _WHOLE, most=_magnification(picture))

    def _squeezed(self, picture: Picture, squeezes: Sequence[tuple[float, float]]) -> list[Look]:
        return [fitted(picture, _WHOLE, tilt, angle, _magnification(picture)) for tilt, angle in squeezes]

    def _features(self, count: int) -> CNN:
        return CNN(count, device=self._device)

    def _see(self, looks: Sequence[Look]) -> Described | None:
        return describe(self._features, looks, self._pixels_each)

    def _learn(self, looks: Sequence[Look]) -> Described | None:
        return self._timed(partial(self._see, looks))

    def _timed(self, learn: Callable[[], Any]) -> Any:
        start, learned = time.perf_counter(), learn()
        self.learning_seconds += time.perf_counter() - start
        return learned

    def _matched(
        self, own: Described | None, seen: Described | None, least: int, count: int, matcher: Any = None
    ) -> Stage:
        self.keypoint_counts = len(own.radii) if own else 0, len(seen.radii) if seen else 0
        if own and seen:
            matches = match(matcher, own, seen, _RATIO) if matcher else match(self._matcher, own, seen)
            self.matches = self.matches or matches
            yield from propose(matches, least, count)

    def _by_poses(self, matcher: OneWayDescriptorMatcher, own: Look, seen: Look, features: Any = None) -> Stage:
        def detect(look: Look, pixels_each: float) -> tuple[Pyramid, Detection]:
            pyramid = Pyramid.of(look.image)
            return pyramid, (features or Detector(budget(look, pixels_each))).detectArrays(pyramid, look.mask)

        picture, learned = self._timed(partial(detect, own, 2 * self._pixels_each))
        image, keypoints = detect(seen, self._pixels_each)
        self.keypoint_counts = len(learned), len(keypoints)
        if len(learned) and len(keypoints):
            self._timed(partial(matcher.addImages, [picture], [learned]))
            found = matcher.matchWithPose(image, keypoints)
            matches = from_poses(found, [learned.table], [own.to_picture], seen.to_picture)
            self.matches = self.matches or matches
            yield from propose(matches, 1, 3)


def _magnification(picture: Picture) -> float:
    return float(np.clip(math.sqrt(_SMALL / area(picture.polygon)), 1, _ENLARGED))
