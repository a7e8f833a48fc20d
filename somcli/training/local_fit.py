"""Fits each node's linear model, by ridge regression on the rows near it."""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from somcli.backends.cpu.search import CpuSearch
from somcli.core.arrays import Array, dense, spans
from somcli.core.metric import Metric
from somcli.core.threads import run_all
from somcli.dataset.chunks import Chunk, spread_out
from somcli.dataset.dataset import Dataset
from somcli.features.outliers import find_outliers, is_wild
from somcli.features.values import TrainingValues
from somcli.kernels.layout import LocalFit
from somcli.model.local import BLENDED, TERMS, LocalModels, terms_of

log = logging.getLogger("somcli")

_SLOTS = 12  # classes that a node can answer
_ROWS_A_NODE, _LEAST_ROWS, _MOST_VALUES, _MOST_SEEN = 60, 20_000, 2**25, 2**22
_LEAST_SHARE = 0.03  # that a row has in the fit of each of its nodes
_CLASS_RIDGE, _TARGET_RIDGE = 1.0, 3.0  # in rows
_PRIOR_ROWS, _WITHIN = 4, 0.68
_BATCH_VALUES = 2**18


class _Rows(NamedTuple):
    terms: Array
    values: Array
    weights: Array  # with a mean of 1
    nodes: Array  # (rows, blended)
    shares: Array
    stand_for: float  # each, in all the rows' weight


def fit_local_models(
    data: Dataset, scaled: Array, metric: Metric, earlier: LocalModels | None = None
) -> LocalModels:
    """With the basis and the centres of the `earlier` models, if any."""
    points = metric.points(scaled)
    basis = earlier.basis if earlier else _basis(data, scaled, metric)
    centres = earlier.centres if earlier else points @ basis if basis.size else points
    sample = partial(_sample, data, scaled, metric, basis)
    label = None
    if data.roles.label:
        rows = sample(
            lambda c, pick: np.where(c.column("label", pick) < 0, np.nan, c.column("label", pick))
        )
        label = _fit(rows, centres, min(len(data.census.classes), _SLOTS))
    targets = (
        _fit(sample(partial(_target, at), name), centres, None)
        for at, name in enumerate(data.roles.targets)
    )
    return LocalModels(basis, np.ascontiguousarray(centres), label, tuple(targets))


def _target(at: int, chunk: Chunk, pick: Array) -> Array:
    return chunk.column("targets", pick)[:, at]


def _basis(data: Dataset, scaled: Array, metric: Metric) -> Array:
    """Subspace iteration, for the leading principal components of a sample."""
    if data.width <= TERMS:
        return np.empty((data.width, 0), np.float32)
    numbers = data.chunks.fixed_sample(min(max(2**21 // data.width, 256), 4096))
    rows = dense(data.chunks.gather(numbers))[:, : data.width]
    rows = metric.points(np.where(np.isnan(rows), scaled.mean(axis=0), rows))
    rows = (rows - rows.mean(axis=0)) / (np.abs(rows).max() or 1)
    basis = np.random.default_rng(0).standard_normal((data.width, TERMS))
    for _ in range(4):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    return basis.astype(np.float32, "C")


def _sample(
    data: Dataset,
    scaled: Array,
    metric: Metric,
    basis: Array,
    read: Callable[..., Array],
    name: str = "",
) -> _Rows:
    """Of the rows that have a value, however few those are. A target has a `name`."""
    numbers = data.chunks.fixed_sample(_MOST_SEEN)
    values, weights = data.chunks.gather(numbers, read), np.ones(len(numbers))
    if data.is_weighted:
        weights = data.chunks.gather(numbers, data.weights) * data.census.heaviest
    if name:  # one wild value would spoil the answers of all the nodes near it
        outliers = find_outliers(TrainingValues.of(values[:, None].copy()), [])
        values = np.where(is_wild(values, outliers.usual[:, 0]), np.nan, values)
        if count := outliers.wild_cells[0]:
            log.warning(f"The estimates leave out {count:,} wild values of {name!r}.")
    known = np.flatnonzero(~np.isnan(values) & (weights > 0))
    most = min(max(_ROWS_A_NODE * len(scaled), _LEAST_ROWS), _MOST_VALUES // data.width + 1)
    picks = known[spread_out(len(known), most, np.random.default_rng(0))]
    rows = dense(data.chunks.gather(numbers[picks] if len(picks) else numbers[:1]))
    rows = np.ascontiguousarray(rows[: len(picks), : data.width])
    search = CpuSearch(scaled, metric, len(rows))
    nodes, distances = search.find_few(rows, min(BLENDED, len(scaled)))
    placed, used = nodes[:, 0] >= 0, max(nodes.shape[1] - 1, 1)
    picks, nodes, distances = picks[placed], nodes[placed, :used], distances[placed]
    shares = (distances[:, -1:] - distances[:, :used]) ** 2 + 1e-200
    used = max(len(picks), 1)
    return _Rows(
        terms_of(rows[placed], nodes[:, 0], scaled, metric, basis),
        values[picks],
        weights[picks] * used / (weights[picks].sum() or 1),
        nodes,
        shares / shares.sum(axis=1, keepdims=True),
        weights[known].sum() * data.count / len(numbers) / used,
    )


def _fit(rows: _Rows, centres: Array, slots: int | None) -> LocalFit:
    """`slots` is None for a target."""
    (count, width), used = centres.shape, rows.nodes.shape[1]
    outputs = np.full((count, slots or 1), -1, np.int32)
    intercepts = np.zeros(outputs.shape)
    slopes = np.zeros((count, width, slots or 1), np.float32 if slots else float)
    weights = ((rows.shares + _LEAST_SHARE) * rows.weights[:, None]).ravel()
    order = np.argsort(rows.nodes.ravel(), kind="stable")
    sizes, misses = np.bincount(rows.nodes.ravel(), minlength=count), np.full(len(order), np.nan)
    starts = np.cumsum(sizes) - sizes

    def fit(nodes: Array) -> None:
        """Each node's rows are padded, by its first with no weight, to as many as the others'."""
        places = np.arange(sizes[nodes].max())
        exists = places < sizes[nodes, None]
        entries = order[starts[nodes, None] + places * exists]
        values, weight = rows.values[entries // used], weights[entries] * exists
        outputs[nodes] = _heaviest(values.astype(int), weight, slots) if slots else 0
        values = values[..., None] == outputs[nodes, None] if slots else values[..., None]
        offsets = rows.terms[entries // used] - centres[nodes, None]
        fitted = _Ridge(offsets, values, weight, _CLASS_RIDGE if slots else _TARGET_RIDGE)
        intercepts[nodes], slopes[nodes] = fitted.intercepts[:, 0], fitted.slopes
        if not slots:
            misses[entries[exists]] = fitted.left_out_misses()[exists]

    run_all(fit, _alike_in_size(sizes, width))
    mass = np.bincount(rows.nodes.ravel(), weights, count) * rows.stand_for
    errors = np.zeros(count) if slots else _errors(rows, misses.reshape(-1, used), count)
    bounds = np.array([rows.values.min(initial=np.inf), rows.values.max(initial=-np.inf)])
    return LocalFit(outputs, intercepts, slopes, mass.astype(float), errors, bounds)


def _alike_in_size(sizes: Array, width: int) -> list[Array]:
    """Batches of nodes. They do not depend on the threads, as padding may change the rounding."""
    used = np.flatnonzero(sizes)
    bands = np.ceil(2 * np.log2(sizes[used]))
    return [
        nodes[span]
        for nodes in (used[bands == band] for band in np.unique(bands))
        for span in spans(
            len(nodes), _BATCH_VALUES // ((sizes[nodes].max() + width) * (width + 8)) + 1
        )
    ]


def _heaviest(classes: Array, weights: Array, slots: int) -> Array:
    """(nodes, slots) of the classes that weigh most among each node's rows, padded with -1."""
    count = classes.max() + 1
    keys, which = np.unique(np.arange(len(classes))[:, None] * count + classes, return_inverse=True)
    order = np.lexsort((-np.bincount(which.ravel(), weights.ravel()), keys // count))
    nodes, classes = np.divmod(keys[order], count)
    ranks = np.arange(len(nodes)) - np.searchsorted(nodes, nodes)
    heaviest = np.full((len(weights), slots), -1)
    heaviest[nodes[ranks < slots], ranks[ranks < slots]] = classes[ranks < slots]
    return heaviest


class _Ridge:
    """A fit for each node: offsets (nodes, rows, terms), values (nodes, rows, slots)."""

    def __init__(self, offsets: Array, values: Array, weights: Array, ridge: float) -> None:
        mass, terms = weights.sum(axis=1, keepdims=True), np.arange(offsets.shape[2])
        self._shares = weights / mass
        middle, mean = self._shares[:, None] @ offsets, self._shares[:, None] @ values
        self._offsets, self._values = offsets - middle, values - mean
        weighted = (self._offsets * self._shares[..., None]).mT
        self._gram = weighted @ self._offsets
        size = (self._gram[:, terms, terms] + middle[:, 0] ** 2).mean(axis=1, keepdims=True)
        self._gram[:, terms, terms] += ridge * np.where(size > 0, size, 1) / mass
        self.slopes = np.linalg.solve(self._gram, weighted @ self._values)
        self.intercepts = mean - middle @ self.slopes

    def left_out_misses(self) -> Array:
        """What each row's error would be, had it been left out; NaN for a row that is alone."""
        spread = np.vecdot(self._offsets @ np.linalg.inv(self._gram), self._offsets)
        room = 1 - self._shares * (1 + spread)
        misses = (self._values - self._offsets @ self.slopes)[..., 0]
        return misses / np.where(room > 1e-9, room, np.nan)


def _errors(rows: _Rows, misses: Array, count: int) -> Array:
    """Each node's mean miss, steadied by the usual one, and scaled to cover two thirds of them."""
    shares = np.where(np.isnan(misses), 0, rows.shares)
    known = shares.sum(axis=1) > 0
    if not known.any():
        return np.full(count, np.std(rows.values) if len(rows.values) > 1 else np.inf)
    shares, nodes = shares[known] / shares[known].sum(axis=1, keepdims=True), rows.nodes[known]
    sizes = np.abs(np.nansum(shares * misses[known], axis=1))[:, None]
    usual = np.quantile(sizes, _WITHIN) or sizes.mean()
    sums = np.bincount(nodes.ravel(), (shares * sizes).ravel(), count) + _PRIOR_ROWS * usual
    mass = np.bincount(nodes.ravel(), shares.ravel(), count) + _PRIOR_ROWS
    expected = (shares * (sums[nodes] - shares * sizes) / (mass[nodes] - shares)).sum(axis=1)
    return sums / mass * (np.quantile(sizes[:, 0] / (expected + 1e-300), _WITHIN) or 1)


def merged(old: LocalFit, new: LocalFit) -> LocalFit:
    """The mean of two fits, each counting by its rows. A node keeps its likeliest classes."""
    mass, slots = old.mass + new.mass, min(old.outputs.shape[1] + new.outputs.shape[1], _SLOTS)
    slots = min(slots, int(max(old.outputs.max(), new.outputs.max())) + 1)
    parts = [(fit, (fit.mass / np.maximum(mass, 1e-300))[:, None]) for fit in (old, new)]
    outputs = np.hstack([old.outputs, new.outputs])
    intercepts = np.hstack([fit.intercepts * share for fit, share in parts])
    slopes = np.concatenate([fit.slopes * share[..., None] for fit, share in parts], axis=2)
    same = outputs[:, :, None] == outputs[:, None, :]
    is_first = (same.argmax(axis=1) == np.arange(outputs.shape[1])) & (outputs >= 0)
    sums = np.where(is_first, np.einsum("ni,nij->nj", intercepts, same), -np.inf)
    kept = np.argsort(-sums, axis=1, kind="stable")[:, :slots]
    adds = np.take_along_axis(same & is_first[:, None, :], kept[:, None, :], 2).astype(float)
    return LocalFit(
        np.take_along_axis(np.where(is_first, outputs, -1), kept, 1),
        np.einsum("ni,nij->nj", intercepts, adds, order="C"),
        (slopes @ adds).astype(old.slopes.dtype),
        mass,
        np.hypot(
            *(np.where(share[:, 0] > 0, fit.errors, 0) * share[:, 0] ** 0.5 for fit, share in parts)
        ),
        np.array([min(old.bounds[0], new.bounds[0]), max(old.bounds[1], new.bounds[1])]),
    )
