"""The one pass over the input files, which leaves their rows in chunks."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from somcli import limits
from somcli.config.schema import Input
from somcli.config.values import ConfigError
from somcli.dataset.chunks import Chunk, Chunks, joined
from somcli.dataset.spool import Spool
from somcli.errors import InputError
from somcli.features.encoding import Columns, Transform
from somcli.features.roles import Roles, assign_roles, find_columns
from somcli.features.selection import (
    Extent,
    Selected,
    Selection,
    coded,
    extent_of,
    in_natural_order,
    positions,
)
from somcli.kernels.layout import Array
from somcli.parallel import in_order
from somcli.readers import format_of
from somcli.readers.table import Field, Share, Table
from somcli.team import Team

# float64 rows wait in memory up to this until they can be scaled, or a tenth of a tight budget:
# the allocator keeps what they free.
_UNSCALED_BYTES = 280 << 20


@dataclass
class Ingested:
    chunks: Chunks
    roles: Roles
    columns: Columns
    transform: Transform
    field: Field | None
    sparse: bool
    rows_read: int
    extent: Extent  # of the transformed numeric columns
    extras: dict[str, tuple[float, float]]  # the range of the target and of the weight
    categories: list[list[str]]
    classes: list[str]
    checksum: int
    how: dict[str, Any]  # the first file was read


class _Tally(NamedTuple):
    """What the other processes need to know of a chunk."""

    number: int
    rows_read: int
    size: int
    checksum: int


def by_name(table: Table, values: dict[str, float], names: list[str], key: str) -> Array:
    """A setting for each of `names`, or 0, from one keyed by column or pattern."""
    result, places = np.zeros(len(names)), positions(names)
    for pattern, value in values.items():
        found = [table.names[at] for at in find_columns(table, [pattern], key)]
        if not (chosen := [places[name] for name in found if name in places]):
            raise ConfigError(key, f"has no effect on {pattern!r}, which is not a numeric feature.")
        result[chosen] = value
    return result


class Ingester:
    def __init__(
        self, first: Table, config: Input, spool: Spool, borrowed: Any, is_alone: bool
    ) -> None:
        self.first, self._config, self._spool, self._borrowed = first, config, spool, borrowed
        self.roles = roles = assign_roles(first, config, is_alone=is_alone)
        self.columns = Columns(roles.columns, roles.categorical, first.names, first.named)
        logs = by_name(first, dict.fromkeys(config.log, 1), roles.columns, "input.log") > 0
        cofactor = by_name(first, config.arcsinh or {}, roles.columns, "input.arcsinh")
        self.transform = Transform(np.where(logs, 0, cofactor), logs)
        self._extras = {r: name for r in ("target", "weight") if (name := getattr(roles, r))}
        for key in ("log", "categorical", "supervise") if first.sparse else ():
            if getattr(config, key):
                raise ConfigError(f"input.{key}", "would make sparse input dense. Remove it.")

    def read(self, others: Iterable[Table], team: Team, seed: int, checksums: bool) -> Ingested:
        tables = chain([self.first], others)
        work = partial(self._chunk, checksums=checksums)
        mine, tallies = [], []
        extents: list[Extent] = []
        extras: list[Extent] = []
        for chunk, tally, extent, extra in in_order(work, self._jobs(tables, team.share, seed)):
            mine.append(chunk)
            tallies.append(tally)
            extents, extras = [_widest([*extents, extent])], [_widest([*extras, extra])]
        everyone = sorted(team.gather(tallies))
        starts = np.cumsum([0] + [tally.size for tally in everyone])
        start_of = dict(zip((tally.number for tally in everyone), starts.tolist(), strict=False))
        for chunk, tally in zip(mine, tallies, strict=True):
            chunk.start = start_of[tally.number]
        if starts[-1] == 0:
            raise InputError(f"{self.first.source} has no row with a value in the columns used.")
        extra = _widest(team.gather(extras))

        def names_in(column: Callable[[Chunk], Any], name: str | None) -> list[str]:
            names = {word for chunk in mine for word in getattr(column(chunk), "names", ())}
            names = set(team.gather(list(names)))
            limits.check(len(names), limits.CATEGORIES, f"distinct values in column {name!r}")
            return in_natural_order(names)

        return Ingested(
            Chunks([chunk for chunk in mine if chunk.size], int(starts[-1]), team),
            self.roles,
            self.columns,
            self.transform,
            self.first.field,
            self.first.sparse,
            rows_read=sum(tally.rows_read for tally in everyone),
            extent=_widest(team.gather(extents)),
            extras={role: (extra.low[at], extra.high[at]) for at, role in enumerate(self._extras)},
            categories=[
                names_in(partial(lambda at, chunk: chunk.categories[at], at), name)
                for at, name in enumerate(self.roles.categorical)
            ],
            classes=names_in(lambda chunk: chunk.label, self.roles.label),
            checksum=zlib.crc32(np.array([tally.checksum for tally in everyone], np.int64).data),
            how={
                "format": format_of(self.first.source),
                "opening": self.first.opening,
                "read_as": list(self.first.notes),
            },
        )

    def _jobs(
        self, tables: Iterable[Table], share: Share, seed: int
    ) -> Iterator[tuple[int, Callable[[], Selected]]]:
        """This process's pieces, numbered across all the files."""
        number = 0
        for table in tables:
            selection, own = (
                self._selection(table),
                Share((share.rank - number) % share.size, share.size),
            )
            pieces: Iterable[Callable[[], Selected] | None] = selection.pieces(own)
            if self._config.sample:
                rng = np.random.default_rng([seed, number])
                pieces = [
                    partial(_sample, selection, self._config.sample, rng) if own.holds(0) else None
                ]
            for piece in pieces:
                if piece:
                    yield number, piece
                number += 1

    def _selection(self, table: Table) -> Selection:
        def place(name: str) -> int:
            if (at := self.columns.place_of(name, table)) is None:
                raise InputError(
                    f"{table.source} lacks the column {name!r}, which the first file has."
                )
            return at

        if table.sparse != self.first.sparse:
            raise InputError(f"{table.source}: sparse and dense files cannot be mixed.")
        for name in () if table is self.first or self._config.columns else table.names:
            if self.first.find(name) is None and table.named and self.first.named:
                self.roles.left_out[name] = "not in the first file"
            elif self.first.find(name) is None and table.absent_is_zero:
                raise InputError(f"{table.source} has more columns than the first file. Join them.")
        numeric, categorical = self.columns.places_in(table)
        label = [place(self.roles.label)] if self.roles.label else []
        extras = [place(name) for name in self._extras.values()]
        return Selection(table, numeric, extras, categorical + label, self._config.missing)

    def _chunk(
        self, job: tuple[int, Callable[[], Selected]], checksums: bool
    ) -> tuple[Chunk, _Tally, Extent, Extent]:
        rows = self.transform.apply(job[1](), self.roles.columns)
        values, extras, read = rows.values, rows.extras, rows.values.shape[0]
        texts = [coded(text, self._config.missing) for text in rows.texts]
        usable = np.ones(read, bool)
        if rows.extent.has_gaps or not values.shape[1]:
            usable = ~np.isnan(values).all(axis=1)
            for column in texts[: len(self.roles.categorical)]:
                usable |= column.codes >= 0
        if self.roles.weight and len(bad := np.flatnonzero(usable & ~(extras[:, -1] >= 0))):
            raise InputError(
                f"{rows.where(int(bad[0]))}, column {self.roles.weight!r}: a row's weight must be "
                "a number of at least 0. Fill it in; 0 keeps the row from training the map."
            )
        extent = rows.extent
        if not usable.all():
            values, extras = values[usable], extras[usable]
            texts, extent = [t._replace(codes=t.codes[usable]) for t in texts], extent_of(values)

        checksum = 0
        if checksums:
            stored = [values] if isinstance(values, np.ndarray) else [values.data, values.indices]
            for array in *stored, extras, *(text.codes for text in texts):
                checksum = zlib.crc32(array.ravel().data, checksum)
        keep, waiting = self._spool.keep, min(_UNSCALED_BYTES, self._spool.budget // 10 + 1)
        texts = [text._replace(codes=keep(text.codes)) for text in texts]
        chunk = Chunk(values.shape[0], values, texts[: len(self.roles.categorical)])
        chunk.is_borrowed = self._borrowed is not None and np.may_share_memory(
            values, self._borrowed
        )
        if not chunk.is_borrowed:
            chunk.values = keep(values, waiting if values.dtype == float else None)
        chunk = replace(
            chunk,
            label=texts[-1] if self.roles.label else None,
            **{role: keep(extras[:, at].copy()) for at, role in enumerate(self._extras)},
        )
        low, high = np.fmin.reduce(extras, initial=np.inf), np.fmax.reduce(extras, initial=-np.inf)
        return chunk, _Tally(job[0], read, chunk.size, checksum), extent, Extent(low, high, False)


def _widest(extents: list[Extent]) -> Extent:
    lows, highs, gaps = zip(*extents, strict=True)
    return Extent(
        np.min(lows, axis=0).astype(float), np.max(highs, axis=0).astype(float), any(gaps)
    )


def _sample(selection: Selection, size: int, rng: np.random.Generator) -> Selected:
    """Gives each row of a file a random key, and keeps those with the least, in order."""
    import pyarrow as pa

    held: list[tuple[Array, Array, Selected]] = []
    read = 0

    def thinned() -> tuple[Array, Array, Selected]:
        keys, numbers = (np.concatenate([part[at] for part in held]) for at in (0, 1))
        keep = np.sort(np.argsort(keys)[:size])
        blocks = [part[2] for part in held]
        values, extras = (
            joined([getattr(b, name) for b in blocks])[keep] for name in ("values", "extras")
        )
        texts = [
            pa.concat_arrays(t).take(keep) for t in zip(*(b.texts for b in blocks), strict=True)
        ]

        def where(row: int) -> str:
            return f"{selection.table.source}, row {numbers[keep[row]] + 1}"

        return keys[keep], numbers[keep], Selected(values, extent_of(values), extras, texts, where)

    for piece in filter(None, selection.pieces(Share())):
        rows = piece()
        count = rows.values.shape[0]
        held.append((rng.random(count), read + np.arange(count), rows))
        read += count
        if sum(len(part[0]) for part in held) > 2 * size:
            held = [thinned()]
    return thinned()[2]
