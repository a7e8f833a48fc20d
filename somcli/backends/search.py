"""What mapping asks of a device."""

from abc import ABC, abstractmethod

import numpy as np

from somcli.core.arrays import Array, RowBlock
from somcli.core.metric import Metric
from somcli.kernels.layout import Nearest


class Search(ABC):
    """Exact nearest nodes under one set of weights. Threads may share it."""

    def __init__(self, weights: Array, metric: Metric, expected_rows: int) -> None:
        """`expected_rows` tells how much preparation will pay."""
        self.weights, self.metric = np.ascontiguousarray(weights, float), metric

    @abstractmethod
    def find(self, rows: RowBlock, *, distance: bool = True, second: bool = False) -> Nearest:
        """For float32 rows."""

    def find_all(self, rows: RowBlock, *, second: bool = True) -> Nearest:
        """With all of the device. Without the `second` node there is no distance either."""
        return self.find(rows, distance=second, second=second)
