"""How every kernel is compiled."""

import hashlib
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
_PACKAGE = Path(__file__).parents[1]


def kernel(function: Function) -> Function:
    """A function that Python calls: compiled on first use, cached on disk, and run without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(OSError):  # without its source, nothing tells whether stored code is stale
        dispatcher._cache = KernelCache(function, _digest(function.__code__.co_filename) + _package_digest())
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
def _package_digest() -> bytes:
    """Of every source file: a kernel has other files' helpers and constants built in, by whatever road they came."""
    paths = sorted(filter(Path.is_file, _PACKAGE.rglob("*.py")))
    named = (path.relative_to(_PACKAGE).as_posix().encode(errors="replace") + _digest(path) for path in paths)
    return hashlib.sha256(b"".join(named)).digest()
