"""Training a network of nets/image_network.py on a teacher's labels of photographs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d
from tqdm import trange
from typing_extensions import Self

from cvmatch.core.files import StrPath
from cvmatch.nets.architecture import Layer
from cvmatch.nets.image_network import GREY, LEAST, STEPS
from cvmatch.nets.stages import TOP
from cvmatch.training.export import quantise
from cvmatch.training.keypoints import split_photos, write_network
from cvmatch.training.network import follow_ceiling, rounded_levels, rounded_weight
from cvmatch.training.optimiser import Muon
from cvmatch.training.photometry import read_photo
from cvmatch.training.precision import half_precision
from cvmatch.training.teacher import Teacher

View = TypeVar("View")
_CPU = torch.device("cpu")
_ROUNDED = 0.1  # the last share of the steps, in which values are those of 8 bits
_INPUT_STEP = 1 / 32


class Learner(nn.Module):
    """From N framed images of levels to N x channels x rows x columns, which start near `usual`.

    So many `further` channels follow the last layer's own. They help it to learn, and are left out of its file.
    """

    ceilings: Tensor

    def __init__(self, layers: Sequence[Layer], seed: int, usual: float = 0.0, further: int = 0) -> None:
        super().__init__()
        self.layers, self.usual = layers, usual
        widths = 1, *(layer.width for layer in layers[:-1]), layers[-1].width + further
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.convolutions = nn.ModuleList(map(nn.Conv2d, widths, widths[1:], [one.kernel for one in layers]))
        self.register_buffer("ceilings", torch.ones(len(layers) - 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, levels: np.ndarray, rounded: bool = True) -> Tensor:
        values = ((torch.from_numpy(levels)[..., None].float() - GREY) * _INPUT_STEP).permute(0, 3, 1, 2)
        with half_precision(_CPU) if self.training else torch.no_grad():
            for number, (layer, weight, bias) in enumerate(self._weights()):
                values = conv2d(values, rounded_weight(weight) if rounded else weight, bias, layer.stride)
                if number < len(self.ceilings):
                    values = values.relu_()
                    if self.training:
                        follow_ceiling(self.ceilings[number], values[:1])
                    values = rounded_levels(values, self.ceilings[number]) if rounded else values
        return values.float() + self.usual

    def fit(self, loss: Callable[[bool], Tensor], steps: int, rate: float, decay: float, progress: bool) -> Self:
        """`loss` is that of a new batch, and is told whether to round."""
        parameters = list(self.parameters())
        optimiser = Muon([(one, rate, decay * (one.ndim > 1)) for one in parameters])
        for step in trange(steps, unit="step", disable=not progress):
            gradients = torch.autograd.grad(loss(step >= (1 - _ROUNDED) * steps), parameters)
            optimiser.step(gradients, torch.tensor((step + 0.5) / steps))
        return self.eval()

    @torch.no_grad()
    def arrays(self) -> dict[str, np.ndarray]:
        """For an ImageNetwork."""
        steps, arrays = [_INPUT_STEP, *(self.ceilings / TOP).tolist(), 1 / STEPS], dict[str, np.ndarray]()
        for number, (layer, weight, bias) in enumerate(self._weights()):
            offset = (self.usual - LEAST) * (number == len(self.ceilings))
            whole, sums, scale = quantise(weight[: layer.width], bias[: layer.width] + offset, *steps[number:][:2])
            sums -= GREY * whole.sum((1, 2, 3), np.int32) * (number == 0)
            arrays |= {f"weight{number}": whole, f"bias{number}": sums, f"scale{number}": scale}
        return arrays

    def _weights(self) -> list[tuple[Layer, Any, Any]]:
        return [(layer, one.weight, one.bias) for layer, one in zip(self.layers, self.convolutions, strict=True)]


class Lessons:
    """The photographs, the teacher and the settings of one run of `cvmatch train keypoints --teacher`."""

    def __init__(
        self, images: StrPath, teacher: StrPath, scenes: int, steps: int, seed: int, terms: str, progress: bool
    ) -> None:
        self.teacher, (self.kept, self.held) = Teacher(teacher, _CPU), split_photos(images)
        self.scenes, self.steps, self.seed, self.terms, self.progress = scenes, steps, seed, terms, progress

    def views(self, make: Callable[[Path, Teacher, np.random.Generator], View]) -> list[list[View]]:
        """Those to train on, and one of each photograph that is held apart."""
        return [
            [
                make(part[n % len(part)], self.teacher, np.random.default_rng([self.seed, n]))
                for n in trange(count, unit="view", disable=not self.progress)
            ]
            for part, count in ((self.kept, self.scenes), (self.held, len(self.held)))
        ]

    def write(
        self, output: StrPath, kind: str, version: int, network: Learner, correlation: float, flags: str = ""
    ) -> dict[str, Any]:
        """Write the network and its card, and return the card."""
        arrays, settings = network.arrays(), f"--scenes {self.scenes} --steps {self.steps} --seed {self.seed}"
        facts = {
            "model": f"{kind}, {sum(array.size for name, array in arrays.items() if 'scale' not in name):,} weights",
            "command": f"cvmatch train keypoints PHOTOS --teacher ALIKED {flags} {settings}".replace("  ", " "),
            "learned_from": {"teacher": self.teacher.credit},
            "data": {"terms": self.terms, "files": len(self.kept) + len(self.held)},
            "validation": {"network": {"correlation_with_teacher": round(correlation, 3)}},
        }
        return write_network(output, kind, version, arrays, facts)


def resized_photo(path: Path, least: int, multiple: int, random: np.random.Generator) -> np.ndarray:
    """At a random size, mirrored or not, with sides that are a `multiple` and at least `least`."""
    photo = read_photo(path)
    size = np.multiply(photo.shape[::-1], 2 ** random.uniform(-1.1, 0.1) * random.uniform(1, 1.2, 2))
    size = np.maximum(size.astype(int), least) // multiple * multiple
    return cv2.resize(photo[:, :: random.choice([-1, 1])], size.tolist(), interpolation=cv2.INTER_AREA)
