"""Options that several commands share, and what they do."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from somcli.errors import InputError

if TYPE_CHECKING:
    from somcli.analysis.sources import Source
    from somcli.model.model import Model

log = logging.getLogger("somcli")

Decorator = Callable[[Any], Any]


def combined(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda f, decorate: decorate(f), reversed(decorators), function)


def common(function: Callable[..., None]) -> Any:
    @click.option(
        "--threads",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Default: the CPUs that the process may use. Results never depend on it.",
    )
    @click.option("-q", "--quiet", is_flag=True, help="No progress or messages, only errors.")
    @wraps(function)
    def run(threads: int | None, quiet: bool, **options: Any) -> None:
        from somcli.parallel import using_threads

        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.ERROR if quiet else logging.INFO)
        with using_threads(threads):
            function(**options)

    return run


def split(context: Any, parameter: Any, values: Sequence[str]) -> list[str] | None:
    """A list is given with commas, or by repeating the option. Quotes keep a comma in a name."""
    import csv

    return [name.strip() for row in csv.reader(values) for name in row] or None


def names_option(flag: str, text: str) -> Decorator:
    return click.option(flag, multiple=True, callback=split, metavar="A,B", help=text)


model_option = click.option(
    "-m",
    "--model",
    "model_path",
    envvar="SOMCLI_MODEL",
    default="som.h5",
    metavar="MODEL",
    help="Default: $SOMCLI_MODEL, or else som.h5.",
)
force_option = click.option("--force", is_flag=True, help="Write over a model.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
device_option = click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), default="cpu", help="cuda needs the gpu extra."
)
data_argument = click.argument("data", nargs=-1, required=True)
table_output = combined(
    click.option("-o", "--output", metavar="FILE", help="CSV, .parquet or .h5. Default: stdout."),
    force_option,
    click.option("--raw", is_flag=True, help="No ' before text that looks like a formula."),
)
reading_options = combined(
    click.option("--dataset", metavar="NAME", help="The HDF5 dataset or NetCDF variable."),
    click.option("--sample-axis", metavar="AXIS", help="The axis that counts the rows."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--separator", metavar="MARK", help="One character, tab or space."),
    click.option("--decimal", metavar="MARK", help="The decimal mark: . or ,"),
    click.option("--thousands", metavar="MARK", help="The mark between thousands."),
    click.option("--encoding", metavar="NAME", help="Such as utf-8 or cp1252."),
    click.option("--skip", metavar="N", help="Lines to pass over at the top."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    names_option("--names", "Names for all the columns."),
    click.option(
        "--units-row/--no-units-row", default=None, help="Whether units follow the header."
    ),
    click.option("--totals-row/--no-totals-row", default=None, help="Whether totals come last."),
    click.option("--compensate/--no-compensate", default=None, help="Undo FCS spillover."),
    names_option("--missing", "More values that stand for a missing one."),
)


def open_model(path: str) -> "Model":
    from somcli.model.storage import load

    model = load(path)
    log.info(f"Model: {path}")
    return model


def files_of(patterns: Iterable[str]) -> list[str]:
    from somcli.readers import expand

    return expand(patterns)


def sources(model: "Model", paths: Sequence[str], flags: dict[str, Any]) -> Iterator["Source"]:
    from somcli.analysis.sources import sources_in

    return sources_in(model, paths, flags)


def training_files(model: "Model", model_path: str) -> list[str]:
    """The files that the model was trained on, if they are all still where they were."""
    paths = [Path(model_path).resolve().parent / name for name in model.origin.get("files", ())]
    return [os.path.relpath(path) for path in paths] if all(map(Path.is_file, paths)) else []


def check_output(
    path: str | None, inputs: Iterable[str | Path], force: bool, model_path: str = ""
) -> None:
    """Refuses, before the work starts, a file that must not or cannot be written."""
    from somcli.model.storage import is_model, stored_origin

    if path in (None, "-"):
        return
    target = Path(path or "")
    if target.is_dir() or not target.parent.is_dir():
        problem = "is a folder" if target.is_dir() else f"is in {target.parent}, which is no folder"
        raise InputError(f"The output {path} {problem}. Name a file in a folder that exists.")
    if target.is_file():
        given = [os.fstat(0) if source == "-" else os.stat(source) for source in inputs]
        if any(os.path.samestat(target.stat(), stat) for stat in given):
            raise InputError(f"{path} is an input of this command. Write to another file.")
        if is_model(target) and not force:
            raise InputError(f"{path} is a model. Write to another file, or give --force.")
        origin = stored_origin(model_path) or {}
        made_from = [*origin.get("files", ()), origin.get("made_by", {}).get("config", "")]
        if target.resolve() in [
            (Path(model_path).resolve().parent / n).resolve() for n in made_from
        ]:
            raise InputError(f"{path} is an input of the model's training. Write to another file.")
    if (target.is_file() or not target.exists()) and not os.access(
        target.resolve().parent, os.W_OK
    ):
        raise InputError(f"The folder of {path} cannot be written to. Choose another with -o.")


def echo_json(found: dict[str, Any]) -> None:
    import json

    click.echo(json.dumps(found))
