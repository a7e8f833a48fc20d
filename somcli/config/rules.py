"""Which keys go together. A key that would have no effect is refused, with the reason."""

from collections.abc import Mapping
from typing import Any

from somcli.config.schema import NEGATIVE_LOBES, Clusters, Config, Input, Map, Schedule, Training
from somcli.config.values import ConfigError, parsers_of, section
from somcli.core import limits
from somcli.lattice.topology import node_count

_SECTIONS = {"input": Input, "map": Map, "training": Training}
_COMPACT = ("bubble", "triangle", "epanechnikov", "sinc")


def parse_config(raw: Mapping[str, Any]) -> Config:
    try:
        config: Config = section(Config)(raw)
    except ConfigError as error:
        name = error.key.rpartition(".")[2]
        homes = [home for home, kind in _SECTIONS.items() if name in parsers_of(kind)]
        if homes and error.problem.startswith("unknown key"):
            raise ConfigError(
                error.key, f"unknown key. Did you mean '{homes[0]}.{name}'?"
            ) from None
        raise
    _check_input(config.input)
    _check_map(config.map)
    _check_training(config.training, config.map)
    if clusters := config.clusters:
        check_clusters(clusters)
        nodes = limits.NODES if config.map.size == "auto" else node_count(config.map.size)
        is_many = clusters.k != "auto" and clusters.k > nodes
        _refuse_if(is_many, "clusters.k", f"is more than the map's {nodes:,} nodes. Lower it.")
    for name in ("quantile", "held_out", "margin") if config.anomaly.distance is not None else ():
        is_given = getattr(config.anomaly, name) is not None
        _refuse_if(is_given, f"anomaly.{name}", "has no effect beside anomaly.distance. Keep one.")
    return config


def _refuse_if(wrong: object, key: str, problem: str) -> None:
    if wrong:
        raise ConfigError(key, problem)


def check_clusters(clusters: Clusters) -> None:
    _refuse_if(
        clusters.connected and clusters.method in ("graph", "kmeans"),
        "clusters.connected",
        f"{clusters.method} knows nothing of the lattice. For connected clusters use ward.",
    )


def _check_input(data: Input) -> None:
    for name in "supervise", "predict":
        _refuse_if(
            getattr(data, name) and not (data.label or data.target),
            f"input.{name}",
            "has no effect without input.label or input.target. Set one, or remove it.",
        )
    for name, layer in (data.layers or {}).items():
        _refuse_if(not layer.columns, f"input.layers.{name}.columns", "is needed. List them.")
    for name, scale in data.logicle.items() if isinstance(data.logicle, dict) else ():
        _refuse_if(
            2 * scale.w > scale.m or not -scale.w <= scale.a <= scale.m - 2 * scale.w,
            f"input.logicle.{name}",
            "w is at most m / 2, and a lies from -w to m - 2 w.",
        )
    if data.window:
        is_distinct = 0 < len(data.window.keep) == len(set(data.window.keep))
        _refuse_if(not is_distinct, "input.window.keep", "must name one or more, each once.")
    _refuse_if(data.columns == (), "input.columns", "is empty. List columns, or remove it.")
    _refuse_if(
        data.thousands and data.thousands == data.decimal,
        "input.thousands",
        "is the same mark as input.decimal. Change one.",
    )


def _check_map(grid: Map) -> None:
    _refuse_if(
        grid.wrap != "none" and not grid.topology.is_sheet,
        "map.wrap",
        f"has no effect on a {grid.topology}. Remove it; a line that wraps is 'topology: ring'.",
    )
    if grid.size != "auto":
        fault, nodes = grid.topology.fault_in(grid.size, grid.wrap), node_count(grid.size)
        _refuse_if(fault, "map.size", str(fault))
        past = f"{nodes:,} nodes is past the limit of {limits.NODES:,}."
        _refuse_if(nodes > limits.NODES, "map.size", past)


def _check_training(training: Training, grid: Map) -> None:
    is_batch, neighborhood = training.algorithm == "batch", training.neighborhood
    for name in ("learning_rate", "steps", "order") if is_batch else ("sampling",):
        _refuse_if(
            getattr(training, name) is not None,
            f"training.{name}",
            f"has no effect with 'algorithm: {training.algorithm}'. Remove it, "
            f"or set 'algorithm: {'online' if is_batch else 'batch'}'.",
        )
    _refuse_if(
        is_batch and neighborhood in NEGATIVE_LOBES,
        "training.neighborhood",
        f"{neighborhood} has negative lobes, so a batch mean is not defined. "
        "Set 'algorithm: online'.",
    )
    _refuse_if(
        training.steps is not None and training.epochs is not None,
        "training.steps",
        "stands instead of training.epochs. Keep one.",
    )
    _refuse_if(
        training.shape and neighborhood != "sinc",
        "training.shape",
        f"has no effect on the {neighborhood} neighborhood, only on sinc. Remove it.",
    )
    _refuse_if(
        neighborhood in _COMPACT and isinstance(training.cutoff, float) and training.cutoff > 1,
        "training.cutoff",
        f"has no effect, as {neighborhood} already ends at 1 radius. Remove it.",
    )
    _refuse_if(
        training.keep == "path" and not grid.topology.is_path,
        "training.keep",
        "only a line or a ring has a path. Use quantization_error or topographic_error.",
    )
    for name in "radius", "learning_rate", "shape":
        if schedule := getattr(training, name):
            _check_schedule(schedule, f"training.{name}", is_batch)


def _check_schedule(schedule: Schedule, at: str, is_batch: bool) -> None:
    _refuse_if(
        schedule.per == "step" and is_batch,
        f"{at}.per",
        "batch training has no steps within an epoch. Remove it.",
    )
    instead = "function" if schedule.function else "points" if schedule.points else None
    for name in "start", "end", "rate":
        _refuse_if(
            instead and getattr(schedule, name) is not None,
            f"{at}.{name}",
            f"has no effect beside '{instead}'. Remove it.",
        )
    _refuse_if(
        schedule.points and schedule.decay not in (None, "linear", "steps"),
        f"{at}.decay",
        "with points, the decay is linear or steps.",
    )
    _refuse_if(
        schedule.decay == "steps" and not schedule.points,
        f"{at}.decay",
        "steps needs 'points: [[progress, value], ...]'.",
    )
    _refuse_if(
        schedule.rate and schedule.decay != "relax",
        f"{at}.rate",
        "has no effect unless 'decay: relax'.",
    )
