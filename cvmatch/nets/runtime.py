"""Finding a model file, and running it where a back end keeps its arrays."""

import math
import os
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cvmatch.core.arrays import Array
from cvmatch.core.errors import error
from cvmatch.core.files import MODELS, read_bytes
from cvmatch.gpu.devices import Backend
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.runner import Runner

_MOST_KEYPOINTS, _FEWEST_KEYPOINTS = 256, 64  # in one call of a network; with fewer, Python's share of the time shows
_MOST_VALUES = 1 << 21  # of one layer in that call, so that they stay in the cache


def find_model(
    model: Any, kind: str | None, shipped: Collection[str], upright: bool = False, name: str = "model"
) -> ModelFile:
    """One of the shipped models by name, or a file. It may be of either kind if `kind` is None.

    A shipped model may have a twin that was trained further on `upright` keypoints alone.
    """
    if isinstance(model, ModelFile):
        return model
    if isinstance(model, str) and model in shipped:
        return _shipped(model, kind, upright)
    if not isinstance(model, str | os.PathLike) or not os.path.exists(model):  # noqa: PTH110 (it never raises)
        names = ", ".join(map(repr, shipped))
        raise error(f"{name} must be {names} or a file from `cvmatch train {kind or 'cnn'}`, and {model!r} is neither")
    return ModelFile.read(model, kind)


def runner_for(model: ModelFile, backend: Backend, unused: tuple[str, ...] = ()) -> Callable[[Array], Sequence[Array]]:
    """From standardised patches, as `run_model` takes them, to the network's outputs, where the back end keeps them."""
    if not backend.uses_torch:
        return partial(run_model, model, unused=unused)
    from cvmatch.nets.networks import run_network

    return partial(run_network, model)


def batch_for(model: ModelFile) -> int:
    """How many keypoints to describe in one call on the CPU."""
    fitting = _MOST_VALUES // max(map(math.prod, model.architecture.shapes))
    return max(min(fitting, _MOST_KEYPOINTS), _FEWEST_KEYPOINTS)


def run_model(model: ModelFile, patches: np.ndarray, unused: tuple[str, ...] = ()) -> list[np.ndarray]:
    """The network's outputs on the calling thread. Each keypoint has a side x side patch for each window, in turn."""
    return _runner(model, unused)(patches)


@lru_cache
def _shipped(name: str, kind: str | None, upright: bool) -> ModelFile:
    twin = MODELS / f"{name}-upright.onnx"
    return ModelFile.from_bytes(read_bytes(twin if upright and twin.exists() else MODELS / f"{name}.onnx"), kind, name)


@lru_cache(maxsize=16)
def _runner(model: ModelFile, unused: tuple[str, ...]) -> Runner:
    return Runner(model, unused)
