"""The outlier score, which also finds a group of outliers that has a node of its own."""

from functools import cached_property

from somcli.backends.isolation import isolation_of
from somcli.core.arrays import Array
from somcli.model.data import MapData

_ISOLATION = 0.5  # its weight beside the distance


class OutlierScorer:
    """Adds some of each node's isolation to its rows' distances."""

    def __init__(self, model: MapData) -> None:
        self._model = model

    def __call__(self, nodes: Array, distances: Array) -> Array:
        """Scores some rows. One with no node has no distance, and so gets NaN."""
        return distances + _ISOLATION * self._isolation[nodes]

    @cached_property
    def _isolation(self) -> Array:
        model = self._model
        if model.isolation is None:
            return isolation_of(model.scaled, model.hits, model.metric)
        return model.isolation
