"""Keeps arrays in memory up to a budget, and past that in a temporary file."""

import mmap
import os
import tempfile
import threading
from typing import Any, NamedTuple

import numpy as np

from somcli.readers.npy import OnDisk


class _Sparse(NamedTuple):
    kind: Any
    parts: tuple[Any, ...]
    shape: tuple[int, int]


def fetch(kept: Any) -> Any:
    """What `Spool.keep` was given."""
    if isinstance(kept, _Sparse):
        return kept.kind(tuple(part[:] for part in kept.parts), kept.shape)
    return np.asarray(kept[:])


class Spool:
    """The file has no name, so the system removes it however the process ends."""

    def __init__(self, budget: int) -> None:
        self.budget, self.held = budget, 0
        self.streams = False
        self._file: Any = None
        self._end = 0
        self._lock = threading.Lock()

    def keep(self, array: Any, most: int | None = None) -> Any:
        """`most` is a tighter budget, for an array that is only passing through."""
        if not isinstance(array, np.ndarray):
            parts = tuple(
                self.keep(part, most) for part in (array.data, array.indices, array.indptr)
            )
            return _Sparse(type(array), parts, array.shape)
        is_mapped = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
        with self._lock:
            fits = self.held + array.nbytes <= min(self.budget, most or self.budget)
            self.held += array.nbytes * fits
            self.streams |= not (fits or most)
            if not (fits or is_mapped):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                offset, self._end = self._end, self._end + -(-array.nbytes // 64) * 64
        if fits:
            return np.array(array) if is_mapped else array
        if is_mapped:  # it lies in the user's file already
            return OnDisk(array.filename, array.offset, array.shape, array.dtype)  # type: ignore[attr-defined]
        self._write(np.ascontiguousarray(array).reshape(-1).view(np.uint8), offset)
        return OnDisk(self._file, offset, array.shape, array.dtype)

    def _write(self, content: Any, offset: int) -> None:
        try:
            while len(content):
                written = os.pwrite(self._file.fileno(), content, offset)
                content, offset = content[written:], offset + written
        except OSError as error:
            advice = f"{error.strerror}. Set TMPDIR to a folder with more room"
            raise OSError(error.errno, advice, tempfile.gettempdir()) from None

    def release(self, kept: Any) -> None:
        for part in kept.parts if isinstance(kept, _Sparse) else [kept]:
            with self._lock:
                self.held -= part.nbytes if isinstance(part, np.ndarray) else 0

    def close(self) -> None:
        if self._file:
            self._file.close()
