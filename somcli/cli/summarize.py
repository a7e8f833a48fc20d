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
    per: Any,
    columns: list[str] | None,
    by: str | None,
    statistics: list[str] | None,
    **reading: Any,
) -> None:
    """Count rows and describe columns for each node or cluster.

    An output that ends in .nc holds a field's composites on its own grid.

    \b
    somcli summarize '*.fcs' --by file --statistics median -o clusters.csv
    somcli summarize pressure.nc -o composites.nc
    """
    options.open_model(model_path).summarize(
        data,
        output or "-",
        per=per,
        columns=columns,
        by=by,
        statistics=statistics,
        raw=raw,
        force=force,
        reading=options.given(reading),
    )
