"""Works out how a text table is laid out from its first lines.

Where two readings are both likely, it asks instead of guessing.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from somcli import limits
from somcli.config.schema import Reading
from somcli.config.values import as_number
from somcli.errors import InputError
from somcli.readers.cells import is_number_like, missing_words
from somcli.readers.table import checked_names, default_names, stand_in_name

SPACES = " "  # as a separator: any run of spaces and tabs
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_YEAR = r"(1[89]|2[01])\d\d"
_MOST_ROWS, _MOST_CELLS = 300, 20_000

csv.field_size_limit(limits.LINE_BYTES)


class Row(NamedTuple):
    line: int  # where it starts, from 1
    end: int  # the line where it ends
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        """`#12` or `#ff0000` beside numbers is data."""
        first = self.cells[0]
        if first == "#" or first.startswith(("# ", "##", "```")):
            return True
        return (
            first.startswith("#") and first != "#N/A" and not any(map(is_number_like, self.cells))
        )


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str
    skip: int  # lines before the first row of data
    names: list[str]
    named: bool


def rows_of(text: str, separator: str, *, strict: bool = False) -> Iterator[Row]:
    """The rows that are not blank lines, with the spaces around cells taken off."""
    lines = io.StringIO(text, newline=None)
    spaced = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(
        spaced if separator == SPACES else lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
    )
    start = 1
    for cells in reader:
        if len(cells) > 1 or "".join(cells).strip():
            yield Row(start, reader.line_num, [cell.strip() for cell in cells])
        start = reader.line_num + 1


def sniff(head: str, options: Reading, source: str) -> Dialect:
    declared = re.match(r'"?sep=(.)"?\r?\n', head)  # a spreadsheet's own first line
    skip = max(options.skip or 0, bool(declared))
    text = "\n" * skip + "".join(head.split("\n", skip)[skip:])
    separator = options.separator or (declared[1] if declared else _separator(text))
    rows = [row for row in islice(rows_of(text, separator), _MOST_ROWS) if any(row.cells)]
    if not rows:
        raise InputError(f"{source} is empty. Check the step that wrote it.")
    layout = _Layout(rows, options, source)
    header = layout.header()
    body = [row for row in rows if row.line > (header.end if header else 0)]
    if header is None:
        body = body[next((at for at, row in enumerate(body) if layout.may_be_data(row)), 0) :]
    skip = header.end if header else body[0].line - 1
    if body and header and layout.is_units(body[0]):
        if options.units_row is None:
            raise InputError(
                f"{source}, line {body[0].line}: {layout.quote(body[0])} is not a number. "
                "If this is a row of units, set 'input.units_row: true' (or --units-row). "
                f"If it is the real header, set 'input.skip: {body[0].line - 1}' (or --skip)."
            )
        skip = body[0].end if options.units_row else skip
    names = layout.names(header)
    decimal = options.decimal or _decimal(body, layout.numeric, options, source)
    return Dialect(separator, decimal, skip, names, bool(header or options.names))


def _separator(text: str) -> str:
    """The one that leaves the most of the text in numbers, on rows of one width."""
    lines = [line for line in text.split("\n", _MOST_ROWS)[:_MOST_ROWS] if line.strip(" \t\r,;|")]
    lines = [line for line in lines if not line.startswith("#")] or lines
    sample = "\n".join(lines[-max(2, min(30, _MOST_CELLS // len("".join(lines[-1:]) or " "))) :])
    scores = {}
    for separator in _SEPARATORS:
        rows = list(rows_of(sample, separator))
        width = _usual_width(rows)
        cells = [cell for row in rows if len(row.cells) >= width for cell in row.cells[:300]]
        covered = sum(len(cell) + 1 for cell in cells if is_number_like(cell))
        scores[separator] = covered, width > 1
    best = max(_SEPARATORS[:-1], key=scores.__getitem__)
    if all(scores[best]) and _outranks_spaces(best, "\n".join(lines[:3]) + "\n" + sample):
        return best
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][1] else "," if "," not in sample else "\t"


def _outranks_spaces(separator: str, text: str) -> bool:
    """Spaces also split dates and addresses into numbers, so they must not win on that alone."""
    marked, spaced = (list(rows_of(text, mark)) for mark in (separator, SPACES))

    def fitting(rows: list[Row]) -> int:
        return max(Counter(len(row.cells) for row in rows).values())

    if separator == "\t":  # unless it only sets off a run of numbers
        cells = [cell.split() for cell in marked[-1].cells]
        is_run = any(len(words) > 1 and all(map(is_number_like, words)) for words in cells)
        return fitting(marked) - is_run >= fitting(spaced)
    holders = [cell for row in spaced for cell in row.cells[:300] if separator in cell]
    return fitting(marked) >= fitting(spaced) and not all(map(is_number_like, holders))


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in reversed(rows))
    return max(widths, key=widths.__getitem__, default=1)


def _filled_width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row.cells) if cell.strip(",;")), default=0)


class _Layout:
    """Which columns are numeric in the later rows, and so which row is the header."""

    def __init__(self, rows: list[Row], options: Reading, source: str) -> None:
        self.rows, self.options, self.source = rows, options, source
        self.missing = set(missing_words(options))
        plain = [row for row in rows if not row.is_comment] or rows
        counted = [row for row in plain[-30:] if any(map(is_number_like, row.cells))]
        self.width = _usual_width(counted * 2 + plain[-30:])
        late = [row.cells for row in counted if len(row.cells) == self.width]
        self.late = late = late[-max(2, _MOST_CELLS // self.width // 4) :]
        self.numeric = [
            at
            for at in range(min(self.width, 500))
            if 2 * sum(is_number_like(cells[at]) for cells in late)
            >= max(1, sum(cells[at] not in self.missing for cells in late))
        ]

    def _census(self, row: Row) -> tuple[int, int]:
        """How many numbers and words the row has in the numeric columns."""
        cells = [row.cells[at] for at in self.numeric if at < len(row.cells)]
        numbers = sum(map(is_number_like, cells))
        return numbers, sum(cell not in self.missing for cell in cells) - numbers

    def _uncommented(self, row: Row) -> Row:
        first = row.cells[0].lstrip("# ")
        drop = not first and len(row.cells) > self.width  # "# a b", split at its spaces
        cells = row.cells[1:] if drop else [first, *row.cells[1:]]
        return row._replace(cells=cells) if row.is_comment and (first or drop) else row

    def _is_full(self, row: Row) -> bool:
        """Whether it has a cell for every numeric column, bar an index, and no more."""
        needed = [at for at in self.numeric if at or self.width == 1]
        filled = all(at < len(row.cells) and row.cells[at] for at in needed)
        return filled and _filled_width(row) <= self.width <= len(row.cells) + self._spare

    @property
    def _spare(self) -> int:
        """Empty columns at the end, which trailing separators make."""
        widths = (_filled_width(Row(0, 0, cells)) for cells in self.late)
        return self.width - max(widths, default=self.width)

    def may_be_data(self, row: Row) -> bool:
        numbers, words = self._census(row)
        could_be_a_name = 0 not in self.numeric and len(row.cells) == self.width
        is_title = _filled_width(row) == 1 < self.width and not could_be_a_name
        is_title = is_title and not is_number_like(row.cells[0])
        return not row.is_comment and not is_title and (numbers > 0 or not words)

    def is_units(self, row: Row) -> bool:
        numbers, words = self._census(row)
        has_dashes = bool(self.numeric) and set(row.cells) == {"-"}
        return not row.is_comment and not numbers and (words > 0 or has_dashes)

    def quote(self, row: Row) -> str:
        at = next(at for at in self.numeric if row.cells[at] not in self.missing - {"-"})
        return f"{row.cells[at][:60]!r} in column {at + 1}"

    def header(self) -> Row | None:
        if self.options.header is False:
            return None
        above: list[Row] = []
        first_data = None
        for row in self.rows:
            numbers, _ = self._census(row)
            is_wide = 2 * numbers > len(self.numeric) or (numbers and self._is_full(row))
            if not row.is_comment and is_wide and len(row.cells) >= self.width - self._spare:
                first_data = row
                break
            above.append(row)
        full = [row for row in above if self._is_full(self._uncommented(row))]
        plain = [row for row in full if not row.is_comment and self._census(row)[1] > 0]
        if not self.numeric:
            return self._uncommented(next(iter(full), self.rows[0]))
        if plain:  # the first of the last run: a second is a row of units
            return [plain[0], *(b for a, b in pairwise(plain) if b.line > a.end + 1)][-1]
        if first_data and self._names_columns(first_data):
            return first_data
        if full and full[-1].is_comment:
            return self._uncommented(full[-1])
        return self._misfit(self._uncommented(above[-1])) if above else None

    def _names_columns(self, row: Row) -> bool:
        """For a row with numbers in it, such as years, wavelengths or 0, 1, 2."""
        if self.options.header or self._census(row)[1]:
            return True
        after = [other.cells for other in self.rows if other.line > row.line][:20]
        labels = self.numeric if row.cells[0] else [at for at in self.numeric if at]
        fitting = [cells for cells in after if len(cells) >= self.width]
        yearly = [re.fullmatch(_YEAR, cells[at]) for cells in fitting for at in labels]
        if _are_years(row.cells, labels) and 10 * sum(map(bool, yearly)) < len(yearly):
            return True
        if len(fitting) < 3 or 2 * sum(_rises(cells, labels) for cells in fitting) > len(fitting):
            return False
        if not _rises(row.cells, labels):
            return False
        if [row.cells[at] for at in labels] == [str(at) for at in range(len(labels))]:
            are_integers = all(cells[at].isdigit() for cells in fitting for at in labels)
            if not (are_integers and row.cells[0]):
                return True
        steps = {round(b - a, 6) for a, b in pairwise(as_number(row.cells[at]) for at in labels)}
        if len(labels) >= 10 or (len(labels) >= 4 and len(steps) == 1):
            raise InputError(
                f"{self.source}, line {row.line}: these rising numbers could be the header or the "
                "first row. Set input.header to true or false (or --header, --no-header)."
            )
        return False

    def _misfit(self, row: Row) -> Row | None:
        """A row of words above the data that does not fit it: a title, or a faulty header."""
        count, width = _filled_width(row), self.width - self._spare
        words = sum(bool(cell) and cell not in self.missing for cell in row.cells)
        if self.options.names:
            return row if words else None
        if count == width - 1 == len(row.cells) and self._first_column_names_rows():
            return row._replace(cells=["", *row.cells])  # as R writes a table
        if self.options.header or (count >= width and 2 * words > count and width > 1):
            if count <= len(row.cells) >= self.width and count <= self.width:
                return row
        elif 2 * words < width or (words == 1 and width > 2) or row.is_comment:
            return None
        raise InputError(
            f"{self.source}, line {row.line}: the header names {count} columns, but the rows have "
            f"{width}. Mend it, or list every column under input.names (or --names). If the line "
            "is a title, set 'input.header: false'; if rows are split wrongly, input.separator."
        )

    def _first_column_names_rows(self) -> bool:
        firsts = [cells[0] for cells in self.late]
        steps = {as_number(b) - as_number(a) for a, b in pairwise(firsts)}
        return 0 not in self.numeric or (steps == {1} and len(firsts) > 2)

    def names(self, header: Row | None) -> list[str]:
        limits.check(self.width, limits.FEATURES, f"columns in {self.source}")
        if self.options.names:
            spare = self._spare if len(self.options.names) < self.width else 0
            cells = checked_names(self.options.names, self.width - spare, self.source)
        elif header:
            cells = header.cells[: self.width]
        else:
            return default_names(self.width)
        cells = [" ".join(cell.split("\n")) for cell in cells] + [""] * (self.width - len(cells))
        return [cell if cell.strip(",;") else stand_in_name(at) for at, cell in enumerate(cells)]


def _are_years(cells: list[str], columns: list[int]) -> bool:
    years = {cells[at] for at in columns if re.fullmatch(_YEAR, cells[at])}
    return len(years) == len(columns) > 1


def _rises(cells: list[str], columns: list[int]) -> bool:
    return len(columns) > 1 and all(
        as_number(cells[a]) < as_number(cells[b]) for a, b in pairwise(columns)
    )


def _decimal(rows: list[Row], numeric: list[int], options: Reading, source: str) -> str:
    """A comma, if a number shows that it cannot be a thousands mark."""
    if options.thousands in (",", "."):
        return "." if options.thousands == "," else ","
    rows = rows[: max(4, _MOST_CELLS // max(len(numeric), 1))]
    cells = [row.cells[at] for row in rows for at in numeric if at < len(row.cells)]

    def shown(mark: str) -> int:
        fraction = re.compile(rf"[-+\d.,' ]*\d\{mark}\d+([eE][-+]?\d+)?")
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+")
        return sum(
            bool(mark in cell and fraction.fullmatch(cell) and not grouped.fullmatch(cell))
            for cell in cells
        )

    if "," not in "".join(cells):
        return "."
    commas, points = shown(","), shown(".")
    unclear = next((cell for cell in cells if "," in cell and is_number_like(cell)), None)
    if unclear and not (commas or points):
        raise InputError(
            f"{source}: the comma in {unclear!r} could be a decimal mark or a thousands mark. "
            """Set input.decimal or input.thousands to "," (or --decimal, --thousands)."""
        )
    return "," if commas > points else "."
