"""How many threads to use, within the bounds that a container or a parent process sets."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MOST_THREADS = 64
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def environment_bounds() -> Iterator[int]:
    """joblib and batch schedulers set these. A value that is not a count is ignored."""
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        # OpenMP takes a list, with a count for each level of nesting.
        with suppress(ValueError):
            if (count := int(os.environ.get(name, "").partition(",")[0])) > 0:
                yield count


def cgroup_bounds() -> Iterator[int]:
    """The CPU quota, in whole cores, of each cgroup that has one and holds this process."""
    for folder, names in _quota_files():
        with suppress(OSError, ValueError):  # Version 2 writes "max" for no quota, and 1 writes -1.
            quota, period = map(int, " ".join((folder / x).read_text() for x in names).split())
            if quota > 0:
                yield math.ceil(quota / period)


def _quota_files() -> Iterator[tuple[Path, tuple[str, ...]]]:
    """A group's ancestors bound it too. In a container, the mount's root is its own group."""
    lines = []
    with suppress(OSError):
        lines = os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for ancestor in (group, *group.parents):
            if not controllers:
                yield _CGROUPS / ancestor, ("cpu.max",)
            elif "cpu" in controllers.split(","):
                yield _CGROUPS / "cpu" / ancestor, ("cpu.cfs_quota_us", "cpu.cfs_period_us")


@functools.cache
def thread_count() -> int:
    if chosen := os.environ.get("SYMGRAD_NUM_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"SYMGRAD_NUM_THREADS must be a positive integer, not {chosen!r}")
        return min(int(chosen), _MOST_THREADS)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, _MOST_THREADS, *cgroup_bounds(), *environment_bounds())
