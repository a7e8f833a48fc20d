"""Flow cytometry files, FCS 2.0 to 3.2. A column is named by its marker, or else its channel."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from somcli.config.schema import Reading
from somcli.core.arrays import Array
from somcli.errors import InputError
from somcli.io.arrays import ArrayTable
from somcli.io.charsets import decode
from somcli.io.table import Kind, Table

# An instrument's own records of an event, which are no properties of the cell.
_RECORDS = re.compile(r"time|hdr-(t|ce|se|v)|event[ _]?(#|number|count)", re.IGNORECASE)


def open_table(path: str, options: Reading) -> Table:
    """A file of several data sets gives its first."""
    content = Path(path).read_bytes()
    if not content.startswith(b"FCS"):
        raise ValueError("it does not start as an FCS file does")
    text_start, text_end, data_start = (
        int(content[at : at + 8].strip() or 0) for at in (10, 18, 26)
    )
    keys = _keywords(decode(content[text_start : text_end + 1].rstrip(b"\0"), path))
    if absent := [key for key in ("$PAR", "$DATATYPE", "$BYTEORD") if key not in keys]:
        raise ValueError(f"it lacks the keyword {absent[0]}")
    if keys.get("$MODE", "L").upper() != "L":
        raise InputError(f"{path} holds histograms, not events. Export it in list mode.")
    numbers = range(1, int(keys["$PAR"]) + 1)
    channels = [keys.get(f"$P{n}N") or f"P{n}" for n in numbers]
    markers = [keys.get(f"$P{n}S", "") for n in numbers]
    events = _events(content, data_start or int(keys["$BEGINDATA"]), keys, channels)
    if options.compensate:
        _compensate(path, events, channels, keys)
    narrow = events.astype(np.float32)
    values = narrow if np.array_equal(narrow, events) else events
    table = ArrayTable(path, options, values, _names(channels, markers))
    table.channels = dict(enumerate(channels))
    table.aliases = {at: marker for at, marker in enumerate(markers) if marker}
    table.kinds = [
        Kind.ANNOTATION if _RECORDS.fullmatch(channel) else Kind.NUMBER for channel in channels
    ]
    table.has_spillover = bool(_spillover(keys))
    return table


def _keywords(text: str) -> dict[str, str]:
    """A doubled delimiter stands for itself, except where a writer left a value empty."""
    mark, body = re.escape(text[0]), text[1:].rstrip(" \r\n").removesuffix(text[0])
    cell = rf"(?:[^{mark}]|{mark}{mark}(?!\$))*"
    pairs = re.findall(rf"([^{mark}]+){mark}((?!{mark}[^{mark}]){cell}|)(?:{mark}|$)", body)
    return {key.strip().upper(): v.replace(2 * text[0], text[0]).strip() for key, v in pairs}


def _names(channels: list[str], markers: list[str]) -> list[str]:
    """A marker that two channels share is followed by the channel."""
    markers = [m if re.search(r"\w", m) else c for c, m in zip(channels, markers, strict=True)]
    times = Counter(markers)
    pairs = zip(channels, markers, strict=True)
    return [m if times[m] == 1 or m == c else f"{m} {c}" for c, m in pairs]


def _events(content: bytes, start: int, keys: dict[str, str], channels: list[str]) -> Array:
    order = keys["$BYTEORD"].replace(" ", "").split(",")
    if order not in (sorted(order), sorted(order, reverse=True)):
        raise ValueError(f"its byte order {keys['$BYTEORD']} is not supported")
    numbers, is_little = range(1, len(channels) + 1), order[0] == "1"
    kinds = [keys.get(f"$P{n}DATATYPE", keys["$DATATYPE"]).upper() for n in numbers]
    if "A" in kinds or any(int(keys[f"$P{n}B"]) % 8 for n in numbers):
        raise ValueError("its values are text, or packed across bytes, which is not supported")
    ends = np.cumsum([0] + [int(keys[f"$P{n}B"]) // 8 for n in numbers])
    # Instruments often misstate where the data ends, so the count of events comes first.
    stated = (int(content[34:42].strip() or 0) or int(keys.get("$ENDDATA", 0))) + 1 - start
    count = int(keys.get("$TOT") or stated // ends[-1])
    if start + count * ends[-1] > len(content):
        raise ValueError(f"it ends before its {count:,} events do")
    if stated > 1 and abs(stated - count * ends[-1]) >= ends[-1]:
        raise ValueError(f"its data segment does not hold the {count:,} events of $TOT")
    raw = np.frombuffer(content, np.uint8, count * ends[-1], start).reshape(count, ends[-1])
    events = np.empty((count, len(channels)))
    for at, kind in enumerate(kinds):
        cells = raw[:, ends[at] : ends[at + 1]]
        own = {key: keys.get(f"$P{at + 1}{key}", "") for key in "REG"}
        values = _values(cells, kind == "I", is_little, own)
        is_clock = channels[at].lower() == "time"
        events[:, at] = values * float(keys.get("$TIMESTEP") or 1) if is_clock else values
    return events


def _values(cells: Array, is_integer: bool, is_little: bool, own: dict[str, str]) -> Array:
    """As flowCore has them: only integers have log amplifiers, and only linear ones a gain."""
    width, gain = cells.shape[1], float(own["G"] or 1) or 1
    decades, lowest = map(float, (*(own["E"] or "0").split(","), "0")[:2])
    if not is_integer:
        values = cells.view(f"{'<' if is_little else '>'}f{width}")[:, 0].astype(float)
        return values if decades else values / gain
    words = np.zeros((len(cells), 8), np.uint8)
    words[:, :width] = cells if is_little else cells[:, ::-1]
    levels = float(own["R"] or 256**width)
    used = min(max(int(levels) - 1, 1).bit_length(), 64)  # higher bits are the instrument's flags
    values = (words.view("<u8")[:, 0] & np.uint64(2**used - 1)).astype(float)
    return 10 ** (decades * values / levels) * (lowest or 1) if decades else values / gain


def _spillover(keys: dict[str, str]) -> str:
    return next(filter(None, map(keys.get, ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER"))), "")


def _compensate(path: str, events: Array, channels: list[str], keys: dict[str, str]) -> None:
    """The keyword holds a count, the channels, and the matrix by rows: seen = true @ spill."""
    count, *words = (word.strip() for word in (_spillover(keys) or "0").split(","))
    names, numbers = words[: int(count)], words[int(count) :]
    if not names or len(numbers) != len(names) ** 2:
        raise InputError(f"{path} has no whole spillover matrix. Remove input.compensate.")
    places = {str(at + 1): at for at in range(len(channels))}
    places |= {channel: at for at, channel in enumerate(channels)}
    if absent := [name for name in names if name not in places]:
        raise InputError(f"{path}: its spillover matrix lists {absent[0]!r}, which is no channel.")
    columns, matrix = [places[name] for name in names], np.array(numbers, float)
    undo = np.linalg.inv(matrix.reshape(len(columns), -1))
    events[:, columns] = np.einsum("ij,jk->ik", events[:, columns], undo)
