"""A folder of photographs, or one in the UBC layout, as pairs to train on and pairs held apart to validate on."""

import hashlib
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.evaluation.brown import read_brown
from cvmatch.io.images import list_images
from cvmatch.training.correspondences import Labeller, scene_pairs
from cvmatch.training.pairs import FEWEST_PAIRS, PairSet, PatchShape, stretch
from cvmatch.training.recipe import Recipe, Scenes
from cvmatch.training.surrogates import surrogate_pairs

_HELD_APART = 16  # one photograph, or UBC point, in this many
_VALIDATION = Scenes(count=96, views=2)  # the same for every recipe, so that scores can be compared
_UBC_WINDOW = 6.0  # keypoint sizes across a UBC patch, taken to be SIFT's
_UBC_GROUP = 1000


class Source:
    def __init__(self, folder: StrPath) -> None:
        self.folder, self.paths = as_path(folder), list_images(folder)
        self.is_ubc = any(path.parent == self.folder and path.stem.lower() == "patches0000" for path in self.paths)
        if not self.is_ubc and len(self.paths) < 2:
            raise error(f"{folder} holds one image; training needs at least two, as one is kept for validation")

    def fingerprint(self) -> str:
        """Changes when an image is added, removed, renamed or changed in size."""
        listing = [(path.relative_to(self.folder).as_posix(), path.stat().st_size) for path in self.paths]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]

    def adapt(self, recipe: Recipe) -> Recipe:
        """UBC patches come already cut, so they decide the window, and no shipped weights fit them."""
        if not self.is_ubc:
            return recipe
        if recipe.supervision == "surrogates":
            raise error(f"surrogate classes are cut from photographs, and {self.folder} holds UBC patches")
        alone: dict[str, Any] = {"context": ()} if len(recipe.network.windows) > 1 else {}
        return replace(recipe, start="", network=replace(recipe.network, window=_UBC_WINDOW, **alone))

    def pairs(self, recipe: Recipe, progress: bool, label: Labeller | None = None) -> tuple[PairSet, PairSet]:
        """For training and for validation."""
        shape = PatchShape(recipe.network.side, recipe.network.windows)
        if self.is_ubc:
            return self._ubc_pairs(recipe.network.side, np.random.default_rng(recipe.seed))
        kept = [path for number, path in enumerate(self.paths) if number % _HELD_APART]
        checks = replace(_VALIDATION, count=min(_VALIDATION.count, 4 * len(self.paths[::_HELD_APART])))
        checks = replace(checks, upright=float(recipe.scenes.upright == 1))
        validation = scene_pairs(self.paths[::_HELD_APART], shape, checks, progress=progress)
        if recipe.supervision == "surrogates":
            return surrogate_pairs(kept, shape, recipe.surrogates, recipe.seed, progress), validation
        return scene_pairs(kept, shape, recipe.scenes, recipe.seed, progress, label, recipe.teacher.share), validation

    def _ubc_pairs(self, side: int, random: np.random.Generator) -> tuple[PairSet, PairSet]:
        originals, points = read_brown(self.folder)
        patches = np.empty((len(originals), 1, side, side), np.uint8)
        for patch, original in zip(patches, originals, strict=True):
            resized = cv2.resize(original.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
            patch[:] = stretch(resized[None])[0]
        points = np.unique(points, return_inverse=True)[1]
        order = np.lexsort([random.random(len(points)), points])
        pairs = np.concatenate([np.column_stack([order[:-gap], order[gap:]]) for gap in (1, 2, 3)])
        pairs = pairs[np.equal(*points[pairs.T])]
        held = points[pairs[:, 0]] % _HELD_APART == 0
        trained = pairs[~held]
        checked = random.permutation(pairs[held][np.unique(points[pairs[held, 0]], return_index=True)[1]])
        if len(trained) < FEWEST_PAIRS or len(checked) < 3:
            raise error(f"{self.folder} has too few points with two patches or more to learn from")
        validation = PairSet.labelled(patches, checked, points[checked[:, 0]])
        ends = np.append(np.arange(_UBC_GROUP, len(checked), _UBC_GROUP), len(checked))
        return PairSet.labelled(patches, trained, points[trained[:, 0]]), replace(validation, ends=ends)
