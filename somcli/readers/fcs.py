"""Flow cytometry files. Columns go by channel, or by the marker on it."""

import warnings
from typing import Any

import numpy as np
from flowio import FlowData

from somcli.config.schema import Reading
from somcli.errors import InputError
from somcli.readers.arrays import ArrayTable
from somcli.readers.table import Kind, Table


def open_table(path: str, options: Reading) -> Table:
    with warnings.catch_warnings(action="ignore"):
        file = FlowData(path)
    events, channels = file.as_array(preprocess=True), file.pnn_labels
    if options.compensate:
        _compensate(path, events, channels, file.text)
    narrow = events.astype(np.float32)
    table = ArrayTable(
        path, options, narrow if np.array_equal(narrow, events) else events, channels
    )
    table.aliases = [marker.strip() for marker in file.pns_labels]
    # The clock is no property of a cell.
    table.kinds = [Kind.ANNOTATION if name.lower() == "time" else Kind.NUMBER for name in channels]
    return table


def _compensate(path: str, events: Any, channels: list[str], keywords: dict[str, str]) -> None:
    """The keyword holds a count, the channels, and the matrix by rows: seen = true @ spill."""
    spill = keywords.get("spillover") or keywords.get("spill")
    if not spill:
        raise InputError(f"{path} has no spillover matrix. Remove input.compensate.")
    count, *words = (word.strip() for word in spill.split(","))
    columns = [channels.index(name) for name in words[: int(count)]]
    matrix = np.array(words[int(count) :], float).reshape(len(columns), len(columns))
    events[:, columns] = np.einsum("ij,jk->ik", events[:, columns], np.linalg.inv(matrix))
