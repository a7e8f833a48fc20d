import click

from somcli.cli import options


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
    options.open_model(model_path).report(output, force=force)
    options.log.info(f"Wrote {output}")
