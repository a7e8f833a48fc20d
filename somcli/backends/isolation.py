"""How far each node lies from the training rows at large."""

import numpy as np

from somcli.backends.cpu.search import CpuSearch
from somcli.core.arrays import Array
from somcli.core.metric import Metric

_NEIGHBOURS, _SAMPLE = 16, 160  # so a group of under a tenth of the rows counts as isolated


def isolation_of(scaled: Array, hits: Array, metric: Metric) -> Array:
    """Finds the radius around each node that holds a tenth of the rows.

    It is the distance to the k-th nearest neighbour (Ramaswamy, Rastogi and Shim) in an even
    sample of the rows, each at its node. On a map with no hits, every node counts as one row.
    """
    reached = np.cumsum(hits if hits.any() else np.ones(hits.size))
    sample = np.searchsorted(reached, (np.arange(_SAMPLE) + 0.5) / _SAMPLE * reached[-1])
    search = CpuSearch(scaled[sample], metric, 0)
    radii = search.find_few(scaled.astype(np.float32, "C"), _NEIGHBOURS)[1][:, -1]
    return np.nan_to_num(radii, nan=1)  # A node with no direction is at a right angle to all.
