"""The table that `map` writes, as Arrow batches."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from somcli.analysis.finder import Found
from somcli.analysis.nodes import node_answers
from somcli.analysis.placing import row_answers
from somcli.features.roles import FILE, FILE_COLUMN, find_columns
from somcli.model.model import Model
from somcli.readers.table import Table, free_name
from somcli.writers import as_column

log = logging.getLogger("somcli")

_PREFIXES = {"quantized": "node_", "filled": "", "distances": "distance_"}


class MapTable:
    """`wanted` and `batch` are for `Finder.each`. The first file settles the columns."""

    def __init__(
        self, model: Model, carry: Sequence[str], extras: Mapping[str, bool], *, with_file: bool
    ) -> None:
        self._model, self._trained_on = model, model.encoding.columns
        self._carry, self._extras, self._with_file = carry, extras, with_file
        self._passed: list[str] | None = None
        self._places = {name: as_column(v) for name, v in self._model.lattice.coordinates().items()}
        self._answers = {name: as_column(v) for name, v in node_answers(self._model).items()}

    def wanted(self, table: Table) -> tuple[Sequence[int], Sequence[int]]:
        if self._passed is None:
            names = [*table.names, FILE]
            passed = [FILE_COLUMN] * self._with_file + self._id_in(table)
            passed += find_columns(table, self._carry, "--carry")
            self._passed = list(dict.fromkeys(names[at] for at in passed))
            return (), list(dict.fromkeys(passed))
        return (), [
            self._trained_on.require(name, table, "input.id or --carry") for name in self._passed
        ]

    def _id_in(self, table: Table) -> list[int]:
        name = self._model.config["input"].get("id")
        place = self._trained_on.place_of(name, table) if name else None
        if name and place is None and table.row_id is None:
            log.warning(f"{table.source} has no column {name!r}, so the output has no id.")
        place = table.row_id if place is None else place
        return [] if place is None else [place]

    def batch(self, found: Found) -> Any:
        node, distance, _ = found.nearest
        lost = node < 0 if node.min(initial=0) < 0 else None
        nodes = pa.array(node, mask=lost)
        columns = {"node": nodes} | {name: v.take(nodes) for name, v in self._places.items()}
        columns["distance"] = as_column(distance)
        columns |= {name: values.take(nodes) for name, values in self._answers.items()}
        columns["anomaly"] = pa.array(
            (distance > self._model.anomaly_threshold).view(np.int8), mask=lost
        )
        for name, values in row_answers(self._model, found, self._extras).items():
            if name == "second_node":
                columns[name] = pa.array(values, mask=values < 0)
            elif values.ndim == 1:
                columns[name] = as_column(values)
            else:
                labels = range(values.shape[1]) if name == "distances" else self._model.features
                for label, column in zip(labels, values.T.copy(), strict=False):
                    columns[free_name(f"{_PREFIXES[name]}{label}", columns)] = as_column(column)
        passed = zip(self._passed or (), found.read.texts, strict=True)
        return pa.record_batch({free_name(name, columns): text for name, text in passed} | columns)
