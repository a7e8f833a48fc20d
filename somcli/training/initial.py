"""The weights that training starts from, in scaled units."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from somcli.config.schema import INITS, Reading
from somcli.config.values import ConfigError
from somcli.dataset.chunks import dense
from somcli.dataset.scaled import Dataset
from somcli.errors import suggest
from somcli.features.encoding import Columns
from somcli.features.selection import Selection
from somcli.kernels.layout import Array
from somcli.lattice import Lattice
from somcli.readers import expand, format_of, open_table
from somcli.readers.table import Share, default_names

_COMPONENTS = 4  # as many as a torus takes
_SAMPLE_VALUES, _LEAST_ROWS, _MOST_ROWS = 2**21, 256, 8192
_ITERATIONS = 8


class Summary:
    """The mean and the principal axes, from an even sample of the rows."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        """The mean, and the rows about it, scaled so that their product is the covariance."""
        data = self._data
        most = min(max(_SAMPLE_VALUES // len(data.low), _LEAST_ROWS), _MOST_ROWS)
        numbers = data.chunks.fixed_sample(most)
        rows = dense(data.chunks.gather(numbers)).astype(float)
        weights = np.ones(len(rows))
        if data.is_weighted:
            weights = data.chunks.gather(numbers, data.weights) + 1e-300
        gaps = np.isnan(rows)
        rows[gaps] = 0
        mass = weights @ ~gaps if data.has_gaps else weights.sum()
        mean = np.where(
            mass > 0, weights @ rows / np.maximum(mass, 1e-300), (data.low + data.high) / 2
        )
        rows -= mean
        rows[gaps] = 0
        rows *= np.sqrt(weights / weights.sum())[:, None]
        return mean, rows

    @property
    def mean(self) -> Array:
        return self._sample[0]

    @cached_property
    def axes(self) -> Array:
        """The leading components, each as long as the deviation along it; 0 past the last."""
        return principal_axes(self._sample[1], _COMPONENTS)


def principal_axes(centred: Array, count: int) -> Array:
    """By subspace iteration, which needs no features x features table."""
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], min(12, *centred.shape)))
    for _ in range(_ITERATIONS if basis.shape[1] < min(centred.shape) else 1):
        basis = np.linalg.qr(((centred @ basis).T @ centred).T)[0]
    _, deviations, turns = np.linalg.svd(centred @ basis, full_matrices=False)
    axes = (turns @ basis.T * deviations[:, None])[:count]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    return np.vstack([axes, np.zeros((count - len(axes), centred.shape[1]))])


def initial_weights(
    init: Any, lattice: Lattice, data: Dataset, summary: Summary, seed: int
) -> Array:
    """`init` is a method's name, or weights in the data's own units."""
    rng, shape = np.random.default_rng(seed), (lattice.count, len(data.low))
    if not isinstance(init, str):
        given = data.features.to_scaled(init)
        if shape[1] == data.width:
            return given
        return np.hstack([given, np.tile(summary.mean[data.width :], (lattice.count, 1))])
    if init == "pca":
        places = lattice.unfolded()
        return summary.mean + places @ summary.axes[: places.shape[1]]
    if init == "uniform":
        return rng.uniform(data.low, data.high, shape)
    if init == "random":
        vectors = rng.standard_normal(shape)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    numbers = rng.choice(data.count, lattice.count, replace=lattice.count > data.count)
    if data.is_weighted:  # a row that does not count must not place a node either
        pool = data.chunks.fixed_sample(max(2**20, lattice.count))
        chances = data.chunks.gather(pool, data.weights) + 1e-300
        again = int(np.count_nonzero(chances > 1e-300)) < lattice.count
        numbers = rng.choice(pool, lattice.count, replace=again, p=chances / chances.sum())
    rows = dense(data.chunks.gather(numbers)).astype(float)
    return np.where(np.isnan(rows), summary.mean, rows) if np.isnan(rows).any() else rows


def given_weights(init: Any, names: list[str], folder: Path) -> tuple[Array, Lattice | None]:
    """(nodes, features) from a model, a table or an array; with a model's lattice."""
    from somcli.model.storage import is_model, load

    if isinstance(init, str):
        if not (folder / init).is_file():
            raise ConfigError(
                "training.init", f"{init!r} is no method and no file. {suggest(init, INITS)}"
            )
        path = expand([init], folder)[0]
        is_stored = is_model(path) or format_of(path) == "hdf5"
        init = load(path) if is_stored else _weights_in_table(path, names)
    lattice = getattr(init, "lattice", None)
    if lattice:
        places = {name.casefold(): at for at, name in enumerate(init.features)}
        order = [places.get(name.casefold(), -1) for name in names]
        if -1 in order and init.encoding.columns.named:
            problem = f"that model has no feature {names[order.index(-1)]!r}. Use the same columns."
            raise ConfigError("training.init", problem)
        init = init.weights if -1 in order else init.weights[..., order]
    try:
        weights = np.array(init, float, ndmin=1)
    except (TypeError, ValueError):
        raise ConfigError(
            "training.init", "expected an array of numbers, a row for each node."
        ) from None
    weights = weights[:, None] if weights.ndim == 1 and len(names) == 1 else weights
    if weights.shape[-1] != len(names) or not weights.size or not np.isfinite(weights).all():
        problem = f"needs a finite value for each of the {len(names):,} features at each node."
        raise ConfigError("training.init", problem)
    return weights, lattice


def _weights_in_table(path: str, names: list[str]) -> Array:
    table = open_table(path, Reading(totals_row=False))
    named = names != default_names(len(names)) or table.find("c1") is not None
    places, _ = Columns(names, [], names, named).places_in(table)
    return np.vstack(
        [piece().values for piece in filter(None, Selection(table, places).pieces(Share()))]
    )
