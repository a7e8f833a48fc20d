"""The rows of any data, in order along a line or ring."""

from collections.abc import Iterable
from typing import Any

from somcli.analysis.mapped import Mapped
from somcli.analysis.mapper import Found, Mapper
from somcli.analysis.mapping import Mapping
from somcli.analysis.sources import Source
from somcli.core.arrays import Array, dense
from somcli.core.threads import stacked_in_parts
from somcli.errors import InputError
from somcli.lattice.path import how_far_along, in_path_order, path_length
from somcli.model.data import MapData


def order_rows(
    model: MapData, sources: Iterable[Source], mapping: Mapping
) -> tuple[Mapped, Array, float]:
    """The answers, the rows' order, and the path's length in the data's own units."""
    if not model.lattice.topology.is_path:
        raise InputError(
            f"Rows are ordered along a line or a ring, and this map is {model.lattice.describe()}. "
            "Train with 'topology: ring'."
        )

    def keep(found: Found) -> tuple[Any, ...]:
        along = how_far_along(dense(found.rows), found.nearest.node, model.scaled, model.lattice)
        return mapping.answer(found), dense(found.read.values), along

    parts, *arrays = zip(
        *Mapper(model, predicts=True).each(sources, keep, mapping.wanted), strict=True
    )
    mapped, (values, along) = Mapped._joined(parts), map(stacked_in_parts, arrays)
    order = in_path_order(mapped.node, along)
    return mapped, order, path_length(values, order, mapped.node, model.lattice)
