from typing import Any

import click

from somcli.cli import options
from somcli.errors import InputError


@click.command()
@click.argument("data", nargs=-1)
@options.model_option
@click.option(
    "--to", "kind", type=click.Choice(["csv", "sompak", "esom"]), default="csv", show_default=True
)
@options.table_output
@click.option("--squash", is_flag=True, help="Bound the weights for display.")
@options.reading_options
@options.common
def export(
    data: tuple[str, ...],
    model_path: str,
    kind: str,
    output: str | None,
    force: bool,
    raw: bool,
    squash: bool,
    **flags: Any,
) -> None:
    """Write the map for another tool.

    esom writes OUT.wts and OUT.umx, and OUT.bm for the rows of DATA, or else of the training files.

    \b
    somcli export --to csv -o nodes.csv
    somcli export --to esom -o mymap data.csv
    """
    from somcli import exchange
    from somcli.writers import TableWriter

    if kind != "csv" and not output:
        raise InputError(f"--to {kind} writes to a file. Name it with -o.")
    if kind != "esom" and data:
        raise InputError("Only --to esom takes data. Leave it out, or name the model with -m.")
    model, paths = options.open_model(model_path), options.files_of(data)
    at_hand = options.training_files(model, model_path)
    outputs = [output or "-"]
    if kind == "esom":
        stem = outputs[0].removesuffix(".wts")
        outputs = [stem + suffix for suffix in exchange.ESOM_SUFFIXES]
    for path in outputs:
        options.check_output(path, paths, force, model_path)

    weights = exchange.squashed(model) if squash else model.node_weights
    if kind == "csv":
        TableWriter(output, raw=raw).write_columns(exchange.node_table(model, weights))
    elif kind == "sompak":
        exchange.write_sompak(model, weights, outputs[0])
    else:
        exchange.write_esom(model, weights, outputs, _nodes(model, paths or at_hand, flags))


def _nodes(model: Any, paths: list[str], flags: dict[str, Any]) -> Any:
    import numpy as np

    from somcli.analysis.finder import Finder

    if not paths:
        options.log.warning("No .bm file: it lists rows' nodes, so name a data file to get one.")
        return None
    blocks = Finder(model).each(
        options.sources(model, paths, flags), lambda found: found.nearest.node
    )
    return np.concatenate(list(blocks))


@click.command("import")
@click.argument("file")
@click.option("-o", "--output", default="som.h5", metavar="MODEL", show_default=True)
@options.force_option
@click.option(
    "--topology", type=click.Choice(["rectangular", "hexagonal"]), help="A .wts file does not say."
)
@click.option("--wrap", type=click.Choice(["none", "cylinder", "torus"]), default="none")
@options.names_option("--names", "The features' names. Default: match data by position.")
@options.common
def import_map(
    file: str, output: str, force: bool, topology: str | None, wrap: str, names: list[str] | None
) -> None:
    """Make a model from SOM_PAK's .cod or Somoclu's .wts.

    \b
    somcli import ex.cod -o som.h5
    """
    from somcli import exchange

    options.check_output(output, options.files_of([file]), force)
    exchange.import_map(file, topology, wrap, names).save(output, force=True)
    options.log.info(f"Wrote {output}")
