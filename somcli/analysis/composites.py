"""A field's summary on the field's own grid, as NetCDF-4."""

from somcli.analysis.summaries import Summary
from somcli.model.labelled import grid_axes, new_file, put, put_axis, put_field_axes
from somcli.model.model import Model


def write_composites(model: Model, summary: Summary, path: str) -> None:
    field = model.encoding.field
    assert field
    per_node = summary.per == "node"
    axes = grid_axes(model.lattice) if per_node else ("cluster",)
    shape = model.lattice.shape if per_node else summary.counts.shape[1:]
    with new_file(path) as file:
        if summary.by:
            put_axis(file, "group", summary.groups)
            axes, shape = ("group", *axes), (len(summary.groups), *shape)
        put(file, "count", summary.counts.reshape(shape), axes)
        put(file, "share", summary.shares.reshape(shape), axes)
        grid = put_field_axes(file, field)
        for kind, values in summary.statistics.items():
            on_grid = model.encoding.on_grid(values.reshape(*shape, -1))
            put(file, f"{field.name}_{kind}", on_grid, (*axes, *grid)).attrs["units"] = (
                field.units or "1"
            )
