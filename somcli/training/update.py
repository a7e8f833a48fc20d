"""Learns from new rows, as if they had been among the old ones, and keeps the layout."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from somcli.backends.base import Backend
from somcli.backends.cpu.backend import CpuBackend
from somcli.config.schema import UNSAID, Input
from somcli.core.arrays import Array, positions
from somcli.core.mpi import Communicator
from somcli.core.threads import one_blas_thread
from somcli.dataset.loading import load_dataset
from somcli.dataset.spool import Spool
from somcli.errors import InputError
from somcli.features.categories import Coded, in_natural_order, type_shown_by
from somcli.io.table import Table
from somcli.lattice.neighborhoods import Neighborhood
from somcli.lattice.smoothing import smooth
from somcli.model.data import Labels, MapData, Target
from somcli.model.links import Links, summed
from somcli.model.local import LocalModels
from somcli.training.local_fit import fit_local_models, merged
from somcli.training.statistics import node_statistics
from somcli.training.survey import can_survey, sample_and_links

_EPOCHS, _RADIUS = 8, 0.5


def updated(
    model: MapData, tables: Iterable[Table], missing: tuple[str, ...], where: str | None
) -> MapData:
    """The old rows are gone, so each node stands in for its hits. The new need no answers."""
    source, rest = model.config.input, iter(tables)
    first = next(rest)
    ready = model.pipeline.preparation.applied(first, source, model.pipeline.field, missing, ())
    model.pipeline.columns.match(ready)
    roles: dict[str, Any] = {role: getattr(source, role) for role in ("label", "weight", "id")}
    roles = {
        role: name if name and ready.find(name) is not None else None
        for role, name in roles.items()
    }
    present = [target.column for target in model.targets if ready.find(target.column) is not None]
    derive = {name: text for name, text in (source.derive or {}).items() if name in ready.names}
    conditions = [f"({condition}\n)" for condition in (source.where, where) if condition]
    # Only the steps that choose rows are taken again; the pipeline holds what the others found.
    steps: dict[str, Any] = {
        "window": source.window,
        "sample": source.sample,
        "where": " and ".join(conditions) or None,
    }
    # Codes are sought again unless some are listed; those that the map has nodes for are values.
    missing = missing or UNSAID
    source = Input(
        missing=missing, derive=derive, target=tuple(present), scale=source.scale, **steps, **roles
    )
    config, tables = replace(model.config, input=source), chain([first], rest)
    with closing(Spool(None, 0.5)) as spool, one_blas_thread():
        data, _ = load_dataset(
            tables, config, spool, Communicator(), start=(model.pipeline, model.scaled)
        )
        model = replace(model, pipeline=data.pipeline)
        backend = CpuBackend(data, model.metric, model.lattice)
        weights = model.pipeline.to_units(_learned(model, backend)).reshape(model.weights.shape)
        newer = replace(model, weights=weights, snapshots=None, restarts={}, stored_umatrix=None)
        errors, labels, news = node_statistics(backend.holding(newer.scaled), spool)
        if not errors.rows:
            raise InputError(f"{first.source} has no row that this map can place.")
        old_rows, by_name = int(model.hits.sum()), dict(zip(present, news, strict=True))

        def mean(name: str) -> float:
            old = old_rows and old_rows * getattr(model, name)
            return float(old + errors.rows * getattr(errors, name)) / (old_rows + errors.rows)

        newer = replace(
            newer,
            hits=model.hits + errors.hits.reshape(model.hits.shape),
            rows=model.rows + data.census.rows_read,
            quantization_error=mean("quantization_error"),
            topographic_error=mean("topographic_error"),
            largest_value=max(model.largest_value, data.largest_value),
            labels=_with_labels(model.labels, labels) if model.labels and labels else model.labels,
            targets=tuple(_with_values(old, by_name.get(old.column)) for old in model.targets),
        )
        if model.links and can_survey(data, model.lattice.count):
            added = sample_and_links(newer, backend)[2]
            newer = replace(newer, links=_with_links(model.links, old_rows, added, errors.rows))
        if model.local and can_survey(data, model.lattice.count):
            fits = fit_local_models(data, newer.scaled, model.metric, model.local)
            newer = replace(newer, local=_with_fits(model, newer, labels, fits, present))
    return newer


def _learned(model: MapData, backend: Backend) -> Array:
    """Each node moves to the weighted mean of where it was and of the new rows around it."""
    h, start = Neighborhood("gaussian", "none", model.lattice), model.scaled
    anchors = smooth(model.hits.reshape(-1, 1).astype(float), 1, h, _RADIUS, exact=True) + 0.1
    weights, data = start, backend.data
    each = data.mean_weight() if data.is_weighted else 1
    for _ in range(_EPOCHS):
        totals = smooth(
            backend.holding(weights).totals(None), backend.count_columns, h, _RADIUS, exact=True
        )
        sums, counts = np.split(totals / each, [backend.features], axis=1)
        weights = np.ascontiguousarray((anchors * start + sums) / (anchors + counts))
    return weights


def _codes(classes: list[str], among: list[str]) -> Array:
    return Coded(np.arange(len(classes)), classes).among(positions(among))


def _with_labels(old: Labels, new: Labels) -> Labels:
    unseen = [
        name
        for name, at in zip(new.classes, _codes(new.classes, old.classes), strict=True)
        if at < 0
    ]
    classes = in_natural_order([*old.classes, *unseen])
    counts = np.zeros((len(old.counts), len(classes)), np.result_type(old.counts, new.counts))
    for part in old, new:
        np.add.at(counts.T, _codes(part.classes, classes), part.counts.T)
    kind = type_shown_by(classes) if unseen and new.type != old.type else old.type
    return Labels(old.column, classes, counts, kind)


def _with_values(old: Target, new: Target | None) -> Target:
    if new is None:
        return old
    counts = old.counts + new.counts
    with np.errstate(invalid="ignore"):
        parts = [(t.counts / counts, *np.nan_to_num([t.mean, t.spread])) for t in (old, new)]
    mean = sum(share * middle for share, middle, _ in parts)
    variance = sum(share * (spread**2 + (middle - mean) ** 2) for share, middle, spread in parts)
    return Target.of(old.column, np.asarray(mean), np.sqrt(variance), counts)


def _with_links(old: Links, old_rows: int, new: Links, new_rows: int) -> Links:
    """Both at the sparser of their two rates of sampling."""
    rate = min(old.rows / old_rows, new.rows / new_rows)
    parts = old.strength * (rate * old_rows / old.rows), new.strength * (rate * new_rows / new.rows)
    starts, ends = np.vstack([old.pairs, new.pairs]).T
    return summed(starts, ends, np.concatenate(parts), rate * (old_rows + new_rows))


def _with_fits(
    model: MapData, newer: MapData, labels: Labels | None, new: LocalModels, present: list[str]
) -> LocalModels:
    old = model.local
    assert old
    label = old.label
    if old.label and new.label and model.labels and newer.labels and labels:
        old_fit, new_fit = (
            fit._replace(
                outputs=Coded(fit.outputs, own.classes).among(positions(newer.labels.classes))
            )
            for fit, own in ((old.label, model.labels), (new.label, labels))
        )
        label = merged(old_fit, new_fit)
    by_name = dict(zip(present, new.targets, strict=True))
    targets = (
        merged(fit, by_name[target.column]) if target.column in by_name else fit
        for fit, target in zip(old.targets, model.targets, strict=True)
    )
    return old._replace(label=label, targets=tuple(targets))
