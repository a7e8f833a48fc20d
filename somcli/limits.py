"""The sizes past which a job is refused at once, and the memory that it may use."""

import os
import re
from contextlib import suppress
from pathlib import Path

from somcli.errors import InputError

NODES = 4_000_000
FEATURES = 2_000_000
CATEGORIES = 10_000  # in one label or categorical column
EPOCHS = 1_000_000
STEPS = 10**13
RESTARTS = 10_000
SNAPSHOTS = 1_000
LINE_BYTES = 64 << 20
CONFIG_BYTES = 4 << 20
CONFIG_DEPTH = 8
CONFIG_VALUES = 500_000

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,} {what} is past the limit of {limit:,}.")


def check_memory(needed: float, what: str, fix: str) -> None:
    if needed > (usable := usable_memory()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this process may use {usable / 1e9:,.1f} GB. {fix}"
        )


def parse_bytes(size: str | int) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?)b?", str(size).strip().lower())
    if not found:
        raise InputError(f"{size!r} is not an amount of memory. Write it like 400MB or 2GB.")
    unit = 1024 ** list(_UNITS).index(found[2]) if found[3] else _UNITS[found[2]]
    return int(float(found[1]) * unit)


def usable_memory(root: Path = Path("/")) -> int:
    """The least of the machine's memory, the address-space limit and every enclosing cgroup's."""
    import resource

    bounds = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    bounds.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
            if controllers in ("", "memory"):
                for level in Path(group[1:]), *Path(group[1:]).parents:
                    with suppress(OSError, ValueError):
                        limit = root / "sys/fs/cgroup" / controllers / level / name
                        bounds.append(int(limit.read_text()))
    return min(bound for bound in bounds if bound > 0)
