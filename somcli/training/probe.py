"""The errors during training, measured on a fixed, even sample of the rows."""

import math

from somcli.dataset.scaled import Dataset
from somcli.lattice import Lattice
from somcli.search.cpu import Search

_ALL_ROWS, _SAMPLE, _TUNING_SAMPLE, _MOST_VALUES = 4096, 512, 16384, 2**23


class Probe:
    def __init__(self, data: Dataset, lattice: Lattice, *, for_tuning: bool) -> None:
        most = _TUNING_SAMPLE if for_tuning else _ALL_ROWS if data.count <= _ALL_ROWS else _SAMPLE
        if not data.sparse:
            most = min(most, max(_MOST_VALUES // len(data.low), 64))
        self._rows = data.chunks.gather(data.chunks.fixed_sample(most))
        self._adjacent = lattice.adjacent
        self.size: int = self._rows.shape[0]
        self.is_complete = self.size == data.count

    def errors(self, search: Search) -> tuple[float, float]:
        """Quantization and topographic."""
        found = search.find_all(self._rows)
        node, distance, second = (array[found.node >= 0] for array in found)
        if not len(node):
            return math.nan, math.nan
        beside = (self._adjacent[node] == second[:, None]).any(axis=1) | (second < 0)
        return float(distance.mean()), float(1 - beside.mean())
