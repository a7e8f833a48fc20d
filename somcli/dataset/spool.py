"""Keeps arrays in memory up to a budget, and past that in a temporary file."""

import mmap
import tempfile
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from somcli.core import limits
from somcli.core.arrays import Array, RowBlock, sparse_block
from somcli.core.machine import usable_memory
from somcli.io.arrays import loaded

Kept: TypeAlias = Any  # the array itself, or a function that gives it: `loaded` takes either

# Arrays that are only passing through wait in memory up to this, or a tenth of a tight budget:
# the allocator keeps what they free.
_PASSING_BYTES = 280 << 20


class Spool:
    """The file has no name, so the system removes it however the process ends.

    With no `budget`, it is this `share` of the memory that the process may use.
    """

    def __init__(self, budget: int | None, share: float = 0.5) -> None:
        self._given, self._share, self._held = budget, share, 0
        self.streams = False
        self._file: Any = None
        self._lock = threading.Lock()

    @cached_property
    def budget(self) -> int:
        return self._given or int(usable_memory() * self._share)

    def could_hold(self, size: int, *, passing: bool = False) -> bool:
        if not self._given and size <= limits.SURE_MEMORY:
            return True
        return size <= (min(_PASSING_BYTES, self.budget // 10 + 1) if passing else self.budget)

    def keep(self, array: RowBlock, *, passing: bool = False) -> Kept:
        if not isinstance(array, np.ndarray):
            arrays = array.data, array.indices, array.indptr
            return _Sparse([self.keep(part, passing=passing) for part in arrays], array.shape[1])
        with self._lock:
            if self.could_hold(self._held + array.nbytes, passing=passing) or not array.size:
                self._held += array.nbytes
                return np.asarray(array)
            self.streams |= not passing
            return getattr(array, "origin", None) or self._written(array)

    def _written(self, array: Array) -> Callable[[], Array]:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = self._file.seek(-self._file.tell() % 64, 1)
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        except OSError as error:
            advice = f"{error.strerror}. Set TMPDIR to a folder with more room"
            raise OSError(error.errno, advice, tempfile.gettempdir()) from None
        return partial(self._mapped, offset, array.nbytes, array.shape, array.dtype)

    def _mapped(self, offset: int, size: int, shape: tuple[int, ...], dtype: Any) -> Array:
        lead = offset % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(
            self._file.fileno(), lead + size, access=mmap.ACCESS_READ, offset=offset - lead
        )
        return np.ndarray(shape, dtype, pages, lead)

    def release(self, kept: Kept) -> None:
        for part in kept.parts if isinstance(kept, _Sparse) else [kept]:
            with self._lock:
                self._held -= part.nbytes if isinstance(part, np.ndarray) else 0

    def close(self) -> None:
        if self._file:
            self._file.close()


class _Sparse:
    def __init__(self, parts: list[Kept], width: int) -> None:
        self.parts, self._width = parts, width

    def __call__(self) -> RowBlock:
        data, indices, indptr = map(loaded, self.parts)
        return sparse_block(data, indices, indptr, self._width)
