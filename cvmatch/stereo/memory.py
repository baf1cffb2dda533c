"""Large arrays: keeping them between frames, and refusing a job that the system would kill halfway."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from cvmatch.core.cgroups import memory_left
from cvmatch.core.errors import error
from cvmatch.kernels.buffers import aligned_words

_MEMINFO = Path("/proc/meminfo")


def aligned_bytes(*shape: int) -> np.ndarray:
    """Uninitialised uint8 that start on a cache line."""
    size = math.prod(shape)
    return aligned_words(-(-size // 4)).view(np.uint8)[:size].reshape(shape)


class Workspace:
    """Volumes that one frame leaves to the next. The system takes about as long to supply new ones as a solve takes to
    fill them. A copy or a pickle starts empty."""

    def __init__(self) -> None:
        self._volumes: dict[str, np.ndarray] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return Workspace, ()

    @property
    def size(self) -> int:
        return sum(volume.size for volume in self._volumes.values())

    def volume(self, name: str, *shape: int) -> np.ndarray:
        """Uninitialised uint8, which lasts until this name is asked for again."""
        if name not in self._volumes or self._volumes[name].shape != shape:
            self._volumes.pop(name, None)  # first, so that the two never exist together
            self._volumes[name] = aligned_bytes(*shape)
        return self._volumes[name]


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
