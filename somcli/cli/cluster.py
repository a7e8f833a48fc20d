import click

from somcli.cli import options
from somcli.errors import InputError, printable


@click.command()
@options.model_option
@click.option(
    "-k", type=click.IntRange(1), metavar="N", help="How many. Default: chosen from the data."
)
@click.option(
    "--method",
    type=click.Choice(
        ["graph", "ward", "average", "single", "kmeans", "umatrix"], case_sensitive=False
    ),
    help="Default: graph, or with --connected ward.",
)
@click.option("--connected", is_flag=True, help="Keep each cluster in one piece on the map.")
@click.option(
    "--rename", metavar="FILE", help="A table of cluster,name. Clusters given one name merge."
)
@options.new_model_option
@click.option(
    "--force", is_flag=True, help="Replace clusters that have names. Let -o replace a model."
)
@options.json_option
@options.common
def cluster(
    model_path: str,
    k: int | None,
    method: str | None,
    connected: bool,
    rename: str | None,
    output: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Group the nodes, say how stable the clusters are, and store them.

    \b
    somcli cluster
    somcli cluster -k 10 --method average
    somcli cluster --rename names.csv
    """
    import numpy as np

    from somcli.analysis.clusters.wording import in_words

    target = output or model_path
    with options.writing_model(target, [rename] if rename else [], replace=force or not output):
        model = options.open_model(model_path)
        if k or method or connected or not rename:
            if model.clusters and model.clusters.names and not (output or force):
                raise InputError(
                    f"The clusters of {model_path} have names, which new clusters would lose. "
                    "Write a new model with -o, or give --force."
                )
            model.cluster(k, method, connected=connected)
        if rename:
            model.rename_clusters(rename)
        model.save(target, force=force and bool(output))
    assert model.clusters
    of_node, how, names = model.clusters
    nodes = np.bincount(of_node).tolist()
    rows = np.bincount(of_node, model.hits.ravel()).astype(int).tolist()
    if as_json:
        options.echo_json(how | {"nodes": nodes, "rows": rows, "names": names})
        return
    stabilities = how.get("cluster_stability", [])
    click.echo(f"{in_words(how)}.")
    click.echo(
        "cluster     nodes       rows" + "  stability" * bool(stabilities) + "  name" * bool(names)
    )
    for number, sizes in enumerate(zip(nodes, rows, strict=True)):
        stability = f" {stabilities[number]:10.2f}" if stabilities else ""
        name = f"  {printable(names[number])}" if names else ""
        click.echo(f"{number:7} {sizes[0]:9,} {sizes[1]:10,}{stability}{name}")
