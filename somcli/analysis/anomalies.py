"""Whether each row is unlike the training rows, and whether a whole file is."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array, RowBlock, dense
from somcli.features.pipeline import Cells
from somcli.features.selection import Selected
from somcli.model.data import MapData

log = logging.getLogger("somcli")

_UNLIKE, _LEAST_FLAGGED = 10, 10  # times the promised share, and rows


class Verdict(NamedTuple):
    distance: Array  # with what wild cells add
    anomaly: Array
    missing: Array  # columns


def verdict_on(
    model: MapData, block: Selected, rows: RowBlock, wild: Cells, distance: Array
) -> Verdict:
    pipeline, limits = model.pipeline, model.thresholds
    wild_rows, excess = wild[0], wild_excess(model, block, wild)
    if not (block.extent.has_missing or block.categories or len(wild_rows)):
        return Verdict(distance, ~(distance <= limits.complete), np.zeros(len(distance), np.int32))
    missing, distance = pipeline.missing_in(dense(rows)), distance.copy()
    anomaly = ~(distance <= limits.for_rows(missing))
    anomaly |= missing > limits.most_missing
    anomaly[wild_rows] = True
    np.hypot.at(distance, wild_rows, excess)
    numeric = len(pipeline.columns.numeric)
    if len(wild_rows):  # those cells were there
        missing -= np.isnan(dense(rows)[:, :numeric]).sum(axis=1, dtype=np.int32)
        missing += np.isnan(dense(block.values)).sum(axis=1, dtype=np.int32)
    return Verdict(distance, anomaly, missing)


def wild_excess(model: MapData, block: Selected, wild: Cells) -> Array:
    """The scaled size of each wild cell: at least an anomaly's distance."""
    pipeline, (rows, columns) = model.pipeline, wild
    if not len(rows):
        return np.empty(0)
    offsets = dense(block.transformed)[rows, columns] - pipeline.offset[columns]
    least = 2 * max([model.anomaly_threshold, *dict(model.thresholds.incomplete).values()])
    return np.maximum(np.abs(offsets) * pipeline.factor[columns], least)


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
