"""Model files run by onnxruntime."""

import os
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cvmatch.core.arrays import Array
from cvmatch.core.errors import error, require_extra
from cvmatch.core.files import MODELS, read_bytes
from cvmatch.gpu.devices import Backend
from cvmatch.nets.model_file import INPUT, ModelFile


def find_model(model: Any, kind: str, shipped: Collection[str]) -> ModelFile:
    """One of the shipped models by name, or a file."""
    if isinstance(model, ModelFile):
        return model
    if isinstance(model, str) and model in shipped:
        return _shipped(model, kind)
    if not isinstance(model, str | os.PathLike) or not os.path.exists(model):  # noqa: PTH110 (it never raises)
        names = ", ".join(map(repr, shipped))
        raise error(f"model must be {names} or a file from `cvmatch train {kind}`, and {model!r} is neither")
    return ModelFile.read(model, kind)


def runner_for(model: ModelFile, backend: Backend) -> Callable[[Array], Sequence[Array]]:
    """From N x side x side standardised patches to the network's outputs, where the back end keeps them."""
    if not backend.uses_torch:
        return partial(run_model, model)
    require_extra("torch", "a network on a device", "onnx")
    from cvmatch.nets.networks import run_network

    return partial(run_network, model)


def run_model(model: ModelFile, patches: np.ndarray) -> list[np.ndarray]:
    """The network's outputs for N x side x side standardised patches, on the calling thread."""
    return _session(model, os.getpid()).run(None, {INPUT: patches[:, None]})


@lru_cache
def _shipped(name: str, kind: str) -> ModelFile:
    return ModelFile.from_bytes(read_bytes(MODELS / f"{name}.onnx"), kind, name)


@lru_cache(maxsize=16)
def _session(model: ModelFile, process: int) -> Any:
    """Each process makes its own: a fork may have copied the parent's while another thread held its locks."""
    # onnxruntime otherwise stores a device identifier and sends usage reports. Keep this its only import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # cvmatch's pool runs batches side by side; a second pool would spin against it.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.content, options, providers=["CPUExecutionProvider"])
