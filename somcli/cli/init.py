from typing import Any

import click

from somcli.cli import options


@click.command()
@options.data_argument
@options.reading_options
@options.common
def init(data: tuple[str, ...], **flags: Any) -> None:
    """Print a commented config that shows how each column is read.

    \b
    somcli init data.csv > config.yaml
    """
    from somcli.config.template import config_for

    click.echo(config_for(data, {key: value for key, value in flags.items() if value is not None}))
