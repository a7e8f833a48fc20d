"""An even sample of rows that arrive a block at a time, in a number that is not known."""

import numpy as np

from somcli.core.arrays import Array

_GOLDEN = 0.6180339887498949  # its multiples lie evenly, and fall in step with no cycle in the data


class EvenSample:
    """It holds all the rows, or about `most` of them, whatever the blocks' sizes."""

    def __init__(self, most: int) -> None:
        self._most, self._seen = most, 0
        self._parts: list[tuple[Array, ...]] = []
        self._held = 0

    def add(self, *arrays: Array) -> None:
        keys = (self._seen + np.arange(len(arrays[0]))) * _GOLDEN % 1
        self._seen += len(keys)
        self._parts.append(self._thinned((keys, *arrays)))
        self._held += len(self._parts[-1][0])
        if self._held > 2 * self._most:
            self._parts = [self._whole()]
            self._held = len(self._parts[0][0])

    def arrays(self) -> tuple[Array, ...]:
        return self._whole()[1:]

    def _whole(self) -> tuple[Array, ...]:
        return self._thinned(tuple(map(np.concatenate, zip(*self._parts, strict=True))))

    def _thinned(self, part: tuple[Array, ...]) -> tuple[Array, ...]:
        kept = np.flatnonzero(part[0] * self._seen < self._most)
        return tuple(array.take(kept, axis=0) for array in part)
