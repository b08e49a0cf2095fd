"""How much memory a job may take: the least that the machine, the process's limits and its cgroups leave."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from rbfjax._runtime.deferred import has_jax, jax
from rbfjax._runtime.threads import default_devices

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name: files of the limit and the usage, and the entries that count reclaimable cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
# Address space that XLA's and BLAS's threads map for stacks, heaps and buffers when they first work.
_THREAD_SPACE = 2**29
# For less than this, reading the limits would take longer than the job.
_SMALL_JOB = 2**24


def _left_by_cgroups() -> Iterator[int]:
    """What the process's cgroups and those above them have left, in version 2 or 1."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controller / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # A container sees only some of them, and "max" is no limit.
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + sum(int(counts.get(name, 0)) for name in cache)


def _left_by_rlimits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave."""
    process = psutil.Process()
    for name, used in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, name) and (limit := process.rlimit(getattr(psutil, name))[0]) >= 0:
            if has_jax():
                jax.devices()  # Starting JAX takes its share first.
            left = limit - getattr(process.memory_info(), used)
            yield max(left - _THREAD_SPACE, left // 2)


def free_memory(device: Any = None) -> int:
    """The bytes that can still be had on the host, or on a device that has memory of its own."""
    if device is not None and "bytes_limit" in (counts := device.memory_stats() or {}):
        return counts["bytes_limit"] - counts.get("bytes_in_use", 0)
    return max(0, min([psutil.virtual_memory().available, *_left_by_rlimits(), *_left_by_cgroups()]))


def require_memory(n_bytes: float, job: str, alternative: str, *, on_device: bool = False) -> None:
    """Refuse a job, before it allocates, if it needs more than is free on the host or on JAX's device."""
    if n_bytes < _SMALL_JOB:
        free = psutil.virtual_memory().available
    else:
        free = free_memory(default_devices()[0] if on_device else None)
    if n_bytes > free:
        raise MemoryError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free. {alternative}"
        )
