"""The shape of a patch network, as recipes and model files state it. Needs no torch."""

import math
from dataclasses import dataclass

from cvmatch.core.errors import error
from cvmatch.core.records import choice, number, sections, whole

BITS = 256  # in each of DeepCD's two codes
LEADING = 128  # real values in DeepCD's leading descriptor
OUTPUTS = {"cnn": ("rows",), "deepcd": ("leading", "leading_bits", "complementary_bits")}
MAX_WEIGHTS = 200_000_000
Shape = tuple[int, ...]  # (channels, side, side), or (features,) after a dense layer


@dataclass(frozen=True)
class Layer:
    """A convolution, a dense layer or a max-pooling. Pooling has no width or activation, and dense no geometry."""

    type: str = choice("conv", "dense", "pool")
    width: int = whole(32, 1, 8192)
    kernel: int = whole(3, 1, 64)
    stride: int = whole(1, 1, 64)
    pad: int = whole(0, 0, 32)
    activation: str = choice("relu", "tanh", "clip", "none")

    def output_shape(self, shape: Shape) -> Shape:
        if self.type == "dense":
            return (self.width,)
        if len(shape) == 1 or self.kernel > shape[1] + 2 * self.pad or 2 * self.pad > self.kernel:
            raise error(f"a {self.type} layer with kernel {self.kernel} and pad {self.pad} does not fit input {shape}")
        side = (shape[1] + 2 * self.pad - self.kernel) // self.stride + 1
        return self.width if self.type == "conv" else shape[0], side, side

    def weights(self, shape: Shape) -> int:
        return self.width * {"conv": shape[0] * self.kernel**2, "dense": math.prod(shape), "pool": 0}[self.type]


@dataclass(frozen=True)
class Architecture:
    """Layers that take a `side` x `side` patch, `window` keypoint sizes wide, to a row.

    DeepCD has the first `shared` layers once and the rest twice: 0 is the 2-stream form, more the splitting one.
    """

    side: int = whole(32, 8, 128)
    window: float = number(12.0, 0.5, 100.0)
    layers: tuple[Layer, ...] = sections(Layer, 64)
    shared: int = whole(0, 0, 63)

    def __post_init__(self) -> None:
        if self.side % 4:
            raise error(f"network.side must be a multiple of 4, not {self.side}")
        if not any(layer.type != "pool" for layer in self.layers[self.shared :]):
            raise error("network.layers needs a conv or dense layer after the shared ones")
        if (weights := sum(map(Layer.weights, self.layers, self.shapes))) > MAX_WEIGHTS:
            raise error(f"the network has {weights:,} weights; the limit is {MAX_WEIGHTS:,}")

    @property
    def shapes(self) -> list[Shape]:
        """Of the patch, and of each layer's output."""
        shapes: list[Shape] = [(1, self.side, self.side)]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return shapes

    @property
    def width(self) -> int:
        return math.prod(self.shapes[-1])
