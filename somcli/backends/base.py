"""What training asks of a device."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from somcli.backends.search import Search
from somcli.core.arrays import Array, Pick, spans
from somcli.core.metric import Metric
from somcli.core.threads import run_all
from somcli.dataset.chunks import Chunk
from somcli.dataset.dataset import Dataset
from somcli.kernels.layout import Nearest
from somcli.kernels.sums import means
from somcli.lattice import Lattice
from somcli.lattice.neighborhoods import Neighborhood
from somcli.lattice.smoothing import smooth

Look = Callable[[Chunk, Pick, Nearest], None]


class Backend(ABC):
    """Owns a map's weights, in scaled units, and offers an epoch and an assignment."""

    runs_side_by_side = False  # whether several runs may use the device at once
    search_type: type[Search]
    weights: Array

    def __init__(self, data: Dataset, metric: Metric, lattice: Lattice) -> None:
        self.data, self.metric, self.lattice = data, metric, lattice
        self.nodes, self.features = lattice.count, len(data.low)
        self.count_columns = self.features if data.has_missing else 1
        self.totals_size = self.nodes * (self.features + self.count_columns)
        # As many units to 1 as let every row fall on one node without overflow.
        bits = min(50, 62 - data.count.bit_length())
        largest = np.append(np.maximum(np.abs(data.low), np.abs(data.high)), 1)
        self.units = np.ldexp(1.0, bits - np.frexp(largest)[1])
        self._search: Search | None = None

    def holding(self, weights: Array) -> Self:
        """Another backend over the same rows, for one run."""
        other = copy.copy(self)
        other.weights, other._search = weights, None
        return other

    def search(self, expected_rows: int) -> Search:
        """It lasts as long as the weights, so what measures one epoch also serves the next."""
        self._search = self._search or self.search_type(self.weights, self.metric, expected_rows)
        return self._search

    def epoch(self, h: Neighborhood, radius: float, numbers: Array | None, *, exact: bool) -> None:
        """Moves each node to the h-weighted mean of the rows with these numbers, or of all."""
        data, totals = self.data, self.totals(numbers)
        smoothed = np.ascontiguousarray(smooth(totals, self.count_columns, h, radius, exact=exact))
        earlier, weights = self.weights, np.empty(self.weights.shape)
        run_all(
            lambda span: means(smoothed[span], earlier[span], data.low, data.high, weights[span]),
            spans(self.nodes, 2**19 // self.features + 1),
        )
        self.weights, self._search = weights, None

    def totals(self, numbers: Array | None) -> Array:
        """(nodes, features + count_columns): the sums and counts of each node's own rows."""
        data = self.data
        search = self.search(data.count if numbers is None else len(numbers))
        sums, counts = self.split(data.communicator.add(self._integer_sums(search, numbers)))
        totals = np.empty((self.nodes, self.features + self.count_columns))
        np.divide(sums, self.units[:-1], totals[:, : self.features])
        np.divide(counts, self.units[-1], totals[:, self.features :])
        return totals

    @abstractmethod
    def assign(self, look: Look) -> None:
        """Shows `look`, on any thread, the two nearest nodes of each of this process's rows."""

    def split(self, totals: Any) -> tuple[Any, Any]:
        """Sums and counts lie in one array, so that an epoch needs one exchange."""
        cut = self.nodes * self.features
        return totals[:cut].reshape(self.nodes, -1), totals[cut:].reshape(self.nodes, -1)

    @abstractmethod
    def _integer_sums(self, search: Any, numbers: Array | None) -> Array:
        """This process's share of each node's sums and counts, in `units`."""
