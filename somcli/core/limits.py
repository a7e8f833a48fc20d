"""The sizes past which a job is refused at once."""

import re

from somcli.core.machine import usable_memory
from somcli.errors import InputError

NODES = 4_000_000
FEATURES = 2_000_000
CATEGORIES = 10_000  # in one label or categorical column
TARGET = 1e140  # in size, so that a sum of squared errors cannot overflow
EPOCHS = 1_000_000
STEPS = 10**13
RESTARTS = 10_000
SNAPSHOTS = 1_000
LINE_BYTES = 64 << 20
CONFIG_BYTES = 4 << 20
CONFIG_DEPTH = 8
CONFIG_VALUES = 500_000

SURE_MEMORY = 32 << 20  # any process has this much, so a small job need not ask

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,} {what} is past the limit of {limit:,}.")


def check_memory(needed: float, what: str, fix: str) -> None:
    if needed > SURE_MEMORY and needed > (usable := usable_memory()):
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
