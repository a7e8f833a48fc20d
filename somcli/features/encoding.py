"""How columns become features: fitted once, stored in the model, applied by every command."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from somcli.errors import InputError, listing, suggest
from somcli.features.roles import FILE, FILE_COLUMN, find_column
from somcli.features.selection import ABSENT, Coded, Selected, extent_of, positions
from somcli.kernels import call
from somcli.kernels.layout import Array
from somcli.readers.table import Field, Kind, Table


@dataclass(frozen=True)
class Columns:
    """The columns that a map is trained on, and how to find them in another table."""

    numeric: list[str]
    categorical: list[str]
    source: list[str]  # every column of the training file
    named: bool

    def place_of(self, name: str, table: Table) -> int | None:
        """By name; or by position, where either side has no names and the widths agree."""
        if not (self.named and table.named) and len(table.names) == len(self.source):
            place = self._source_places.get(name)
            if not table.absent_is_zero and place is not None:
                return place
        place = table.find(name)
        return FILE_COLUMN if place is None and name == FILE else place

    def require(self, name: str, table: Table, flag: str) -> int:
        """As `place_of`, but an absent column is an error of the flag that named it."""
        place = self.place_of(name, table)
        return find_column(table, name, flag) if place is None else place

    @cached_property
    def _source_places(self) -> dict[str, int]:
        return positions(self.source)

    def places_in(self, table: Table) -> tuple[list[int], list[int]]:
        """Of the numeric and of the categorical columns."""
        wanted, count = [*self.numeric, *self.categorical], len(self.numeric)
        places = [self.place_of(name, table) for name in wanted]
        if table.absent_is_zero and not self.named:
            places = [ABSENT if at is None else at for at in places]
        elif not (self.named and table.named) and len(table.names) != len(self.source):
            places = list(self._in_order(table, len(wanted)))
        found = [at for at in places if at is not None]
        if absent := [name for name, at in zip(wanted, places, strict=True) if at is None]:
            raise InputError(
                f"{table.source} lacks the column{'s' * (len(absent) > 1)} "
                f"{listing(map(repr, absent), 8)}, which the map needs. "
                + suggest(absent[0], table.names).replace("The choices are", "It has")
            )
        return found[:count], found[count:]

    def _in_order(self, table: Table, count: int) -> Sequence[int]:
        if len(table.names) == count:
            return range(count)
        numeric = [at for at, kind in enumerate(table.kinds) if kind == Kind.NUMBER]
        if len(numeric) != count:
            raise InputError(
                f"{table.source} has {len(numeric):,} numeric columns, but the map has {count:,} "
                f"({listing(self.numeric, 8)}). Without names on both sides, columns are matched "
                "by position: give the same columns, in an array as (rows, columns), or name them."
            )
        return numeric


@dataclass(frozen=True)
class Transform:
    """For each numeric column: arcsinh(x / cofactor) if that is not 0, or else maybe log(x)."""

    cofactor: Array
    log: Array

    @cached_property
    def is_identity(self) -> bool:
        return not (self.cofactor.any() or self.log.any())

    def forward(self, values: Any) -> Any:
        if self.is_identity:
            return values
        values, bent = values.astype(float), self.cofactor > 0
        if not isinstance(values, np.ndarray):
            cofactor = self.cofactor[values.indices]
            np.arcsinh(
                values.data / np.where(cofactor, cofactor, 1), values.data, where=cofactor > 0
            )
            return values
        values[..., bent] = np.arcsinh(values[..., bent] / self.cofactor[bent])
        values[..., self.log] = np.log(values[..., self.log])
        return values

    def backward(self, values: Array) -> Array:
        if self.is_identity:
            return values
        values, bent = values.astype(float), self.cofactor > 0
        held = np.clip(values, -600, 600)  # a diverged map must not overflow
        values[..., bent] = np.sinh(held[..., bent]) * self.cofactor[bent]
        values[..., self.log] = np.exp(held[..., self.log])
        return values

    def apply(self, rows: Selected, names: Sequence[str]) -> Selected:
        if self.is_identity:
            return rows
        if np.any(bad := self.log & (rows.extent.low <= 0)):
            column = int(np.argmax(bad))
            row = int(np.argmax(rows.values[:, column] <= 0))
            raise InputError(
                f"{rows.where(row)}, column {names[column]!r}: {rows.values[row, column]:g} has no "
                "logarithm. List it under input.missing, or use input.arcsinh for this column."
            )
        values = self.forward(rows.values)
        return rows._replace(values=values, extent=extent_of(values))


@dataclass(frozen=True)
class Features:
    """A feature is `(value - offset) * factor`: the numeric columns, then a 0 or 1 per category."""

    columns: Columns
    transform: Transform
    categories: list[list[str]]  # of each categorical column
    offset: Array
    factor: Array
    field: Field | None = None

    @cached_property
    def names(self) -> list[str]:
        pairs = zip(self.columns.categorical, self.categories, strict=True)
        return [*self.columns.numeric, *(f"{name}={c}" for name, known in pairs for c in known)]

    @cached_property
    def is_identity(self) -> bool:
        return not (self.categories or self.offset.any()) and bool(np.all(self.factor == 1))

    def encode(self, values: Any, categories: Sequence[Coded] = ()) -> Any:
        """Transformed values as float32 rows. An unseen category counts as missing."""
        if not isinstance(values, np.ndarray):
            if self.offset.any() or self.categories:  # a map of dense data; only a block is filled
                return self.encode(values.toarray(), categories)
            scaled = (values.data * self.factor[values.indices]).astype(np.float32)
            return type(values)((scaled, values.indices, values.indptr), values.shape)
        if self.is_identity and values.dtype == np.float32:
            return values
        if self.categories:
            pairs = zip(categories, self.categories, strict=True)
            values = np.hstack(
                [values, *(one_hot(c.among(positions(k)), len(k)) for c, k in pairs)]
            )
        rows = np.empty(values.shape, np.float32)
        call("rows.standardize", values, self.offset, self.factor, rows)
        return rows

    def to_scaled(self, weights: Array) -> Array:
        """From the data's own units."""
        return (self._on_numeric(self.transform.forward, weights) - self.offset) * self.factor

    def to_units(self, weights: Array) -> Array:
        return self._on_numeric(self.transform.backward, weights / self.factor + self.offset)

    def _on_numeric(self, function: Any, weights: Array) -> Array:
        if self.transform.is_identity:
            return weights
        numeric, rest = np.split(weights, [len(self.columns.numeric)], axis=-1)
        return np.concatenate([function(numeric), rest], axis=-1)

    def on_grid(self, values: Array) -> Array:
        """(..., features) in the field's own shape, with NaN at the points left out."""
        if self.field is None:
            raise InputError("This map was not trained on a field, such as a NetCDF variable.")
        points = positions(self.field.point_names())
        grid = np.full((*values.shape[:-1], len(points)), np.nan)
        numeric = self.columns.numeric
        grid[..., [points[name] for name in numeric]] = values[..., : len(numeric)]
        return grid.reshape(*values.shape[:-1], *self.field.shape)


def one_hot(codes: Array, count: int) -> Array:
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(count))
