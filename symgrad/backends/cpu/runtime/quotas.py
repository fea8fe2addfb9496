"""The bounds that a container or a parent process puts on this process's threads."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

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
