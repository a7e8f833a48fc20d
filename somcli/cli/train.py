import logging
import os
import signal
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from somcli.cli import options
from somcli.cli.info import show
from somcli.errors import InputError

if TYPE_CHECKING:
    from somcli.team import Team

log = logging.getLogger("somcli")


@click.command()
@click.argument("config")
@click.option("-o", "--output", metavar="MODEL", help="Default: the config's output, or som.h5.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override one key.")
@options.json_option
@click.option("--force", is_flag=True, help="Replace a file that this config did not make.")
@click.option("--memory", metavar="SIZE", help="Hold at most this much of the rows, such as 400MB.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint, if there is one.")
@click.option("--mpi", is_flag=True, help="Share the rows among the ranks of an MPI job.")
@options.device_option
@options.common
def train(
    config: str,
    output: str | None,
    overrides: tuple[str, ...],
    as_json: bool,
    force: bool,
    memory: str | None,
    resume: bool,
    mpi: bool,
    device: str,
) -> None:
    """Train a map and write it to an HDF5 model.

    \b
    somcli train config.yaml
    somcli train config.yaml --set training.seed=3 -o seed3.h5 --json
    """
    from somcli import limits
    from somcli.cli.progress import Progress
    from somcli.config.loading import ConfigFile
    from somcli.readers import STDIN, expand, open_tables
    from somcli.team import Team
    from somcli.training.job import Job, train_tables

    team = _join_mpi() if mpi else Team()
    file = ConfigFile(config, overrides)
    settings = file.load()
    if output is None:
        output = (
            str(file.folder_of("output") / os.path.expanduser(settings.output))
            if settings.output
            else "som.h5"
        )
    data = expand(settings.input.path, file.folder_of("input.path"))
    if mpi and STDIN in data:
        raise InputError("Only one rank can read standard input. With --mpi, name a file.")
    home = Path(output).resolve().parent
    made_by = {"config": os.path.relpath(file.path.resolve(), home), "set": sorted(overrides)}
    start = file.folder_of("training.init") / str(settings.training.init)
    _check_model_path(output, [config, *data], start, made_by, force)

    checkpoint = Path(f"{output}.checkpoint")
    with file.locating(), closing(Progress()) as progress:
        job = Job(
            memory=None if memory is None else limits.parse_bytes(memory),
            device=device,
            team=team,
            checkpoint=checkpoint,
            resume=resume,
            progress=progress,
            init_folder=file.folder_of("training.init"),
        )
        model = train_tables(open_tables(data, settings.input), settings, job)
    if team.share.rank == 0:
        files = [os.path.relpath(Path(path).resolve(), home) for path in data if path != STDIN]
        model.origin |= {"made_by": made_by, "files": files}
        model.save(output, force=True)
        checkpoint.unlink(missing_ok=True)
        log.info(f"Wrote {output}")
        if as_json or log.isEnabledFor(logging.INFO):
            show(model, as_json)


def _check_model_path(
    output: str, inputs: list[str], start: Path, made_by: Any, force: bool
) -> None:
    from somcli.model.storage import is_model, stored_origin

    if output == "-":
        raise InputError("A model cannot go to standard output. Name a file with -o.")
    options.check_output(
        output, [*inputs, *[start] * (start.is_file() and not is_model(start))], True
    )
    if force or not Path(output).exists():
        return
    origin = stored_origin(output) if Path(output).is_file() else None
    if origin is None or origin.get("made_by") != made_by:
        what = (
            "is not a somcli model"
            if origin is None
            else "was made by another config or other --set"
        )
        raise InputError(f"{output} exists and {what}. Choose another with -o, or give --force.")


def _join_mpi() -> "Team":
    """Rank 0 speaks and writes. A failure on any rank ends them all, as the rest would wait."""
    from somcli.team import MpiTeam

    team = MpiTeam()
    if team.share.rank:
        log.setLevel(logging.ERROR)
        for number in signal.SIGINT, signal.SIGTERM:  # rank 0 saves the checkpoint, then ends all
            signal.signal(number, signal.SIG_IGN)

    def end(code: int) -> None:
        if code:
            time.sleep(0.2)  # for the launcher to pass the message on
        team.end(code)

    click.get_current_context().obj["end"] = end
    return team
