"""Refusing a job that cannot fit in memory before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from latentzoo.errors import InputError

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller, for cgroup v2 and v1: the limit, the use, and the cached files that would be given back.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
_NO_LIMIT = 2**62  # cgroup v1 says so with a number above this


def available_bytes() -> int:
    """Free memory, or what a container or `ulimit` leaves if that is less."""
    return max(min([psutil.virtual_memory().available, *_left_by_groups(), *_left_by_ulimit()]), 0)


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise unless `n_bytes` are free. `remedy` is a sentence that names the setting to shrink."""
    free = available_bytes()
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _left_by_groups() -> Iterator[int]:
    """The process's own control group may have a limit, and so may each one above it."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents) if controller in _ACCOUNTS else ():
            folder, (limit, use, cached) = _GROUPS / controller / group, _ACCOUNTS[controller]
            with suppress(OSError, ValueError):  # no such group, or "max" for no limit
                if (most := int((folder / limit).read_text())) < _NO_LIMIT:
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    reclaimable = sum(int(counts.get(name, 0)) for name in cached)
                    yield most - int((folder / use).read_text()) + reclaimable


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, use in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - use
