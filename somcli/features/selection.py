"""Reads chosen columns of a table, with missing values marked and infinite ones refused."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from somcli.config.schema import Reading
from somcli.config.values import as_number
from somcli.errors import InputError
from somcli.features.roles import FILE_COLUMN
from somcli.kernels import call
from somcli.kernels.layout import Array
from somcli.readers.table import Block, Piece, Share, Table

ABSENT = -2  # a column that a sparse file does not mention
_NO_CATEGORY = ("", "NA", "N/A", "NaN", "nan", "#N/A")


class Extent(NamedTuple):
    low: Array
    high: Array
    has_gaps: bool


class Selected(NamedTuple):
    values: Any  # the feature columns
    extent: Extent
    extras: Array  # other numeric columns
    texts: list[Any]
    where: Callable[[int], str]


class Coded(NamedTuple):
    """A text column as numbers: `names[code]`, or -1 for none."""

    codes: Any
    names: list[str]

    def among(self, known: dict[str, int]) -> Array:
        """The codes of another list of names. `7.0` matches `7` and `True` matches `true`."""
        codes = [known.get(name, -1) for name in self.names]
        if -1 in codes:
            alike = {_spelled_plainly(name): code for name, code in known.items()}
            codes = [known.get(name, alike.get(_spelled_plainly(name), -1)) for name in self.names]
        return np.array([*codes, -1], np.int32)[self.codes[:]]


def _spelled_plainly(name: str) -> str:
    return (
        name.lower() if name.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0*$", r"\1", name)
    )


def coded(text: Any, missing: Sequence[str]) -> Coded:
    encoded = text.fill_null("").dictionary_encode()
    words = encoded.dictionary.to_pylist()
    names = [word for word in words if word not in _NO_CATEGORY and word not in missing]
    codes = Coded(np.from_dlpack(encoded.indices), words).among(positions(names))
    return Coded(codes, names)


def positions(names: Sequence[str]) -> dict[str, int]:
    return {name: at for at, name in enumerate(names)}


def in_natural_order(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: (np.nan_to_num(as_number(name), nan=np.inf), name))


def extent_of(values: Any) -> Extent:
    low, high = (np.full(values.shape[1], start, values.dtype) for start in (np.inf, -np.inf))
    if isinstance(values, np.ndarray):
        return Extent(low, high, bool(call("sums.extremes", values, low, high)))
    low[:] = high[:] = 0
    with np.errstate(invalid="ignore"):
        np.minimum.at(low, values.indices, values.data)
        np.maximum.at(high, values.indices, values.data)
    return Extent(low, high, False)


class Selection:
    """Columns by their place in the table."""

    def __init__(
        self,
        table: Table,
        features: Sequence[int],
        extras: Sequence[int] = (),
        texts: Sequence[int] = (),
        missing: Sequence[str] = (),
    ) -> None:
        self.table, self._features, self._extras, self._texts = table, features, extras, texts
        self._sentinels = [value for value in map(as_number, missing) if not np.isnan(value)]
        # A sparse matrix has no room for other columns, so those travel as text.
        self._as_text = list(extras) if table.sparse else []
        numbers = (*features, *(() if table.sparse else extras))
        self._numbers = [at for at in dict.fromkeys(numbers) if at != ABSENT]
        place = {at: index for index, at in enumerate(self._numbers)}
        self._picks = [
            np.array([place.get(at, -1) for at in part], int) for part in (features, extras)
        ]

    def pieces(self, share: Share) -> Iterator[Callable[[], Selected] | None]:
        texts = [at for at in (*self._as_text, *self._texts) if at != FILE_COLUMN]
        for piece in self.table.pieces(self._numbers, texts, share):
            yield piece and partial(self._read, piece)

    def _read(self, piece: Piece) -> Selected:
        block = piece()
        texts = list(block.texts)
        if self.table.sparse:
            values, extras = self._sparse(block), self._parsed(block)
            del texts[: len(self._as_text)]
        else:
            values = self._marked(block.values)
            extras = values.take(self._picks[1], axis=1).astype(float, copy=False)
            if len(self._numbers) > len(self._features):
                values = values.take(self._picks[0], axis=1)
        for at in (at for at, column in enumerate(self._texts) if column == FILE_COLUMN):
            import pyarrow as pa

            texts.insert(at, pa.repeat(self.table.source, values.shape[0]))
        extent = extent_of(values)
        if not (np.all(extent.low > -np.inf) and np.all(extent.high < np.inf)):
            self._refuse_infinite(values, self._features, block)
        if np.isinf(extras).any():
            self._refuse_infinite(extras, self._extras, block)
        return Selected(values, extent, extras, texts, block.where)

    def _marked(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            for sentinel in self._sentinels:
                values = np.where(values == values.dtype.type(sentinel), np.nan, values)
        return values

    def _sparse(self, block: Block) -> Any:
        values = block.values
        if len(self._numbers) == len(self._features):
            return values
        places = np.flatnonzero(self._picks[0] >= 0).astype(values.indices.dtype)
        shape = values.shape[0], len(self._features)
        return type(values)((values.data, places[values.indices], values.indptr), shape)

    def _parsed(self, block: Block) -> Array:
        if not self._as_text:
            return np.empty((block.values.shape[0], 0))
        from somcli.readers.cells import as_matrix, as_numbers

        columns = [
            as_numbers(text, self.table.names[at], Reading(), block.where)
            for at, text in zip(self._as_text, block.texts, strict=False)
        ]
        return self._marked(as_matrix(columns, block.values.shape[0]))

    def _refuse_infinite(self, values: Any, columns: Sequence[int], block: Block) -> None:
        if isinstance(values, np.ndarray):
            row, column = np.argwhere(np.isinf(values))[0]
            problem = "an infinite value. Mend it, or list it under input.missing (or --missing)"
        else:
            entry = np.flatnonzero(~np.isfinite(values.data))[0]
            row, column = np.searchsorted(values.indptr, entry, "right") - 1, values.indices[entry]
            problem = "sparse input cannot hold a missing or infinite value. Mend it"
        name = self.table.names[columns[column]]
        raise InputError(f"{block.where(int(row))}, column {name!r}: {problem}.")
