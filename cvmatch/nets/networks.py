"""The patch networks. Each maps N x 1 x side x side standardised patches to the tuple that OUTPUTS names."""

import math
from collections.abc import Callable
from functools import lru_cache

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from cvmatch.nets.architecture import BITS, Architecture
from cvmatch.nets.model_file import ModelFile

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "clip": lambda: nn.Hardtanh(0.0, 1.0),
}


class CNNNetwork(nn.Module):
    kind = "cnn"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers = _stack(architecture, 0, len(architecture.layers))

    def forward(self, patches: Tensor) -> tuple[Tensor, ...]:
        return (normalize(self.layers(patches).float()),)


class DeepCDNetwork(nn.Module):
    """A unit-length leading descriptor, and the values whose signs are the leading and the complementary bits."""

    kind = "deepcd"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.trunk = _stack(architecture, 0, architecture.shared)
        self.leading = _stack(architecture, architecture.shared, len(architecture.layers))
        self.complementary = _stack(architecture, architecture.shared, len(architecture.layers))
        self.leading_bits = nn.Linear(architecture.width, BITS, bias=False)
        self.complementary_bits = nn.Linear(architecture.width, BITS, bias=False)

    def forward(self, patches: Tensor) -> tuple[Tensor, ...]:
        shared = self.trunk(patches)
        leading, complementary = normalize(self.leading(shared).float()), self.complementary(shared)
        return leading, self.leading_bits(leading).float(), self.complementary_bits(complementary).float()


Network = CNNNetwork | DeepCDNetwork


def build_network(kind: str, architecture: Architecture) -> Network:
    return DeepCDNetwork(architecture) if kind == "deepcd" else CNNNetwork(architecture)


def load_network(model: ModelFile) -> Network:
    """The torch network with a model file's weights, on the CPU and frozen."""
    with torch.device("meta"):  # so that nothing is drawn from torch's global random numbers
        network = build_network(model.kind, model.architecture)
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(model.content).graph.initializer}
    weights = {name: torch.tensor(onnx.numpy_helper.to_array(stored[name])).float() for name in network.state_dict()}
    network.load_state_dict(weights, assign=True)
    return network.eval().requires_grad_(False)


def run_network(model: ModelFile, patches: Tensor) -> tuple[Tensor, ...]:
    """A model file's outputs for N x side x side standardised patches, on their device."""
    return _resident(model, patches.device)(patches[:, None])


@lru_cache(maxsize=16)
def _resident(model: ModelFile, device: torch.device) -> Network:
    return load_network(model).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _stack(architecture: Architecture, first: int, last: int) -> nn.Sequential:
    """Layers `first` to `last`, flattened at the end of the network."""
    stack, shapes = nn.Sequential(), architecture.shapes
    for layer, shape in zip(architecture.layers[first:last], shapes[first:], strict=False):
        if layer.type == "pool":
            stack.append(nn.MaxPool2d(layer.kernel, layer.stride, layer.pad))
            continue
        if layer.type == "conv":
            stack.append(nn.Conv2d(shape[0], layer.width, layer.kernel, layer.stride, layer.pad))
        else:
            stack += nn.Sequential(*[nn.Flatten()] * (len(shape) > 1), nn.Linear(math.prod(shape), layer.width))
        if layer.activation != "none":
            stack.append(_ACTIVATIONS[layer.activation]())
    if last == len(architecture.layers) and len(shapes[-1]) > 1:
        stack.append(nn.Flatten())
    return stack
