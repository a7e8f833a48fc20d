import click

from somcli.cli import options


@click.command()
@options.model_option
@click.option(
    "-k", type=click.IntRange(1), metavar="N", help="How many. Default: chosen, and shown why."
)
@click.option(
    "--method",
    type=click.Choice(["ward", "average", "single", "kmeans", "umatrix"], case_sensitive=False),
    default="ward",
    show_default=True,
)
@click.option("--connected", is_flag=True, help="Keep each cluster in one piece on the map.")
@click.option(
    "-o", "--output", metavar="MODEL", help="Write a new model, and leave this one as it is."
)
@options.force_option
@options.json_option
@options.common
def cluster(
    model_path: str,
    k: int | None,
    method: str,
    connected: bool,
    output: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Group the nodes, and store the clusters in the model.

    \b
    somcli cluster -k 10 --method average
    somcli cluster --method umatrix
    """
    import numpy as np

    model = options.open_model(model_path)
    options.check_new_model(output, force)
    of_node = model.cluster(k, method, connected=connected).ravel()
    assert model.clusters
    model.save(output or model_path, force=force)
    how, nodes = model.clusters.how, np.bincount(of_node).tolist()
    rows = np.bincount(of_node, model.hits.ravel()).astype(int).tolist()
    if as_json:
        options.echo_json(how | {"nodes": nodes, "rows": rows})
        return
    if "scores" in how:
        click.echo(f"Chose {how['k']} clusters by {how['rule']}:")
        for count, value in how["scores"].items():
            click.echo(f"  k = {count:>2}  {value:6.3f}" + "  <- chosen" * (int(count) == how["k"]))
    click.echo("cluster     nodes       rows")
    for number, sizes in enumerate(zip(nodes, rows, strict=True)):
        click.echo(f"{number:7} {sizes[0]:9,} {sizes[1]:10,}")
