import re
from typing import Any

import click

from somcli.cli import options
from somcli.errors import InputError

KINDS = "umatrix hits components labels clusters tree mesh curve colors nodes"


@click.command()
@click.argument("kind", type=click.Choice(KINDS.split()), metavar="KIND")
@click.argument("data", nargs=-1)
@options.model_option
@click.option("-o", "--output", required=True, metavar="FILE", help="A .png, .svg or .pdf file.")
@options.force_option
@options.names_option("--features", "The features to show.")
@click.option(
    "--image", metavar="HxW", help="The features are the pixels of an image, such as 28x28."
)
@click.option("--path", is_flag=True, help="Join the rows of DATA in their order.")
@click.option(
    "--dpi", type=click.IntRange(30, 1200), default=150, metavar="N", help="Default: 150."
)
@options.reading_options
@options.common
def plot(
    kind: str,
    data: tuple[str, ...],
    model_path: str,
    output: str,
    force: bool,
    features: list[str] | None,
    image: str | None,
    path: bool,
    dpi: int,
    **reading: Any,
) -> None:
    """Draw the map, with the rows of DATA on top.

    KIND is umatrix, hits, components, labels, clusters, tree, mesh, curve, colors or nodes.

    \b
    somcli plot umatrix -o umatrix.png
    somcli plot hits today.csv --path -o today.pdf
    """
    if image and not re.fullmatch(r"[1-9]\d*x[1-9]\d*", image):
        raise InputError(f"--image {image}: write the height and the width, such as 28x28.")
    height, _, width = (image or "").partition("x")
    options.open_model(model_path).plot(
        kind,
        data or None,
        features=features,
        image=(int(height), int(width)) if image else None,
        path=path,
        output=output,
        dpi=dpi,
        force=force,
        reading=options.given(reading),
    )
    options.log.info(f"Wrote {output}")
