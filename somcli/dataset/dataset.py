"""The training rows, scaled and ready."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from somcli.core.arrays import Array, Pick
from somcli.core.mpi import Communicator
from somcli.dataset.chunks import Chunk, Chunks
from somcli.dataset.ingest import Census
from somcli.features.moments import mean_and_deviation
from somcli.features.pipeline import Pipeline
from somcli.features.roles import Roles
from somcli.features.selection import Extent


@dataclass(frozen=True)
class Dataset:
    """Rows of float32 features. Under `supervise`, the label and target follow as more features."""

    chunks: Chunks
    pipeline: Pipeline
    roles: Roles
    census: Census
    low: Array  # the least and the greatest of each scaled feature
    high: Array
    has_missing: bool
    sparse: bool
    largest_value: float  # in the data's own units

    @property
    def count(self) -> int:
        return self.chunks.count

    @property
    def width(self) -> int:
        """The map's own features."""
        return len(self.pipeline.names)

    @property
    def communicator(self) -> Communicator:
        return self.chunks.communicator

    @property
    def is_weighted(self) -> bool:
        return self.roles.weight is not None

    def weights(self, chunk: Chunk, pick: Pick) -> Array:
        """Row weights, the greatest being 1; empty if there are none."""
        if not self.is_weighted:
            return np.empty(0)
        return chunk.column("weight", pick) / self.census.heaviest

    def mean_weight(self) -> float:
        def column(chunk: Chunk) -> Array:
            return self.weights(chunk, slice(None))[:, None]

        blocks = [partial(column, chunk) for chunk in self.chunks.mine]
        extent = Extent(np.zeros(1), np.ones(1), False)
        return float(mean_and_deviation(blocks, extent, self.communicator)[0][0])
