"""The rows of any data, in order along a line or ring."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from somcli.analysis.finder import Finder, Found
from somcli.analysis.path import how_far_along, in_path_order, path_length
from somcli.analysis.sources import Source
from somcli.dataset.chunks import dense
from somcli.errors import InputError
from somcli.kernels.layout import Array
from somcli.model.model import Model
from somcli.parallel import in_order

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
        nodes = found.nearest.node
        along = how_far_along(dense(found.rows), nodes, model.scaled, model.lattice)
        return table and table.batch(found), dense(found.read.values), along, nodes

    blocks = Finder(model).each(sources, keep, *([table.wanted] if table else []))
    batches, *arrays = zip(*blocks, strict=True)
    values, along, nodes = in_order(np.concatenate, arrays)
    order = in_path_order(nodes, along)
    return list(batches), order, path_length(values, order, nodes, model.lattice)
