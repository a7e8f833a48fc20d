"""Text tables. Arrow parses each chunk straight to numbers; one that it refuses is looked into."""

import csv
import io
import logging
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from somcli.config.schema import Reading
from somcli.errors import InputError
from somcli.kernels import call
from somcli.readers import STDIN, cells, totals
from somcli.readers.chunks import Chunk, TextSource, count_of, open_bytes
from somcli.readers.dialect import SPACES, Row, rows_of, sniff
from somcli.readers.table import Block, Kind, Piece, Share, Table, has_no_name, reading

log = logging.getLogger("somcli")

_SEPARATORS_ONLY = re.compile(rb"^[,;|\t ]+(?=\r?$)", re.MULTILINE)
_LAST_LINES = re.compile(rb"(?:\r?\n[,;|\t ]*)+")


# A pipe can be read only once, but its start may be looked at in more than one way.
_pipes: dict[str, TextSource] = {}


def open_table(path: str, options: Reading) -> Table:
    name = "standard input" if path == STDIN else path
    text = _pipes.get(path) or TextSource(name, lambda: open_bytes(path), options.encoding)
    if not os.path.isfile(name):
        _pipes[path] = text
    return TextTable(text, options)


class TextTable(Table):
    def __init__(self, text: TextSource, options: Reading) -> None:
        self._text, self.source = text, text.name
        self.opening = zlib.crc32(text.head.partition(b"\n")[0].strip())
        self._dialect = dialect = sniff(self._text.head.decode(), options, text.name)
        self._options = replace(options, decimal=dialect.decimal)
        self._missing = cells.missing_words(options)
        self.names, self.named = dialect.names, dialect.named
        if self._text.is_whole:
            self.rough_rows = self._text.head.count(b"\n")
        self.notes = [
            note
            for note, applies in (
                (f"separator {dialect.separator!r}", dialect.separator != ","),
                ("decimal commas", dialect.decimal == ","),
                (f"encoding {self._text.encoding}", self._text.encoding not in (None, "utf-8")),
                ("no header", not dialect.named),
                (f"data from line {dialect.skip + 1}", dialect.skip > dialect.named),
            )
            if applies
        ]

    @cached_property
    def kinds(self) -> list[Kind]:
        every = range(len(self.names))
        kinds = self._kinds_in(self._first_chunk(), every)
        if self._text.is_whole:
            return kinds
        # A column that starts empty may fill later, and must not be lost.
        unknown = [
            at for at in every if kinds[at] == Kind.EMPTY and not has_no_name(self.names[at])
        ]
        for chunk in filter(
            None, self._chunks(Share()) if unknown and self._text.can_reread else ()
        ):
            for at, kind in zip(unknown, self._kinds_in(chunk, unknown), strict=True):
                kinds[at] = kind
            if not (unknown := [at for at in unknown if kinds[at] == Kind.EMPTY]):
                break
        for at in unknown:
            kinds[at] = Kind.EMPTY if self._text.can_reread else Kind.NUMBER
        return kinds

    def _kinds_in(self, chunk: Chunk, columns: Sequence[int]) -> list[Kind]:
        table = self._parse_leniently(self._prepared(chunk), chunk, dict.fromkeys(columns))
        return [
            cells.kind_of_column(column, self.names[at], self._missing)
            for at, column in zip(columns, table.columns, strict=True)
        ]

    @cached_property
    def _has_text(self) -> bool:
        rows = islice(rows_of(self._first_chunk().content.decode(), self._dialect.separator), 5)
        filled = [cell for row in rows for cell in row.cells if cell not in self._missing]
        return not all(map(cells.is_number_like, filled))

    def _first_chunk(self) -> Chunk:
        return next(filter(None, self._chunks(Share())))

    def _chunks(self, share: Share) -> Iterator[Chunk | None]:
        size = min(max(2 << 20, len(self.names) << 12), 32 << 20)
        with reading(self.source):
            yield from self._text.chunks(self._dialect.skip, size, share)

    def pieces(
        self, numbers: Sequence[int], texts: Sequence[int], share: Share
    ) -> Iterator[Piece | None]:
        _pipes.clear()
        for chunk in self._chunks(share):
            yield chunk and partial(self._block, chunk, numbers, texts)

    def _block(self, chunk: Chunk, numbers: Sequence[int], texts: Sequence[int]) -> Block:
        if chunk.is_last:
            chunk = self._without_tail(chunk)
        block = self._read(chunk, numbers, texts)
        # A row of separators alone is a spreadsheet's empty row where real rows would have text.
        # Among numbers alone it may be a row with no values, so there it keeps its place.
        if numbers and np.isnan(block.values[:, 0]).any() and self._has_text:
            empty = np.isnan(block.values).all(axis=1).any()
            if empty and (content := _SEPARATORS_ONLY.sub(b"", chunk.content)) != chunk.content:
                return self._read(chunk._replace(content=content), numbers, texts)
        return block

    def _read(self, chunk: Chunk, numbers: Sequence[int], texts: Sequence[int]) -> Block:
        content, where = self._prepared(chunk), partial(self._place, chunk)
        types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(texts, pa.string())
        table = None
        if not self._options.thousands and len(types) == len(numbers) + len(set(texts)):
            with suppress(pa.ArrowInvalid):
                table = self._parse(content, chunk, types)
        if table is not None and numbers:
            values = cells.table_as_matrix(table.select(range(len(numbers))) if texts else table)
        else:
            table = self._parse_leniently(content, chunk, dict.fromkeys(types, pa.string()))
            convert = partial(cells.as_numbers, options=self._options, where=where)
            columns = [convert(table[str(at)], self.names[at]) for at in numbers]
            values = cells.as_matrix(columns, len(table))
        return Block(values, [_trimmed(table[str(at)]) for at in texts], where)

    def _prepared(self, chunk: Chunk) -> bytes:
        if self._dialect.separator != SPACES:
            return chunk.content
        squeezed = np.empty(len(chunk.content) + 1, np.uint8)
        return squeezed[
            : call("text.squeeze", np.frombuffer(chunk.content, np.uint8), squeezed)
        ].tobytes()

    def _parse(self, content: bytes, chunk: Chunk, types: dict[int, Any]) -> Any:
        """A column whose type is None gets the one that Arrow infers."""
        is_quoted = b'"' in content
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content or b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=self._column_keys, use_threads=False, block_size=len(content) + 2
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.separator, newlines_in_values=is_quoted
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=[str(at) for at in types],
                column_types={str(at): kind for at, kind in types.items() if kind is not None},
                null_values=self._missing,
                decimal_point=self._dialect.decimal,
                true_values=[],
                false_values=[],
            ),
        )
        if is_quoted and len(table) < count_of(content, b"\n"):
            self._check_quotes(chunk)
        return table

    @cached_property
    def _column_keys(self) -> list[str]:
        return [str(at) for at in range(len(self.names))]

    def _parse_leniently(self, content: bytes, chunk: Chunk, types: dict[int, Any]) -> Any:
        with suppress(pa.ArrowInvalid):
            if b' "' not in content or self._dialect.separator == SPACES:  # Arrow keeps such quotes
                return self._parse(content, chunk, types)
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=self._dialect.separator, lineterminator="\n")
        writer.writerows(row.cells for row in self._rows(chunk))
        return self._parse(tidy.getvalue().encode(), chunk, types)

    def _rows(self, chunk: Chunk) -> Iterator[Row]:
        """The chunk's rows, less comments and spare separators, all of the right width."""
        width = len(self.names)
        needed = max((at + 1 for at in range(width) if not has_no_name(self.names[at])), default=0)
        for row in rows_of(chunk.content.decode(), self._dialect.separator):
            fits = needed <= len(row.cells) and not any(row.cells[width:])
            is_note = row.is_comment and (not fits or self._dialect.separator == SPACES)
            if fits and not is_note:
                yield row._replace(cells=(row.cells + [""] * width)[:width])
            elif any(row.cells) and not is_note:
                raise InputError(
                    f"{self.source}, line {chunk.first_line() + row.line - 1}: {len(row.cells)} "
                    f"cells, where the other rows have {width}. Mend or remove this line, which "
                    f"starts {self._dialect.separator.join(row.cells)[:60]!r}."
                )

    def _check_quotes(self, chunk: Chunk) -> None:
        """A quote that is never closed would swallow the rows after it."""
        end = 0
        try:
            for row in rows_of(chunk.content.decode(), self._dialect.separator, strict=True):
                end = row.end
        except csv.Error:
            raise InputError(
                f"{self.source}, line {chunk.first_line() + end}: a quote opens here and is not "
                "closed at the end of a cell. Close or remove it."
            ) from None

    def _place(self, chunk: Chunk, row: int) -> str:
        found = next(islice(self._rows(chunk), row, None), None)
        return f"{self.source}, line {chunk.first_line() + (found.line - 1 if found else row)}"

    def _without_tail(self, chunk: Chunk) -> Chunk:
        """Takes off the empty rows at the end of the file, and a row of totals."""
        content = chunk.content
        kept = len(content.rstrip(b",;|\t \r\n"))
        tail = _LAST_LINES.search(content, kept)
        if tail and tail[0].strip() and not self._has_text:
            log.info(f"{self.source}: passed over the rows of separators alone at its end.")
        content = content[: tail.start() if tail else None] if kept else b""
        above, _, last = content.rpartition(b"\n")
        if self._options.totals_row is False or not self._is_totals(last, above, chunk.is_first):
            return chunk._replace(content=content + b"\n")
        if self._options.totals_row is None:
            line = chunk.first_line() + content.count(b"\n")
            raise InputError(
                f"{self.source}, line {line}: this looks like a row of totals. To drop it, set "
                "'input.totals_row: true' (or --totals-row); to keep it, false (--no-totals-row)."
            )
        return chunk._replace(content=above + b"\n")

    def _is_totals(self, last: bytes, above: bytes, is_whole: bool) -> bool:
        """By its label, or by holding the sums of the rows above."""
        row = next(rows_of(last.decode(), self._dialect.separator), None)
        if row is None or not above:
            return False
        if label := totals.label_in(row.cells):
            return label.encode() not in above
        if not is_whole or above.count(b"\n") < 3:
            return False
        try:
            whole = Chunk(above + b"\n" + last, int, True, True)
            table = self._parse(self._prepared(whole), whole, dict.fromkeys(range(len(self.names))))
        except (pa.ArrowInvalid, InputError):
            return False
        numeric = [column for column in table.columns[:20] if column.type in ("int64", "double")]
        return totals.ends_in_sums(cells.as_matrix(numeric, len(table)))


def _trimmed(column: Any) -> Any:
    text = cells.as_text(column)
    content = text.buffers()[2]
    if content is None or b" " not in content.to_pybytes():
        return text
    import pyarrow.compute as pc

    return pc.utf8_trim(text, " ")
