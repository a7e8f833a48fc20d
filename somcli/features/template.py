"""A ready config for a data file."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from somcli.config.rules import parse_config
from somcli.core.mpi import Share
from somcli.errors import printable
from somcli.features.matching import Columns
from somcli.features.roles import assign_roles
from somcli.features.selection import Selection
from somcli.features.transform import Transform
from somcli.io.formats import expand, open_tables

_MOST_LISTED = 200

_REST = """\
  # label: NAME           # a class for each node, by majority
  # target: NAME          # an estimate for each node, by mean
  # categorical: [NAME]   # text columns to train on
  # missing: [-999]       # beside empty cells, NA, NaN and the like
  # scale: zscore         # minmax | robust | none
map:
  topology: hexagonal     # rectangular | line | ring | sphere
  size: auto              # [rows, cols], or a node count
training:
  algorithm: batch        # online
  seed: 0
# output: som.h5          # relative to this file; by default in the working directory"""


def config_for(patterns: Sequence[str], reading: Mapping[str, Any]) -> str:
    config = parse_config({"input": reading}).input
    paths = expand(patterns)
    table = next(open_tables(paths, config))
    roles = assign_roles(table, config, is_alone=len(paths) == 1)
    match = Columns.of(table, roles, has_header=table.named).match(table)
    selection = Selection(match, Transform.identity(len(roles.columns)), config.missing)
    first = next(filter(None, selection.blocks(Share())))()
    # A listed column must have values, which only training can tell of those empty here.
    is_listed = len(roles.columns) <= _MOST_LISTED and all(first.extent.low <= first.extent.high)

    lines = ["# Paths are relative to this file.", "input:"]
    lines.append(f"  path: {_scalar(patterns[0] if len(patterns) == 1 else list(patterns))}")
    lines += [f"  {key}: {_scalar(value)}" for key, value in reading.items()]
    lines += [f"  # Read as: {', '.join(table.notes)}"] * bool(table.notes)
    if not is_listed:
        ends = " to ".join(map(printable, (roles.columns[0], roles.columns[-1])))
        lines.append(f"  # {len(roles.columns):,} numeric columns are used, from {ends}.")
    else:
        lines.append(
            f"  columns:                # ranges in the first {first.values.shape[0]:,} rows"
        )
        for name, low, high in zip(roles.columns, *first.extent[:2], strict=True):
            lines.append(f"    - {_scalar(name):19} # numbers, {low:.6g} to {high:.6g}")
    for name, why in list(roles.left_out.items())[:_MOST_LISTED]:
        lines.append(f"    # {_scalar(name):19} # left out: {why}")
    lines.append(
        f"  id: {_scalar(roles.id)}"
        if roles.id
        else "  # id: NAME              # passed through to the output"
    )
    return "\n".join([*lines, _REST])


def _scalar(value: Any) -> str:
    """A plain word needs no quotes."""
    if isinstance(value, str) and re.fullmatch(r"\w[\w./-]*", value) and value.lower() != "null":
        return value
    return (
        yaml.safe_dump(
            value, default_style='"', default_flow_style=True, allow_unicode=True, width=math.inf
        ).strip()
        if isinstance(value, str | list)
        else str(value).lower()
    )
