"""A model file: standard ONNX, whose last field is a doc string that says what it is and ends with a checksum.

ONNX itself notices a file that is cut short but not one whose weights are damaged. Needs neither torch nor onnx.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, read_bytes
from cvmatch.core.records import parse
from cvmatch.nets.architecture import Architecture

VERSION = 1
INPUT = "patches"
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
    def read(cls, path: StrPath, kind: str) -> "ModelFile":
        return cls.from_bytes(read_bytes(path), kind, str(path))

    @classmethod
    def from_bytes(cls, content: bytes, kind: str, name: str = "the model") -> "ModelFile":
        body, checksum = content[:-_DIGITS], content[-_DIGITS:]
        if _checksum(body) != checksum:
            raise error(f"{name} is not a model that `cvmatch train` wrote, or is damaged or cut short")
        header = json.loads(body.rpartition(_MARK.encode())[2])
        if header["version"] > VERSION:
            raise error(
                f"{name} has format version {header['version']} and this cvmatch reads up to {VERSION}; upgrade cvmatch"
            )
        if header["kind"] != kind:
            raise error(f"{name} comes from `cvmatch train {header['kind']}`; this needs one from `train {kind}`")
        return cls(kind, parse(Architecture, header["network"], "network"), content, checksum, name)


def doc_string(kind: str, architecture: Architecture) -> str:
    """With room for the checksum."""
    return _MARK + json.dumps({"version": VERSION, "kind": kind, "network": asdict(architecture)}) + "0" * _DIGITS


def seal(content: bytes) -> bytes:
    """Fill in the checksum of a serialised model that ends with `doc_string`."""
    return content[:-_DIGITS] + _checksum(content[:-_DIGITS])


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
