"""Real-valued descriptors from convolutional networks (after Fischer, Dosovitskiy and Brox 2014)."""

import os
from typing import Any

import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.runtime import find_model, run_model
from cvmatch.patches.frontend import Feature2D

NAMES = ("fast", "accurate", "unsupervised", "imagenet")


class CNN(Feature2D):
    """Unit-length float32 rows, for NORM_L2.

    `model` is "fast" or "accurate" (128 wide), "unsupervised", "imagenet", or a file from `cvmatch train cnn`.
    `source`, `layer` and `patchSize` choose the ImageNet network, its layer and its input's side.
    """

    def __init__(
        self,
        nfeatures: int = 1000,
        model: StrPath = "fast",
        *,
        spread: bool = False,
        detector: Any = None,
        scaleFactor: float | None = None,
        source: StrPath | None = None,
        layer: str | None = None,
        patchSize: int | None = None,
        device: Any = "cpu",
    ) -> None:
        super().__init__(nfeatures, spread=spread, detector=detector, scaleFactor=scaleFactor, device=device)
        self._network: Any
        if isinstance(model, str) and model == "imagenet":
            from cvmatch.descriptors.imagenet import ImageNetLayer

            self._network = shape = ImageNetLayer(source, layer, patchSize)
            self._batch = shape.batch
        elif any(option is not None for option in (source, layer, patchSize)):
            raise error('source, layer and patchSize apply to model="imagenet" only')
        else:
            self._network = find_model(model, "cnn", NAMES)
            shape = self._network.architecture
        self._side, self._window, self._width = shape.side, shape.window, shape.width
        self._choices: dict[str, Setting] = {
            "model": os.fspath(model),
            "source": None if source is None else os.fspath(source),
            "layer": layer,
            "patchSize": None if patchSize is None else self._side,
        }

    def _rows(self, patches: np.ndarray) -> np.ndarray:
        return run_model(self._network, patches)[0] if isinstance(self._network, ModelFile) else self._network(patches)

    def _tensor_rows(self, patches: Any) -> Any:
        from cvmatch.nets.networks import run_network

        if isinstance(self._network, ModelFile):
            return run_network(self._network, patches)[0]
        return self._network.tensor_rows(patches)

    def _settings(self) -> dict[str, Setting]:
        return super()._settings() | self._choices
