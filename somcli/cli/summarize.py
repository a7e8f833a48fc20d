from typing import Any

import click

from somcli.cli import options


@click.command()
@options.data_argument
@options.model_option
@options.table_output
@options.per_option
@options.names_option("--columns", "Any numeric columns. Default: those of the map.")
@click.option("--by", metavar="EXPRESSION", help="Within each of its values, or each 'file'.")
@options.names_option(
    "--statistics", "Of mean, median and spread. Default: all; for a field, the mean."
)
@click.option("--wide", is_flag=True, help="Groups by clusters. Counts, or --statistics share.")
@click.option("--histogram", metavar="COLUMN", help="This column's distribution in each.")
@options.names_option("--bins", "How many bins, or their edges. Default: 20.")
@click.option("--join", metavar="OTHER", help="Describe this file's columns or field.")
@click.option("--on", metavar="COLUMN", help="What to join by. Default: the id or the date.")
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
    wide: bool,
    histogram: str | None,
    bins: Any,
    join: str | None,
    on: str | None,
    **reading: Any,
) -> None:
    """Count rows and describe columns for each node or cluster.

    An output that ends in .nc holds a field's composites on its own grid.

    \b
    somcli summarize '*.fcs' --by file --statistics median -o clusters.csv
    somcli summarize pressure.nc --by 'month(time)' --wide
    somcli summarize pressure.nc --join rain.nc -o composites.nc
    """
    from somcli.config.values import as_number

    bins = bins and (
        int(bins[0]) if "".join(bins).isdigit() and len(bins) == 1 else list(map(as_number, bins))
    )
    options.open_model(model_path).summarize(
        data,
        output or "-",
        per=per,
        columns=columns,
        by=by,
        statistics=statistics,
        wide=wide,
        histogram=histogram,
        bins=bins,
        join=join,
        on=on,
        raw=raw,
        force=force,
        reading=options.given(reading),
    )


@click.command()
@options.data_argument
@options.model_option
@click.option("--by", metavar="EXPRESSION", help="Describe its values, and not the clusters.")
@options.json_option
@options.reading_options
@options.common
def describe(
    data: tuple[str, ...], model_path: str, by: str | None, as_json: bool, **reading: Any
) -> None:
    """Say what sets each cluster apart, and name its typical and unusual rows.

    \b
    somcli describe data.csv
    somcli describe data.csv --by region --json
    """
    found = options.open_model(model_path).describe(data, by=by, reading=options.given(reading))
    if as_json:
        options.echo_json(found)
    else:
        click.echo("\n".join(group["text"] for group in found["groups"]))


@click.command()
@options.data_argument
@options.model_option
@click.option("-o", "--output", metavar="FILE", help="Default: stdout.")
@options.force_option
@click.option(
    "--time", metavar="COLUMN", help="Shows the gaps. Default: input.time, or a field's own."
)
@options.per_option
@options.reading_options
@options.common
def transitions(
    data: tuple[str, ...],
    model_path: str,
    output: str | None,
    force: bool,
    time: str | None,
    per: Any,
    **reading: Any,
) -> None:
    """Count how often each node or cluster follows each other.

    No step crosses a file's end or a gap in time. A share is of the steps that leave `from`.

    \b
    somcli transitions log.csv --time datetime
    """
    options.open_model(model_path).transitions(
        data, output or "-", time=time, per=per, force=force, reading=options.given(reading)
    )
