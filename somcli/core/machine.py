"""The processors and the memory that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cpus() -> int:
    """Affinity does not show a container's quota, so that is asked for too."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *cpu_quotas()])


@cache
def cpu_quotas(root: Path = Path("/")) -> list[int]:
    limits = _cgroup_limits(root, "cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return [math.ceil(quota / period) for quota, period in limits]


def usable_memory(root: Path = Path("/")) -> int:
    """The least of the machine's memory, the address-space limit and every enclosing cgroup's."""
    import psutil

    bounds = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        bounds.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    limits = _cgroup_limits(root, "memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min(bound for bound in (*bounds, *(limit for (limit,) in limits)) if bound > 0)


def _cgroup_limits(
    root: Path, controller: str, version2: list[str], version1: list[str]
) -> Iterator[list[int]]:
    """The numbers in these files, for each enclosing group that sets a limit."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            for level in Path(group[1:]), *Path(group[1:]).parents:
                folder = root / "sys/fs/cgroup" / controllers / level
                with suppress(OSError):
                    names = version1 if controllers else version2
                    words = [word for name in names for word in (folder / name).read_text().split()]
                    if all(map(str.isdigit, words)):
                        yield list(map(int, words))
