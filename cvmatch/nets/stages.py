"""A network as a list of stages, which the CPU runner, the torch network and the exporter all follow."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvmatch.nets.architecture import BITS, Architecture, Layer, Shape

PATCHES = "patches"  # the name of a network's input
OUTPUTS = {"cnn": ("rows",), "deepcd": ("leading", "leading_bits", "complementary_bits")}
# The greatest activation and weight. At least eight of their products fit in 16 bits, where some processors sum them.
TOP, WEIGHT_TOP = 127, 31
PATCH_GAIN, PATCH_ZERO = 20, 64  # an 8-bit network's input: steps in a standard deviation, and the step of the mean
FAINT = 0.05  # the activation "contrast" is relu / (2 * (mean of relu + FAINT))
FINE_GAIN, FINE_TOP = 256, 65535  # in an 8-bit network, that relu has 16 bits: its steps in 1, and its greatest


@dataclass(frozen=True)
class Stage:
    """A layer in its place. One with an `output` is flattened, and the first output is scaled to unit length."""

    name: str  # its weights are NAME.weight, NAME.bias and NAME.scale
    layer: Layer
    source: str  # the stage that it reads, or PATCHES
    shape: Shape  # of what it reads
    output: str | None = None
    has_bias: bool = True

    @property
    def output_shape(self) -> Shape:
        return self.layer.output_shape(self.shape)

    @property
    def faintness(self) -> float:
        """FAINT of every channel together, in an 8-bit network's fine steps."""
        return float(round(FAINT * FINE_GAIN * self.layer.width))

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.output_shape)


class Weights(NamedTuple):
    """float32 in torch's layout, or whole numbers.

    In 8 bits, a stage gives (int8 `weight` times input + int32 `bias`) * `scale`. That is rounded down and held
    between 0 and TOP, unless it is an output. With the activation "contrast" it is held below FINE_TOP, and then
    multiplied by `gain` over the sum of its place's channels and of their FAINT.
    """

    weight: np.ndarray
    bias: np.ndarray
    scale: np.ndarray | None = None
    gain: np.ndarray | None = None


def list_stages(kind: str, architecture: Architecture, folded: bool = False) -> list[Stage]:
    """In the order in which they run.

    DeepCD's bits are signs of a linear map of each stream's last layer. When `folded`, the two are one layer.
    """
    count, names = len(architecture.layers), OUTPUTS[kind]
    if kind == "cnn":
        return _stack("layers", architecture, range(count), PATCHES, names[0])
    trunk = _stack("trunk", architecture, range(architecture.shared), PATCHES)
    fork = range(architecture.shared, count), trunk[-1].name if trunk else PATCHES
    streams = _stack("leading", architecture, *fork, names[0]), _stack("complementary", architecture, *fork)
    to_bits = Layer(type="dense", width=BITS, activation="none")
    bits = [
        Stage(name, to_bits, last.source, last.shape, name)
        if folded
        else Stage(name, to_bits, last.name, architecture.shapes[-1], name, has_bias=False)
        for name, last in zip(names[1:], (stream[-1] for stream in streams), strict=True)
    ]
    return [*trunk, *streams[0], *streams[1][: -1 if folded else None], *bits]


def _stack(
    name: str, architecture: Architecture, numbers: range, source: str, output: str | None = None
) -> list[Stage]:
    """Stages are numbered as model files have always had them: activations and flattenings count too."""
    stages, position = [], 0
    for number in numbers:
        layer, shape = architecture.layers[number], architecture.shapes[number]
        position += layer.type == "dense" and len(shape) > 1
        stages.append(Stage(f"{name}.{position}", layer, source, shape, output if number == numbers[-1] else None))
        position += 1 + (layer.type != "pool" and layer.activation != "none")
        source = stages[-1].name
    return stages
