"""A sample of the training rows, as a dataset of its own that every process holds whole."""

from dataclasses import replace

import numpy as np

from somcli.core.arrays import Array, dense
from somcli.core.mpi import Communicator
from somcli.dataset.chunks import Chunk, Chunks, spread_out
from somcli.dataset.dataset import Dataset


def sample_of(data: Dataset, size: int, seed: int) -> Dataset:
    rng, columns = np.random.default_rng([seed, size]), {}
    if data.is_weighted:
        every = data.chunks.gather(np.arange(data.count), lambda c, pick: c.column("weight", pick))
        numbers, columns["weight"] = _by_priority(every, size, rng)
        census = replace(data.census, heaviest=float(columns["weight"].max()))
        data = replace(data, census=census)
    else:
        numbers = spread_out(data.count, size, rng)
    chunk = Chunk(len(numbers), dense(data.chunks.gather(numbers)), columns=columns)
    return replace(data, chunks=Chunks([chunk], chunk.size, Communicator()), sparse=False)


def _by_priority(weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Priority sampling: heavy rows are all kept, and light ones stand in for one another."""
    priorities = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priorities, -size - 1)[-size - 1] if size < len(weights) else 0.0
    numbers = np.flatnonzero(priorities > threshold)
    return numbers, np.maximum(weights[numbers], threshold)
