"""The shape of a patch network, as recipes and model files state it. Needs no torch."""

import math
from dataclasses import dataclass

from cvmatch.core.errors import error
from cvmatch.core.records import choice, number, numbers, sections, whole

BITS = 256  # in each of DeepCD's two codes
LEADING = 128  # real values in DeepCD's leading descriptor
MAX_WEIGHTS = 200_000_000
_MOST_BYTE_INPUTS = 65_536  # their products then add up within 32 bits
_MOST_SHARERS = 256  # float32 holds their sum exactly
Shape = tuple[int, ...]  # (windows, channels, side, side), or (features,) after a dense layer


@dataclass(frozen=True)
class Layer:
    """A convolution, a dense layer or a max-pooling. Pooling has no width or activation, and dense no geometry.

    The activation "contrast" is relu, with each place's channels then divided by about their mean. So a faint edge in
    a shadow counts as much as a strong one beside it.
    """

    type: str = choice("conv", "dense", "pool")
    width: int = whole(32, 1, 8192)
    kernel: int = whole(3, 1, 64)
    stride: int = whole(1, 1, 64)
    pad: int = whole(0, 0, 32)
    activation: str = choice("relu", "tanh", "clip", "contrast", "none")

    def output_shape(self, shape: Shape) -> Shape:
        if self.type == "dense":
            return (self.width,)
        if len(shape) == 1 or self.kernel > shape[2] + 2 * self.pad or 2 * self.pad > self.kernel:
            raise error(f"a {self.type} layer with kernel {self.kernel} and pad {self.pad} does not fit input {shape}")
        side = (shape[2] + 2 * self.pad - self.kernel) // self.stride + 1
        return shape[0], self.width if self.type == "conv" else shape[1], side, side

    def weight_shape(self, shape: Shape) -> Shape:
        if self.type == "conv":
            return self.width, shape[1], self.kernel, self.kernel
        return self.width, math.prod(shape) * (self.type == "dense")


@dataclass(frozen=True)
class Architecture:
    """Layers that take a `side` x `side` patch, `window` keypoint sizes wide, to a descriptor.

    `context` lists the windows of further patches of the same keypoint. Convolutions treat each patch alike, and the
    first dense layer joins them.

    DeepCD has the first `shared` layers once and the rest twice: 0 is the 2-stream form, more the splitting one.
    """

    side: int = whole(32, 8, 128)
    window: float = number(12.0, 0.5, 100.0)
    context: tuple[float, ...] = numbers(0.5, 200.0, 7)
    bits: int = whole(32, 8, 32)
    layers: tuple[Layer, ...] = sections(Layer, 64)
    shared: int = whole(0, 0, 63)

    def __post_init__(self) -> None:
        if self.side % 4:
            raise error(f"network.side must be a multiple of 4, not {self.side}")
        if not any(layer.type != "pool" for layer in self.layers[self.shared :]):
            raise error("network.layers needs a conv or dense layer after the shared ones")
        sizes = [math.prod(layer.weight_shape(shape)) for layer, shape in zip(self.layers, self.shapes, strict=False)]
        if (weights := sum(sizes)) > MAX_WEIGHTS:
            raise error(f"the network has {weights:,} weights; the limit is {MAX_WEIGHTS:,}")
        if self.bits not in (8, 32):
            raise error(f"network.bits must be 8 or 32, not {self.bits}")
        if self.bits == 8:
            self._check_for_bytes()

    def _check_for_bytes(self) -> None:
        *hidden, last = self.layers
        if (last.type, last.activation) != ("dense", "none") or self.layers[0].type == "pool":
            raise error("an 8-bit network starts with no pool, and ends in a dense layer of activation none")
        if any(layer.activation not in ("relu", "contrast") for layer in hidden if layer.type != "pool"):
            raise error("in an 8-bit network, every layer before the last has the activation relu or contrast")
        if any(layer.activation == "contrast" and layer.width > _MOST_SHARERS for layer in hidden):
            raise error(f"in an 8-bit network, a layer with the activation contrast is at most {_MOST_SHARERS} wide")
        if max(map(math.prod, self.shapes)) > _MOST_BYTE_INPUTS:
            raise error(f"in an 8-bit network, no layer may give over {_MOST_BYTE_INPUTS:,} values")

    @property
    def windows(self) -> tuple[float, ...]:
        return self.window, *self.context

    @property
    def shapes(self) -> list[Shape]:
        """Of the patch, and of each layer's output."""
        shapes: list[Shape] = [(len(self.windows), 1, self.side, self.side)]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return shapes

    @property
    def width(self) -> int:
        return math.prod(self.shapes[-1])
