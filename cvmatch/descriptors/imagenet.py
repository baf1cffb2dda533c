"""A layer of an ImageNet ResNet as a descriptor. Torch is imported, and the weights fetched, when one is made."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cvmatch.core.arrays import Array
from cvmatch.core.checks import as_choice, as_int
from cvmatch.core.errors import error, require_extra
from cvmatch.core.files import StrPath, as_path
from cvmatch.gpu.devices import Backend

DEFAULT_SOURCE = "timm/resnet18.a1_in1k"
_WEIGHTS = "model.safetensors"


class ImageNetLayer:
    """`source` is a name on Hugging Face, a folder that holds model.safetensors, or such a file."""

    name = "imagenet"
    window = 12.0
    batch = 64

    def __init__(self, source: StrPath | None = None, layer: str | None = None, side: int | None = None) -> None:
        require_extra("imagenet", 'model="imagenet"', "torch", "safetensors", "huggingface_hub")
        from cvmatch.nets.resnet import LAYERS

        self._layer = as_choice("layer1" if layer is None else layer, "layer", LAYERS)
        self.side = as_int(32 if side is None else side, "patchSize", 16, 256)
        if self.side % 4:
            raise error(f"patchSize must be a multiple of 4, not {side}")
        self._path = _find_weights(DEFAULT_SOURCE if source is None else source)
        self._version = self._path.stat().st_mtime_ns
        try:
            self.width = self._on_arrays(np.zeros((1, self.side, self.side), np.float32))[0].shape[1]
        except RuntimeError:
            raise error(f"{self._path} is not a plain ResNet: its layers do not fit together") from None

    @cached_property
    def checksum(self) -> bytes:
        """Of the weights, the layer and the input's side."""
        return hashlib.sha256(self._path.read_bytes() + f"{self._layer} {self.side}".encode()).hexdigest().encode()

    def runner_for(self, backend: Backend) -> Callable[[Array], Sequence[Array]]:
        """From N x side x side standardised patches to their unit descriptors, as a network's one output."""
        return self._on_tensors if backend.uses_torch else self._on_arrays

    def _on_arrays(self, patches: np.ndarray) -> list[np.ndarray]:
        import torch

        return [self._on_tensors(torch.from_numpy(patches))[0].numpy()]

    def _on_tensors(self, patches: Any) -> list[Any]:
        return [_network(self._path, self._version, self._layer, patches.device)(patches)]


def _find_weights(source: StrPath) -> Path:
    path = as_path(source, "source")
    if path.exists() or not isinstance(source, str) or source.count("/") != 1 or source.startswith(("/", ".", "~")):
        path = path / _WEIGHTS if path.is_dir() else path
        if not path.is_file():
            raise error(
                f"{path} is missing; source must be a name such as {DEFAULT_SOURCE} or a folder with {_WEIGHTS}"
            )
        return path.absolute()
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, _WEIGHTS), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(source, _WEIGHTS))
    except Exception as cause:  # the kinds depend on the HTTP library, which changes with huggingface_hub's version
        raise error(
            f"cannot download {source} from Hugging Face ({type(cause).__name__}): check the name and the network, "
            f"or put its {_WEIGHTS} in a folder and give that as the source"
        ) from None


@lru_cache(maxsize=8)
def _network(path: Path, version: int, layer: str, device: Any) -> Any:
    import safetensors.torch

    from cvmatch.nets.resnet import ResNetLayer

    try:
        return ResNetLayer(safetensors.torch.load_file(os.fspath(path)), layer).to(device)
    except (safetensors.SafetensorError, OSError):
        raise error(f"{path} is not a safetensors file, or is unreadable or cut short") from None
    except (KeyError, IndexError, ValueError) as cause:
        raise error(f"{path} is not a plain ResNet such as {DEFAULT_SOURCE} (at {cause})") from None
