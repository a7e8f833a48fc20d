"""Statistics of any columns for each node or cluster, optionally within groups."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from somcli import limits
from somcli.analysis.finder import Finder, Found
from somcli.analysis.sources import Source
from somcli.dataset.chunks import dense
from somcli.dataset.spool import Spool
from somcli.errors import InputError, suggest
from somcli.features.roles import FILE, FILE_COLUMN, find_columns
from somcli.features.selection import Coded, coded, in_natural_order, positions
from somcli.kernels import call
from somcli.kernels.layout import Array
from somcli.model.model import Model
from somcli.parallel import in_order
from somcli.readers.table import Table, free_name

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
    unplaced: int

    @property
    def shares(self) -> Array:
        return self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)

    def columns(self) -> dict[str, Array]:
        groups, units = self.counts.shape
        keys = {self.per: np.arange(units)} | self.places
        table = {name: np.tile(values, groups) for name, values in keys.items()}
        table |= {"count": self.counts.ravel(), "share": self.shares.ravel()}
        for at, name in enumerate(self.names):
            table |= {
                f"{name}_{kind}": values[..., at].ravel()
                for kind, values in self.statistics.items()
            }
        if self.by is None:
            return table
        return {free_name(self.by, table): np.array(self.groups, object).repeat(units)} | table


def summarize(
    model: Model,
    sources: Iterable[Source],
    per: str | None = None,
    columns: Sequence[str] | None = None,
    by: str | None = None,
    statistics: Sequence[str] | None = None,
) -> Summary:
    per = per or ("cluster" if model.clusters else "node")
    statistics = statistics or (["mean"] if model.encoding.field else STATISTICS)
    for word, known in (per, ("node", "cluster")), *((name, STATISTICS) for name in statistics):
        if word not in known:
            raise InputError(f"{word!r} is not a choice. {suggest(word, known)}")
    if not isinstance(by, str | None):
        raise InputError("'by' is the name of one column.")
    columns = [columns] if isinstance(columns, str) else columns
    if per == "cluster" and not model.clusters:
        raise InputError("This model has no clusters. Run 'somcli cluster' first.")
    unit_of = (
        model.clusters.of_node
        if per == "cluster" and model.clusters
        else np.arange(model.lattice.count)
    )
    names = list(model.encoding.columns.numeric) if columns is None else []
    require, files = model.encoding.columns.require, []

    def wanted(table: Table) -> tuple[Sequence[int], Sequence[int]]:
        if columns and not names:
            places = find_columns(table, columns, "--columns")
            if FILE_COLUMN in places:
                raise InputError("--columns: 'file' is text. To count by file, use --by file.")
            names.extend(table.names[at] for at in places)
        files.append(table.source)
        extras = [require(name, table, "--columns") for name in names] if columns else []
        return extras, [require(by, table, "--by")] if by else []

    with closing(Spool(min(_HELD_BYTES, limits.usable_memory() // 4))) as spool:

        def keep(found: Found) -> tuple[Array, Coded, Any]:
            node = found.nearest.node
            values = dense(found.read.values) if columns is None else found.read.extras
            group = (
                coded(found.read.texts[0], ()) if by else Coded(np.zeros(len(node), np.int8), [""])
            )
            return (
                np.where(node < 0, -1, unit_of[node]).astype(np.int32),
                group,
                spool.keep(values.T.copy()),
            )

        blocks = list(Finder(model).each(sources, keep, wanted))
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

        def describe(at: int) -> Array:
            ends, values, result = (
                starts.copy(),
                np.empty(counts[1:].sum()),
                np.empty((3, len(starts))),
            )
            for (_, _, kept), cell in zip(blocks, cells, strict=True):
                call(
                    "groups.sort_into_groups", np.asarray(kept[at : at + 1])[0], cell, ends, values
                )
            call("groups.describe", values, starts, ends, result)
            return result

        results = np.array(list(in_order(describe, range(len(names))))).reshape(
            len(names), 3, *shape
        )
    return Summary(
        per,
        by,
        groups,
        counts[1:].reshape(shape),
        names,
        {kind: np.moveaxis(results[:, STATISTICS.index(kind)], 0, -1) for kind in statistics},
        model.lattice.coordinates() if per == "node" else {},
        int(counts[0]) - 1,
    )


def _cells(units: Array, group: Coded, groups: dict[str, int], width: int) -> Array:
    """Each row's cell of the table. Rows with no group form one of their own."""
    codes = group.among(groups)
    return np.where(
        units < 0, -1, np.where(codes < 0, groups.get("", 0), codes) * width + units
    ).astype(np.int32)
