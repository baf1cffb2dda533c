"""Other tools' small data files, whatever their syntax, as nested dictionaries and lists of text."""

import io
import os
import re
import zipfile
import zlib
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import yaml

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, read_bytes, read_text

MAX_BYTES = 256 << 20
_LARGEST_ARRAY = 1 << 16  # bytes; larger ones in an archive are such things as undistortion maps
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # it ignores tags, and so builds no objects
_DEEPEST = 200  # open brackets; the parser recurses

# What OpenCV's parser and KITTI allow and a YAML parser does not.
_TO_STRICT_YAML = (
    (r"^(%YAML|[ ]*//).*$", ""),
    (r"^([ ]*[\w.]+):(?=\S)", r"\1: "),
    (r"^([A-Za-z]\w*)[ ]+(?=[-+.\d][^:\n]*$)", r"\1: "),
)


class Document(NamedTuple):
    content: Any
    closed: bool  # whether its syntax has an end mark, without which a file that is cut short may still parse


def read_document(path: StrPath) -> Document:
    """YAML (plain or OpenCV's; the first of several documents), JSON, XML, .npz, .npy, or lines of `name: numbers`."""
    if os.path.isfile(as_path(path)) and as_path(path).stat().st_size > MAX_BYTES:  # noqa: PTH113 (it never raises)
        raise error(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a file of settings")
    content = read_bytes(path)
    try:
        if content.startswith((b"PK", b"\x93NUMPY")):
            return Document(_from_numpy(content), True)
        text = read_text(path)
        if text.lstrip().startswith("<"):
            return Document(_from_xml(ElementTree.fromstring(text.lstrip())), True)
        return Document(_from_yaml(text), text.lstrip().startswith(("{", "[")))
    except error:
        raise
    except yaml.MarkedYAMLError as cause:
        line = f"line {cause.problem_mark.line + 1}: " if cause.problem_mark else ""
        raise error(f"{path} is not valid YAML or JSON, or is cut short: {line}{cause.problem}") from None
    except (
        EOFError,
        MemoryError,
        RuntimeError,
        SyntaxError,
        ValueError,
        yaml.YAMLError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise error(f"{path} is not a YAML, JSON, XML or NumPy file, or is cut short") from None


def _from_yaml(text: str) -> Any:
    text = text.expandtabs(4).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    for pattern, replacement in _TO_STRICT_YAML:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    codes = np.frombuffer(text.encode(), np.uint8)
    if np.cumsum(np.isin(codes, list(b"[{")).astype(int) - np.isin(codes, list(b"]}"))).max(initial=0) > _DEEPEST:
        raise RecursionError
    return next(filter(None, yaml.load_all(text, _Loader)), None)


def _from_xml(element: ElementTree.Element) -> Any:
    if not len(element):
        return (element.text or "").strip().strip('"')
    if element[0].tag == "_":
        return [_from_xml(child) for child in element]
    return {child.tag: _from_xml(child) for child in element}


def _from_numpy(content: bytes) -> Any:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return stored.astype(str).tolist()
    entries = {}
    for name, entry in zip(stored.files, stored.zip.infolist(), strict=True):
        try:
            entries[name] = stored[name].astype(str).tolist() if entry.file_size <= _LARGEST_ARRAY else "too large"
        except (AttributeError, ValueError):  # such as the ragged lists of corners, which only pickle can store
            entries[name] = "a pickled object"
    return entries
