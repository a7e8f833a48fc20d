"""The rows of any data, in order along a line or ring."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from somcli.analysis.order import path_length, path_through
from somcli.analysis.reading import Finder, Found, Source
from somcli.dataset.chunks import dense
from somcli.errors import InputError
from somcli.kernels.layout import Array
from somcli.model.model import Model

if TYPE_CHECKING:
    from somcli.analysis.mapping import MapTable


def order_rows(
    model: Model, sources: Iterable[Source], table: "MapTable | None" = None
) -> tuple[list[Any], Array, float]:
    """The table's batches, the rows' order, and the path's length in the data's own units."""
    if model.lattice.topology not in ("line", "ring"):
        raise InputError(
            f"Rows are ordered along a line or a ring, and this map is {model.lattice.describe()}. "
            "Train with 'topology: ring'."
        )

    def keep(found: Found) -> tuple[Any, ...]:
        return (
            table and table.batch(found),
            dense(found.read.values),
            dense(found.rows),
            found.nearest.node,
        )

    blocks = list(Finder(model).each(sources, keep, *([table.wanted] if table else [])))
    batches, *arrays = zip(*blocks, strict=True)
    values, rows, nodes = map(np.concatenate, arrays)
    order, _ = path_through(rows, nodes, model.scaled, model.lattice)
    stops = values[order[: np.count_nonzero(nodes >= 0)]]
    return list(batches), order, path_length(stops, model.lattice.topology == "ring")
