"""How every kernel is compiled."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from cvmatch.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Every wrapper that is left out shortens the first compilation. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Reference counts are atomic and shared by threads: in an inner loop they can cost more than the work.
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (cvmatch[\w.]*) import ([\w, ]*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """A function that Python calls: compiled on first use, cached on disk, and run without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(OSError):  # without its source, nothing tells whether stored code is stale
        dispatcher._cache = KernelCache(
            function, _digest(function.__code__.co_filename) + _imports(function.__module__)
        )
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A `routine` that is inlined into its caller, and so may take and return vectors."""
    return cast(Function, numba.njit(forceinline=True, **_INNER)(function))


def routine(function: Function) -> Function:
    """A function that only kernels call. It borrows its arrays, and neither makes nor returns any."""
    return cast(Function, numba.njit(**_INNER)(function))


@cache
def _digest(path: str | Path) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@cache
def _imports(module: str) -> bytes:
    """A digest of a module's source and of every cvmatch module that it imports, directly or not."""
    path = _ROOT / f"{module.replace('.', '/')}.py"
    source = path.read_bytes() if path.is_file() else b""
    imported = []
    for parent, names in _IMPORT.findall(source):
        imported += [parent, *(parent + b"." + name.strip() for name in names.split(b","))]
    return hashlib.sha256(b"".join(_imports(name.decode()) for name in imported) + source).digest()
