"""Refusing a job that cannot fit in memory before it starts."""

from pathlib import Path

import psutil

from latentzoo.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Free memory, capped by the container's limit where there is one."""
    free = int(psutil.virtual_memory().available)
    try:
        return min(free, int(_CONTAINER_LIMIT.read_text()))
    except (OSError, ValueError):
        return free


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise unless `n_bytes` are free. `remedy` is a sentence that names the setting to shrink."""
    free = available_bytes()
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
