"""How often each node or cluster follows each other, from one row to the next."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from somcli.analysis.mapper import Found, Mapper
from somcli.analysis.nodes import at_nodes, units_of
from somcli.analysis.sources import Source
from somcli.core.arrays import Array
from somcli.errors import InputError, option
from somcli.features.dates import moments_of
from somcli.features.matching import Match
from somcli.features.preparation import with_columns
from somcli.io.cells import as_text
from somcli.model.data import MapData

_GAP = 1.5  # times a file's usual step
_KEPT = "(where)"


def transitions(
    model: MapData, sources: Iterable[Source], per: str | None, time: str | None, where: str | None
) -> dict[str, Array]:
    """A row that `where` leaves out, or that has no node, ends a run as a gap does."""
    _, unit_of = units_of(model, per)
    if where:
        condition = {_KEPT: f"not not ({where}\n)"}
        sources = (Source(with_columns(t, condition, m, option("where")), m) for t, m in sources)

    def wanted(match: Match) -> tuple[Sequence[int], Sequence[int]]:
        table = match.table
        own = table.row_id if table.field else None  # a field's rows are its times
        at = match.require(time, option("time")) if time else own
        return [match.require(_KEPT, option("where"))] if where else [], [] if at is None else [at]

    def read(found: Found) -> tuple[int, Array, Array]:
        units, moments = at_nodes(unit_of, found.nearest.node), np.empty(0)
        if where:
            units[found.read.numbers[:, 0] != 1] = -1
        for cells in found.read.texts:
            try:
                moments = moments_of(cells if "timestamp" in str(cells.type) else as_text(cells))
            except InputError as error:
                raise InputError(f"{found.source}: {error}") from None
        return found.file, units, moments

    count, keys, totals = int(unit_of.max()) + 1, list[Array](), list[Array]()
    for _, parts in groupby(Mapper(model).each(sources, read, wanted), lambda part: part[0]):
        _, *columns = zip(*parts, strict=True)
        units, moments = map(np.concatenate, columns)
        follows = (units[:-1] >= 0) & (units[1:] >= 0)
        if len(moments) > 1:
            follows &= _are_steps(np.diff(moments))
        pairs = (units[:-1].astype(np.int64) * count + units[1:])[follows]
        distinct, times = np.unique(np.asarray(pairs), return_counts=True)
        keys.append(distinct)
        totals.append(times)
    pairs, which = np.unique(np.concatenate(keys), return_inverse=True)
    counts = np.bincount(which, np.concatenate(totals)).astype(int)
    starts, ends = np.divmod(pairs, count)
    shares = counts / np.bincount(starts, counts)[starts]
    return {"from": starts, "to": ends, "count": counts, "share": shares}


def _are_steps(steps: Array) -> Array:
    if 2 * np.sum(steps < 0) > len(steps):
        raise InputError("The rows run backward in time. Sort them, the earliest first.")
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return (steps >= 0) & (steps <= _GAP * usual)
