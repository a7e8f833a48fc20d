"""The rows that a model has learned from, as far as its files can still give them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from somcli.analysis.mapper import Mapper
from somcli.analysis.opening import prepared, raw_sources
from somcli.analysis.sources import Source
from somcli.model.data import MapData


def training_rows(
    model: MapData, paths: Sequence[str], reading: Mapping[str, Any]
) -> Iterator[Source]:
    """Opens training files with only the rows that training or an update took from each."""
    for learned, group in groupby(paths, lambda path: _condition_on(model, path)):
        given = {**reading, "where": _joined("and", [learned, reading.get("where")])}
        yield from prepared(model, raw_sources(model, None, list(group), given), given)


def files_trained_on(model: MapData, paths: Sequence[str], reading: Mapping[str, Any]) -> list[str]:
    """Picks the files among `paths` from which `reading` takes any row that was trained on."""
    own = set(model.provenance.files)

    def has_training_rows(path: str) -> bool:
        if not (os.path.isfile(path) and Path(path).resolve() in own):
            return False
        if not (reading.get("where") and _condition_on(model, path)):
            return True
        both = training_rows(model, [path], reading)
        return any(Mapper(model).each(both, lambda found: len(found.distance)))

    return list(filter(has_training_rows, paths))


def _condition_on(model: MapData, path: str) -> str | None:
    of_updates = model.provenance.conditions.get(Path(path).resolve(), ())
    return _joined("and", [model.config.input.where, _joined("or", of_updates)])


def _joined(operator: str, conditions: Iterable[str | None]) -> str | None:
    """Joins expressions. Each ends its own line, as it may end in a comment."""
    given = list(filter(None, conditions))
    if len(given) < 2:
        return next(iter(given), None)
    return f" {operator} ".join(f"({condition}\n)" for condition in given)
