"""Gives the rows of other files the nodes or clusters of the rows with the same id or date."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from somcli.core.arrays import Array
from somcli.errors import InputError, listing
from somcli.io.cells import as_text
from somcli.io.table import Table

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def key_column(table: Table, name: str | None) -> int:
    at = table.find(name) if name else None
    at = table.row_id if at is None else at
    if at is None:
        called = f"a column {name!r}" if name else "an id. Set input.id, or name the key column"
        raise InputError(f"To be joined, {table.source} needs {called}.")
    return at


class Keys:
    """Dates match by their day alone, where no day comes twice: noon then meets midnight."""

    def __init__(self, parts: Sequence[Any]) -> None:
        keys = pa.concat_arrays([as_text(part) for part in parts])
        first = next(iter(keys.drop_null()[:1].to_pylist()), "")
        self._length = 0
        for length in (10, 16, 19, 99) if _DATE.match(first) else ():
            self._length = length
            if _repeated(self._plain(keys)) is None:
                break
        self._keys = self._plain(keys)
        if (twice := _repeated(self._keys)) is not None:
            raise InputError(f"The id {twice} comes twice, so rows cannot be joined by it.")

    def _plain(self, keys: Any) -> Any:
        keys = pc.if_else(pc.equal(keys, ""), None, keys)
        if not self._length:
            return pc.replace_substring_regex(keys, r"^(-?\d+)\.0*$", r"\1")
        return pc.replace_substring(pc.utf8_slice_codeunits(keys, 0, self._length), "T", " ")

    def places_of(self, parts: Iterable[Any]) -> Iterator[Array]:
        """For each block of other keys: the row that each belongs to, or -1."""
        blocks = [self._plain(as_text(part)) for part in parts]
        places = pc.index_in(pa.concat_arrays(blocks), self._keys, skip_nulls=True).fill_null(-1)
        yield from np.split(np.asarray(places), np.cumsum([len(block) for block in blocks])[:-1])


def _repeated(keys: Any) -> str | None:
    counted = keys.drop_null().value_counts()
    twice = counted.field("values").filter(pc.greater(counted.field("counts"), 1))
    return listing(twice[:1].to_pylist()) if len(twice) else None
