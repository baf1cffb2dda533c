"""A model file's network in torch. An 8-bit one gives the CPU runner's sums, as float32 holds them exactly."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.stages import FAINT, FINE_TOP, PATCH_GAIN, PATCH_ZERO, PATCHES, TOP, Stage


def _contrast(values: Tensor) -> Tensor:
    levels, width = values.relu().movedim(1, -1), values.shape[1]
    # As a product, the mean and its gradient take a third of the time.
    means = functional.linear(levels, levels.new_full((1, width), 2 / width), levels.new_full((1,), 2 * FAINT))
    return (levels * means.reciprocal()).movedim(-1, 1)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "clip": lambda values: functional.hardtanh(values, 0.0, 1.0),
    "contrast": _contrast,
    "none": lambda values: values,
}


def run_stages(
    stages: Sequence[Stage], patches: Tensor, apply: Callable[[Stage, Tensor], Tensor]
) -> tuple[Tensor, ...]:
    """The outputs for patches that end in side x side. `apply` computes a stage that has weights."""
    maps = {PATCHES: patches.flatten(0, -3)[..., None].permute(0, 3, 1, 2)}  # with channels last in memory
    outputs: list[Tensor] = []
    for stage in stages:
        layer, values = stage.layer, maps[stage.source]
        if layer.type == "pool":
            values = functional.max_pool2d(values, layer.kernel, layer.stride, layer.pad)
        else:
            values = apply(stage, values.reshape(-1, stage.inputs) if layer.type == "dense" else values)
        if stage.output:
            values = values.reshape(-1, stage.outputs).float()
            outputs.append(values := values if outputs else functional.normalize(values))
        maps[stage.name] = values
    return tuple(outputs)


def multiply(stage: Stage, values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    layer = stage.layer
    if layer.type == "dense":
        return functional.linear(values, weight, bias)
    if layer.kernel != layer.stride or layer.pad or values.shape[2] % layer.kernel:
        return functional.conv2d(values, weight, bias, layer.stride, layer.pad)
    # The squares tile the map, and a plain product trains twice as fast.
    side = stage.output_shape[2]
    tiles = values.permute(0, 2, 3, 1).reshape(len(values), side, layer.kernel, side, -1).transpose(2, 3).flatten(3)
    return functional.linear(tiles, weight.permute(0, 2, 3, 1).flatten(1), bias).permute(0, 3, 1, 2)


def patch_levels(patches: Tensor) -> Tensor:
    """Standardised patches in an 8-bit network's steps, with the mean at 0."""
    return (patches * PATCH_GAIN).add_(PATCH_ZERO + 0.5).clamp_(0, TOP).floor_().sub_(PATCH_ZERO)


def run_network(model: ModelFile, patches: Tensor) -> tuple[Tensor, ...]:
    """What the CPU runner gives, on the patches' device."""
    weights = _resident(model, patches.device)

    def in_floats(stage: Stage, values: Tensor) -> Tensor:
        return ACTIVATIONS[stage.layer.activation](multiply(stage, values, *weights[stage.name]))

    def in_bytes(stage: Stage, values: Tensor) -> Tensor:
        weight, bias, scale, *gain = weights[stage.name]
        # Some convolution algorithms transform their input, and so miss whole numbers by a little.
        values = multiply(stage, values, weight, bias).round_().movedim(1, -1).mul_(scale).movedim(-1, 1)
        if gain:
            values.clamp_(0, FINE_TOP).floor_()
            values.mul_(gain[0] / values.sum(1, keepdim=True).add_(stage.faintness)).add_(0.5)
        return values if stage.output else values.clamp_(0, TOP).floor_()

    if model.architecture.bits == 8:
        return run_stages(model.stages, patch_levels(patches), in_bytes)
    return run_stages(model.stages, patches, in_floats)


@lru_cache(maxsize=16)
def _resident(model: ModelFile, device: torch.device) -> dict[str, list[Tensor]]:
    def placed(values: Tensor) -> Tensor:
        layout = torch.channels_last if values.ndim == 4 else torch.contiguous_format
        return values.to(device, torch.float32, memory_format=layout)

    return {
        name: [placed(torch.tensor(part)) for part in weights if part is not None]
        for name, weights in model.weights.items()
    }
