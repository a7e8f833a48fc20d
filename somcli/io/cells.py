"""What a cell holds, and columns of cells as numbers."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from somcli.config.schema import Reading
from somcli.config.values import as_number
from somcli.core.arrays import Array
from somcli.errors import InputError, reading_key
from somcli.io.table import Kind, is_unnamed_first, kind_of_numbers

MISSING: tuple[str, ...] = (
    "",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NaN",
    "nan",
    "NAN",
    "-nan",
    "#N/A",
    "#NA",
    "<NA>",
)
MISSING += ("null", "NULL", "Null", "None", "none", "-", "--", "?", ".")

_FEW_WORDS = 3
_CURRENCY = "[$€£¥₹]"
_GROUPS = r"\d{1,3}(?:,\d\d)*(?:MARK\d{3})+"  # as in 1,234,567, or in India 12,34,567
_DIGITS = "(" + _GROUPS.replace("MARK", "[,.' _]") + r"([.,]\d+)?|\d+(\.\d*|,\d+)?|\.\d+)"
# A number as people write one. Some of these are refused later, but never taken for text.
_NUMBER_LIKE = re.compile(
    rf"[=<>~(]? ?[-+\u2212]?{_CURRENCY}? *[-(]?({_DIGITS}([ed][-+]?\d+)?|inf(inity)?)"
    rf"( ?[%°]| ?{_CURRENCY}| [a-zµ°/]{{1,4}})?[-)]?|{_CURRENCY} *-|- *{_CURRENCY}",
    re.IGNORECASE,
)
# How a date starts. Only `features.dates` reads one.
_DATE_LIKE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-\d\d|(\d\d?[- ])?[a-z]{3,9}[- ](\d\d?,? )?\d{4})($|[ T])",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d\d)*([,.' _\xa0\u202f])\d{3}(\1\d{3})*([.,]\d+)?")

# What a table's notes say of its numbers.
DECIMAL_COMMAS, THOUSANDS_POINTS = "decimal commas", "points between thousands"


def without_currency(cell: str) -> str:
    """Take the sign, and any brackets, off a sum of money."""
    bare, signs = re.subn(_CURRENCY, "", cell)
    return bare.strip("() \xa0\u202f") if signs else cell


def is_number_like(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(unicodedata.normalize("NFKC", cell).strip()))


def missing_words(options: Reading) -> list[str]:
    return [*MISSING, *(word for word in options.missing if np.isnan(as_number(word)))]


def kind_of_cells(cells: Iterable[str | None], name: str, missing: Sequence[str]) -> Kind:
    """A column is numeric unless it is mostly words, and of more kinds than its numbers."""
    filled = [cell.strip() for cell in cells if cell and cell.strip() not in missing]
    numbers = [cell for cell in filled if is_number_like(cell)]
    if not filled:
        return Kind.EMPTY
    if 2 * len(numbers) < len(filled) and 2 * len(set(numbers)) <= len(set(filled)):
        if all(map(_DATE_LIKE.match, filled)):
            return Kind.DATE
        return Kind.TEXT if len(set(filled)) > _FEW_WORDS else Kind.FEW_WORDS
    return kind_of_numbers(np.array([as_number(cell) for cell in numbers]), name)


def kind_of_column(column: Any, name: str, missing: Sequence[str]) -> Kind:
    """For the start of an Arrow column of any type."""
    kind = column.type
    if pa.types.is_null(kind):
        return Kind.EMPTY
    if _is_numeric(kind):
        first = column[:1].to_pylist()
        may_count = first in ([0], [1]) or (is_unnamed_first(name) and first != [None])
        if not may_count:
            return Kind.NUMBER
        return kind_of_numbers(np.asarray(_as_floats(column), float), name)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Kind.DATE
    if not str(kind).removeprefix("large_").startswith("string"):
        return Kind.OTHER
    cells = column.to_pylist()
    filled = [cell for cell in cells if cell and cell.strip() not in missing]
    return kind_of_cells(filled[:1000], name, missing)


def _is_numeric(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)


def _as_floats(column: Any) -> Any:
    return column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)


def as_arrow(column: Any) -> Any:
    """One Arrow array, from a column of any type."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "SO":
        column = [
            c.decode(errors="replace") if isinstance(c, bytes) else c for c in column.tolist()
        ]
    if isinstance(column, np.ndarray):
        column = column.astype(column.dtype.newbyteorder("="), copy=False)
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = pa.array(column, from_pandas=True)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def as_text(column: Any) -> Any:
    column = as_arrow(column)
    if pa.types.is_nested(column.type):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], "str")
    return column if column.type == pa.string() else column.cast(pa.string())


def as_vectors(column: Any, width: int | None = None) -> Array | None:
    """(rows, width) from lists of numbers that are all as long; otherwise None."""
    if "list" not in type(column.type).__name__.lower() or not _is_numeric(column.type.value_type):
        return None
    lists = as_arrow(column)
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    width = width or int(lengths.max(initial=0))
    if not width or not np.isin(lengths, (0, width)).all():
        return None
    values = lists.flatten()
    values = np.asarray(values if values.type == pa.float32() else _as_floats(values))
    if lengths.all():
        return values.reshape(-1, width)
    vectors = np.full((len(lists), width), np.nan, values.dtype)
    vectors[lengths > 0] = values.reshape(-1, width)
    return vectors


def as_matrix(columns: Sequence[Any], rows: int) -> Array:
    """Float64 Arrow columns as one array, with NaN for what is missing."""
    if not (columns and rows):
        return np.empty((rows, len(columns)))
    return table_as_matrix(pa.Table.from_arrays(columns, [""] * len(columns)))


def table_as_matrix(table: Any) -> Array:
    batches = [batch for batch in table.to_batches() if batch.num_rows]
    parts = [np.asarray(batch.to_tensor(null_to_nan=True, row_major=True)) for batch in batches]
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty((0, table.shape[1]))])


def as_numbers(column: Any, name: str, options: Reading, where: Callable[[int], str]) -> Any:
    """Read an Arrow column of any type as float64. A cell that is no number is an error."""
    if _is_numeric(column.type) or pa.types.is_boolean(column.type):
        return _as_floats(column)
    import pyarrow.compute as pc

    written = as_text(column)
    cells = pc.utf8_trim_whitespace(written)
    is_missing = pc.is_in(cells, value_set=pa.array(missing_words(options)))
    cells = pc.if_else(is_missing, pa.scalar(None, pa.string()), cells)
    with suppress(pa.ArrowInvalid):
        return _with_a_point(cells, options).cast(pa.float64())
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    if pc.all(pc.match_substring_regex(cells, "(?i)^(true|false)$")).as_py():
        return cells.cast(pa.bool_()).cast(pa.float64())
    cells = pc.utf8_ltrim(cells, "=")  # a tied rank, or a spreadsheet's formula for a number
    cells = _amounts(cells, name, where)
    # Before a decimal mark, as in 1,250.50, another mark can only be one of thousands.
    for mark in ",.' ".replace(decimal := options.decimal or ".", ""):
        cells = _ungrouped(cells, mark, before=f"[{decimal}]")
    cells = _with_a_point(cells, options)
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        row = _first_unreadable(cells)
        cell = written[row].as_py().strip()
        raise InputError(
            f"{where(row)}, column {name!r}: {cell[:60]!r} is not a number. {_fix(cell, options)}"
        ) from None


def _with_a_point(cells: Any, options: Reading) -> Any:
    """Rewrite numbers from the file's own marks to those that Arrow reads."""
    import pyarrow.compute as pc

    if options.thousands:
        cells = _ungrouped(cells, options.thousands, before=rf"($|[^\d{options.thousands}])")
    if options.decimal == ",":  # a point is then no decimal mark, and must not be read as one
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return cells


def _ungrouped(cells: Any, mark: str, before: str) -> Any:
    """Take a thousands mark out of the cells whose groups of digits come before this pattern."""
    import pyarrow.compute as pc

    groups = _GROUPS.replace("MARK", f"[{mark}]")
    is_grouped = pc.match_substring_regex(cells, f"^[-+]?{groups}{before}")
    return pc.if_else(is_grouped, pc.replace_substring(cells, mark, ""), cells)


def _amounts(cells: Any, name: str, where: Callable[[int], str]) -> Any:
    """Take the sign off sums of money. As in accounts, $(5) is -5 and $- is 0."""
    import pyarrow.compute as pc

    (signs,) = pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})").flatten()
    if not len(kinds := signs.drop_null().unique()):
        return cells
    if len(kinds) > 1:
        raise InputError(
            f"{where(pc.index(signs, kinds[1]).as_py())}, column {name!r}: it has both {kinds[0]} "
            f"and {kinds[1]}. Convert the amounts to one currency."
        )
    bare = pc.replace_substring_regex(
        cells, f"^([-+(]?) *{_CURRENCY} *| *{_CURRENCY}(\\)?)$", r"\1\2"
    )
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$", r"-\1")
    return pc.if_else(signs.is_valid(), pc.if_else(pc.equal(bare, "-"), "0", bare), cells)


def with_decimal_points(cells: Any, notes: Sequence[str]) -> Any:
    """Respell text such as 13,6 as 13.6, if its table's notes say that it has decimal commas."""
    if DECIMAL_COMMAS not in notes or cells.type != pa.string():
        return cells
    import pyarrow.compute as pc

    cells = _ungrouped(cells, ".", before="(,|$)" if THOUSANDS_POINTS in notes else ",")
    return pc.replace_substring_regex(cells, r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2")


def _first_unreadable(cells: Any) -> int:
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            cells[low:middle].cast(pa.float64())
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _fix(cell: str, options: Reading) -> str:
    if grouped := _GROUPED.fullmatch(without_currency(cell)):
        mark = unicodedata.normalize("NFKC", grouped[1])
        return f"If {mark!r} is a thousands mark, set {reading_key('thousands')} to it."
    if re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?", without_currency(cell)):
        mark = options.decimal or "."
        return f"The decimal mark here is {mark!r}. Mend the cell, or set {reading_key('decimal')}."
    if is_number_like(cell):
        return (
            "Write it as a plain number, with any minus sign in front and no unit or brackets. "
            f"If it stands for no value, as a detection limit may, "
            f"list it under {reading_key('missing')}."
        )
    return (
        f"Mend it, list it under {reading_key('missing')}, "
        "or leave the column out (in training, with input.exclude)."
    )
