"""How often each node or cluster follows each other, from one row to the next."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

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

    files: list[tuple[str, str]] = []  # the name and the calendar of each

    def wanted(match: Match) -> tuple[Sequence[int], Sequence[int]]:
        table = match.table
        own = table.row_id if table.field else None  # a field's rows are its times
        at = match.require(time, option("time")) if time else own
        files.append((table.source, table.calendar if at == table.row_id else ""))
        return [match.require(_KEPT, option("where"))] if where else [], [] if at is None else [at]

    def read(found: Found) -> tuple[int, Array, list[Any]]:
        units = at_nodes(unit_of, found.nearest.node)
        if where:
            units[found.read.numbers[:, 0] != 1] = -1
        times = [c if pa.types.is_timestamp(c.type) else as_text(c) for c in found.read.texts]
        return found.file, units, times

    count, keys, totals = int(unit_of.max()) + 1, list[Array](), list[Array]()
    for file, parts in groupby(Mapper(model).each(sources, read, wanted), lambda part: part[0]):
        _, blocks, texts = zip(*parts, strict=True)
        units, dates = np.concatenate(blocks), [cells for own in texts for cells in own]
        follows = (units[:-1] >= 0) & (units[1:] >= 0)
        if dates and len(units) > 1:
            follows &= _are_steps(np.diff(_moments(dates, *files[file])))
        pairs = (units[:-1].astype(np.int64) * count + units[1:])[follows]
        distinct, times = np.unique(np.asarray(pairs), return_counts=True)
        keys.append(distinct)
        totals.append(times)
    pairs, which = np.unique(np.concatenate(keys), return_inverse=True)
    counts = np.bincount(which, np.concatenate(totals)).astype(int)
    starts, ends = np.divmod(pairs, count)
    shares = counts / np.bincount(starts, counts)[starts]
    return {"from": starts, "to": ends, "count": counts, "share": shares}


def _moments(blocks: Sequence[Any], source: str, calendar: str) -> Array:
    """A file is judged whole, as one block may have no date that shows an unstated calendar."""
    try:
        return moments_of(pa.chunked_array(blocks), calendar)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _are_steps(steps: Array) -> Array:
    if 2 * np.sum(steps < 0) > len(steps):
        raise InputError("The rows run backward in time. Sort them, the earliest first.")
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return (steps >= 0) & (steps <= _GAP * usual)
