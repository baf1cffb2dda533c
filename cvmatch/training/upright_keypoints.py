"""Training the upright detector's network, patches/score_map.py, to give a teacher's scores.

Rendered scenes cannot show which points last in the world, and the teacher has seen that.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pixel_shuffle

from cvmatch.core.files import StrPath
from cvmatch.nets.stages import TOP
from cvmatch.patches.levels import network_levels
from cvmatch.patches.score_map import CELL, KIND, LAYERS, MARGIN, VERSION, framed
from cvmatch.training.image_network import Learner, Lessons, resized_photo
from cvmatch.training.photometry import degrade
from cvmatch.training.teacher import Teacher

_CROP, _CROPS = 128, 12  # pixels on a side, and how many make a step
_LEARNING_RATE, _WEIGHT_DECAY = 0.02, 0.02
_USUAL_SCORE = -4.0
_DEGRADED = 0.4  # the share of views that are blurred, dark, noisy or compressed
_HOT_PIXELS = 1e-4  # of a view's pixels; the teacher does not see them


class View(NamedTuple):
    levels: np.ndarray  # framed
    roots: np.ndarray  # uint8: 255 times the square root of the teacher's score


def train_upright_keypoints(output: StrPath, lessons: Lessons) -> dict[str, Any]:
    """Write the network to `output` and its card beside it, and return the card."""
    training, validation = lessons.views(_view)
    network = fit(training, lessons.steps, lessons.seed, lessons.progress)
    return lessons.write(output, KIND, VERSION, network, _correlation(network, validation))


def fit(views: Sequence[View], steps: int, seed: int, progress: bool = False) -> Learner:
    random, network = np.random.default_rng(seed), Learner(LAYERS, seed, _USUAL_SCORE)
    # Views with more to detect are drawn more often.
    shares = np.array([np.sum(_scores(view.roots) ** 2) + 1 for view in views], float) ** 0.7

    def loss(rounded: bool) -> Tensor:
        crops = [_crop(views[n], random) for n in random.choice(len(views), _CROPS, p=shares / shares.sum())]
        levels, roots = map(np.stack, zip(*crops, strict=True))
        return binary_cross_entropy_with_logits(odds(network, levels, rounded), torch.from_numpy(_scores(roots)))

    return network.fit(loss, steps, _LEARNING_RATE, _WEIGHT_DECAY, progress)


def odds(network: Learner, levels: np.ndarray, rounded: bool = True) -> Tensor:
    """From N framed images of levels to the logarithms of their scores' odds."""
    return pixel_shuffle(network(levels, rounded), CELL)[:, 0]


def _view(path: Path, teacher: Teacher, random: np.random.Generator) -> View:
    image = resized_photo(path, _CROP, CELL, random)
    levels = network_levels(degrade(image, random) if random.random() < _DEGRADED else image)
    roots = np.rint(255 * np.sqrt(teacher.score(2 * levels))).astype(np.uint8)
    levels[random.random(levels.shape) < _HOT_PIXELS] = TOP
    return View(framed(levels), roots)


def _crop(view: View, random: np.random.Generator) -> View:
    y, x = random.integers(np.subtract(view.roots.shape, _CROP) + 1)
    side = _CROP + 2 * MARGIN
    return View(view.levels[y : y + side, x : x + side], view.roots[y : y + _CROP, x : x + _CROP])


def _scores(roots: np.ndarray) -> np.ndarray:
    return np.square(roots * np.float32(1 / 255))


def _correlation(network: Learner, views: Sequence[View]) -> float:
    ours = torch.cat([odds(network, view.levels[None]).sigmoid().flatten() for view in views])
    return float(np.corrcoef(ours, np.concatenate([_scores(view.roots).ravel() for view in views]))[0, 1])
