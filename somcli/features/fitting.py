"""Fits the pipeline to the training rows, in ways that no division of those rows can change."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from itertools import compress
from typing import Any

import numpy as np

from somcli.config.schema import UNSAID, Input
from somcli.core.arrays import Array, positions
from somcli.errors import listing
from somcli.features import logicle
from somcli.features.groups import in_one_unit, layers_of
from somcli.features.matching import Columns
from somcli.features.moments import mean_and_deviation, quartiles, quiet_origin
from somcli.features.outliers import (
    Outliers,
    beyond_the_nodes,
    find_outliers,
    is_wild,
    refuse_codes,
)
from somcli.features.pipeline import Pipeline
from somcli.features.roles import chosen_among
from somcli.features.selection import Extent
from somcli.features.transform import Transform
from somcli.features.values import TrainingValues
from somcli.io.table import Table

log = logging.getLogger("somcli")

_ROBUST_VALUES = 2**23  # past this, quartiles come from a sample
_LOGICLE_ROWS = 20_000
_SCATTER = re.compile(r"(?i)^(fsc?|ssc?)\b|^(fsc|ssc)|^time|length|width")


def transform_for(table: Table, config: Input, columns: list[str]) -> Transform:
    """But for `logicle: auto`, which has to wait for the rows."""
    logs = _by_column(table, dict.fromkeys(config.log, 1), columns, "input.log") > 0
    cofactor = _by_column(table, config.arcsinh or {}, columns, "input.arcsinh")
    given = config.logicle if isinstance(config.logicle, dict) else {}
    scales = {name: astuple(scale) for name, scale in given.items()}
    parameters = _by_column(table, scales, columns, "input.logicle", (4,))
    parameters[logs] = 0
    return Transform(np.where(logs | (parameters[:, 0] > 0), 0, cofactor), logs, parameters)


def fluorescence(table: Table, names: Sequence[str]) -> Array:
    """Which columns are not an FCS file's scatter or time."""
    channels = {table.names[at]: channel for at, channel in table.channels.items()}
    return np.array([not _SCATTER.search(channels.get(name, "")) for name in names], bool)


def estimated_logicles(
    table: Table, names: list[str], earlier: Transform, values: TrainingValues
) -> Transform:
    """For the columns that have no other transform. They share one top, and so one scale."""
    chosen = np.flatnonzero(fluorescence(table, names) & ~earlier.changes & values.used)
    transform, sample = Transform.identity(len(names)), values.sample(_LOGICLE_ROWS)
    for at in chosen:
        transform.logicle[at] = logicle.estimated(sample[:, at], values.extent.high[chosen].max())
    return transform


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
    used, names = values.used, columns.numeric
    is_auto = config.scale == "auto" and not table.sparse
    groups = [] if table.sparse else in_one_unit(table, names, transform, values.extent)
    groups = [group[used[group]] for group in groups if used[group].any()]
    usual = np.full((2, len(names)), np.nan)
    seeks_codes = config.missing is UNSAID and not (table.sparse or table.channels)
    if is_auto or seeks_codes:
        outliers = find_outliers(values, groups)
        _report(outliers, names, transform, codes=seeks_codes, wild=is_auto)
        if is_auto and outliers.wild_cells.any():
            usual, values = outliers.usual, _without_wild(values, outliers.usual)
    low, high = np.where(used, values.extent[:2], 0)
    values = values._replace(extent=Extent(low, high, False))
    offset, spread = _offset_and_spread(config.scale, values, table.sparse, keeps_origin)
    is_constant = (spread <= 0) | _is_rounding(low, high)
    for group in groups if is_auto else ():
        if not is_constant[group].all():
            size = spread[group].max()
            spread[group] = size * np.sqrt(np.mean((spread[group] / size) ** 2))
            is_constant[group] = False
    if is_auto:
        usual = np.where(is_constant, [low, high], usual)
    factor = 1 / np.where(is_constant, np.maximum(1, 1e4 * (high - low)), spread)
    if config.scale == "none":
        factor[:] = 1
    if table.sparse:  # no shift changes a Euclidean distance, and zeros stay zeros
        offset = np.zeros_like(offset)

    every = [*names, *columns.categorical]
    emphasis = _by_column(table, config.feature_weights or {}, every, "input.feature_weights")
    emphasis[emphasis == 0] = 1
    factor = np.append(factor, np.ones(len(columns.categorical))) * emphasis
    if config.field.area_weight:
        from somcli.features.fields import areas

        by_point = dict(zip(table.names, np.sqrt(areas(table)), strict=False))
        factor *= [by_point.get(name, 1) for name in every]
    kept = [*compress(names, used), *columns.categorical]
    if layers := layers_of(table, config, kept):
        _weigh_layers(factor, layers, config, positions(every), values, table.sparse)
    counts = [len(known) for known in values.categories]
    return Pipeline(
        replace(columns, numeric=list(compress(names, used))),
        transform.of(used),
        values.categories,
        np.concatenate([offset[used], np.zeros(sum(counts))]),
        np.concatenate([factor[: len(used)][used], factor[len(used) :].repeat(counts)]),
        None if np.isnan(usual[:, used]).all() else usual[:, used],
        layers,
    )


def with_new_fences(
    pipeline: Pipeline, nodes: Array, values: TrainingValues, config: Input
) -> Pipeline:
    """An earlier map's pipeline, which now also knows the new rows' wild cells."""
    count, is_auto = len(pipeline.columns.numeric), config.scale == "auto"
    ends = np.array([nodes.min(axis=0), nodes.max(axis=0)])[:, :count]
    ends = np.array([np.minimum(ends[0], -2), np.maximum(ends[1], 2)]) if is_auto else ends
    ends = ends / pipeline.factor[:count] + pipeline.offset[:count]
    known = np.full(ends.shape, np.nan) if pipeline.usual is None else pipeline.usual
    outliers = beyond_the_nodes(values, np.where(np.isnan(known), ends, np.nan))
    _report(
        outliers,
        pipeline.columns.numeric,
        pipeline.transform,
        codes=config.missing is UNSAID,
        wild=is_auto,
    )
    is_fenced = is_auto and outliers.wild_cells.any()
    return replace(pipeline, usual=np.fmin(known, outliers.usual)) if is_fenced else pipeline


def _report(
    outliers: Outliers, names: list[str], transform: Transform, *, codes: bool, wild: bool
) -> None:
    refuse_codes(
        (transform.of(np.array([at])).backward(np.array([value]))[0], names[at])
        for at, value, _ in (outliers.codes if codes else ())
    )
    if wild and outliers.wild_cells.any():
        cells = zip(names, outliers.wild_cells, strict=True)
        found = listing((f"{name} ({count:,})" for name, count in cells if count), 5)
        log.warning(f"Wild cells count as missing, and their rows as anomalies: {found}.")


def _without_wild(values: TrainingValues, usual: Array) -> TrainingValues:
    low, high = np.fmax(values.extent.low, usual[0]), np.fmin(values.extent.high, usual[1])
    extent = Extent(low, high, True)
    return values.through(lambda block: np.where(is_wild(block, usual), np.nan, block), extent)


def _weigh_layers(
    factor: Array,
    layers: dict[str, list[str]],
    config: Input,
    places: dict[str, int],
    values: TrainingValues,
    sparse: bool,
) -> None:
    """Makes each layer's total variance its weight. A categorical column's counts as 1."""
    _, spread = mean_and_deviation(values.blocks, values.extent, values.communicator, sparse=sparse)
    variances = (np.append(spread, np.ones(len(values.categories))) * factor) ** 2
    for name, members in layers.items():
        layer, columns = (config.layers or {}).get(name), [places[column] for column in members]
        factor[columns] *= np.sqrt((layer.weight if layer else 1) / (variances[columns].sum() or 1))


def _offset_and_spread(
    scale: str | None, values: TrainingValues, sparse: bool, keeps_origin: bool
) -> tuple[Array, Array]:
    extent, width = values.extent, len(values.extent.low)
    if scale in ("auto", "zscore"):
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


def _by_column(
    table: Table, values: Mapping[str, Any], names: list[str], key: str, shape: tuple[int, ...] = ()
) -> Array:
    """A setting for each of `names`, or 0, from one keyed by column or pattern."""
    result = np.zeros((len(names), *shape))
    for pattern, value in values.items():
        result[chosen_among(table, [pattern], names, key)] = value
    return result
