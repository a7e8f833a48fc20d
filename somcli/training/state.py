"""How far one run has come. A state is never changed, so it can be saved at any moment."""

from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array


class Epoch(NamedTuple):
    epoch: float
    radius: float
    learning_rate: float
    rows: float  # how many the epoch used
    quantization_error: float
    topographic_error: float


class State(NamedTuple):
    weights: Array
    done: int = 0  # batch epochs, or online steps
    history: tuple[Epoch, ...] = ()
    snapshots: tuple[Array, ...] = ()
    taken: tuple[int, ...] = ()  # `done` at each snapshot
    best: Array = np.empty(0)  # while tuning: the best weights before these
