"""Running totals that many threads add to."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from queue import LifoQueue

import numpy as np

from somcli.core.arrays import Array
from somcli.core.threads import SECONDS_A_VALUE, parts, run_all, thread_count
from somcli.kernels.sums import collect

_LEAST_COPIES, _USUAL_VALUES = 3, 2**24


class Totals:
    """A thread borrows a copy only while it adds, which is brief, so a few serve many threads."""

    def __init__(self, shape: tuple[int, int]) -> None:
        size = math.prod(shape)
        count = min(thread_count(), max(_LEAST_COPIES, _USUAL_VALUES // size))
        self._shape, self._copies = shape, np.zeros((count, size), np.int64)
        self._free, self._used = LifoQueue[int](), set[int]()
        for number in reversed(range(count)):
            self._free.put(number)

    @contextmanager
    def borrowed(self) -> Iterator[Array]:
        self._used.add(number := self._free.get())
        try:
            yield self._copies[number].reshape(self._shape)
        finally:
            self._free.put(number)

    def collected(self) -> Array:
        """The sum of the copies, which start again from 0."""
        used = self._copies[: max(self._used, default=0) + 1]
        whole = np.empty(used.shape[1], np.int64)
        run_all(
            lambda part: collect(used, part.start, part.stop, whole),
            parts(len(whole), (len(used) + 1) * SECONDS_A_VALUE),
        )
        self._used.clear()
        return whole.reshape(self._shape)
