"""How far one run has come. A state is never changed, so it can be saved at any moment."""

from typing import NamedTuple

from somcli.core.arrays import Array, DeviceArray


class Epoch(NamedTuple):
    epoch: float
    radius: float
    learning_rate: float
    rows: float  # how many the epoch used
    quantization_error: float
    topographic_error: float


class Refining(NamedTuple):
    """What one epoch of refinement hands to the next."""

    motion: DeviceArray  # (2, nodes, features): the weights as compared, and their velocities
    homes: DeviceArray  # each sampled row's nearest candidate, when the rows were last grouped
    closest: Array  # each node's closest others, when they were last sought
    contested: Array  # a running mean of that error


class State(NamedTuple):
    weights: DeviceArray
    done: int = 0  # batch epochs, or online steps
    history: tuple[Epoch, ...] = ()
    snapshots: tuple[Array, ...] = ()
    taken: tuple[int, ...] = ()  # `done` at each snapshot
    refining: Refining | None = None
