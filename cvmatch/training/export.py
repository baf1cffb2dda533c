"""A torch network as a model file. Weights are stored as float16, and widened once when the file is loaded."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from cvmatch.core.errors import error
from cvmatch.nets.architecture import OUTPUTS
from cvmatch.nets.model_file import INPUT, ModelFile, doc_string, seal
from cvmatch.nets.networks import CNNNetwork, Network

_OPSET, _IR_VERSION = 17, 8


def export(network: Network) -> ModelFile:
    graph = _Graph(network)
    if isinstance(network, CNNNetwork):
        results = [graph.add("LpNormalization", graph.apply(network.layers, INPUT))]
    else:
        shared = graph.apply(network.trunk, INPUT)
        leading = graph.add("LpNormalization", graph.apply(network.leading, shared))
        complementary = graph.apply(network.complementary, shared)
        results = [leading, graph.apply(network.leading_bits, leading)]
        results.append(graph.apply(network.complementary_bits, complementary))
    names, side = OUTPUTS[network.kind], network.architecture.side
    nodes = graph.nodes + [helper.make_node("Identity", [a], [b]) for a, b in zip(results, names, strict=True)]
    inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["N", 1, side, side])]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", None]) for name in names]
    model = helper.make_model(
        helper.make_graph(nodes, network.kind, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    # Protobuf merges messages that are laid end to end, which puts the doc string last.
    ending = onnx.ModelProto(doc_string=doc_string(network.kind, network.architecture))
    return ModelFile.from_bytes(seal(model.SerializeToString() + ending.SerializeToString()), network.kind)


class _Graph:
    """ONNX nodes for torch modules. Weights keep their names in the state dict."""

    def __init__(self, network: nn.Module) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.widened = {}
        for name, parameter in network.named_parameters():
            values = parameter.detach().cpu().half().numpy()
            if not np.isfinite(values).all():
                raise error("training diverged; lower training.learning_rate")
            self.widened[parameter] = self.add("Cast", self.constant(name, values), to=TensorProto.FLOAT)

    def constant(self, name: str, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def apply(self, module: nn.Module, source: str) -> str:
        weights = [self.widened[parameter] for parameter in module.parameters()]
        match module:
            case nn.Sequential():
                for child in module:
                    source = self.apply(child, source)
                return source
            case nn.Conv2d(stride=stride, padding=pad):
                return self.add("Conv", source, *weights, strides=stride, pads=pad * 2)
            case nn.MaxPool2d(kernel_size=kernel, stride=step, padding=margin):
                return self.add("MaxPool", source, kernel_shape=[kernel] * 2, strides=[step] * 2, pads=[margin] * 4)
            case nn.Linear():
                return self.add("Gemm", source, *weights, transB=1)
            case nn.Hardtanh(min_val=low, max_val=high):
                limits = [self.constant(f"{source}_{limit}", np.float32(limit)) for limit in (low, high)]
                return self.add("Clip", source, *limits)
        return self.add({nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}[type(module)], source)
