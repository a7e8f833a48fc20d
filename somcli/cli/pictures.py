import re
from pathlib import Path
from typing import Any

import click

from somcli.cli import options
from somcli.errors import InputError

KINDS = "umatrix hits components labels clusters tree mesh curve colors nodes"
_TAKEN_BY = {
    "DATA": "umatrix hits components labels clusters mesh colors",
    "--features": "components tree mesh colors",
    "--image": "components nodes",
}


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
    **flags: Any,
) -> None:
    """Draw the map, with the rows of DATA on top.

    KIND is umatrix, hits, components, labels, clusters, tree, mesh, curve, colors or nodes.

    \b
    somcli plot umatrix -o umatrix.png
    somcli plot hits today.csv --path -o today.pdf
    """
    from somcli.pictures import plot as drawing

    for name, given in ("DATA", data), ("--features", features), ("--image", image):
        if given and kind not in _TAKEN_BY[name].split():
            raise InputError(f"{name} has no effect on {kind}, only on: {_TAKEN_BY[name]}.")
    if path and not data:
        raise InputError("--path joins the rows of a data file. Name one after the kind.")
    if image and not re.fullmatch(r"[1-9]\d*x[1-9]\d*", image):
        raise InputError(f"--image {image}: write the height and the width, such as 28x28.")
    model, paths = options.open_model(model_path), options.files_of(data)
    if kind == "mesh":
        paths = paths or options.training_files(model, model_path)
    options.check_output(output, paths, force, model_path)
    size = image and tuple(map(int, image.split("x")))
    sources = options.sources(model, paths, flags) if paths else None
    drawing.plot(model, kind, output, sources, dpi, features=features, image=size, path=path)
    options.log.info(f"Wrote {output}")


@click.command()
@options.model_option
@click.option("-o", "--output", default="report.html", metavar="FILE", show_default=True)
@options.force_option
@options.common
def report(model_path: str, output: str, force: bool) -> None:
    """Write an interactive HTML report that works offline.

    \b
    somcli report -o report.html
    """
    from somcli.pictures.report import write_report

    options.check_output(output, [], force, model_path)
    if Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"{output}: a report is an .html file. For a picture, use 'somcli plot'.")
    write_report(options.open_model(model_path), output, Path(model_path).name)
    options.log.info(f"Wrote {output}")
