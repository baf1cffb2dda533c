"""The convolutional part of a ResNet, built from its weights under timm's, torchvision's or transformers' names."""

import re
from collections.abc import Mapping
from itertools import count, takewhile

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, normalize

LAYERS = ("stem", "layer1", "layer2", "layer3", "layer4")
GRID = 4
_EPSILON = 1e-5  # of batch normalisation, in all three libraries


class ResNetLayer(nn.Module):
    """From N x side x side standardised grey patches to one layer's maps, max-pooled to 4 x 4, as unit rows.

    Raises KeyError, naming a weight, if they are not those of a plain ResNet.
    """

    def __init__(self, weights: Mapping[str, Tensor], layer: str) -> None:
        super().__init__()
        unused = {_plain_name(name): tensor.float() for name, tensor in weights.items()}
        unused["conv1.weight"] = unused["conv1.weight"].sum(1, keepdim=True)  # grey in all three channels
        stages: list[nn.Module] = [nn.Sequential(_convolution(unused, "conv1", "bn1", 2), nn.ReLU())]
        for name in LAYERS[1:]:
            numbers = takewhile(lambda n: not n or f"{name}.{n}.conv1.weight" in unused, count())  # noqa: B023
            blocks = [_Block(unused, f"{name}.{n}", 2 if n == 0 and name != "layer1" else 1) for n in numbers]
            stages.append(nn.Sequential(*([nn.MaxPool2d(3, 2, 1)] if name == "layer1" else []), *blocks))
        # A variant's extra parts would be left out without a word.
        if extra := [
            name for name in unused if not name.startswith(("fc.", "classifier.")) and "num_batches" not in name
        ]:
            raise KeyError(extra[0])
        self.stages = nn.Sequential(*stages[: LAYERS.index(layer) + 1])
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, patches: Tensor) -> Tensor:
        return pooled_rows(self.stages(patches[:, None]))


def pooled_rows(maps: Tensor) -> Tensor:
    return normalize(adaptive_max_pool2d(maps, min(GRID, maps.shape[-1])).flatten(1))


class _Block(nn.Module):
    """Basic or bottleneck. Its first 3 x 3 convolution takes the stride."""

    def __init__(self, unused: dict[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        strides = (1, stride, 1) if f"{name}.conv3.weight" in unused else (stride, 1)
        layers = []
        for n, step in enumerate(strides, 1):
            layers += [nn.ReLU(inplace=True), _convolution(unused, f"{name}.conv{n}", f"{name}.bn{n}", step)]
        self.residual, self.shortcut = nn.Sequential(*layers[1:]), nn.Sequential()
        if f"{name}.downsample.0.weight" in unused:
            self.shortcut.append(_convolution(unused, f"{name}.downsample.0", f"{name}.downsample.1", stride))

    def forward(self, maps: Tensor) -> Tensor:
        return self.residual(maps).add_(self.shortcut(maps)).relu_()


def _convolution(unused: dict[str, Tensor], name: str, norm: str, stride: int) -> nn.Conv2d:
    """With the batch normalisation that follows it folded in."""
    weight = unused.pop(f"{name}.weight")
    scale, shift, mean, variance = (
        unused.pop(f"{norm}.{part}") for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain = scale / (variance + _EPSILON).sqrt()
    outputs, inputs, kernel, _ = weight.shape
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, device="meta")
    convolution.weight, convolution.bias = (
        nn.Parameter(weight * gain[:, None, None, None]),
        nn.Parameter(shift - mean * gain),
    )
    return convolution


def _plain_name(name: str) -> str:
    """timm's and torchvision's name for one of transformers'."""
    name = name.removeprefix("resnet.").replace("embedder.embedder.", "layer.0.")
    name = re.sub(r"^encoder\.stages\.(\d+)\.layers", lambda found: f"layer{int(found[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")
    kinds = {"convolution": "conv", "normalization": "bn"}
    return re.sub(
        r"layer\.(\d)\.(convolution|normalization)", lambda found: f"{kinds[found[2]]}{int(found[1]) + 1}", name
    )
