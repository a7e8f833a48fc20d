"""The only way from any table to rows: match, transform, scale. It is stored in the model."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from somcli.core.arrays import Array, RowBlock, changed, dense, positions
from somcli.core.threads import in_parts
from somcli.features.categories import Coded, one_hot
from somcli.features.matching import Columns
from somcli.features.outliers import is_wild
from somcli.features.preparation import Preparation
from somcli.features.transform import Transform
from somcli.io.field import Field
from somcli.kernels.rows import standardize

Cells = tuple[Array, Array]  # their rows and columns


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
    # (2, numeric columns): the transformed range that tells wild cells; NaN where none can be.
    usual: Array | None = None
    layers: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)  # their columns
    preparation: Preparation = dataclasses.field(default_factory=Preparation)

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

    def encode(
        self, values: RowBlock, categories: Sequence[Coded] = (), wild: Cells | None = None
    ) -> RowBlock:
        """Transformed values as float32 rows. Wild cells and unseen categories count as missing.

        A caller that has the `wild_cells` already may pass them.
        """
        values = self._tamed(values, *(wild or self.wild_cells(values)))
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

    @property
    def column_count(self) -> int:
        return len(self.columns.numeric) + len(self.categories)

    def missing_in(self, rows: Array) -> Array:
        """How many columns each encoded row lacks."""
        numeric = len(self.columns.numeric)
        firsts = np.cumsum([numeric, *map(len, self.categories)])[:-1]
        gaps = np.isnan(rows if not self.categories else rows[:, np.r_[:numeric, firsts]])
        return gaps.sum(axis=1, dtype=np.int32)

    def wild_cells(self, values: RowBlock) -> Cells:
        if self.usual is None:
            return np.empty(0, int), np.empty(0, int)
        fenced = np.flatnonzero(~np.isnan(self.usual[0]))
        rows, places = np.nonzero(
            is_wild(dense(values).take(fenced, axis=1), self.usual[:, fenced])
        )
        return rows, fenced[places]

    def _tamed(self, values: RowBlock, rows: Array, columns: Array) -> RowBlock:
        """A row with nothing but wild cells keeps a node: they are held at their columns' ends."""
        if self.usual is None or not len(rows):
            return values
        tamed = dense(values).astype(float)
        held, tamed[rows, columns] = tamed[rows, columns].clip(*self.usual[:, columns]), np.nan
        is_lost = np.isnan(tamed).all(axis=1)[rows]
        tamed[rows[is_lost], columns[is_lost]] = held[is_lost]
        return tamed

    def to_scaled(self, weights: Array) -> Array:
        """From the data's own units."""
        forward, offset = partial(self._on_numeric, self.transform.forward), self.offset
        return in_parts(lambda at: (forward(weights[at]) - offset) * self.factor, weights.shape, 4)

    def to_units(self, weights: Array) -> Array:
        backward, offset = partial(self._on_numeric, self.transform.backward), self.offset
        return in_parts(lambda at: backward(weights[at] / self.factor + offset), weights.shape, 4)

    def unscaled(self, values: Array, feature: int) -> Array:
        """Undoes one feature's scaling, but not its transform."""
        return values / self.factor[feature] + self.offset[feature]

    def _on_numeric(self, function: Callable[[Array], Array], weights: Array) -> Array:
        if self.transform.is_identity:
            return weights
        numeric, rest = np.split(weights, [len(self.columns.numeric)], axis=-1)
        return np.concatenate([function(numeric), rest], axis=-1)

    def on_grid(self, values: Array) -> Array:
        """(..., features) in the field's own shape, with NaN at the points left out."""
        return self.columns.on_grid(values)
