"""What every public class shares with cv2.Algorithm."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import cv2
import numpy as np
from typing_extensions import Self

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, is_archive, load_arrays, save_arrays
from cvmatch.core.locks import lock_of
from cvmatch.core.settings import Settings, read_map, read_settings, stamped, unstamped, write_map
from cvmatch.core.storage import writing_storage

Made = TypeVar("Made")
_KIND, _VERSION = "object", 1


class _Create:
    """`X.create` is the call of `X` itself: to a type checker, to `help` and when it runs."""

    def __get__(self, instance: object, owner: type[Made]) -> type[Made]:
        return _creator(cast(Any, owner))


@cache
def _creator(owner: Any) -> Any:
    def create(*args: Any, **kwargs: Any) -> Any:
        return owner(*args, **kwargs)

    create.__module__, create.__qualname__ = owner.__module__, f"{owner.__qualname__}.create"
    create.__doc__ = inspect.getdoc(owner)
    vars(create)["__signature__"] = inspect.signature(owner).replace(return_annotation=owner)
    return create


class Algorithm:
    """`create`; `write` and `read` for an object's settings; `save` and `load` for the whole of it.

    A subclass supplies `_settings`. If it holds more than those, it supplies `_contents` and `_restore` too.
    """

    create = _Create()

    def getDefaultName(self) -> str:
        """Such as "cvmatch.CNN"."""
        return self._name()

    def save(self, filename: StrPath) -> None:
        """Write the whole object, with its model and all that it has stored, as an .npz file for `load`."""
        settings = json.dumps(stamped(self._written(), self._name()))
        save_arrays(filename, _KIND, _VERSION, {"settings": np.array(settings), **self._contents()})

    @classmethod
    def load(cls, filename: StrPath) -> Self:
        """The object that `save` wrote, or a new one with the settings that `write` wrote."""
        return cls._load(filename)

    def write(self, fileName: StrPath | cv2.FileStorage, name: str = "") -> None:
        """Store the settings in a YAML, XML or JSON file, or in an open FileStorage, under `name` if given."""
        if not isinstance(fileName, cv2.FileStorage):
            with writing_storage(fileName) as storage:
                return self.write(storage, name)
        return write_map(fileName, name, stamped(self._written(), self._name()))

    def read(self, fileName: StrPath | cv2.FileNode) -> None:
        """Take the settings in a file or in a node of a FileStorage. On an error, nothing changes."""
        is_node = isinstance(fileName, cv2.FileNode)
        stored = read_map(fileName) if isinstance(fileName, cv2.FileNode) else _open(fileName)[0]
        with _blaming("the node" if is_node else fileName), lock_of(self):
            self._configure(unstamped(stored, self._name()))

    def _settings(self) -> Settings:
        """The constructor's keywords that a text file can hold. None is left out, so it must be the default."""
        raise NotImplementedError

    def _written(self) -> Settings:
        """What files hold: `_settings`, and descriptions of the arguments that are objects."""
        return self._settings()

    def _configure(self, settings: dict[str, Any]) -> None:
        """Become an object built with `settings`. Override it to carry over what a text file cannot hold."""
        self.__dict__ = self._restore(settings, {}).__dict__

    def _contents(self) -> dict[str, np.ndarray]:
        """What `save` keeps besides the settings."""
        return {}

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        """An object from `_written` and `_contents`. The second is empty where only settings were stored."""
        return cls(**settings)

    @classmethod
    def _load(cls, path: StrPath, **keywords: Any) -> Self:
        stored, contents = _open(path)
        with _blaming(path):
            return cls._restore(unstamped(stored, cls._name()) | keywords, contents)

    @classmethod
    def _name(cls) -> str:
        return f"cvmatch.{cls.__name__}"

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self._settings().items() if value is not None)
        return f"{self._name()}({settings})"


def _open(path: StrPath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The stored settings and contents in a file of `save`'s or of `write`'s."""
    if not is_archive(path):
        return read_settings(path), {}
    contents = load_arrays(path, _KIND, _VERSION)
    del contents["version"]
    with _blaming(path):
        return dict(json.loads(str(contents.pop("settings")))), contents


@contextmanager
def _blaming(source: object) -> Iterator[None]:
    """A key that the constructor does not know, or an array that is missing, is the file's fault."""
    try:
        yield
    except KeyError as cause:
        raise error(f"{source} is damaged: it has no {cause}") from None
    except (TypeError, ValueError) as cause:
        raise error(f"{source}: {cause}") from None
