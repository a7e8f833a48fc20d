"""The only way from any table to rows: match, transform, scale. It is stored in the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from somcli.core.arrays import Array, RowBlock, changed, dense, positions
from somcli.errors import InputError
from somcli.features.categories import Coded, one_hot
from somcli.features.matching import Columns
from somcli.features.transform import Transform
from somcli.io.field import Field
from somcli.kernels.rows import standardize


@dataclass(frozen=True)
class Pipeline:
    """A feature is `(value - offset) * factor`: the numeric columns, then a 0 or 1 per category.

    A `Selection` reads a table as far as the transformed values, and `encode` scales those.
    """

    columns: Columns
    transform: Transform
    categories: list[list[str]]  # of each categorical column
    offset: Array
    factor: Array

    @cached_property
    def names(self) -> list[str]:
        pairs = zip(self.columns.categorical, self.categories, strict=True)
        return [*self.columns.numeric, *(f"{name}={c}" for name, known in pairs for c in known)]

    @property
    def field(self) -> Field | None:
        return self.columns.grid

    @cached_property
    def _is_identity(self) -> bool:
        return not (self.categories or self.offset.any()) and bool(np.all(self.factor == 1))

    def encode(self, values: RowBlock, categories: Sequence[Coded] = ()) -> RowBlock:
        """Transformed values as float32 rows. An unseen category counts as missing."""
        if self._is_identity and values.dtype == np.float32:
            return values
        if not (isinstance(values, np.ndarray) or self.offset.any() or self.categories):
            return changed(values, lambda some, at: (some * self.factor[at]).astype(np.float32))
        pairs = zip(categories, self.categories, strict=True)
        flags = [one_hot(column.among(positions(known)), len(known)) for column, known in pairs]
        whole = np.hstack([dense(values), *flags]) if flags else dense(values)
        rows = np.empty(whole.shape, np.float32)
        standardize(whole, self.offset, self.factor, rows)
        return rows

    def to_scaled(self, weights: Array) -> Array:
        """From the data's own units."""
        return (self._on_numeric(self.transform.forward, weights) - self.offset) * self.factor

    def to_units(self, weights: Array) -> Array:
        return self._on_numeric(self.transform.backward, weights / self.factor + self.offset)

    def _on_numeric(self, function: Callable[[Array], Array], weights: Array) -> Array:
        if self.transform.is_identity:
            return weights
        numeric, rest = np.split(weights, [len(self.columns.numeric)], axis=-1)
        return np.concatenate([function(numeric), rest], axis=-1)

    def on_grid(self, values: Array) -> Array:
        """(..., features) in the field's own shape, with NaN at the points left out."""
        if self.field is None:
            raise InputError("This map was not trained on a field, such as a NetCDF variable.")
        points, numeric = positions(self.columns.source), self.columns.numeric
        grid = np.full((*values.shape[:-1], np.prod(self.field.shape)), np.nan)
        grid[..., [points[name] for name in numeric]] = values[..., : len(numeric)]
        return grid.reshape(*values.shape[:-1], *self.field.shape)
