"""Compiled kernels on disk.

Numba's own cache writes into the package, where its files outlive an uninstall and shadow the next install. It also
ignores a folder that it cannot write to, raises on a full disk or a damaged file, and misses changes to the helpers
and constants of other files. Here each kernel is one file, named by a digest of all that its code depends on. So there
is no index to keep straight, and any number of versions and processes can share a folder.
"""

import hashlib
import os
import pickle
import sys
import sysconfig
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

MAX_BYTES = 256 << 20  # in a folder; past it, the files that were used longest ago go
_SUFFIX = ".nbc"
_SETTINGS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT"
_DIGEST_BYTES = hashlib.sha256().digest_size

# A kernel that returns an array looks up its type through this memoised function. If Python code runs there, Ctrl-C
# lands in it and comes out as a SystemError. `cache` answers without running any.
serialize._numba_unpickle = cache(serialize._numba_unpickle)


def cache_folders() -> list[Path]:
    """All are read, and the first that takes a file is written to.

    The Python environment's own comes first, so that kernels compiled while an image is built serve all its users.
    """
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "cvmatch")]
    personal = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")  # noqa: PTH111 (it never raises)
    roots = Path(sysconfig.get_path("data"), "var", "cache"), Path(personal)
    return [root / "cvmatch" for root in roots if root.is_absolute()]


class KernelCache(caching.NullCache):
    """What a Numba dispatcher asks before and after it compiles. No fault of the disk costs more than a compile."""

    def __init__(self, function: Callable[..., Any], sources: bytes) -> None:
        self._function, self._sources = function, sources

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        name = self._file_name(sig, target_context.codegen())
        for folder in cache_folders():
            if (content := _read(folder / name)) is not None:
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(content))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that only this process has
            return
        name, content = self._file_name(sig, cres.codegen), serialize.dumps(cres._reduce())
        for folder in cache_folders():
            with suppress(OSError):
                _write(folder / name, content)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        facts = (
            (function.__module__, function.__qualname__, function.__code__.co_firstlineno, self._sources),
            serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()]),
            [str(kind) for kind in signature] if isinstance(signature, tuple) else str(signature),
            codegen.magic_tuple(),  # the processor and its features
            [str(getattr(numba.config, setting, None)) for setting in _SETTINGS],
            (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
        )
        return f"{function.__name__.strip('_<>')}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}{_SUFFIX}"


def _seal(path: Path, content: bytes) -> bytes:
    """Damaged machine code would crash the process, or worse, run."""
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if stored[:_DIGEST_BYTES] != _seal(path, content := stored[_DIGEST_BYTES:]):
        return None
    with suppress(OSError):
        os.utime(path)
    return content


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _make_room(path.parent, len(content))
    draft = path.with_name(f"{uuid.uuid4().hex}{_SUFFIX}")  # if the process is killed, it ages out like any other
    try:
        draft.write_bytes(_seal(path, content) + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _make_room(folder: Path, needed: int) -> None:
    files = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):
            files.append(((status := path.stat()).st_mtime, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        if (needed := needed + size) > MAX_BYTES:
            path.unlink(missing_ok=True)
