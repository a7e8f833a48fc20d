"""Reads any data as the map's own features, and finds each row's node."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from somcli.config.schema import Reading
from somcli.config.values import ConfigError, parsers_of, section
from somcli.errors import InputError
from somcli.features.roles import find_column
from somcli.features.selection import Selected, Selection, coded, positions
from somcli.kernels.layout import Nearest
from somcli.model.model import Model
from somcli.parallel import in_order
from somcli.readers import FORMAT_KEYS, expand, format_of, keys_for, open_table
from somcli.readers.arrays import table_of
from somcli.readers.table import Share, Table
from somcli.search.devices import search_on

log = logging.getLogger("somcli")

Result = TypeVar("Result")

# These say what values mean, or act only where a file shows the need, so they suit any file.
_FOR_ANY_FILE = ("missing", "compensate", "units_row", "totals_row")
_FOR_THE_SAME_FORMAT = ("dataset", "sample_axis", "sheet")


class Source(NamedTuple):
    table: Table
    missing: Sequence[str]


class Found(NamedTuple):
    read: Selected  # in the data's own units
    rows: Any  # scaled
    nearest: Nearest


def sources_in(model: Model, paths: Sequence[str], flags: Mapping[str, Any]) -> Iterator[Source]:
    """A file that the config names is read as in training. Flags come first."""
    trained = model.config["input"]
    patterns = [Path(path).name for path in trained.get("path", [model.origin.get("path", "?")])]
    try:
        given = section(Reading)(flags)
    except ConfigError as error:
        raise InputError(f"--{error.key.replace('_', '-')}: {error.problem}") from None
    for path in paths:
        keys: Iterable[str] = _FOR_ANY_FILE
        if any(Path(path).name == name or Path(path).match(name) for name in patterns):
            keys = parsers_of(Reading)
        elif format_of(path) in map(format_of, patterns):
            keys = _FOR_ANY_FILE + _FOR_THE_SAME_FORMAT
        useful = [key for key in keys if key not in FORMAT_KEYS or key in keys_for(path)]
        options = section(Reading)({key: trained.get(key) for key in useful})
        chosen = {key: getattr(given, key) for key, value in flags.items() if value is not None}
        options = replace(options, **chosen | {"missing": options.missing + given.missing})
        yield Source(open_table(path, options), options.missing)


def tables_of(model: Model, data: Any) -> Iterable[Source]:
    if isinstance(data, str | os.PathLike):
        return sources_in(model, expand([os.fspath(data)]), {})
    trained = model.config["input"]
    options = section(Reading)({key: trained.get(key) for key in ("missing", "sample_axis")})
    return [Source(table_of(data, options), options.missing)]


class Finder:
    def __init__(self, model: Model, device: str = "cpu", *, second: bool = False) -> None:
        self.model, self._device, self._second = model, device, second
        self._search: Any = None
        self._unseen: list[int] = []

    def place_of(self, name: str, table: Table, flag: str) -> int:
        place = self.model.encoding.columns.place_of(name, table)
        return find_column(table, name, flag) if place is None else place

    def each(
        self,
        sources: Iterable[Source],
        work: Callable[[Found], Result],
        wanted: Callable[[Table], tuple[Sequence[int], Sequence[int]]] = lambda table: ((), ()),
    ) -> Iterator[Result]:
        """`work` for each block, in order. `wanted` picks more numeric and text columns."""

        def jobs() -> Iterator[tuple[Callable[[], Selected], Sequence[str]]]:
            for table, missing in sources:
                numeric, categorical = self.model.encoding.columns.places_in(table)
                extras, texts = wanted(table)
                if self._search is None:
                    expected = table.rough_rows
                    self._search = search_on(
                        self._device, self.model.scaled, self.model.metric, expected
                    )
                selection = Selection(table, numeric, extras, [*texts, *categorical], missing)
                yield from ((piece, missing) for piece in selection.pieces(Share()) if piece)

        yield from in_order(lambda job: work(self._find(job[0](), job[1])), jobs())
        if unseen := sum(self._unseen):
            log.warning(
                f"{unseen:,} cells hold a category that training never saw; they count as missing."
            )

    def _find(self, read: Selected, missing: Sequence[str]) -> Found:
        encoding = self.model.encoding
        split = len(read.texts) - len(encoding.categories)
        categories = [coded(text, missing) for text in read.texts[split:]]
        for column, known in zip(categories, encoding.categories, strict=True):
            self._unseen.append(
                int(np.sum((column.among(positions(known)) < 0) & (column.codes >= 0)))
            )
        values = encoding.transform.apply(read, encoding.columns.numeric).values
        rows = encoding.encode(values, categories)
        nearest = self._search.find(rows, second=self._second)
        return Found(read._replace(texts=read.texts[:split]), rows, nearest)
