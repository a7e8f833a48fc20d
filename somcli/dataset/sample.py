"""A sample of the training rows, as a dataset of its own that every process holds whole."""

from dataclasses import replace

import numpy as np

from somcli.core.arrays import Array, dense, spread_out
from somcli.core.mpi import Communicator
from somcli.dataset.chunks import Chunk, Chunks
from somcli.dataset.dataset import Dataset


def sample_of(data: Dataset, size: int, seed: int) -> Dataset:
    """Draws a sample of about this size."""
    if data.is_weighted:
        every = data.weights_of(np.arange(data.count))
        numbers, weights = _by_priority(every, size, np.random.default_rng([seed, size]))
    else:
        numbers, weights = rows_in_sample(data, size, seed), np.empty(0)
    return dataset_of(data, dense(data.chunks.gather(numbers)), weights)


def rows_in_sample(data: Dataset, size: int, seed: int) -> Array:
    """Gives the numbers of the rows that `sample_of` draws, where they have no weights."""
    return spread_out(data.count, size, np.random.default_rng([seed, size]))


def dataset_of(data: Dataset, rows: Array, weights: Array) -> Dataset:
    """Makes a dataset like this one from some of its rows. Weights count only if it has them."""
    chunk = Chunk(len(rows), rows, columns={"weight": weights} if data.is_weighted else {})
    if data.is_weighted:
        data = replace(data, census=replace(data.census, heaviest=float(weights.max())))
    chunks = Chunks([chunk], chunk.size, Communicator())
    return replace(data, chunks=chunks, sparse=False, unclipped=None)


def _by_priority(weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Priority sampling: heavy rows are all kept, and light ones stand in for one another."""
    priorities = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priorities, -size - 1)[-size - 1] if size < len(weights) else 0.0
    numbers = np.flatnonzero(priorities > threshold)
    return numbers, np.maximum(weights[numbers], threshold)
