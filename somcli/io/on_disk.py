"""An array that lies plainly in a file, read a slice at a time and by any thread."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from somcli.core.arrays import Array
from somcli.core.files import stamp_of
from somcli.errors import InputError


class FromDisk(np.ndarray[Any, Any]):
    """What was read, which need not be written out again. Its views and copies have no origin."""

    origin: "OnDisk"


@dataclass(frozen=True)
class OnDisk:
    """Slicing gives another, and calling one reads it.

    It is not mapped: a mapped file that is cut short kills the process.
    """

    read_into: Callable[[Array, int], None]  # fills these bytes from this offset
    offset: int
    shape: tuple[int, ...]
    dtype: Any

    @classmethod
    def in_file(cls, path: str, offset: int, like: Any) -> "OnDisk":
        stamp = stamp_of(path)

        def read_into(content: Array, start: int) -> None:
            if is_same := stamp_of(path) == stamp:
                with open(path, "rb") as file:
                    file.seek(start)
                    is_same = file.readinto(content.data) == len(content)
            if not is_same or stamp_of(path) != stamp:
                raise InputError(f"{path} changed while it was being read. Run the job again.")

        return cls(read_into, offset, like.shape, like.dtype)

    def __getitem__(self, span: slice | tuple[slice]) -> "OnDisk":
        start, stop, _ = (span if isinstance(span, slice) else span[0]).indices(self.shape[0])
        offset = self.offset + start * prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, offset=offset, shape=(stop - start, *self.shape[1:]))

    def __call__(self) -> FromDisk:
        rows = np.empty(self.shape, self.dtype).view(FromDisk)
        self.read_into(rows.reshape(-1).view(np.uint8), self.offset)
        rows.origin = self
        return rows
