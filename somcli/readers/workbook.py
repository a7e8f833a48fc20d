"""A spreadsheet is read as the text table that it would be saved as."""

import csv
import io
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from somcli.config.schema import Reading
from somcli.errors import InputError, listing, suggest
from somcli.readers.chunks import TextSource
from somcli.readers.table import Table
from somcli.readers.text import TextTable


def open_table(path: str, options: Reading) -> Table:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if options.sheet and options.sheet not in names:
            raise InputError(
                f"{path} has no sheet {options.sheet!r}. {suggest(options.sheet, names)}"
            )
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in ([options.sheet] if options.sheet else names)
        }
    tables = {name: rows for name, rows in sheets.items() if _has_numbers(rows)} or sheets
    if len(tables) > 1:
        raise InputError(
            f"{path} has several sheets: {listing(tables)}. Choose with input.sheet (or --sheet)."
        )
    rows = ([_written(cell) for cell in row] for row in next(iter(tables.values())))
    return table_of_rows(path, (row if any(row) else [] for row in rows), options)


def table_of_rows(source: str, rows: Iterable[list[str]], options: Reading) -> Table:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    content = text.getvalue().encode()
    options = replace(options, separator=",")
    return TextTable(TextSource(source, lambda: io.BytesIO(content), "utf-8"), options)


def _has_numbers(rows: list[list[Any]]) -> bool:
    return sum(any(isinstance(cell, float | int) for cell in row) for row in rows[:200]) > 0


def _written(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
