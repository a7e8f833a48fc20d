"""Fits the pipeline to the training rows, in ways that no division of those rows can change."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from somcli.config.schema import Input
from somcli.config.values import ConfigError
from somcli.core.arrays import Array, RowBlock, positions
from somcli.core.mpi import Communicator
from somcli.features.matching import Columns
from somcli.features.moments import mean_and_deviation, quartiles, quiet_origin
from somcli.features.pipeline import Pipeline
from somcli.features.roles import find_columns
from somcli.features.selection import Extent
from somcli.features.transform import Transform
from somcli.io.table import Table

_ROBUST_VALUES = 2**23  # past this, quartiles come from a sample


class TrainingValues(NamedTuple):
    """The transformed numeric columns of every training row, and the categories seen."""

    blocks: Sequence[Callable[[], RowBlock]]  # this process's
    sample: Callable[[int], Array]  # at most this many rows, evenly spread and always the same
    extent: Extent
    categories: list[list[str]]
    communicator: Communicator

    @property
    def used(self) -> Array:
        """Which columns have any value."""
        return self.extent.low <= self.extent.high


def transform_for(table: Table, config: Input, columns: list[str]) -> Transform:
    logs = _by_column(table, dict.fromkeys(config.log, 1), columns, "input.log") > 0
    cofactor = _by_column(table, config.arcsinh or {}, columns, "input.arcsinh")
    return Transform(np.where(logs, 0, cofactor), logs)


def fit_pipeline(
    table: Table,
    config: Input,
    columns: Columns,
    transform: Transform,
    values: TrainingValues,
    *,
    keeps_origin: bool,
) -> Pipeline:
    """`keeps_origin` is for angular metrics, whose distances a shift would change."""
    used = values.used
    low, high = np.where(used, values.extent[:2], 0)
    values = values._replace(extent=Extent(low, high, False))
    offset, spread = _offset_and_spread(config.scale, values, table.sparse, keeps_origin)
    is_constant = (spread <= 0) | _is_rounding(low, high)
    factor = 1 / np.where(is_constant, np.maximum(1, 1e4 * (high - low)), spread)
    if config.scale == "none":
        factor[:] = 1
    if table.sparse:  # no shift changes a Euclidean distance, and zeros stay zeros
        offset = np.zeros_like(offset)
    names = [*columns.numeric, *columns.categorical]
    emphasis = _by_column(table, config.feature_weights or {}, names, "input.feature_weights")
    emphasis[emphasis == 0] = 1
    counts = [len(known) for known in values.categories]
    return Pipeline(
        replace(columns, numeric=list(compress(columns.numeric, used))),
        transform.of(used),
        values.categories,
        np.concatenate([offset[used], np.zeros(sum(counts))]),
        np.concatenate(
            [(factor * emphasis[: len(used)])[used], emphasis[len(used) :].repeat(counts)]
        ),
    )


def _offset_and_spread(
    scale: str | None, values: TrainingValues, sparse: bool, keeps_origin: bool
) -> tuple[Array, Array]:
    extent, width = values.extent, len(values.extent.low)
    if scale == "zscore":
        return mean_and_deviation(values.blocks, extent, values.communicator, sparse=sparse)
    if scale == "minmax":
        return extent.low, extent.high - extent.low
    if scale == "robust":
        lower, median, upper = quartiles(values.sample(_ROBUST_VALUES // max(width, 1) + 100))
        # A column that is mostly one value has no interquartile range.
        spread = np.where(upper > lower, upper - lower, extent.high - extent.low)
        return np.nan_to_num(median), spread
    if keeps_origin or sparse:
        return np.zeros(width), np.ones(width)
    return quiet_origin(values.sample(128), extent), np.ones(width)


def _is_rounding(low: Array, high: Array) -> Array:
    """Whether a column's whole range is what float64 or float32 arithmetic leaves of a constant."""
    size, span = np.maximum(np.abs(low), np.abs(high)), high - low
    is_rounding = span <= 2.0**-46 * size
    for at in np.flatnonzero(~is_rounding & (span <= 2.0**-20 * size) & (size < 1e38)):
        ends = low[at], high[at]
        are_single = all(x in (float(np.float32(x)), float(str(np.float32(x)))) for x in ends)
        is_rounding[at] = are_single and not (size[at] < 2**24 and span[at] >= 0.25)
    # What is left of a difference that should be 0 is a few multiples of a tiny power of two.
    with np.errstate(over="ignore", invalid="ignore"):
        is_residue = (size < 2.0**-44) & (low * 2.0**62 % 1 == 0) & (high * 2.0**62 % 1 == 0)
    return is_rounding | is_residue


def _by_column(table: Table, values: dict[str, float], names: list[str], key: str) -> Array:
    """A setting for each of `names`, or 0, from one keyed by column or pattern."""
    result, places = np.zeros(len(names)), positions(names)
    for pattern, value in values.items():
        found = [table.names[at] for at in find_columns(table, [pattern], key)]
        if not (chosen := [places[name] for name in found if name in places]):
            raise ConfigError(key, f"has no effect on {pattern!r}, which is not a numeric feature.")
        result[chosen] = value
    return result
