"""The limits that Linux's control groups put on this process, in a container, a service or a batch job."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")
# In versions 2 and 1: the files of the limit and the use, and the prefix of a group's whole counts in memory.stat.
_MEMORY_FILES = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_CPU_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def memory_left() -> float:
    """The bytes that can still be taken before some group reaches its limit."""
    left = math.inf
    for group in _groups("memory"):
        for limit, use, prefix in _MEMORY_FILES:
            if (bound := _read(group / limit)).isdecimal():  # it may be missing, or say "max"
                # Cached files count as used, but the kernel drops them when it must.
                cached = re.findall(rf"^{prefix}(?:in)?active_file (\d+)$", _read(group / "memory.stat"), re.MULTILINE)
                used = max(int(_read(group / use) or 0) - sum(map(int, cached)), 0)
                left = min(left, max(int(bound) - used, 0))
    return left


def core_quota() -> float:
    """How many cores' worth of time the tightest group allows."""
    quota = math.inf
    for group in _groups("cpu"):
        for names in _CPU_FILES:
            if times := re.fullmatch(r"(\d+) ([1-9]\d*)", " ".join(_read(group / name) for name in names)):
                quota = min(quota, int(times[1]) / int(times[2]))
    return quota


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all those above it, as far as they can be seen."""
    memberships = re.findall(r"^\d+:([^:]*):(.*)$", _read(_PROCESS / "cgroup"), re.MULTILINE)
    mounts = re.findall(
        r"^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", _read(_PROCESS / "mountinfo"), re.MULTILINE
    )
    for root, mount, kind, options in mounts:
        if kind == "cgroup2" or controller in options.split(","):
            yield Path(mount)
            for controllers, name in memberships:
                if ("" if kind == "cgroup2" else controller) in controllers.split(","):
                    with suppress(ValueError):  # a container may be shown another part of the tree
                        own = Path(name).relative_to(root)
                        yield from (mount / part for part in (own, *own.parents) if part.name)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
