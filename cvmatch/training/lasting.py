"""Training the network of patches/lasting.py, on what the teacher knows of a region and the upright detector does not.

One number a cell is too little to learn that from, so the network also learns the teacher's coarse maps.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from cvmatch.core.files import StrPath
from cvmatch.geometry.rotations import rotations
from cvmatch.nets.image_network import LEAST, STEPS
from cvmatch.nets.stages import TOP
from cvmatch.patches import score_map
from cvmatch.patches.lasting import CELL, KIND, LAYERS, MARGIN, VERSION, framed
from cvmatch.patches.levels import halved, network_levels
from cvmatch.training.image_network import Learner, Lessons, resized_photo
from cvmatch.training.teacher import MULTIPLE, Teacher

RATIO, WORTH, MAPS = range(3)  # the channels of a label; the teacher's maps are the rest
_PIXELS = 2 * CELL  # of the image itself, across a cell
_CROP, _CROPS = 16, 8  # cells on a side, and how many crops make a step
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.1
_MAPS_WEIGHT = 3.0
_FAINT, _AMPLE = 1e-3, 0.03  # a cell's mean score: too low to tell a ratio from, and high enough to count in full


class View(NamedTuple):
    levels: np.ndarray
    labels: np.ndarray  # float32, cells down x across x channels


def train_lasting(output: StrPath, lessons: Lessons) -> dict[str, Any]:
    """Write the network to `output` and its card beside it, and return the card."""
    training, validation = lessons.views(_view)
    network = fit(training, lessons.steps, lessons.seed, lessons.progress)
    return lessons.write(output, KIND, VERSION, network, _correlation(network, validation), "--lasting")


def fit(views: Sequence[View], steps: int, seed: int, progress: bool = False) -> Learner:
    some = np.concatenate([row for view in views for row in view.labels[::3, ::3, MAPS:]])
    mean, deviation = torch.from_numpy(some.mean(0)), torch.from_numpy(some.std(0) + 1e-6)
    random, network = np.random.default_rng(seed), Learner(LAYERS, seed, further=len(mean))
    shares = np.array([view.labels[..., WORTH].sum() + _FAINT for view in views], float) ** 0.7

    def loss(rounded: bool) -> Tensor:
        crops = [_crop(views[n], random) for n in random.choice(len(views), _CROPS, p=shares / shares.sum())]
        levels, labels = map(np.stack, zip(*crops, strict=True))
        ours, theirs = network(levels, rounded).movedim(1, -1), torch.from_numpy(labels)
        map_errors = (ours[..., 1:] - (theirs[..., MAPS:] - mean) / deviation).square().mean(-1)
        errors = (ours[..., 0] - theirs[..., RATIO]).square() + _MAPS_WEIGHT * map_errors
        return (theirs[..., WORTH] * errors).sum() / (theirs[..., WORTH].sum() + _FAINT)

    return network.fit(loss, steps, _LEARNING_RATE, _WEIGHT_DECAY, progress)


def _view(path: Path, teacher: Teacher, random: np.random.Generator) -> View:
    levels = network_levels(resized_photo(path, _CROP * _PIXELS, MULTIPLE, random))
    scores, maps = teacher.survey(2 * levels)
    steps = score_map.pixel_scores(score_map.shipped_score_network(), score_map.framed(levels))[: levels.size]
    own = 1 / (1 + np.exp(-LEAST - steps.reshape(levels.shape) / np.float32(STEPS)))
    size = [side // _PIXELS for side in levels.shape[::-1]]
    theirs, ours = (cv2.GaussianBlur(_resized(one, size), (0, 0), 1) for one in (scores, own))
    ratios = np.log((theirs + _FAINT) / (ours + _FAINT))
    return View(levels, np.dstack([ratios, ours.clip(max=_AMPLE), *(_resized(one, size) for one in maps)]))


def _resized(values: np.ndarray, size: list[int]) -> np.ndarray:
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA if values.shape[1] > size[0] else cv2.INTER_LINEAR)


def _crop(view: View, random: np.random.Generator) -> View:
    """Halved and framed, from a camera that is a little turned, nearer or farther, and exposed otherwise."""
    zooms = 2 ** (random.uniform(-0.3, 0.3) + random.uniform(-0.1, 0.1, 2)) * [random.choice([-1, 1]), 1]
    linear, centre = rotations(random.normal(0, 0.06)) * zooms, random.uniform(0.15, 0.85, 2)

    def cut(values: np.ndarray, side: int, border: int) -> np.ndarray:
        corner = centre * values.shape[1::-1] - 0.5 - linear.sum(1) * (side - 1) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, np.column_stack([linear, corner]), (side, side), flags=flags, borderMode=border)

    levels = halved(cut(view.levels, _CROP * _PIXELS + 4 * MARGIN, cv2.BORDER_REFLECT))
    curve = np.linspace(0, 1, TOP + 1) ** np.exp(random.normal(0, 0.25))
    tones = np.interp(curve, (0, 1), random.uniform((0, 0.8 * TOP), (0.16 * TOP, TOP))).astype(np.uint8)
    return View(cv2.LUT(levels, np.resize(tones, 256)), cut(view.labels, _CROP, cv2.BORDER_CONSTANT))


def _correlation(network: Learner, views: Sequence[View]) -> float:
    """Within each view, as that is where keypoints compete."""
    rows = []
    for levels, labels in views:
        pair = np.stack([network(framed(halved(levels))[None])[0, 0].numpy(), labels[..., RATIO]]).reshape(2, -1)
        weights = labels[..., WORTH].ravel() + 1e-9
        rows.append((pair - np.average(pair, 1, weights, keepdims=True)) * np.sqrt(weights))
    return float(np.corrcoef(np.hstack(rows))[0, 1])
