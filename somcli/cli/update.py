from typing import Any

import click

from somcli.cli import options


@click.command()
@options.data_argument
@options.model_option
@options.new_model_option
@options.force_option
@options.reading_options
@options.common
def update(
    data: tuple[str, ...], model_path: str, output: str | None, force: bool, **reading: Any
) -> None:
    """Learn from new rows, keeping the layout and the scaling.

    \b
    somcli update march.csv -o newer.h5
    """
    model = options.open_model(model_path)
    options.check_new_model(output, force)
    model.update(data, reading=options.given(reading)).save(output or model_path, force=force)
    options.log.info(f"Wrote {output or model_path}")
