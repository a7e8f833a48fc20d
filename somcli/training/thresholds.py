"""How far a new row may lie before it is an anomaly.

Training rows lie nearer than new ones will, as each has drawn the nodes toward itself. So folds of
a sample are taken out of the map again, and measured against what is left.
"""

import math
from itertools import chain

import numpy as np

from somcli.backends.cpu.search import CpuSearch
from somcli.backends.map_errors import MapErrors
from somcli.config.schema import Anomaly
from somcli.core.arrays import Array, dense
from somcli.core.threads import in_parts, run_all
from somcli.dataset.dataset import Dataset
from somcli.kernels.sums import add_by_node
from somcli.lattice.neighborhoods import Neighborhood
from somcli.lattice.smoothing import smooth
from somcli.model.data import MapData, Thresholds

_FOLDS, _FOLDS_OF_FEW, _FEW_ROWS = 6, 18, 600
_EXCEEDING, _LEAST_EXCEEDING = 30, 12  # rows beyond the threshold: enough, and too few to count on
_RADIUS = 0.5  # of the Gaussian that shares a row among nodes as the default training does
_AFTERMATH = 2.5  # a row moves its nodes this much more than directly, as other rows follow them
_WORTH_THREADS = 2**18  # values
_STEADY_ROWS = 3000  # whose scale no fold changes much
_LEAST_ROWS, _ENOUGH_ROWS = 60, 200


def thresholds_in_training(errors: MapErrors, config: Anomaly) -> Thresholds:
    distance = config.distance
    if distance is None:
        distance = errors.quantile(config.share_within) * (config.margin or 1)
    return Thresholds(distance)


def thresholds_for_new_rows(model: MapData, data: Dataset, rows: Array, nodes: Array) -> Thresholds:
    """`rows` are an even sample in the data's order, and `nodes` their nearest."""
    config, missing = (
        model.config.anomaly,
        model.pipeline.missing_in(rows) if data.has_missing else np.zeros(len(rows), int),
    )
    share, columns = 1 - config.share_within, model.pipeline.column_count
    most_missing = columns - math.ceil((columns - np.quantile(missing, 0.99, method="higher")) / 2)
    if config.distance is not None or len(rows) < _FOLDS:
        return model.thresholds._replace(most_missing=most_missing)
    is_log, places = _is_a_log(data), np.arange(len(rows))
    wanted = len(rows) if is_log else _EXCEEDING / max(share, 1e-9) * (1 + 2 * missing.any())
    count = min(len(rows), _FOLDS_OF_FEW) if len(rows) < _FEW_ROWS and not is_log else _FOLDS
    if not is_log:  # a fold of a sample may be as large as one of all the rows
        count = max(math.ceil(count * len(rows) / data.count), int(len(rows) / wanted))
    folds = places * count // len(rows) if is_log else places % count
    without = _Without(model, data.count, rows, nodes, data.count / len(rows) if is_log else 1)
    gaps = np.isnan(rows[missing > 0])
    is_scarce = 0 < len(gaps) * min(wanted / len(rows), 1) < _ENOUGH_ROWS

    def measure(fold: int) -> list[tuple[Array, Array]]:
        held = np.flatnonzero(folds == fold)
        search, gain = without.fold(held)
        some, is_whole = rows.take(held, axis=0) * gain, missing[held] == 0
        found = [(missing[held], search.find(some).distance)]
        if is_scarce:  # complete rows stand in, with the gaps of the others
            others = held[is_whole] % len(gaps)
            blanked = np.where(gaps[others], np.nan, some[is_whole])
            found.append((missing[missing > 0][others], search.find(blanked).distance))
        return found

    numbers = range(min(math.ceil(wanted * count / len(rows)), count))
    measured = (run_all if rows.size > _WORTH_THREADS else map)(measure, numbers)
    lacked, distances = map(np.concatenate, zip(*chain.from_iterable(measured), strict=True))
    least = 1e-6 * float(np.abs(model.scaled).max()) * (not model.metric.is_angular)  # rounding
    starts = _band_starts(lacked)
    bands = np.searchsorted(starts, lacked, "right") - 1
    limits = [
        max(_upper_quantile(distances[bands == at], share) * (config.margin or 1), least, 1e-300)
        for at in range(len(starts))
    ]
    return Thresholds(limits[0], tuple(zip(starts[1:], limits[1:], strict=True)), most_missing)


def _band_starts(missing: Array) -> list[int]:
    """Counts of missing columns, in bands with enough rows for a threshold each."""
    starts, held, left = [0], 0, len(missing)
    for count, rows in zip(*np.unique(missing, return_counts=True), strict=True):
        if min(held, left) >= _LEAST_ROWS and (
            held >= _ENOUGH_ROWS or held == np.sum(missing == 0)
        ):
            starts, held = [*starts, int(count)], 0
        held, left = held + rows, left - rows
    return starts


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
        self._present = np.maximum(1 - np.isnan(rows[:: len(rows) // 500 + 1]).mean(axis=0), 0.1)
        # A column with a scale of its own would have had another without those rows.
        _, which, times = np.unique(model.pipeline.factor, return_inverse=True, return_counts=True)
        self._own = np.flatnonzero((times[which] == 1) & (count < _STEADY_ROWS or weight > 1))
        some = rows[:: len(rows) // _STEADY_ROWS + 1].take(self._own, axis=1).astype(float)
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
        sums = self._smoothed(sums, 1)
        rest = self._mass - sums[:, -1:] * self._weight
        stays = np.flatnonzero(rest >= min(0.25, (rest / (self._mass + 1e-300)).max()) * self._mass)

        offsets, gain = rows[:, self._own] - self._mean, np.ones(weights.shape[1], np.float32)
        left = max(self._count - self._weight * len(held), 1)
        squares = self._count - self._weight * np.nansum(offsets**2, axis=0) / self._variance
        gain[self._own] = np.maximum(squares / left, 0.1) ** -0.5
        gain[self._own[self._variance < 1e-200]] = 1

        def moved(some: slice) -> Array:
            own, taken = weights[stays[some]], sums[stays[some]] * self._weight
            mass = np.maximum(rest[stays[some]], 0.1) * self._present
            return (own - _AFTERMATH * (taken[:, :-1] - taken[:, -1:] * own) / mass) * gain

        left_over = in_parts(moved, (len(stays), weights.shape[1]), 12)
        return CpuSearch(left_over, self._model.metric, len(held)), gain


def _is_a_log(data: Dataset) -> bool:
    """Whether some feature changes less from one row to the next than over ten."""
    length = min(data.count, 64)
    runs = min(data.count // length, max(2**15 // length // data.width, 2), 16)
    starts = np.linspace(0, data.count - length, runs).astype(int)
    rows = dense(data.chunks.gather((starts[:, None] + np.arange(length)).ravel()))
    rows = rows[:, : data.width].reshape(runs, length, -1).astype(float)
    near, far = (np.abs(rows[:, 10:] - rows[:, 10 - lag : -lag]) for lag in (1, 10))
    # Signs, so that the few large jumps between the classes of a sorted table count for little.
    signs = np.sign(np.nan_to_num(far - near)).reshape(-1, data.width)
    lead, pairs = signs.sum(axis=0), np.abs(signs).sum(axis=0)
    return bool(np.any(lead > np.maximum(4.5 * np.sqrt(pairs), 0.25 * len(signs))))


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
