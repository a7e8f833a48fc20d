"""The training rows as the pipeline is fitted to them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from somcli.core.arrays import Array, RowBlock
from somcli.core.mpi import Communicator
from somcli.features.selection import Extent, extent_of


class TrainingValues(NamedTuple):
    """The transformed numeric columns of every training row, and the categories seen."""

    blocks: Sequence[Callable[[], RowBlock]]  # this process's
    sample: Callable[[int], Array]  # at most this many rows, evenly spread and always the same
    rows: int
    extent: Extent
    categories: list[list[str]]
    communicator: Communicator

    @classmethod
    def of(cls, rows: Array) -> "TrainingValues":
        def sample(most: int) -> Array:
            return rows[:: len(rows) // most + 1]

        return cls([lambda: rows], sample, len(rows), extent_of(rows), [], Communicator())

    @property
    def used(self) -> Array:
        """Which columns have any value."""
        return self.extent.low <= self.extent.high

    def through(self, change: Callable[[Array], Array], extent: Extent) -> "TrainingValues":
        def changed(read: Callable[..., Any], *given: int) -> Array:
            return change(read(*given))

        blocks = [partial(changed, read) for read in self.blocks]
        return self._replace(blocks=blocks, sample=partial(changed, self.sample), extent=extent)
