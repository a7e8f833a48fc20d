from typing import Any

import click

from somcli.cli import options

_EXTRAS = {
    "second": "Add the second-nearest node and its distance.",
    "position": "Add a continuous position between nodes.",
    "culprit": "Add the feature that contributes most to the distance.",
    "quantized": "Add the winning node's weights.",
    "filled": "Add the features, with missing values filled in from the node.",
    "distances": "Add the distance to every node.",
}
_carry_option = options.names_option("--carry", "Input columns to copy to the output.")


@click.command("map")
@options.data_argument
@options.model_option
@options.table_output
@_carry_option
@options.combined(
    *(click.option(f"--{name}", is_flag=True, help=text) for name, text in _EXTRAS.items())
)
@options.device_option
@options.reading_options
@options.common
def map_rows(
    data: tuple[str, ...],
    model_path: str,
    output: str | None,
    force: bool,
    raw: bool,
    carry: list[str] | None,
    device: str,
    **flags: Any,
) -> None:
    """Place each row on the map. DATA may be - for standard input.

    \b
    somcli map data.csv
    somcli map 'day*.csv' --carry time --culprit -o nodes.parquet
    """
    from somcli.analysis.finder import Finder
    from somcli.analysis.mapping import MapTable
    from somcli.writers import TableWriter

    extras, paths = {name: flags.pop(name) for name in _EXTRAS}, options.files_of(data)
    options.check_output(output, paths, force, model_path)
    model, writer = options.open_model(model_path), TableWriter(output, raw=raw)
    finder = Finder(model, device, second=extras["second"])
    table = MapTable(model, carry or (), extras, with_file=len(paths) > 1)
    sources = options.sources(model, paths, flags)
    writer.write(
        finder.each(sources, lambda found: writer.prepare(table.batch(found)), table.wanted)
    )


@click.command()
@options.data_argument
@options.model_option
@options.table_output
@_carry_option
@options.reading_options
@options.common
def order(
    data: tuple[str, ...],
    model_path: str,
    output: str | None,
    force: bool,
    raw: bool,
    carry: list[str] | None,
    **flags: Any,
) -> None:
    """Write what map writes, sorted along a ring or line.

    \b
    somcli order cities.csv --carry x,y -o tour.csv
    """
    import pyarrow as pa

    from somcli.analysis.mapping import MapTable
    from somcli.analysis.order import order_rows
    from somcli.parallel import in_order, spans
    from somcli.writers import TableWriter

    paths = options.files_of(data)
    options.check_output(output, paths, force, model_path)
    model, writer = options.open_model(model_path), TableWriter(output, raw=raw)
    table = MapTable(model, carry or (), {}, with_file=len(paths) > 1)
    batches, rows, length = order_rows(model, options.sources(model, paths, flags), table)
    whole, parts = pa.concat_batches(batches), spans(len(rows), 65536) or [slice(0)]
    writer.write(in_order(lambda part: writer.prepare(whole.take(rows[part])), parts))
    options.log.info(f"Path length: {length:.10g}")
