"""Dates as text with the year first, which any calendar can be written in."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from somcli.core.arrays import Array
from somcli.errors import InputError

_PLACES = {"year": (0, 4), "month": (5, 7), "day": (8, 10), "hour": (11, 13)}
DATE_PARTS = (*_PLACES, "season")
_SEASONS = ("DJF", "MAM", "JJA", "SON")


def date_part(dates: Any, part: str) -> Any:
    """An Arrow array of float64, or of text for the season. A date with no time has the hour 0."""
    if part == "season":
        quarters = pc.floor(pc.divide(date_part(dates, "month"), 3)).cast(pa.int8())
        return pa.array([*_SEASONS, _SEASONS[0]]).take(quarters)
    codes = dates.cast(pa.binary())
    digits = pc.binary_slice(codes, *_PLACES[part])
    if part == "hour":
        digits = pc.if_else(pc.equal(digits, b""), b"0", digits)
    is_date = pc.is_in(pc.binary_slice(codes, 4, 5), pa.array([b"-", b"/", b".", None]))
    try:
        if pc.all(is_date, min_count=0).as_py():
            return digits.cast(pa.int16()).cast(pa.float64())
    except pa.ArrowInvalid:
        is_date = pc.match_substring_regex(digits, r"^\d+$")
    cell = dates[pc.index(is_date, False).as_py()].as_py()
    raise InputError(f"{cell[:40]!r} has no {part}. Write dates as 2024-03-31 or 2024-03-31 14:05.")


def moments_of(times: Any) -> Array:
    """Numbers as they are, and dates as seconds; NaN for none."""
    if pa.types.is_timestamp(times.type):
        times = times.cast(pa.timestamp(times.type.unit))
    cells = times.cast(pa.string())
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for kind in pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC"):
        try:
            read = cells.cast(kind)
        except pa.ArrowInvalid as error:
            problem = str(error).partition("\n")[0][:120]
        else:
            if kind == pa.float64():
                return np.asarray(read, float)
            return np.asarray(read.cast(pa.int64()).cast(pa.float64(), safe=False), float) / 1e6
    raise InputError(f"Times are numbers, or dates such as 2024-03-31 14:05:00. {problem}.")
