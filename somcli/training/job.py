"""A whole training job: read, plan, train, measure, and make the model."""

import hashlib
import json
import logging
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from somcli import limits
from somcli.analysis.path import order_along, path_length
from somcli.config.schema import METRICS, Config, as_plain
from somcli.config.values import ConfigError
from somcli.dataset.chunks import dense
from somcli.dataset.ingest import Ingester
from somcli.dataset.scaled import Dataset
from somcli.dataset.spool import Spool
from somcli.errors import InputError
from somcli.kernels.layout import COSINE, Array
from somcli.model.model import Model, Snapshots
from somcli.readers.table import Table
from somcli.search.cpu import SPARSE_METRICS
from somcli.search.devices import import_gpu
from somcli.team import Team
from somcli.training.checkpoint import DEFAULT_SECONDS, Checkpoint
from somcli.training.initial import Summary
from somcli.training.loop import Progress, runs_of, train_runs
from somcli.training.measure import Measured, check_label_table, measure
from somcli.training.plan import Plan, make_plan
from somcli.training.runner import Runner
from somcli.training.state import Epoch, State

log = logging.getLogger("somcli")

_ANOMALY_QUANTILE = 0.99
_DIVERGED = 100  # times the data's own extent


@dataclass(frozen=True)
class Job:
    """How a training runs. None of this changes its result."""

    memory: int | None = None
    device: str = "cpu"
    team: Team = field(default_factory=Team)
    checkpoint: Path | None = None
    resume: bool = False
    progress: Progress = lambda share, status: None
    init_folder: Path = Path()
    borrowed: Any = None  # the caller's array, which needs no copy


def train_tables(tables: Iterable[Table], config: Config, job: Job) -> Model:
    metric = METRICS.index(config.training.metric)
    scale = config.input.scale or ("none" if metric >= COSINE else "zscore")
    config = replace(config, input=replace(config.input, scale=scale))
    runner_type = _runner_type(config, job)
    budget = job.memory or limits.usable_memory() // 2 // job.team.local.size
    # One BLAS thread keeps the small matrix products the same on any number of cores.
    with closing(Spool(budget)) as spool, threadpool_limits(1, "blas"):
        data = _read(tables, config, job, spool)
        summary = Summary(data)
        plan = make_plan(config, data, summary, job.init_folder)
        check_label_table(plan.lattice.count, len(data.classes))
        runner = runner_type(data, metric, plan.lattice.count)
        every = config.training.checkpoint_every
        checkpoint = Checkpoint(
            job.checkpoint,
            _fingerprint(plan, data) if job.checkpoint else {},
            DEFAULT_SECONDS if every is None else every,
            writer=job.team.share.rank == 0,
        )
        if job.resume:
            checkpoint.resume()
        try:
            return _best_model(
                train_runs(plan, runner, summary, checkpoint, job.progress), plan, runner
            )
        except KeyboardInterrupt:
            if checkpoint.save():
                log.info(f"Saved {job.checkpoint}. Go on with --resume.")
            raise


def _runner_type(config: Config, job: Job) -> type[Runner]:
    if config.training.algorithm == "online" and (job.device != "cpu" or job.team.share.size > 1):
        raise ConfigError(
            "training.algorithm",
            "online steps follow one another, so neither MPI nor a GPU can share them. Use batch.",
        )
    return Runner if job.device == "cpu" else import_gpu(job.device, job.team.local.rank).GpuRunner


def _read(tables: Iterable[Table], config: Config, job: Job, spool: Spool) -> Dataset:
    rest, metric = iter(tables), METRICS.index(config.training.metric)
    first, *second = islice(rest, 2)
    if first.sparse:
        _check_sparse(config, job, metric)
    ingester = Ingester(first, config.input, spool, job.borrowed, is_alone=not second)
    read = ingester.read(
        chain(second, rest), job.team, config.training.seed, checksums=job.checkpoint is not None
    )
    data = Dataset(read, first, config.input, spool, angular=metric >= COSINE)
    if spool.streams:
        log.info(f"The rows take more than {spool.budget / 1e6:,.0f} MB, so some stream from disk.")
    return data


def _check_sparse(config: Config, job: Job, metric: int) -> None:
    if metric not in SPARSE_METRICS:
        raise ConfigError("training.metric", "sparse input takes euclidean or cosine.")
    if config.input.scale == "robust" or (metric == COSINE and config.input.scale != "none"):
        raise ConfigError("input.scale", "this would make sparse input dense. Set it to none.")
    if job.device != "cpu":
        raise InputError("Sparse input trains on the CPU. Leave out --device.")


def _fingerprint(plan: Plan, data: Dataset) -> dict[str, str]:
    training = replace(plan.training, checkpoint_every=None)
    source = replace(plan.config.input, path=())
    settings = json.dumps([as_plain(part) for part in (source, plan.config.map, training)])
    start = b"" if isinstance(plan.init, str) else plan.init.tobytes()
    return {
        "data": f"{data.count} {data.read.checksum} {data.read.categories} {data.read.classes}",
        "settings": hashlib.sha256(settings.encode() + start).hexdigest(),
    }


def _best_model(states: list[State], plan: Plan, runner: Runner) -> Model:
    data, runs = runner.data, runs_of(plan)
    rule = plan.training.keep or "quantization_error"
    records: dict[str, list[float]] = {}
    best: tuple[float, int, Array, Measured] | None = None
    for number, state in enumerate(states):
        weights = data.features.to_units(state.weights[:, : data.width])
        if plan.length == 0 and not isinstance(plan.init, str):
            weights = plan.init
        scaled = data.features.to_scaled(weights)  # as `map` will have them from the file
        measured = measure(scaled, plan.lattice, runner)
        record = {
            "seed": runs[number].seed,
            "quantization_error": measured.tally.quantization_error,
            "topographic_error": measured.tally.topographic_error,
        }
        if rule == "path":
            rows = dense(data.chunks.gather(np.arange(data.count)))[:, : data.width].copy()
            nodes = runner.search(scaled, data.count).find(rows, distance=False).node
            order = order_along(rows, nodes, scaled, plan.lattice)
            values = data.features.to_units(rows)[:, : len(data.features.columns.numeric)]
            record["path"] = path_length(values, order, nodes, plan.lattice)
        for name, value in record.items():
            records.setdefault(name, []).append(value)
        if best is None or record[rule] < best[0]:
            best = record[rule], number, weights, measured
    assert best
    _, winner, weights, measured = best
    if not measured.tally.rows:
        raise ConfigError(
            "training.metric",
            f"under {plan.training.metric}, no row has a direction: all are zeros, or constant.",
        )
    model = _model(states[winner], weights, measured, plan, data)
    if len(states) > 1:
        model.restarts = {name: np.array(values) for name, values in records.items()}
    seed, init = runs[winner]
    model.origin |= {"seed": seed, "init": init if isinstance(init, str) else "given"}
    return model


def _model(state: State, weights: Array, measured: Measured, plan: Plan, data: Dataset) -> Model:
    tally, config, roles, grid = measured.tally, plan.config, data.read.roles, plan.lattice.shape
    history = dict(zip(Epoch._fields, np.array(state.history).reshape(-1, 6).T.copy(), strict=True))
    if config.training.algorithm == "batch":
        del history["learning_rate"]
    history["quantization_error"][-1:] = tally.quantization_error
    history["topographic_error"][-1:] = tally.topographic_error
    threshold = config.anomaly.distance
    if threshold is None:
        threshold = tally.quantile(config.anomaly.quantile or _ANOMALY_QUANTILE)
    training = replace(config.training, radius=None) if plan.tuning else config.training
    source = replace(config.input, id=roles.id)
    model = Model(
        config=as_plain(replace(config, input=source, training=training, output=None)),
        lattice=plan.lattice,
        encoding=data.features,
        weights=weights.reshape(*grid, -1),
        hits=tally.hits.reshape(grid).copy(),
        rows=data.read.rows_read,
        quantization_error=tally.quantization_error,
        topographic_error=tally.topographic_error,
        anomaly_threshold=threshold,
        largest_value=data.largest_value,
        history=history,
        labels=measured.labels,
        target=measured.target,
        origin={"left_out": roles.left_out, **data.read.how},
    )
    if state.snapshots:
        frames = data.features.to_units(np.array(state.snapshots)[..., : data.width])
        model.snapshots = Snapshots(np.array(state.taken), frames.reshape(len(frames), *grid, -1))
    extent = max(np.abs(data.low).max(), np.abs(data.high).max(), 1)
    if plan.length and np.abs(state.weights).max() > min(_DIVERGED * extent, max(2 * extent, 1e7)):
        model.origin["diverged"] = True
        log.warning(
            "The map has diverged: some weights lie far outside the data. Negative lobes do this; "
            "lower training.learning_rate, set a training.cutoff, or use the gaussian neighborhood."
        )
    if config.clusters:
        model.cluster(
            config.clusters.k, config.clusters.method, connected=config.clusters.connected
        )
    return model
