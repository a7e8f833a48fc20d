"""Warns of a file that is unlike the training rows as a whole."""

import logging
from collections import Counter

from somcli.model.data import MapData

log = logging.getLogger("somcli")

_UNLIKE, _LEAST_FLAGGED = 10, 10  # times the promised share, and rows


class FileWatch:
    def __init__(self, model: MapData) -> None:
        self._promised = 1 - model.config.anomaly.share_within
        self._rows, self._flagged = Counter[str](), Counter[str]()

    def add(self, source: str, rows: int, flagged: int) -> None:
        self._rows[source] += rows
        self._flagged[source] += flagged

    def warn(self) -> None:
        usual = min(_UNLIKE * max(self._promised, 0.01), (1 + self._promised) / 2)
        for source, flagged in self._flagged.items():
            if flagged >= max(_LEAST_FLAGGED, usual * self._rows[source]):
                log.warning(
                    f"{source} as a whole is unlike the training data: "
                    f"{flagged / self._rows[source]:.0%} of its rows are anomalies. "
                    "Check its units and columns."
                )
