"""Dates as text with the year first, which any calendar can be written in."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from somcli.core.arrays import Array
from somcli.errors import InputError
from somcli.io.cells import as_arrow

_PLACES = {"year": (0, 4), "month": (5, 7), "day": (8, 10), "hour": (11, 13)}
DATE_PARTS = (*_PLACES, "season")
_EARLIEST = "0000-01-01 00:00:00"
DATE = re.compile(r"\d{4}[-/]\d\d([-/]\d\d([ T]\d\d:\d\d(:\d\d)?)?)?")
_SEASONS = ("DJF", "MAM", "JJA", "SON")


def date_part(dates: Any, part: str) -> Any:
    """An Arrow array of float64, or of text for the season. A date with no time has the hour 0."""
    if isinstance(dates, pa.Scalar):
        return date_part(pa.array([dates.as_py()], pa.string()), part)[0]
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


def comparable(dates: Any) -> Any:
    """Spelled alike and filled up to the second, so that the order of text is that of time."""
    cells = pc.utf8_slice_codeunits(dates, 0, len(_EARLIEST))
    cells = pc.replace_substring(pc.replace_substring(cells, "/", "-"), "T", " ")
    endings = pa.array([_EARLIEST[length:] for length in range(len(_EARLIEST) + 1)])
    lengths = pc.utf8_length(cells)
    ending = endings[lengths.as_py()] if isinstance(lengths, pa.Scalar) else endings.take(lengths)
    return pc.binary_join_element_wise(cells, ending, "")


def moments_of(times: Any, calendar: str = "") -> Array:
    """Numbers as they are, and dates as seconds; NaN for none."""
    if calendar:
        return _moments_in(calendar, as_arrow(times))
    if pa.types.is_timestamp(times.type):
        times = times.cast(pa.timestamp(times.type.unit))
    cells = times.cast(pa.string())
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()), float)
    year, month, day = (np.asarray(date_part(cells, part), float) for part in DATE_PARTS[:3])
    for text, zone in (cells, None), (cells, "UTC"), (comparable(cells), None):
        with suppress(pa.ArrowInvalid):
            ticks = text.cast(pa.timestamp("us", zone)).cast(pa.int64())
            return np.asarray(ticks.cast(pa.float64(), safe=False), float) / 1e6
    if np.nanmax(day) > 30 or not np.any((month == 2) & (day > 28)):
        raise InputError("Times are numbers, or dates such as 2024-03-31 14:05:00.")
    # Only the 360-day calendar of climate models has such days in February.
    return ((year * 360 + month * 30 + day) * 24 + np.asarray(date_part(cells, "hour"))) * 3600


def _moments_in(calendar: str, dates: Any) -> Array:
    """For dates as cftime writes them. Only the distinct days have to go through it."""
    import cftime

    parts = pc.extract_regex(dates, r"^(?P<day>-?\d+-\d+-\d+).(?P<clock>.*)")
    days = parts.field("day").dictionary_encode()
    numbers = (map(int, text.rsplit("-", 2)) for text in days.dictionary.to_pylist())
    counts = [cftime.datetime(y, m, d, calendar=calendar).toordinal() for y, m, d in numbers]
    clock = moments_of(pc.binary_join_element_wise("1970-01-01", parts.field("clock"), " "))
    return np.array(counts, float)[np.asarray(days.indices)] * 86400 + clock
