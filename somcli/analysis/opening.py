"""From any data to tables that have the map's columns, as training prepared its own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from somcli.analysis.sources import Source, source_of, sources_in
from somcli.config.schema import Reading
from somcli.config.values import section
from somcli.errors import InputError, check_choice, option
from somcli.features.preparation import with_columns, with_rows
from somcli.io.variables import tables_of
from somcli.model.data import MapData

_OWN_KEYS = ("where", "without")


def raw_sources(
    model: MapData, data: Any, paths: Sequence[str], given: Mapping[str, Any], *, live: bool = False
) -> Iterable[Source]:
    """The `paths`, or else the `data` itself, just as they are read."""
    reading = {key: value for key, value in given.items() if key not in _OWN_KEYS}
    source = model.config.input
    if not isinstance(source.dataset, tuple) or not (paths or hasattr(data, "data_vars")):
        return (
            sources_in(model, paths, reading, live=live)
            if paths
            else [source_of(model, data, reading)]
        )
    options = section(Reading)({"sample_axis": source.sample_axis} | reading)
    options = replace(options, dataset=source.dataset, missing=source.missing + options.missing)
    return (Source(table, options.missing) for table in tables_of(data, paths, options))


def prepared(
    model: MapData, sources: Iterable[Source], given: Mapping[str, Any]
) -> Iterator[Source]:
    pipeline, lacking = model.pipeline, given.get("without") or ()
    blank: dict[str, str | None] = {}
    for layer in [lacking] if isinstance(lacking, str) else lacking:
        if not pipeline.layers:
            raise InputError(f"{option('without')} names a layer, and this map has none.")
        check_choice(layer, pipeline.layers)
        blank |= dict.fromkeys(pipeline.layers[layer])
    plain = {*pipeline.columns.numeric, *pipeline.columns.categorical} - blank.keys()
    needed = [*plain, *pipeline.preparation.windowed]
    for raw, missing in sources:
        table = pipeline.preparation.applied(
            raw, model.config.input, pipeline.field, missing, needed
        )
        table = with_columns(table, blank, missing, option("without")) if blank else table
        yield Source(with_rows(table, given.get("where"), missing, option("where")), missing)


def having(sources: Iterable[Source], name: str | None, key: str) -> Iterator[Source]:
    """With a column of this name, which is taken as an expression where a table has none."""
    for table, missing in sources:
        is_column = name in (None, "file") or table.find(name or "") is not None
        if name and not is_column and not name.replace(" ", "_").isidentifier():
            yield Source(with_columns(table, {name: name}, missing, key), missing)
        else:
            yield Source(table, missing)
