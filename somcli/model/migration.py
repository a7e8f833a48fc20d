"""What a file of an earlier format version lacks, worked out from what it has."""

import math
from typing import Any

from somcli.config.schema import Config
from somcli.model.provenance import Provenance


def additions_since_version1(
    file: Any, config: Config, provenance: Provenance
) -> dict[str, dict[str, Any]]:
    """By group. Version 1 named FCS features by channel, knew no units, and gave labels as text."""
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
