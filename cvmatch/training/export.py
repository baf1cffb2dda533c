"""A trained network as a model file: float16 weights, or 8-bit ones, in a graph that any ONNX runtime can run too."""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from cvmatch.core.errors import error
from cvmatch.nets.architecture import Layer
from cvmatch.nets.model_file import ModelFile, doc_string, seal
from cvmatch.nets.stages import FAINT, FINE_TOP, OUTPUTS, PATCH_GAIN, PATCH_ZERO, PATCHES, TOP, Stage, list_stages
from cvmatch.training.network import Network, input_steps, sum_step, weight_steps

_OPSET, _IR_VERSION = 17, 8
_LARGEST_BIAS = 1 << 23  # float32 still counts in ones there


@torch.no_grad()
def export(network: Network) -> ModelFile:
    architecture, in_bytes = network.architecture, network.architecture.bits == 8
    if not all(values.half().isfinite().all() for values in network.parameters()):
        raise error("training diverged; lower training.learning_rate")
    stages = list_stages(network.kind, architecture, folded=in_bytes)
    ceilings = dict(zip(network.hidden, network.ceilings.tolist(), strict=True)) if in_bytes else {}
    steps, graph = input_steps(stages, ceilings), _Graph()
    sources = {PATCHES: graph.add("Reshape", PATCHES, graph.constant([-1, 1, architecture.side, architecture.side]))}
    if in_bytes:
        levels = graph.scalar("Add", graph.scalar("Mul", sources[PATCHES], PATCH_GAIN), PATCH_ZERO + 0.5)
        sources[PATCHES] = graph.scalar("Sub", graph.levels(levels), PATCH_ZERO)
    for stage in stages:
        layer, values = stage.layer, sources[stage.source]
        if layer.type == "pool":
            values = graph.add("MaxPool", values, kernel_shape=[layer.kernel] * 2, **_geometry(stage))
        elif in_bytes:
            weight, bias, scale = quantise(*_folded(network, stage), steps[stage.name], sum_step(stage, ceilings))
            scales = graph.constant(scale.reshape(-1, *[1] * (weight.ndim - 2)), f"{stage.name}.scale")
            values = graph.add("Mul", graph.multiply(stage, values, weight, bias), scales)
            if layer.activation == "contrast":
                gain = graph.constant(np.float32(layer.width / 2 * TOP / ceilings[stage.name]), f"{stage.name}.gain")
                values = graph.scalar("Add", graph.share(graph.levels(values, FINE_TOP), gain, stage.faintness), 0.5)
            values = values if stage.output else graph.levels(values)
        else:
            halves = [part.cpu().half().numpy() for part in network.weights(stage.name) if part is not None]
            values = graph.activate(layer, graph.multiply(stage, values, *halves))
        if stage.output:
            values = graph.flatten(values, stage.outputs)
            operator = "LpNormalization" if stage.output == OUTPUTS[network.kind][0] else "Identity"
            graph.nodes.append(helper.make_node(operator, [values], [values := stage.output]))
        sources[stage.name] = values
    patches: list[str | int] = ["N", len(architecture.windows), architecture.side, architecture.side]
    inputs = [helper.make_tensor_value_info(PATCHES, TensorProto.FLOAT, patches)]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", None]) for name in OUTPUTS[network.kind]]
    model = helper.make_model(
        helper.make_graph(graph.nodes, network.kind, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    # Protobuf merges messages that are laid end to end, which puts the doc string last.
    ending = onnx.ModelProto(doc_string=doc_string(network.kind, architecture, ceilings))
    return ModelFile.from_bytes(seal(model.SerializeToString() + ending.SerializeToString()), network.kind)


def _folded(network: Network, stage: Stage) -> tuple[Tensor, Tensor]:
    """A stage's weight and bias. DeepCD's bits take in the layer before them."""
    weight, bias = network.weights(stage.name)
    if bias is not None:
        return weight, bias
    inner, offset = network.weights(next(s.source for s in network.stages if s.name == stage.name))
    assert offset is not None
    return weight @ inner, weight @ offset


def quantise(weight: Tensor, bias: Tensor, input_step: float, output_step: float) -> tuple[np.ndarray, ...]:
    """The parts of a Weights. A hidden stage's bias gains half a step, so that rounding down finds the nearest."""
    bias = bias.double() + output_step / 2
    steps = torch.maximum(weight_steps(weight).flatten().double(), bias.abs() / (input_step * _LARGEST_BIAS))
    whole = (weight.movedim(0, -1) / steps).movedim(-1, 0).round().to(torch.int8)
    parts = whole, (bias / (steps * input_step)).round().int(), (steps * input_step / (output_step or 1)).float()
    return tuple(part.cpu().numpy() for part in parts)


def _geometry(stage: Stage) -> dict[str, list[int]]:
    return {"strides": [stage.layer.stride] * 2, "pads": [stage.layer.pad] * 4}


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: Any, name: str = "") -> str:
        values = np.array(values, np.int64) if isinstance(values, list) else np.asarray(values)
        self.constants.append(numpy_helper.from_array(values, name or f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def scalar(self, operator: str, source: str, *numbers: float) -> str:
        return self.add(operator, source, *(self.constant(np.float32(number)) for number in numbers))

    def levels(self, source: str, top: int = TOP) -> str:
        return self.add("Floor", self.scalar("Clip", source, 0, top))

    def share(self, source: str, gain: str, faint: float) -> str:
        sums = self.scalar("Add", self.add("ReduceSum", source, self.constant([1])), faint)
        return self.add("Mul", source, self.add("Div", gain, sums))

    def flatten(self, source: str, width: int) -> str:
        return self.add("Reshape", source, self.constant([-1, width]))

    def multiply(self, stage: Stage, source: str, *weights: np.ndarray) -> str:
        stored = [
            self.constant(part, f"{stage.name}.{name}") for name, part in zip(("weight", "bias"), weights, strict=False)
        ]
        widened = [self.add("Cast", name, to=TensorProto.FLOAT) for name in stored]
        if stage.layer.type == "dense":
            return self.add("Gemm", self.flatten(source, stage.inputs), *widened, transB=1)
        return self.add("Conv", source, *widened, **_geometry(stage))

    def activate(self, layer: Layer, source: str) -> str:
        if (activation := layer.activation) == "contrast":
            return self.share(self.add("Relu", source), self.constant(np.float32(layer.width / 2)), FAINT * layer.width)
        if activation == "clip":
            return self.scalar("Clip", source, 0, 1)
        return source if activation == "none" else self.add(activation.title(), source)
