"""Training the upright detector's network, patches/score_map.py, to give a teacher's scores.

Rewards from rendered scenes alone made worse keypoints on real ones. The teacher has seen what lasts in the world.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d, pixel_shuffle
from tqdm import trange

from cvmatch.core.files import StrPath
from cvmatch.nets.stages import TOP
from cvmatch.patches.score_map import CELL, GREY, KIND, LAYERS, LEAST, MARGIN, STEPS, VERSION, framed, to_levels
from cvmatch.training.export import quantise
from cvmatch.training.keypoints import split_photos, write_network
from cvmatch.training.network import follow_ceiling, rounded_levels, rounded_weight
from cvmatch.training.optimiser import Muon
from cvmatch.training.photometry import degrade, read_photo
from cvmatch.training.precision import half_precision
from cvmatch.training.teacher import Teacher

_CPU = torch.device("cpu")
_CROP, _CROPS = 128, 12  # pixels on a side, and how many make a step
_LEARNING_RATE, _WEIGHT_DECAY = 0.02, 0.02
_ROUNDED = 0.1  # the last share of the steps, in which values are those of 8 bits
_INPUT_STEP = 1 / 32
_USUAL_SCORE = -4.0
_DEGRADED = 0.4  # the share of views that are blurred, dark, noisy or compressed
_HOT_PIXELS = 1e-4  # of a view's pixels; the teacher does not see them


class View(NamedTuple):
    levels: np.ndarray  # framed
    roots: np.ndarray  # uint8: 255 times the square root of the teacher's score


class ScoreNet(nn.Module):
    """From N framed images of levels to the logarithms of their scores' odds."""

    ceilings: Tensor

    def __init__(self) -> None:
        super().__init__()
        inputs = 1, *(layer.width for layer in LAYERS)
        self.layers = nn.ModuleList(nn.Conv2d(n, one.width, one.kernel) for n, one in zip(inputs, LAYERS, strict=False))
        self.register_buffer("ceilings", torch.ones(len(LAYERS) - 1))

    def forward(self, levels: Tensor, rounded: bool = False) -> Tensor:
        values = ((levels[..., None].float() - GREY) * _INPUT_STEP).permute(0, 3, 1, 2)
        for number, (weight, bias) in enumerate(self._weights()):
            values = conv2d(values, rounded_weight(weight) if rounded else weight, bias, LAYERS[number].stride)
            if number < len(self.ceilings):
                values = values.relu_()
                if self.training:
                    follow_ceiling(self.ceilings[number], values[:1])
                values = rounded_levels(values, self.ceilings[number]) if rounded else values
        return pixel_shuffle(values.float(), CELL)[:, 0] + _USUAL_SCORE

    @torch.no_grad()
    def arrays(self) -> dict[str, np.ndarray]:
        """For a ScoreNetwork."""
        steps, arrays = [_INPUT_STEP, *(self.ceilings / TOP).tolist(), 1 / STEPS], dict[str, np.ndarray]()
        for number, (weight, bias) in enumerate(self._weights()):
            offset = (_USUAL_SCORE - LEAST) * (number == len(self.ceilings))
            whole, sums, scale = quantise(weight, bias + offset, steps[number], steps[number + 1])
            sums -= GREY * whole.sum((1, 2, 3), np.int32) * (number == 0)
            arrays |= {f"weight{number}": whole, f"bias{number}": sums, f"scale{number}": scale}
        return arrays

    def _weights(self) -> list[tuple[Any, Any]]:
        return [(layer.weight, layer.bias) for layer in self.layers]


def train_upright_keypoints(
    images: StrPath, output: StrPath, teacher: StrPath, scenes: int, steps: int, seed: int, terms: str, progress: bool
) -> dict[str, Any]:
    """Write the network to `output` and its card beside it, and return the card."""
    labeller, (kept, held) = Teacher(teacher, _CPU), split_photos(images)
    training, validation = (
        [_view(part[n % len(part)], labeller, [seed, n]) for n in trange(count, unit="view", disable=not progress)]
        for part, count in ((kept, scenes), (held, len(held)))
    )
    network = fit(training, steps, seed, progress).eval()
    facts = {
        "model": f"{KIND}, {sum(weight.numel() for weight in network.parameters()):,} weights",
        "command": f"cvmatch train keypoints PHOTOS --teacher ALIKED --scenes {scenes} --steps {steps} --seed {seed}",
        "learned_from": {"teacher": labeller.credit},
        "data": {"terms": terms, "files": len(kept) + len(held)},
        "validation": {"network": {"correlation_with_teacher": _correlation(network, validation)}},
    }
    return write_network(output, KIND, VERSION, network.arrays(), facts)


def fit(views: Sequence[View], steps: int, seed: int, progress: bool = False) -> ScoreNet:
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = ScoreNet()
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    parameters = list(network.parameters())
    optimiser = Muon([(one, _LEARNING_RATE, _WEIGHT_DECAY * (one.ndim > 1)) for one in parameters])
    # Views with more to detect are drawn more often.
    shares = np.array([np.sum(_scores(view.roots) ** 2) + 1 for view in views], float) ** 0.7
    for step in trange(steps, unit="step", disable=not progress):
        crops = [_crop(views[n], random) for n in random.choice(len(views), _CROPS, p=shares / shares.sum())]
        levels, roots = map(np.stack, zip(*crops, strict=True))
        with half_precision(_CPU):
            odds = network(torch.from_numpy(levels), step >= (1 - _ROUNDED) * steps)
        loss = binary_cross_entropy_with_logits(odds, torch.from_numpy(_scores(roots)))
        optimiser.step(torch.autograd.grad(loss, parameters), torch.tensor((step + 0.5) / steps))
    return network


def _view(path: Path, teacher: Teacher, seed: list[int]) -> View:
    """A photograph at a random size, mirrored or not, and at least as large as a crop."""
    random, photo = np.random.default_rng(seed), read_photo(path)
    size = np.multiply(photo.shape[::-1], 2 ** random.uniform(-1.1, 0.1) * random.uniform(1, 1.2, 2))
    size = np.maximum(size.astype(int), _CROP) // CELL * CELL
    image = cv2.resize(photo[:, :: random.choice([-1, 1])], size.tolist(), interpolation=cv2.INTER_AREA)
    levels = to_levels(degrade(image, random) if random.random() < _DEGRADED else image)
    roots = np.rint(255 * np.sqrt(teacher.score(2 * levels))).astype(np.uint8)
    levels[random.random(levels.shape) < _HOT_PIXELS] = TOP
    return View(framed(levels), roots)


def _crop(view: View, random: np.random.Generator) -> View:
    y, x = random.integers(np.subtract(view.roots.shape, _CROP) + 1)
    side = _CROP + 2 * MARGIN
    return View(view.levels[y : y + side, x : x + side], view.roots[y : y + _CROP, x : x + _CROP])


def _scores(roots: np.ndarray) -> np.ndarray:
    return np.square(roots * np.float32(1 / 255))


@torch.no_grad()
def _correlation(network: ScoreNet, views: Sequence[View]) -> float:
    ours = torch.cat([network(torch.from_numpy(view.levels)[None], True).sigmoid().flatten() for view in views])
    return round(float(np.corrcoef(ours, np.concatenate([_scores(view.roots).ravel() for view in views]))[0, 1]), 3)
