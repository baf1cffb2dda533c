"""A sparse-code model, as its file holds it: a shape and named arrays. Needs no torch."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, load_arrays, save_arrays
from cvmatch.core.records import choice, number, parse, whole

KIND, VERSION = "sparse model", 1
MAX_ATOMS = 7000


@dataclass(frozen=True)
class SparseShape:
    side: int = whole(16, 8, 32)
    window: float = number(12.0, 2, 48)
    dimensions: int = whole(48, 16, 256)
    atoms: int = whole(1000, 32, MAX_ATOMS)
    penalty: float = number(0.04, 0.005, 0.5)
    ridge: float = number(0.25, 0, 2)
    projection: int = whole(128, 8, 512)
    hidden: int = whole(512, 8, 4096)
    architecture: str = choice("deep", "shallow")

    def __post_init__(self) -> None:
        if self.side % 4:
            raise error(f"side must be a multiple of 4, not {self.side}")
        if self.dimensions % 16 or self.dimensions >= self.side**2:
            raise error(f"dimensions must be a multiple of 16 below the {self.side**2} pixels, not {self.dimensions}")

    @property
    def windows(self) -> tuple[float, ...]:
        return (self.window,)

    @property
    def widths(self) -> list[int]:
        """From the two projected codes side by side, through the hidden layers, to the one output."""
        depth = 3 if self.architecture == "deep" else 1
        return [2 * self.projection, *(self.hidden >> layer for layer in range(depth)), 1]

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        """By their names in the torch network's state dict."""
        shapes: dict[str, tuple[int, ...]] = {
            "whitening": (self.side**2, self.dimensions),
            "atoms": (self.atoms, self.dimensions),
            "power": (1,),
            "projection.weight": (self.projection, self.atoms),
        }
        for layer, (inputs, outputs) in enumerate(pairwise(self.widths)):
            shapes |= {f"layers.{layer}.weight": (outputs, inputs), f"layers.{layer}.bias": (outputs,)}
        return shapes


@dataclass(frozen=True)
class SparseModel:
    """Equal models compare and hash alike, by their checksum."""

    shape: SparseShape
    arrays: dict[str, np.ndarray] = field(compare=False, repr=False)  # float16
    checksum: bytes
    path: str | None = field(default=None, compare=False)  # as its user gave it; the shipped one has none

    @classmethod
    def of(cls, shape: SparseShape, arrays: Mapping[str, np.ndarray]) -> "SparseModel":
        kept, digest = {}, hashlib.sha256()
        for name, expected in shape.array_shapes().items():
            array = arrays.get(name, np.empty(0))
            if array.shape != expected or array.dtype != np.float16 or not np.isfinite(array).all():
                raise error(f"{name} is not a finite float16 array of shape {expected}")
            kept[name] = array
            digest.update(array.tobytes())
        return cls(shape, kept, digest.hexdigest().encode())

    @classmethod
    def read(cls, path: StrPath) -> "SparseModel":
        return cls.from_arrays(load_arrays(path, KIND, VERSION), os.fspath(path))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], path: str | None) -> "SparseModel":
        try:
            return replace(cls.of(parse(SparseShape, json.loads(str(arrays.get("shape")))), arrays), path=path)
        except ValueError as cause:
            raise error(f"{path or 'it'} is not a whole sparse model: {cause}") from None

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"shape": np.array(json.dumps(asdict(self.shape))), **self.arrays}

    @property
    def content(self) -> bytes:
        """The bytes of its file."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.npz")
            save_arrays(path, KIND, VERSION, self.to_arrays())
            return path.read_bytes()


def with_embedded(settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The settings of a saved object, with the model that it was saved with in place of its path."""
    return settings | {"model": SparseModel.from_arrays(contents, settings.get("model"))} if contents else settings
