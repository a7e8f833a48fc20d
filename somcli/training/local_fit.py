"""Fits each node's linear model, by ridge regression on the rows near it."""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from somcli.backends.cpu.search import CpuSearch
from somcli.core.arrays import Array, dense
from somcli.core.metric import Metric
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
    for node, entries in zip(np.arange(count), np.split(order, np.cumsum(sizes)), strict=False):
        if not len(entries):
            continue
        values, weight = rows.values[entries // used], weights[entries]
        if slots:
            classes, which = np.unique(values, return_inverse=True)
            classes = classes[np.argsort(-np.bincount(which, weight), kind="stable")[:slots]]
            outputs[node, : len(classes)], values = classes, values[:, None] == classes
        else:
            outputs[node], values = 0, values[:, None]
        offsets = rows.terms[entries // used] - centres[node]
        fitted = _Ridge(offsets, values, weight, _CLASS_RIDGE if slots else _TARGET_RIDGE)
        filled = values.shape[1]
        intercepts[node, :filled], slopes[node, :, :filled] = fitted.intercepts, fitted.slopes
        if not slots:
            misses[entries] = fitted.left_out_misses()
    mass = np.bincount(rows.nodes.ravel(), weights, count) * rows.stand_for
    errors = np.zeros(count) if slots else _errors(rows, misses.reshape(-1, used), count)
    bounds = np.array([rows.values.min(initial=np.inf), rows.values.max(initial=-np.inf)])
    return LocalFit(outputs, intercepts, slopes, mass.astype(float), errors, bounds)


class _Ridge:
    def __init__(self, offsets: Array, values: Array, weights: Array, ridge: float) -> None:
        self._shares = weights / weights.sum()
        middle, mean = self._shares @ offsets, self._shares @ values
        self._offsets, self._values = offsets - middle, values - mean
        weighted = self._offsets.T * self._shares
        self._gram = weighted @ self._offsets
        size = (np.trace(self._gram) + middle @ middle) / len(middle)
        self._gram.flat[:: len(middle) + 1] += ridge * (size or 1) / weights.sum()
        self.slopes = np.linalg.solve(self._gram, weighted @ self._values)
        self.intercepts = mean - middle @ self.slopes

    def left_out_misses(self) -> Array:
        """What each row's error would be, had it been left out; NaN for a row that is alone."""
        spread = np.einsum("ij,ij->i", self._offsets @ np.linalg.inv(self._gram), self._offsets)
        room = 1 - self._shares * (1 + spread)
        return (self._values - self._offsets @ self.slopes)[:, 0] / np.where(
            room > 1e-9, room, np.nan
        )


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
