"""Statistics of any columns for each node or cluster, optionally within groups."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from somcli.analysis.mapper import Found, Mapper
from somcli.analysis.nodes import no_clusters
from somcli.analysis.sources import Source
from somcli.core import limits
from somcli.core.arrays import Array, dense, positions
from somcli.core.machine import usable_memory
from somcli.core.threads import in_order
from somcli.dataset.spool import Spool
from somcli.errors import InputError, check_choice, option
from somcli.features.categories import Coded, coded, in_natural_order
from somcli.features.matching import Match
from somcli.features.roles import FILE, FILE_COLUMN, find_columns
from somcli.io.arrays import loaded
from somcli.io.table import free_name
from somcli.kernels.statistics import describe_groups, sort_into_groups
from somcli.model.data import MapData

log = logging.getLogger("somcli")

STATISTICS = ("mean", "median", "spread")
_HELD_BYTES = 400 << 20  # a median needs every value; past this they wait on disk


@dataclass(frozen=True)
class Summary:
    per: str
    by: str | None
    groups: list[str]
    counts: Array  # (groups, nodes or clusters)
    names: list[str]
    statistics: dict[str, Array]  # each (groups, nodes or clusters, names)
    places: dict[str, Array]
    weights: Array | None  # shaped like the counts, where rows have weights

    @property
    def shares(self) -> Array:
        mass = self.counts if self.weights is None else self.weights
        return mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300)

    def columns(self) -> dict[str, Array]:
        groups, units = self.counts.shape
        keys = {self.per: np.arange(units)} | self.places
        table = {name: np.tile(values, groups) for name, values in keys.items()}
        table["count"] = self.counts.ravel()
        table |= {} if self.weights is None else {"weight": self.weights.ravel()}
        table["share"] = self.shares.ravel()
        for at, name in enumerate(self.names):
            table |= {
                f"{name}_{kind}": values[..., at].ravel()
                for kind, values in self.statistics.items()
            }
        if self.by is None:
            return table
        return {free_name(self.by, table): np.array(self.groups, object).repeat(units)} | table


def summarize(
    model: MapData,
    sources: Iterable[Source],
    per: str | None = None,
    columns: Sequence[str] | None = None,
    by: str | None = None,
    statistics: Sequence[str] | None = None,
) -> Summary:
    per = per or ("cluster" if model.clusters else "node")
    statistics = statistics or (["mean"] if model.pipeline.field else STATISTICS)
    for word, known in (per, ("node", "cluster")), *((name, STATISTICS) for name in statistics):
        check_choice(word, known)
    if not isinstance(by, str | None):
        raise InputError("'by' is the name of one column.")
    if per == "cluster" and not model.clusters:
        raise InputError(no_clusters())
    unit_of = (
        model.clusters.of_node
        if per == "cluster" and model.clusters
        else np.arange(model.lattice.count)
    )
    names = list(model.pipeline.columns.numeric) if columns is None else []
    files: list[str] = []
    weight = model.config.input.weight

    def wanted(match: Match) -> tuple[Sequence[int], Sequence[int]]:
        nonlocal weight
        if columns and not names:
            places = find_columns(match.table, columns, option("columns"))
            if FILE_COLUMN in places:
                raise InputError(f"'file' is text. To count by file, give it to {option('by')}.")
            names.extend(match.table.names[at] for at in places)
        if weight and not files and match.find(weight) is None:
            log.warning(f"{match.table.source} has no column {weight!r}, so each row counts once.")
            weight = None
        files.append(match.table.source)
        numbers = [match.require(name, option("columns")) for name in names] if columns else []
        numbers += [match.require(weight, "input.weight")] if weight else []
        return numbers, [match.require(by, option("by"))] if by else []

    with closing(Spool(min(_HELD_BYTES, usable_memory() // 4))) as spool:

        def keep(found: Found) -> tuple[Array, Coded, Any]:
            node = found.nearest.node
            values = dense(found.read.values) if columns is None else found.read.numbers
            if weight and len(
                bad := np.flatnonzero((node >= 0) & ~(found.read.numbers[:, -1] >= 0))
            ):
                raise InputError(f"{found.read.where(bad[0])}: a weight is a number of at least 0.")
            values = np.hstack([values, found.read.numbers]) if weight and not columns else values
            group = (
                coded(found.read.texts[0], found.read.no_category)
                if by
                else Coded(np.zeros(len(node), np.int8), [""])
            )
            return (
                np.where(node < 0, -1, unit_of[node]).astype(np.int32),
                group,
                spool.keep(values.T.copy()),
            )

        blocks = list(Mapper(model).each(sources, keep, wanted))
        seen = {name for _, group, _ in blocks for name in group.names}
        seen |= {"" for _, group, _ in blocks if group.codes.min(initial=0) < 0}
        groups = (
            list(dict.fromkeys(files))
            if by == FILE and seen <= set(files)
            else in_natural_order(seen)
        )
        shape = len(groups), int(unit_of.max()) + 1
        limits.check_memory(
            64 * np.prod(shape, dtype=float) * (len(names) + 1), "This table", "Use fewer groups."
        )
        cells = [_cells(units, group, positions(groups), shape[1]) for units, group, _ in blocks]
        counts = np.bincount(np.concatenate([[-1], *cells]) + 1, minlength=shape[0] * shape[1] + 1)
        starts = np.cumsum(counts[1:]) - counts[1:]

        def column(at: int) -> Array:
            return np.concatenate([loaded(kept)[at] for _, _, kept in blocks])

        weights = column(-1) if weight else None

        def describe(at: int) -> Array:
            if weights is not None:
                return _describe_weighted(column(at), weights, np.concatenate(cells), len(starts))
            ends, values, result = (
                starts.copy(),
                np.empty(counts[1:].sum()),
                np.empty((3, len(starts))),
            )
            for (_, _, kept), cell in zip(blocks, cells, strict=True):
                sort_into_groups(loaded(kept)[at], cell, ends, values)
            describe_groups(values, starts, ends, result)
            return result

        results = np.array(list(in_order(describe, range(len(names))))).reshape(
            len(names), 3, *shape
        )
    if unplaced := int(counts[0]) - 1:
        log.warning(f"{unplaced:,} rows have no usable value, and are not counted.")
    if weights is not None:
        weights = np.bincount(np.concatenate(cells) + 1, weights, len(counts))[1:].reshape(shape)
    return Summary(
        per,
        by,
        groups,
        counts[1:].reshape(shape),
        names,
        {kind: np.moveaxis(results[:, STATISTICS.index(kind)], 0, -1) for kind in statistics},
        model.lattice.coordinates() if per == "node" else {},
        weights,
    )


def _describe_weighted(values: Array, weights: Array, cells: Array, count: int) -> Array:
    """As `describe_groups`. Whole-number weights give what repeating the rows would."""
    known = np.flatnonzero((cells >= 0) & (weights > 0) & ~np.isnan(values))
    order = known[np.lexsort((values[known], cells[known]))]
    used, firsts = np.unique(cells[order], return_index=True)
    result = np.full((3, count), np.nan)
    for cell, rows in zip(used, np.split(order, firsts[1:]), strict=False):
        x, w = values[rows], weights[rows]
        reached, mean = np.cumsum(w), np.average(x, weights=w)
        middle = np.searchsorted(reached, reached[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
        result[:, cell] = mean, x[middle].mean(), np.average((x - mean) ** 2, weights=w) ** 0.5
    return result


def _cells(units: Array, group: Coded, groups: dict[str, int], width: int) -> Array:
    """Each row's cell of the table. Rows with no group form one of their own."""
    codes = group.among(groups)
    return np.where(
        units < 0, -1, np.where(codes < 0, groups.get("", 0), codes) * width + units
    ).astype(np.int32)
