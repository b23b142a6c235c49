"""The cores and the memory that this process may use."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Return the smallest of the affinity mask's size and the CPU quotas of this process's control groups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cgroup = Path()
    with contextlib.suppress(OSError, StopIteration):
        cgroup = Path(next(line[4:] for line in membership.read_text().splitlines() if line.startswith("0::")))
    quotas = [[cgroups / folder / "cpu.max"] for folder in (cgroup, *cgroup.parents)]
    quotas.append([cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"])
    for files in quotas:
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def memory_limit() -> int:
    """The bytes that this process may use: the machine's, or fewer in a container or under `ulimit -v`."""
    limits = [psutil.virtual_memory().total, *cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """The limits of this process's control group and of those above it, in versions 1 and 2."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        path = PurePosixPath(group.lstrip("/"))
        for folder in (path, *path.parents):
            # A container shows only part of the tree, and a group with no limit says "max".
            with contextlib.suppress(OSError, ValueError):
                yield int((mount / folder / name).read_text())
