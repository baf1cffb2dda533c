"""An object's settings, which are its constructor's keywords, in OpenCV's YAML, XML and JSON."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import cv2

from cvmatch.core.checks import as_int, as_utf8
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath, read_text
from cvmatch.core.storage import read_storage

Setting: TypeAlias = bool | int | float | str | Mapping[str, Any] | None
Settings: TypeAlias = dict[str, Setting]
VERSION = 2
_VERSION_KEY, _OWNER_KEY = "formatVersion", "name"


def stamped(settings: Settings, owner: str) -> Settings:
    """As they are stored. The owner's name comes last, so that a file that is cut short has none."""
    given = {key: value for key, value in settings.items() if value is not None}
    return {_VERSION_KEY: VERSION, **given, _OWNER_KEY: owner}


def unstamped(stored: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The keywords that `stamped` was given, in this release or in an earlier one."""
    settings = dict(stored)
    if not (name := settings.pop(_OWNER_KEY, None)):
        raise error(f"these settings have no `name: {owner}`, so they are cut short or belong to no cvmatch class")
    if name != owner:
        raise error(f"these are the settings of {name}, not of {owner}")
    version = as_int(settings.pop(_VERSION_KEY, 1), _VERSION_KEY, 1)
    if version > VERSION:
        raise error(f"the settings have format version {version} and this cvmatch reads up to {VERSION}; upgrade it")
    if version == 1 and "scaleFactor" in settings and not settings.keys() & {"sizeFactor", "nlevels"}:
        settings["sizeFactor"] = settings.pop("scaleFactor")
    return settings


def read_settings(path: StrPath) -> dict[str, Any]:
    storage = read_storage(path)
    stored = read_map(storage.root())
    # Version 1 has its name first, so only the end of a line shows that the last number is whole.
    if _VERSION_KEY not in stored and _OWNER_KEY in stored and read_text(path)[-1].isdigit():
        raise error(f"{path} stops in the middle of a line, so it may be cut short; if it is whole, end the line")
    return stored


def read_map(node: cv2.FileNode) -> dict[str, Any]:
    keys = node.keys() if node.isMap() else ()
    return {key: _read_value(node.getNode(key)) for key in keys}


def _read_value(node: cv2.FileNode) -> Any:
    if node.isString():
        return {"true": True, "false": False}.get(node.string().lower(), node.string())
    if node.isInt() or node.isReal():
        return int(node.real()) if node.isInt() else node.real()
    return [_read_value(node.at(index)) for index in range(node.size())] if node.isSeq() else read_map(node)


def write_map(storage: cv2.FileStorage, name: str, values: Mapping[str, Any]) -> None:
    """Under `name`, or at the storage's present level if that is empty."""
    with opencv_failing_as("cannot write to the storage"):
        if as_utf8(name, "name"):
            storage.startWriteStruct(name, cv2.FileNode_MAP)
        for key, value in values.items():
            if isinstance(value, Mapping):
                write_map(storage, key, value)
            elif isinstance(value, str):
                storage.write(key, as_utf8(value, key))
            else:
                storage.write(key, int(value) if isinstance(value, bool) else value)
        if name:
            storage.endWriteStruct()
