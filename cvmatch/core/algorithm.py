"""What every public class shares with cv2.Algorithm."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import cv2

from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error, opencv_failing_as
from cvmatch.core.files import StrPath
from cvmatch.core.locks import lock_of
from cvmatch.core.storage import read_storage, writing_storage

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Setting = bool | int | float | str | None


def _naming_bad_calls(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Report an unknown keyword or a missing argument as cv2 does: with its error, not Python's TypeError."""

    @functools.wraps(method)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return method(*args, **kwargs)
        except TypeError as cause:
            if cause.__traceback__ and cause.__traceback__.tb_next:  # raised inside the method, not by the call
                raise
            names = ", ".join(list(inspect.signature(method).parameters)[1:])
            raise error(f"{cause}; it takes ({names})") from None

    return checked


class Algorithm:
    """`create`, and settings that can be written and read. A subclass supplies `_settings`."""

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                setattr(cls, name, _naming_bad_calls(member))

    @classmethod
    def create(cls: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """The same as calling the class."""
        return cls(*args, **kwargs)

    def getDefaultName(self) -> str:
        return f"cvmatch.{type(self).__name__}"

    @_naming_bad_calls
    def save(self, filename: StrPath) -> None:
        self.write(filename)

    @_naming_bad_calls
    def write(self, fileName: StrPath | cv2.FileStorage, name: str = "") -> None:
        """Store the settings in a YAML, XML or JSON file, or in an open FileStorage, under `name` if given."""
        if not isinstance(fileName, cv2.FileStorage):
            with writing_storage(fileName) as storage:
                return self.write(storage, name)
        name, settings = as_utf8(name, "name"), {"name": self.getDefaultName(), **self._settings()}
        with opencv_failing_as("cannot write to the storage"):
            if name:
                fileName.startWriteStruct(name, cv2.FileNode_MAP)
            for key, value in settings.items():
                if isinstance(value, str):
                    fileName.write(key, as_utf8(value, key))
                elif value is not None:
                    fileName.write(key, int(value) if isinstance(value, bool) else value)
            if name:
                fileName.endWriteStruct()
        return None

    @_naming_bad_calls
    def read(self, fileName: StrPath | cv2.FileNode) -> None:
        """Take the settings that `write` stored. On an error, nothing changes."""
        if not isinstance(fileName, cv2.FileNode):
            storage = read_storage(fileName)
            try:
                return self.read(storage.root())
            except error as cause:
                raise error(f"{fileName}: {cause}") from None
        nodes = {key: fileName.getNode(key) for key in (fileName.keys() if fileName.isMap() else ())}
        if (owner := "name" in nodes and nodes.pop("name").string()) != self.getDefaultName():
            raise error(f"these are the settings of {owner or 'no cvmatch class'}, not of {self.getDefaultName()}")
        with lock_of(self):
            return self._configure({key: _setting(node, key) for key, node in nodes.items()})

    def _settings(self) -> dict[str, Setting]:
        """The constructor's keywords that a text file can hold. None is left out, so it must be the default."""
        raise NotImplementedError

    def _configure(self, settings: dict[str, Any]) -> None:
        """Become an object built with `settings`. Override it to carry over what a file cannot hold."""
        self.__dict__ = type(self)(**settings).__dict__

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self._settings().items() if value is not None)
        return f"{self.getDefaultName()}({settings})"


def _setting(node: cv2.FileNode, key: str) -> Setting:
    if node.isString():
        return {"true": True, "false": False}.get(node.string().lower(), node.string())
    if node.isInt() or node.isReal():
        return int(node.real()) if node.isInt() else node.real()
    raise error(f"{key} must be a number or a word")
