"""What a file of an earlier format version lacks, worked out from what it has."""

import math
from typing import Any

import numpy as np

from somcli.config.schema import Config
from somcli.core.arrays import Array
from somcli.model.local import FitSums
from somcli.model.provenance import Provenance

Additions = dict[str, dict[str, Any]]  # attributes and arrays, by group

_FENCE = 4  # times a column's usual range, beyond which version 2 took a cell for missing


def additions(file: Any, config: Config, provenance: Provenance) -> Additions:
    """Works out what the file lacks. It is nothing for the present version."""
    version = file.attrs["format_version"]
    added = _since_version1(file, config, provenance) if version < 2 else {}
    for group, more in _since_version2(file, config).items() if version < 3 else ():
        added[group] = added.get(group, {}) | more
    return added


def _since_version2(file: Any, config: Config) -> Additions:
    """Version 2 scaled linearly, and did not keep the rows' mean weight."""
    mean_weight = math.nan if config.input.weight else 1.0
    return {
        "/": {"mean_weight": mean_weight},
        "scaling": {"knee": _knees_at_fences(file["scaling"])},
    }


def _knees_at_fences(scaling: Any) -> Array:
    """Starts each tail where cells were wild, so that every other row keeps its answers."""
    offset, factor = scaling["offset"][...], scaling["factor"][...]
    if "usual" not in scaling:
        return np.full(len(offset), np.inf)
    low, high = scaling["usual"][...].T
    reach = np.maximum(high - offset, offset - low) + _FENCE * (high - low)
    return np.where(high > low, reach * factor, np.inf)


def assumed_sums(shape: tuple[int, ...], variance: float, row_weight: float) -> FitSums:
    """Stands in for the sums that version 2 did not keep: rows that spread evenly about a node."""
    nodes, terms = shape
    identity = np.eye(terms, dtype=np.float32)[np.triu_indices(terms)]
    middles, sizes = np.zeros((nodes, terms), np.float32), np.full(nodes, variance or 1.0)
    return FitSums(middles, np.tile(identity, (nodes, 1)), sizes, row_weight)


def _since_version1(file: Any, config: Config, provenance: Provenance) -> Additions:
    """Version 1 named FCS features by channel, knew no units, and gave labels as text."""
    return {
        "/": {"incomplete_thresholds": "[]", "most_missing": math.inf},
        "scaling": {
            "has_header": file["scaling"].attrs["named"] and not config.input.names,
            "absent_is_zero": provenance.format == "libsvm",
            "channels": "{}",
            "units": "{}",
            "layers": "{}",
            "windowed": "[]",
        },
        "labels": {"type": "text"},
        "target": {"errors": file.get("target/spread")},
    }
