"""Training the detector's network.

It is rewarded for each pair of peaks that both views would keep, by how well they agree in position, size and angle.
No descriptor takes part, so the keypoints suit any.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor, nn
from tqdm import tqdm, trange

from cvmatch import __version__
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, save_arrays, write_bytes
from cvmatch.io.images import list_images
from cvmatch.patches import shapes
from cvmatch.patches.ranking import ACROSS, ALONG, DRIFT, GROWTH, KIND, LIMITS, MERIT, VERSION, WIDTHS, Network
from cvmatch.training.keypoints_data import Example, Peaks, make_example

_HELD_APART = 16  # one photograph in this many
_LEARNING_RATE = 0.01
_SOFTNESS = 0.2  # of the cut between kept and dropped peaks, in the logarithm of the response
_TIGHT, _LOOSE = 0.5, 1.5  # pixels: errors at which a match loses worth for geometry, and at which it is in doubt
_CLEAN = 0.45  # times those, in clean views
_LENIENCE = 0.5  # a larger keypoint may be further off, by this power of its size
_ZOOM_WORTH = 2.0  # added for each octave between the views, or only the finest peaks would be kept
_SIZE_ERROR = 0.35  # a logarithm; descriptors bear about this much
_MERIT_COST = 0.03  # keeps contrast the larger part of the response, as it is what survives a real change of scene
_GROWTH_COST = 0.25  # keeps sizes near the scale at which the response peaks


def train_keypoints(
    images: StrPath, output: StrPath, scenes: int, steps: int, seed: int, terms: str, progress: bool = False
) -> dict[str, Any]:
    """Write the network to `output` and its card beside it, and return the card."""
    kept, held = split_photos(images)
    training, validation = (
        [example for n in trange(count, unit="scene", disable=not progress) if (example := make_example(part, n, seed))]
        for part, count in ((kept, scenes), (held, 2 * len(held)))
    )
    if not training or not validation:
        raise error(f"{images} has too few photographs with detail in them; training needs at least two")
    layers, pairs = fit(training, steps, seed, progress), sum(len(one.pairs) for one in training)
    facts = {
        "model": f"{KIND}, {' x '.join(map(str, WIDTHS))}",
        "command": f"cvmatch train keypoints PHOTOS --scenes {scenes} --steps {steps} --seed {seed}",
        "data": {"terms": terms, "files": len(kept) + len(held), "training_pairs": pairs},
        "validation": {"by contrast alone": _validate(None, validation), "network": _validate(layers, validation)},
    }
    return write_network(output, KIND, VERSION, as_network(layers)._asdict(), facts)


def split_photos(images: StrPath) -> tuple[list[Path], list[Path]]:
    """Those to train on, and those that are held apart."""
    paths = list_images(images)
    if len(paths) < 2:
        raise error(f"{images} has too few photographs; training needs at least two")
    return [path for number, path in enumerate(paths) if number % _HELD_APART], paths[::_HELD_APART]


def write_network(
    output: StrPath, kind: str, version: int, arrays: dict[str, np.ndarray], facts: dict[str, Any]
) -> dict[str, Any]:
    """Write a detector's network and its card, and return the card."""
    card = {"model": facts["model"], "made_by": f"cvmatch {__version__}, torch {torch.__version__}"} | facts
    save_arrays(output, kind, version, arrays)
    write_bytes(as_path(output).with_suffix(".card.yaml"), yaml.safe_dump(card, sort_keys=False, width=116).encode())
    return card


def fit(examples: Sequence[Example], steps: int, seed: int, progress: bool = False) -> nn.Sequential:
    """One scene a step."""
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        first, second, last = (nn.Linear(*pair) for pair in pairwise(WIDTHS))
    last.weight.data *= 0.05
    last.bias.data *= 0
    layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)
    optimiser = torch.optim.AdamW(layers.parameters(), _LEARNING_RATE, fused=True)
    for step in tqdm(range(steps), unit="step", disable=not progress):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(20 * (step + 1) / steps, 1 - step / steps)
        optimiser.zero_grad()
        _loss(layers, examples[int(random.integers(len(examples)))], 2 ** random.uniform(-0.8, 0.8)).backward()
        optimiser.step()
    return layers


def as_network(layers: nn.Sequential) -> Network:
    linear = (layer for layer in layers if isinstance(layer, nn.Linear))
    return Network(*(torch.cat([layer.weight.T, layer.bias[None]]).contiguous().detach().numpy() for layer in linear))


def refine(layers: nn.Sequential | None, anchors: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What patches/ranking.py computes: each peak's merit, its growth, and its N x 2 shift."""
    limits = torch.tensor(LIMITS)
    outputs = (
        layers(inputs)[:, : len(LIMITS)].clamp(-limits, limits) if layers else torch.zeros(len(inputs), len(LIMITS))
    )
    weights = outputs.unbind(1)
    slope_x, slope_y = anchors[:, shapes.SLOPE_X], anchors[:, shapes.SLOPE_Y]
    x = weights[DRIFT] * anchors[:, shapes.DRIFT_X] + weights[ALONG] * slope_x - weights[ACROSS] * slope_y
    y = weights[DRIFT] * anchors[:, shapes.DRIFT_Y] + weights[ALONG] * slope_y + weights[ACROSS] * slope_x
    return weights[MERIT], weights[GROWTH], torch.stack([x, y], 1)


def _gaps(values: Tensor, pairs: Tensor) -> Tensor:
    return values.index_select(0, pairs[0]) - values.index_select(0, pairs[1])


def _squared_errors(peaks: Any, shifts: Tensor, pairs: Tensor) -> Tensor:
    """In pixels of the farther view."""
    points = peaks.points + (peaks.jacobians * shifts[:, None]).sum(2)
    return _gaps(points, pairs).square().sum(1) / peaks.steps[pairs].amax(0).square()


def _softly_kept(scores: Tensor, budget: float) -> Tensor:
    """Near 1 for the best `budget` scores and near 0 for the rest. Raising them all gains nothing."""
    cut = scores.detach().kthvalue(max(len(scores) - int(budget), len(scores) // 8 + 1)).values
    nearness = torch.cosh(((scores.detach() - cut) / (2 * _SOFTNESS)).clamp(-20, 20)) ** -2
    moving_cut = (nearness * scores).sum() / nearness.sum()
    return torch.sigmoid((scores - cut - (moving_cut - moving_cut.detach())) / _SOFTNESS)


def _as_tensors(example: Example) -> tuple[Any, Tensor]:
    parts: list[Any] = [torch.from_numpy(part).float() for part in example.peaks]
    return Peaks(*parts), torch.from_numpy(example.pairs).T


def _loss(layers: nn.Sequential, example: Example, generosity: float) -> Tensor:
    peaks, pairs = _as_tensors(example)
    merits, growths, shifts = refine(layers, peaks.anchors, peaks.inputs)
    scores = (peaks.anchors[:, shapes.CONTRAST].log() + merits).split(example.counts)
    kept = torch.cat([_softly_kept(some, generosity * n) for some, n in zip(scores, example.budgets, strict=True)])
    squares, sizes = _squared_errors(peaks, shifts, pairs), peaks.anchors[:, shapes.SIZE]
    squares = squares / _CLEAN**2 if example.clean else squares
    tight = _TIGHT**2 * (sizes[pairs].amin(0) / 3.4) ** (2 * _LENIENCE)
    worth = 0.6 / (1 + squares / tight) + 0.4 * torch.exp(-0.5 * squares / _LOOSE**2)
    worth = worth * torch.exp(-0.5 * (_gaps((sizes * peaks.steps).log() + growths, pairs) / _SIZE_ERROR) ** 2)
    worth = worth * (0.25 + 0.75 * torch.exp(4 * (_gaps(peaks.angles, pairs).cos() - 1)))
    worth = worth * (1 + _ZOOM_WORTH * _gaps(peaks.steps.log2(), pairs).abs()) / (1 + 0.35 * _ZOOM_WORTH)
    reward = (kept.index_select(0, pairs[0]) * kept.index_select(0, pairs[1]) * worth).sum()
    finer, coarser = peaks.inputs[:, shapes.FINER], peaks.inputs[:, shapes.COARSER]
    vertex = (0.5 * (coarser - finer) / (2 - finer - coarser).clamp(min=0.2)).clamp(-0.5, 0.5) * np.log(2) / 2
    straying = (kept.detach() * (growths - vertex).square()).sum()
    return (_GROWTH_COST * straying - reward) / (
        generosity * sum(example.budgets)
    ) + _MERIT_COST * merits.square().mean()


@torch.no_grad()
def _validate(layers: nn.Sequential | None, examples: Sequence[Example]) -> dict[str, float]:
    """How many of a view's keypoints another view keeps within a pixel, and the median error of all that it keeps."""
    errors, possible = [], 0.0
    for example in examples:
        peaks, pairs = _as_tensors(example)
        merits, _, shifts = refine(layers, peaks.anchors, peaks.inputs)
        scores = (peaks.anchors[:, shapes.CONTRAST].log() + merits).split(example.counts)
        kept = torch.cat([_softly_kept(some, n) >= 0.5 for some, n in zip(scores, example.budgets, strict=True)])
        errors.append(_squared_errors(peaks, shifts, pairs)[kept[pairs].all(0)].sqrt())
        possible += sum(example.budgets) * (len(example.budgets) - 1) / 2
    found = torch.cat(errors)
    return {
        "repeated_percent": round(100 * int((found < 1).sum()) / possible, 1),
        "median_error_px": round(found.median().item(), 3),
    }
