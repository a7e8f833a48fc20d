"""Parquet, a row group at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow.parquet

from somcli.config.schema import Reading
from somcli.readers import cells
from somcli.readers.table import Block, Kind, Piece, Share, Table, piece_rows, reading


def open_table(path: str, options: Reading) -> Table:
    return _ParquetTable(path, options)


class _ParquetTable(Table):
    def __init__(self, path: str, options: Reading) -> None:
        self.source, self._options = path, options
        self.names = pyarrow.parquet.read_schema(path).names

    @cached_property
    def kinds(self) -> list[Kind]:
        with reading(self.source), pyarrow.parquet.ParquetFile(self.source) as file:
            head = next(file.iter_batches(1000), None) or file.schema_arrow.empty_table()
        missing = cells.missing_words(self._options)
        return [
            Kind.COUNTER
            if name.startswith("__index")
            else cells.kind_of_column(column, name, missing)
            for name, column in zip(self.names, head.columns, strict=True)
        ]

    def pieces(
        self, numbers: Sequence[int], texts: Sequence[int], share: Share
    ) -> Iterator[Piece | None]:
        wanted = list(dict.fromkeys(self.names[at] for at in (*numbers, *texts)))
        size, number, first = piece_rows(len(wanted)), 0, 0
        with reading(self.source), pyarrow.parquet.ParquetFile(self.source) as file:
            for group in range(file.num_row_groups):
                rows = file.metadata.row_group(group).num_rows
                batches = file.iter_batches(size, [group], wanted)
                for start in range(0, rows, size):
                    if any(share.holds(number + k) for k in range(-(-(rows - start) // size))):
                        piece = partial(self._block, next(batches), first + start, numbers, texts)
                    yield piece if share.holds(number) else None
                    number += 1
                first += rows
            if not first:  # an empty block still tells the columns
                empty = file.schema_arrow.empty_table()
                yield partial(self._block, empty, 0, numbers, texts) if share.holds(0) else None

    def _block(self, batch: Any, first: int, numbers: Sequence[int], texts: Sequence[int]) -> Block:
        def where(row: int) -> str:
            return f"{self.source}, row {first + row + 1}"

        with reading(self.source):
            names = [self.names[at] for at in numbers]
            columns = [cells.as_numbers(batch[name], name, self._options, where) for name in names]
            strings = [cells.as_text(batch[self.names[at]]) for at in texts]
            return Block(cells.as_matrix(columns, len(batch)), strings, where)
