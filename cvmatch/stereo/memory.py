"""Refusing a job that the system would kill halfway."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cvmatch.core.cgroups import memory_left
from cvmatch.core.errors import error

_MEMINFO = Path("/proc/meminfo")


def available_bytes() -> float:
    """The tightest limit that this system reports. Windows reports none, but fails what it cannot allocate."""
    limits = [memory_left()]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, IndexError):
        limits.append(1024 * int(_MEMINFO.read_text().split("MemAvailable:")[1].split()[0]))
    return min(limits)


@contextmanager
def needing(size: int, job: str, advice: str) -> Iterator[None]:
    """A block that allocates about `size` bytes."""
    need = f"{job} needs {size / 1e9:,.2f} GB of memory"
    if size > (available := available_bytes()):
        raise error(f"{need} and {available / 1e9:,.2f} GB is available; {advice}")
    try:
        yield
    except MemoryError:
        raise error(f"{need}, which the system refused; {advice}") from None
