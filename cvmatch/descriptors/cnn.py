"""Real-valued descriptors from convolutional networks (after Fischer, Dosovitskiy and Brox 2014)."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from typing_extensions import Self, Unpack

from cvmatch.core.arrays import Array
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device
from cvmatch.descriptors.imagenet import ImageNetLayer
from cvmatch.nets.model_file import ModelFile, embedded, with_embedded
from cvmatch.nets.runtime import batch_for, find_model, runner_for
from cvmatch.patches.foreign import KeypointFinder
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.opencv_options import OpenCVOptions, own_argument

NAMES = ("fast", "accurate", "unsupervised", "imagenet")


class CNN(Feature2D):
    """Learned features in place of SIFT: float32 descriptors of unit length, to match with cv2.NORM_L2.

    Args:
        nfeatures: The most keypoints to return, or 0 for all.
        *arguments: `model`; or ORB's or SIFT's arguments, in their order.
        model: "fast" or "accurate", both 128 wide; or a file from `cvmatch train cnn`. For comparison, "unsupervised"
            is the network of Fischer et al., 512 wide, and "imagenet" is a layer of a downloaded one, pooled to 4 x 4.
        source, layer: With "imagenet", a Hugging Face name or a folder, and the layer. `patchSize` is then the side
            of the network's input. It needs the [imagenet] extra.
        spread, upright, detector, sizeFactor, **options: As for Detector. The options are ORB's and SIFT's keywords.
        device: Where patches are described: "cpu" or "cuda".

    Example:
        keypoints, descriptors = cvmatch.CNN.create(1000).detectAndCompute(image, None)
    """

    def __init__(
        self,
        nfeatures: int = 1000,
        *arguments: StrPath | float,
        model: StrPath = "fast",
        spread: bool = False,
        upright: bool = False,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        source: StrPath | None = None,
        layer: Literal["stem", "layer1", "layer2", "layer3", "layer4"] | None = None,
        device: Device = "cpu",
        **options: Unpack[OpenCVOptions],
    ) -> None:
        chosen, rest = own_argument(arguments, model, "fast")
        super().__init__(
            nfeatures,
            *rest,
            spread=spread,
            upright=upright,
            detector=detector,
            sizeFactor=sizeFactor,
            device=device,
            **options,
        )
        self._network: ModelFile | ImageNetLayer
        if isinstance(chosen, str) and chosen == "imagenet":
            self._network = imagenet = ImageNetLayer(source, layer, options.get("patchSize"))
            self._side, self._window, self._width = imagenet.side, imagenet.window, imagenet.width
            self._run, self._batch = imagenet.runner_for(self._backend), imagenet.batch
        elif source is not None or layer is not None:
            raise error('source and layer apply to model="imagenet" only')
        else:
            self._network = find_model(chosen, "cnn", NAMES, self._upright)
            shape = self._network.architecture
            self._side, self._window, self._width = shape.side, shape.window, shape.width
            self._batch = batch_for(self._network)
            self._context, self._run = shape.context, runner_for(self._network, self._backend)
            self._favours = "lasting" if self._network.name == "accurate" else None
        self._choices: Settings = {"source": None if source is None else os.fspath(source), "layer": layer}

    def _rows(self, patches: Array) -> Array:
        return self._run(patches)[0]

    def _fingerprint(self) -> str:
        return self._network.checksum[:16].decode()

    def _settings(self) -> Settings:
        return super()._settings() | {"model": self._network.name} | self._choices

    def _contents(self) -> dict[str, np.ndarray]:
        return embedded(self._network) if isinstance(self._network, ModelFile) else {}

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        return super()._restore(with_embedded(settings, contents, "cnn"), contents)
