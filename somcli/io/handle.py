"""A file that is open only while it is being read, as a glob may name thousands."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any


class Handle:
    """Entering opens the file, unless it is open already. `lock` guards every call to it."""

    def __init__(
        self, opener: Callable[[], Any], lock: AbstractContextManager[Any] | None = None
    ) -> None:
        self._opener, self.lock, self._users = opener, lock or nullcontext(), 0

    def __enter__(self) -> Any:
        with self.lock:
            if not self._users:
                self.file = self._opener()
            self._users += 1
        return self.file

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self._users -= 1
            if not self._users:
                self.file.close()


class Stored:
    """An array in such a file, which `find` gets from it."""

    def __init__(self, handle: Handle, find: Callable[[Any], Any], shape: Any, dtype: Any) -> None:
        self._handle, self._find, self.shape, self.dtype = handle, find, tuple(shape), dtype

    def __getitem__(self, index: Any) -> Any:
        with self._handle as file, self._handle.lock:
            return self._find(file)[index]
