"""A model file: standard ONNX, whose last field is a doc string that says what it is and ends with a checksum.

ONNX itself notices a file that is cut short but not one whose weights are damaged. Needs neither torch nor onnx.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, read_bytes
from cvmatch.core.records import parse
from cvmatch.nets.architecture import Architecture
from cvmatch.nets.protobuf import read_constants
from cvmatch.nets.stages import WEIGHT_TOP, Stage, Weights, list_stages

VERSION = 2  # the first had neither 8-bit networks nor context
_MARK = "cvmatch model "
_DIGITS = 64


@dataclass(frozen=True)
class ModelFile:
    """Equal files compare and hash alike, by their checksum."""

    kind: str = field(compare=False)
    architecture: Architecture = field(compare=False)
    content: bytes = field(compare=False, repr=False)
    checksum: bytes
    name: str = field(default="", compare=False)  # as its user gave it

    @classmethod
    def read(cls, path: StrPath, kind: str | None) -> "ModelFile":
        return cls.from_bytes(read_bytes(path), kind, str(path))

    @classmethod
    def from_bytes(cls, content: bytes, kind: str | None, name: str = "the model") -> "ModelFile":
        body, checksum = content[:-_DIGITS], content[-_DIGITS:]
        if _checksum(body) != checksum:
            raise error(f"{name} is not a model that `cvmatch train` wrote, or is damaged or cut short")
        header = _header(content)
        if header["version"] > VERSION:
            raise error(
                f"{name} has format version {header['version']} and this cvmatch reads up to {VERSION}; upgrade cvmatch"
            )
        if kind not in (header["kind"], None):
            raise error(f"{name} comes from `cvmatch train {header['kind']}`; this needs one from `train {kind}`")
        return cls(header["kind"], parse(Architecture, header["network"], "network"), content, checksum, name)

    @property
    def ceilings(self) -> dict[str, float]:
        """The activation that TOP stood for in training, for each hidden stage of an 8-bit network."""
        return _header(self.content).get("ceilings", {})

    @cached_property
    def stages(self) -> list[Stage]:
        return list_stages(self.kind, self.architecture, folded=self.architecture.bits == 8)

    @cached_property
    def weights(self) -> dict[str, Weights]:
        """Of each stage that has any, in the shapes that it needs."""
        try:
            constants = read_constants(self.content)
            return {stage.name: self._take(stage, constants) for stage in self.stages if stage.layer.type != "pool"}
        except (ValueError, LookupError):
            raise error(f"the weights in {self.name} do not fit its network") from None

    def _take(self, stage: Stage, constants: Mapping[str, np.ndarray]) -> Weights:
        width = stage.layer.width
        weight = constants[f"{stage.name}.weight"].reshape(stage.layer.weight_shape(stage.shape))
        bias = constants[f"{stage.name}.bias"].reshape(width) if stage.has_bias else np.zeros(width)
        if self.architecture.bits != 8:
            return Weights(weight.astype(np.float32), bias.astype(np.float32))
        if abs(weight.astype(int)).max() > WEIGHT_TOP:
            raise ValueError("sums would overflow on some processors")
        scale = constants[f"{stage.name}.scale"].reshape(width)
        gain = constants[f"{stage.name}.gain"].reshape(1) if stage.layer.activation == "contrast" else None
        return Weights(weight.astype(np.int8), bias.astype(np.int32), scale.astype(np.float32), gain)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("stages", "weights")}


def doc_string(kind: str, architecture: Architecture, ceilings: Mapping[str, float]) -> str:
    """With room for the checksum."""
    header = {"version": VERSION, "kind": kind, "network": asdict(architecture), "ceilings": ceilings}
    return _MARK + json.dumps(header) + "0" * _DIGITS


def seal(content: bytes) -> bytes:
    """Fill in the checksum of a serialised model that ends with `doc_string`."""
    return content[:-_DIGITS] + _checksum(content[:-_DIGITS])


def _header(content: bytes) -> dict[str, Any]:
    return json.loads(content[:-_DIGITS].rpartition(_MARK.encode())[2])


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def embedded(model: ModelFile) -> dict[str, np.ndarray]:
    """What a saved object keeps of its model. Later releases ship other weights, so a name would not do."""
    return {"model": np.frombuffer(model.content, np.uint8)}


def with_embedded(settings: dict[str, Any], contents: Mapping[str, np.ndarray], kind: str) -> dict[str, Any]:
    """The settings, with the model that was saved in place of its name."""
    if "model" not in contents:
        return settings
    return settings | {"model": ModelFile.from_bytes(contents["model"].tobytes(), kind, settings["model"])}
