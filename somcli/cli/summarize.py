from typing import Any

import click

from somcli.cli import options


@click.command()
@options.data_argument
@options.model_option
@options.table_output
@click.option(
    "--per", type=click.Choice(["node", "cluster"]), help="Default: cluster, if there are any."
)
@options.names_option("--columns", "Any numeric columns. Default: those of the map.")
@click.option("--by", metavar="COLUMN", help="Within each value of this column, or each 'file'.")
@options.names_option(
    "--statistics", "Of mean, median and spread. Default: all; for a field, the mean."
)
@options.reading_options
@options.common
def summarize(
    data: tuple[str, ...],
    model_path: str,
    output: str | None,
    force: bool,
    raw: bool,
    per: str | None,
    columns: list[str] | None,
    by: str | None,
    statistics: list[str] | None,
    **flags: Any,
) -> None:
    """Count rows and describe columns for each node or cluster.

    An output that ends in .nc holds a field's composites on its own grid.

    \b
    somcli summarize '*.fcs' --by file --statistics median -o clusters.csv
    somcli summarize pressure.nc -o composites.nc
    """
    from somcli.analysis import summaries
    from somcli.errors import InputError
    from somcli.readers import format_of
    from somcli.writers import TableWriter

    paths = options.files_of(data)
    options.check_output(output, paths, force, model_path)
    model, on_grid = options.open_model(model_path), format_of(output or "") == "netcdf"
    if on_grid and (columns or not model.encoding.field):
        raise InputError("A .nc output is for a map of a field, without --columns. Write a .csv.")
    writer = TableWriter(None if on_grid else output, raw=raw)
    sources = options.sources(model, paths, flags)
    summary = summaries.summarize(model, sources, per, columns, by, statistics)
    if summary.unplaced:
        options.log.warning(f"{summary.unplaced:,} rows have no usable value, and are not counted.")
    if output and on_grid:
        from somcli.analysis.composites import write_composites

        write_composites(model, summary, output)
    else:
        writer.write_columns(summary.columns())
