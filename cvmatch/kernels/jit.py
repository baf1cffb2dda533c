"""How every kernel is compiled."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Every wrapper that is left out shortens the first compilation. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Reference counts are atomic and shared by threads: in an inner loop they can cost more than the work.
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (cvmatch[\w.]*) import ([\w, ]*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """A function that Python calls: compiled on first use, cached on disk, and run without the GIL."""
    # Numba names its cache after the function and watches only that function's file. After an upgrade it would run
    # stale code that has other files' helpers and constants built in, so the name covers those files too.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the install nor the home folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """A `routine` that is inlined into its caller, and so may take and return vectors."""
    return cast(Function, numba.njit(forceinline=True, **_INNER)(function))


def routine(function: Function) -> Function:
    """A function that only kernels call. It borrows its arrays, and neither makes nor returns any."""
    return cast(Function, numba.njit(**_INNER)(function))


@cache
def _checksum(module: str) -> int:
    """Of a module's source and of every cvmatch module that it imports, directly or not."""
    path = _ROOT / f"{module.replace('.', '/')}.py"
    source = path.read_bytes() if path.is_file() else b""
    imported = []
    for parent, names in _IMPORT.findall(source):
        imported += [parent, *(parent + b"." + name.strip() for name in names.split(b",") if parent.count(b".") < 2)]
    return zlib.crc32(repr([_checksum(name.decode()) for name in imported]).encode() + source)
