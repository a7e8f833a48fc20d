"""A ready config for a data file."""

import json
import re
from collections.abc import Sequence
from typing import Any

from somcli.config.rules import parse_config
from somcli.errors import printable
from somcli.features.roles import assign_roles
from somcli.features.selection import Selection
from somcli.readers import expand, open_tables
from somcli.readers.table import Share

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


def config_for(patterns: Sequence[str], reading: dict[str, Any]) -> str:
    config = parse_config({"input": reading}).input
    table = next(open_tables(expand(patterns), config))
    roles = assign_roles(table, config)
    places = [table.find(name) or 0 for name in roles.columns]
    first = next(filter(None, Selection(table, places, missing=config.missing).pieces(Share())))()

    lines = ["# Paths are relative to this file.", "input:"]
    lines.append(f"  path: {_scalar(patterns[0] if len(patterns) == 1 else list(patterns))}")
    lines += [f"  {key}: {_scalar(value)}" for key, value in reading.items()]
    lines += [f"  # Read as: {', '.join(table.notes)}"] * bool(table.notes)
    if len(places) > _MOST_LISTED:
        ends = " to ".join(map(printable, (roles.columns[0], roles.columns[-1])))
        lines.append(f"  # {len(places):,} numeric columns are used, from {ends}.")
    else:
        lines.append(
            f"  columns:                # ranges in the first {first.values.shape[0]:,} rows"
        )
        for name, low, high in zip(roles.columns, *first.extent[:2], strict=True):
            seen = f"numbers, {low:.6g} to {high:.6g}" if low <= high else "no values there"
            lines.append(f"    - {_scalar(name):19} # {seen}")
    for name, why in list(roles.left_out.items())[:_MOST_LISTED]:
        lines.append(f"    # {_scalar(name):19} # left out: {why}")
    lines.append(
        f"  id: {_scalar(roles.id)}"
        if roles.id
        else "  # id: NAME              # passed through to the output"
    )
    return "\n".join([*lines, _REST])


def _scalar(value: Any) -> str:
    """JSON is YAML; a plain word needs no quotes."""
    if isinstance(value, str) and re.fullmatch(r"\w[\w./-]*", value) and value.lower() != "null":
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
