"""How far a new row may lie before it is an anomaly.

Training rows lie nearer than new ones will, as each has drawn the nodes toward itself. So folds of
a sample are taken out of the map again, and measured against what is left.
"""

import math

import numpy as np

from somcli.backends.cpu.search import CpuSearch
from somcli.backends.map_errors import MapErrors
from somcli.config.schema import Anomaly
from somcli.core.arrays import Array, dense
from somcli.dataset.dataset import Dataset
from somcli.kernels.sums import add_by_node
from somcli.lattice.neighborhoods import Neighborhood
from somcli.lattice.smoothing import smooth
from somcli.model.data import MapData, Thresholds

QUANTILE = 0.99
_FOLDS, _STRETCHES = 6, 12
_EXCEEDING, _LEAST_EXCEEDING = 30, 12  # rows beyond the threshold: enough, and too few to count on
_RADIUS = 0.58  # of the Gaussian that shares a row among nodes as the default training does
_AFTERMATH = 1.9  # a row moves its nodes this much more than directly, as other rows follow them
_LEAST_ROWS, _ENOUGH_INCOMPLETE = 24, 200


def thresholds_in_training(errors: MapErrors, config: Anomaly) -> Thresholds:
    distance = config.distance
    if distance is None:
        distance = errors.quantile(config.quantile or QUANTILE) * (config.margin or 1)
    return Thresholds(distance, distance)


def thresholds_for_new_rows(model: MapData, data: Dataset, rows: Array, nodes: Array) -> Thresholds:
    """`rows` are an even sample in the data's order, and `nodes` their nearest."""
    config, missing = model.config.anomaly, model.pipeline.missing_in(rows)
    share, columns = 1 - (config.quantile or QUANTILE), model.pipeline.column_count
    most_missing = columns - math.ceil((columns - np.quantile(missing, 0.99, method="higher")) / 2)
    if config.distance is not None or len(rows) < _FOLDS:
        return model.thresholds._replace(most_missing=most_missing)
    is_log, places = _is_a_log(data), np.arange(len(rows))
    folds = (places * _STRETCHES // len(rows) if is_log else places) % _FOLDS
    wanted = len(rows) if is_log else _EXCEEDING / max(share, 1e-9) * (1 + missing.any())
    without = _Without(model, data.count, rows, nodes, data.count / len(rows) if is_log else 1)
    gaps = np.isnan(rows[missing > 0])
    is_scarce = 0 < len(gaps) * min(wanted / len(rows), 1) < _ENOUGH_INCOMPLETE
    complete, incomplete = [], []
    for fold in range(min(math.ceil(wanted * _FOLDS / len(rows)), _FOLDS)):
        held = np.flatnonzero(folds == fold)
        search, gain = without.fold(held)
        some, is_whole = rows[held] * gain, missing[held] == 0
        distances = search.find(some).distance
        complete.append(distances[is_whole])
        incomplete.append(distances[~is_whole])
        if is_scarce:  # complete rows stand in, with the gaps of the others
            blanked = np.where(gaps[held[is_whole] % len(gaps)], np.nan, some[is_whole])
            incomplete.append(search.find(blanked).distance)
    parts = [np.concatenate(part) for part in (complete, incomplete)]
    parts = [part if len(part) >= _LEAST_ROWS else np.concatenate(parts) for part in parts]
    limits = (_upper_quantile(part, share) * (config.margin or 1) for part in parts)
    least = 1e-6 * float(np.abs(model.scaled).max()) * (not model.metric.is_angular)  # rounding
    first, second = (max(limit, least, 1e-300) for limit in limits)
    return Thresholds(first, second, most_missing)


class _Without:
    """The map as it would be without some rows, each of which stands for `weight` rows."""

    def __init__(
        self, model: MapData, count: int, rows: Array, nodes: Array, weight: float
    ) -> None:
        self._model, self._count, self._rows, self._nodes = model, count, rows, nodes
        self._weight, self._h = weight, Neighborhood("gaussian", "none", model.lattice)
        radii = () if model.config.training.is_refined else model.history.get("radius", ())
        self._radius = float([_RADIUS, *radii][-1])
        self._mass = self._smoothed(model.hits.reshape(-1, 1).astype(float), 1)
        # A column with a scale of its own would have had another without those rows.
        _, which, times = np.unique(model.pipeline.factor, return_inverse=True, return_counts=True)
        self._own = np.flatnonzero(times[which] == 1)
        some = rows[:: len(rows) // 4096 + 1, self._own].astype(float)
        present = np.maximum((~np.isnan(some)).sum(axis=0), 1)
        self._mean = np.nansum(some, axis=0) / present
        self._variance = np.nansum((some - self._mean) ** 2, axis=0) / present + 1e-300

    def _smoothed(self, sums: Array, counts: int) -> Array:
        return smooth(sums, counts, self._h, self._radius, exact=False)

    def fold(self, held: Array) -> tuple[CpuSearch, Array]:
        """The search among the nodes that are left, and the factor for the rows."""
        weights, rows = self._model.scaled, self._rows[held]
        sums = np.zeros((len(weights), weights.shape[1] + 1))
        add_by_node(rows, self._nodes[held], weights, sums)
        sums = self._smoothed(sums, 1) * self._weight
        rest = self._mass - sums[:, -1:]
        stays = np.flatnonzero(rest >= min(0.25, (rest / (self._mass + 1e-300)).max()) * self._mass)
        pulls = sums[stays, :-1] - sums[stays, -1:] * weights[stays]
        moved = weights[stays] - _AFTERMATH * pulls / np.maximum(rest[stays], 0.1)

        offsets, gain = rows[:, self._own] - self._mean, np.ones(weights.shape[1], np.float32)
        left = max(self._count - self._weight * len(held), 1)
        squares = self._count - self._weight * np.nansum(offsets**2, axis=0) / self._variance
        gain[self._own] = np.maximum(squares / left, 0.1) ** -0.5
        gain[self._own[self._variance < 1e-200]] = 1
        return CpuSearch(moved * gain, self._model.metric, len(held)), gain


def _is_a_log(data: Dataset) -> bool:
    """Whether some feature changes less from one row to the next than over ten."""
    length = min(data.count, 64)
    runs = min(data.count // length, max(2**15 // length // data.width, 2), 16)
    starts = np.linspace(0, data.count - length, runs).astype(int)
    rows = dense(data.chunks.gather((starts[:, None] + np.arange(length)).ravel()))
    rows = rows[:, : data.width].reshape(runs, length, -1).astype(float)
    near, far = (np.abs(rows[:, 10:] - rows[:, 10 - lag : -lag]) for lag in (1, 10))
    more = np.nan_to_num(far - near).reshape(-1, data.width)
    if not len(more):
        return False
    is_clear = more.mean(axis=0) * len(more) ** 0.5 > 4 * more.std(axis=0)
    return bool(np.any(is_clear & (np.nansum(near, (0, 1)) < 0.85 * np.nansum(far, (0, 1)))))


def _upper_quantile(distances: Array, share: float) -> float:
    """With few rows beyond it, from an exponential tail that is fitted to the farthest."""
    ordered = np.sort(distances[~np.isnan(distances)])[::-1]
    beyond, used = share * len(ordered), min(_LEAST_EXCEEDING, len(ordered) // 2)
    if not len(ordered):
        return math.inf
    if beyond >= used or share == 0:
        return float(np.quantile(ordered, 1 - share))
    excess = ordered[:used] - ordered[used]
    scale = np.minimum(excess, 8 * np.median(excess) or np.inf).mean()
    return float(ordered[used] + scale * used * (((used + 1) / beyond) ** (1 / used) - 1))
