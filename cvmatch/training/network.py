"""The network that is being trained, in float32. For 8 bits it can round as the finished one will."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cvmatch.core.errors import error
from cvmatch.nets.architecture import Architecture
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.networks import ACTIVATIONS, multiply, patch_levels, run_stages
from cvmatch.nets.stages import FINE_GAIN, PATCH_GAIN, PATCHES, TOP, WEIGHT_TOP, Stage, list_stages

_WATCHED = 64  # maps of a batch whose greatest activation a ceiling follows
_FOLLOWING = 0.05  # of the way, at each step


class Network(nn.Module):
    """Maps N x windows x side x side standardised patches to the tuple that OUTPUTS names."""

    ceilings: Tensor  # in an 8-bit network: the greatest activation that each hidden stage can give

    def __init__(self, kind: str, architecture: Architecture) -> None:
        super().__init__()
        self.kind, self.architecture, self.stages = kind, architecture, list_stages(kind, architecture)
        for stage in self.stages:
            if stage.layer.type != "pool":
                self._add(stage)
        self.hidden: list[str] = []
        if architecture.bits == 8:
            self.hidden = [s.name for s in self.stages if s.layer.type != "pool" and s.layer.activation != "none"]
            self.register_buffer("ceilings", torch.ones(len(self.hidden)))

    def forward(self, patches: Tensor, rounded: bool = False) -> tuple[Tensor, ...]:
        """When `rounded`, values are those of 8 bits, and gradients pass through the rounding."""

        def apply(stage: Stage, values: Tensor) -> Tensor:
            weight, bias = self.weights(stage.name)
            weight = rounded_weight(weight) if rounded else weight
            values = ACTIVATIONS[stage.layer.activation](multiply(stage, values, weight, bias))
            if stage.name not in self.hidden:
                return values
            ceiling = self.ceilings[self.hidden.index(stage.name)]
            if self.training:
                follow_ceiling(ceiling, values[:_WATCHED])
            return rounded_levels(values, ceiling) if rounded else values

        return run_stages(self.stages, patch_levels(patches) / PATCH_GAIN if self.hidden else patches, apply)

    def weights(self, name: str) -> tuple[Tensor, Tensor | None]:
        module = self.get_submodule(name)
        return module.weight, module.bias  # type: ignore[return-value]

    @torch.no_grad()
    def start_from(self, model: ModelFile) -> None:
        """Take a model's weights, layer by layer, for as far as its layers are this network's.

        This network may read further windows after the model's. They start with weights of zero.
        """
        side, windows = model.architecture.side, model.architecture.windows
        if (side, windows) != (self.architecture.side, self.architecture.windows[: len(windows)]):
            raise error(f"{model.name} reads other patches than this recipe's network, so it cannot be its start")
        twins, steps = {PATCHES: PATCHES}, input_steps(model.stages, model.ceilings)
        for stage in self.stages:
            alike = [s for s in model.stages if (s.source, s.layer) == (twins.get(stage.source), stage.layer)]
            if not alike:
                continue
            twin = next((s for s in alike if s.name == stage.name), alike[0])
            twins[stage.name] = twin.name
            if stage.layer.type == "pool":
                continue
            weight, bias, scale = (
                None if part is None else torch.tensor(part) for part in model.weights[twin.name][:3]
            )
            assert weight is not None and bias is not None
            if scale is not None:  # undo `export`
                step = sum_step(twin, model.ceilings)
                unit = scale * (step or 1)
                weight = (weight.movedim(0, -1) * unit / steps[twin.name]).movedim(-1, 0)
                bias = bias * unit - step / 2
            for ours, theirs in zip(self.weights(stage.name), (weight, bias), strict=True):
                if ours is not None:
                    ours.copy_(pad(theirs, (0, ours.shape[-1] - theirs.shape[-1])))
        if len(twins) == 1:
            raise error(f"the first layer of {model.name} is not this recipe's, so it cannot be its start")

    def _add(self, stage: Stage) -> None:
        layer, (stack, _, position) = stage.layer, stage.name.partition(".")
        module: nn.Module
        if layer.type == "conv":
            module = nn.Conv2d(stage.shape[1], layer.width, layer.kernel)
        else:
            module = nn.Linear(stage.inputs, layer.width, stage.has_bias)
        if position and not hasattr(self, stack):
            self.add_module(stack, nn.Module())
        (self.get_submodule(stack) if position else self).add_module(position or stack, module)


def weight_steps(weight: Tensor) -> Tensor:
    """What one step of each output's 8-bit weights is worth."""
    return weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12) / WEIGHT_TOP


def rounded_weight(weight: Tensor) -> Tensor:
    steps = weight_steps(weight.detach())
    return _through(weight, (weight.detach() / steps).round_().mul_(steps))


def follow_ceiling(ceiling: Tensor, values: Tensor) -> None:
    ceiling.lerp_(values.detach().amax().float().clamp(min=1e-6), _FOLLOWING)


def rounded_levels(values: Tensor, ceiling: Tensor) -> Tensor:
    step = (ceiling / TOP).to(values.dtype)
    return _through(values, (values.detach() / step).round_().clamp_(max=TOP).mul_(step))


def input_steps(stages: list[Stage], ceilings: dict[str, float]) -> dict[str, float]:
    """What one step of each stage's 8-bit input is worth."""
    given, taken = {PATCHES: 1 / PATCH_GAIN}, {}
    for stage in stages:
        taken[stage.name] = given[stage.source]
        given[stage.name] = ceilings[stage.name] / TOP if stage.name in ceilings else taken[stage.name]
    return taken


def sum_step(stage: Stage, ceilings: dict[str, float]) -> float:
    """What one step is worth when a stage's sums are rounded, or 0 for an output, which is not."""
    return 1 / FINE_GAIN if stage.layer.activation == "contrast" else ceilings.get(stage.name, 0) / TOP


def _through(values: Tensor, rounded: Tensor) -> Tensor:
    """`rounded`, with the gradient of `values`."""
    return values + (rounded - values.detach())
