"""Prints docs/commands.md from the commands' own help."""

import click

from somcli.cli.main import cli

INTRODUCTION = """\
# Commands

<!-- Written by `make reference` from each command's --help. -->

- Data goes to stdout unless `-o` is given; progress and messages go to stderr. Nothing prompts.
- The exit code is 0, 2 for a bad call, config or input, 1 for any other failure, and 128 plus the
  signal's number after Ctrl-C or SIGTERM. A closed pipe ends quietly with 0.
- A file appears whole or not at all. `train` replaces only a model that the same config file made
  with the same `--set`s; other commands replace any `-o` file but a model. `--force` lifts both
  rules. No command writes over its own input, or over the data or config of the model it uses.
- DATA is any number of paths or globs in [any format](data.md). Every command that takes it also
  takes the reading options listed last, which are the [config keys](config.md#reading) of the same
  names.

| Variable | Effect |
|---|---|
| `SOMCLI_MODEL` | The model to use where `-m` is not given |
| `SOMCLI_CACHE` | Where compiled kernels are kept; by default the user's cache folder |
| `SOMCLI_CPU` | An LLVM processor name, such as `x86-64-v3`, to compile for in place of the host |
| `SOMCLI_DEBUG` | Show the traceback of an unexpected failure |
| `TMPDIR` | Where rows wait when they do not fit in memory |
| `NO_COLOR` | No U-matrix in the terminal |
"""


def help_of(command, parameters):
    shown = click.Command(command.name, params=parameters, help=command.help)
    context = click.Context(shown, info_name=f"somcli {command.name}", terminal_width=100)
    return shown.get_help(context)


shared = [p for p in cli.commands["init"].params if p.name not in ("data", "threads", "quiet")]
print(INTRODUCTION)
for name, command in cli.commands.items():
    names = (
        {option.name for option in shared} if "dataset" in [p.name for p in command.params] else ()
    )
    own = [parameter for parameter in command.params if parameter.name not in names]
    print(f"## {name}\n\n```text\n{help_of(command, own)}\n```\n")
options = help_of(cli.commands["init"], shared).partition("Options:\n")[2].rpartition("\n")[0]
print(f"## Reading options\n\n```text\n{options}\n```")
