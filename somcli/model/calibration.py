"""Turns the local models' scores for the classes into probabilities, by temperature scaling.

See Guo and others, "On calibration of modern neural networks" (2017).
"""

from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array


class ClassScores(NamedTuple):
    """The positive scores of some rows, as a sparse matrix with an entry for each."""

    rows: Array
    classes: Array
    values: Array
    shape: tuple[int, int]

    def row_sums(self, values: Array) -> Array:
        """Adds up a value of each entry, by row."""
        return np.bincount(self.rows, values, self.shape[0])

    def shares(self) -> Array:
        """Gives each entry's part of its row's scores."""
        return self.values / self.row_sums(self.values)[self.rows]


class Calibration(NamedTuple):
    """A class's probability is in proportion to `max(share, floor) ** (1 / temperature)`.

    The floor allows for a class that scores nothing. The defaults leave the shares as they are.
    """

    temperature: float = 1.0
    floor: float = 0.0
    log_losses: Array | None = None  # (floors, temperatures) that were tried, for `update`

    def probabilities(self, scores: ClassScores) -> tuple[Array, Array]:
        """Gives each entry's probability, and for each row that of any class with no entry."""
        odds = scores.shares()
        np.maximum(odds, self.floor, out=odds)
        odds **= 1 / self.temperature
        least = self.floor ** (1 / self.temperature)
        totals = scores.row_sums(odds - least) + scores.shape[1] * least
        return odds / totals[scores.rows], least / np.where(totals > 0, totals, 1)
