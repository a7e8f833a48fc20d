"""Opens data for a trained map, reading it as in training where that is safe."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from somcli.config.schema import Reading
from somcli.config.values import ConfigError, parsers_of, section
from somcli.errors import InputError
from somcli.model.model import Model
from somcli.readers import expand, format_of, open_table
from somcli.readers.arrays import table_of
from somcli.readers.table import Table

log = logging.getLogger("somcli")

# These say what values mean, or act only where a file shows the need, so they suit any file.
_FOR_ANY_FILE = ("missing", "compensate", "units_row", "totals_row")
_FOR_THE_SAME_FORMAT = ("dataset", "sample_axis", "sheet")


class Source(NamedTuple):
    table: Table
    missing: Sequence[str]


def sources_in(model: Model, paths: Sequence[str], flags: Mapping[str, Any]) -> Iterator[Source]:
    """Flags come first, then the training's keys."""
    trained = model.config["input"]
    try:
        given = section(Reading)(flags)
    except ConfigError as error:
        raise InputError(f"--{error.key.replace('_', '-')}: {error.problem}") from None

    def options_with(keys: Iterable[str]) -> Reading:
        options = section(Reading)({key: trained.get(key) for key in keys})
        chosen = {key: getattr(given, key) for key, value in flags.items() if value is not None}
        return replace(options, **chosen | {"missing": options.missing + given.missing})

    for path in paths:
        same_format = format_of(path) == model.origin.get("format")
        keys = _FOR_ANY_FILE + _FOR_THE_SAME_FORMAT * same_format
        table, options = None, options_with(keys)
        if same_format and (parsers_of(Reading).keys() - set(keys)) & trained.keys():
            with suppress(InputError):
                table = _if_laid_out_alike(
                    open_table(path, options_with(parsers_of(Reading))), model
                )
        table = table or open_table(path, options)
        if table.notes:
            log.info(f"{table.source}: read as {', '.join(table.notes)}.")
        yield Source(table, options.missing)


def _if_laid_out_alike(table: Table, model: Model) -> Table | None:
    """Keys such as `skip` and `thousands` would misread a file of another layout."""
    has_own_names = table.named and "names" not in model.config["input"]
    same_header = has_own_names and table.names == model.encoding.columns.source
    same_start = table.opening == model.origin.get("opening")
    is_alike = _without_encoding(table.notes) == _without_encoding(model.origin["read_as"])
    return table if (same_header or same_start) and is_alike else None


def _without_encoding(notes: Sequence[str]) -> list[str]:
    return [note for note in notes if not note.startswith("encoding")]


def tables_of(model: Model, data: Any) -> Iterable[Source]:
    if isinstance(data, str | os.PathLike):
        return sources_in(model, expand([os.fspath(data)]), {})
    trained = model.config["input"]
    options = section(Reading)({key: trained.get(key) for key in ("missing", "sample_axis")})
    return [Source(table_of(data, options), options.missing)]
