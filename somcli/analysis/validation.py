"""Measures models on held-out rows, sums up the folds, and recommends a size."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from somcli.analysis.nodes import estimate_names
from somcli.analysis.predictions import Predictor
from somcli.backends.cpu.search import CpuSearch
from somcli.core.arrays import Array
from somcli.model.data import MapData
from somcli.model.local import BLENDED

Figure = tuple[str, str | None]  # its name, and its target if it is one of several RMSEs

_MORE_IS_BETTER = ("accuracy", "stability")


class SizeFigures(TypedDict):
    """The means over the folds for one size of map."""

    nodes: int
    size: list[int]  # as `map.size` takes it
    quantization_error: float
    topographic_error: float
    accuracy: NotRequired[float]
    rmse: NotRequired[float | dict[str, float]]  # by name, where there are several targets
    stability: NotRequired[float]
    clusters: NotRequired[int]  # the count that most maps had
    standard_errors: dict[str, Any]  # by the same names; None where only one fold gave a figure


class CrossValidation(TypedDict):
    """What `cross_validate` finds."""

    rows: int
    rows_used: int  # fewer, where the folds divide a sample
    folds: int
    folds_by: str  # "group", "time" or "row"
    sizes: list[SizeFigures]
    recommended_nodes: int
    recommendation: str


class Mean(NamedTuple):
    """A figure in one fold, and the weight of the rows that it is the mean of."""

    value: float
    weight: float


def held_out_means(
    model: MapData, rows: Array, weights: Array, truths: Mapping[str, Array]
) -> dict[Figure, Mean]:
    """Measures scaled rows, whose label's codes and targets are in `truths`. An RMSE is squared."""
    count = model.lattice.count
    few = CpuSearch(model.scaled, model.metric, len(rows)).find_few(rows, min(BLENDED, count))
    nodes, distances = few
    adjacent = model.lattice.adjacent[nodes[:, 0]]
    are_apart = (adjacent != nodes[:, 1:2]).all(axis=1) if count > 1 else np.zeros(len(rows))
    values: dict[Figure, Array] = {
        ("quantization_error", None): distances[:, 0],
        ("topographic_error", None): are_apart,
    }
    answers = Predictor(model).answers(rows, nodes[:, 0], few)
    if model.labels:
        is_right = answers["label"] == truths["label"]
        values["accuracy", None] = np.where(truths["label"] >= 0, is_right, np.nan)
    for at, name in enumerate(estimate_names(model)):
        target = model.targets[at].column if len(model.targets) > 1 else None
        values["rmse", target] = (answers[name] - truths["targets"][:, at]) ** 2
    means = {}
    for figure, each in values.items():
        if (known := (nodes[:, 0] >= 0) & ~np.isnan(each)).any():
            mean = np.average(each[known], weights=weights[known])
            means[figure] = Mean(float(mean), float(weights[known].sum()))
    return means


def summarized(shape: Sequence[int], folds: Sequence[Mapping[Figure, Mean]]) -> SizeFigures:
    """Gives each figure's mean over the folds, and its standard error."""
    means: dict[str, Any] = {}
    errors: dict[str, Any] = {}
    for figure in dict.fromkeys(figure for fold in folds for figure in fold):
        name, target = figure
        values, weights = np.array([fold[figure] for fold in folds if figure in fold]).T
        if name == "clusters":
            means[name] = _commonest(values.astype(int).tolist())
            continue
        mean, error = _mean_and_error(values, weights, is_square=name == "rmse")
        for part, value in (means, mean), (errors, error):
            part[name] = value if target is None else part.get(name, {}) | {target: value}
    found: Any = {"nodes": math.prod(shape), "size": list(shape), **means}
    return found | {"standard_errors": errors}


def _mean_and_error(
    values: Array, weights: Array, *, is_square: bool
) -> tuple[float, float | None]:
    """Where each value `is_square`, gives the mean's root, and its error by the delta method."""
    mean = float(np.average(values, weights=weights))
    figure = math.sqrt(mean) if is_square else mean
    if len(values) < 2:
        return figure, None
    error = math.hypot(*(values - mean) * np.sqrt(weights / weights.sum() / (len(values) - 1)))
    return figure, error / (2 * figure) if is_square and figure else error


def _commonest(counts: list[int]) -> int:
    """Picks the count that comes most often, and the largest of any that tie."""
    return Counter(sorted(counts, reverse=True)).most_common(1)[0][0]


def figures_in(size: Mapping[str, Any]) -> dict[Figure, tuple[float, float | None]]:
    """Lists one size's figures, each with its standard error."""
    figures: dict[Figure, tuple[float, float | None]] = {}
    for name, errors in size["standard_errors"].items():
        if isinstance(errors, dict):
            figures |= {(name, target): (size[name][target], errors[target]) for target in errors}
        else:
            figures[name, None] = size[name], errors
    return figures


def title_of(figure: Figure) -> str:
    """Names a figure in words."""
    name, target = figure
    title = "RMSE" if name == "rmse" else name.replace("_", " ")
    return title if target is None else f"{title} of {target}"


def with_error(value: float, error: float | None) -> str:
    """Writes a figure to the two digits of its standard error, as in 0.962 ± 0.013."""
    if not error or error < 1e-6 * abs(value):
        return f"{value:.4g}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"


def recommend(sizes: Sequence[SizeFigures]) -> tuple[int, str]:
    """Chooses the smallest of these rising sizes that is within one standard error of the best.

    The rule is that of Breiman and others, "Classification and regression trees" (1984).
    """
    figure, rivals = _criterion(sizes)
    sign, title = -1 if figure[0] in _MORE_IS_BETTER else 1, title_of(figure)
    scored = [(size, *figures_in(size)[figure]) for size in rivals]
    best, top, margin = min(scored, key=lambda each: sign * each[1])
    chosen, value, error = next(e for e in scored if sign * (e[1] - top) <= (margin or 0))
    nodes, expected = chosen["nodes"], with_error(value, error)
    if len(sizes) == 1:
        return nodes, f"With {nodes:,} nodes, the held-out {title} is {expected}."
    setting = chosen["size"] if len(chosen["size"]) > 1 else nodes
    words = f"Use {nodes:,} nodes (map.size: {setting}). "
    if chosen is best:
        words += f"That size has the best {title}, {expected}."
    else:
        words += (
            f"That is the smallest size whose {title}, {expected}, is within one standard error "
            f"of the best, which {best['nodes']:,} nodes have."
        )
    if figure[0] == "quantization_error":
        words += " That error favours large maps; a smaller one serves if you need less detail."
    elif chosen is sizes[-1]:
        words += " It is the largest that was tried, so a larger one may do better still."
    return nodes, words


def _criterion(sizes: Sequence[SizeFigures]) -> tuple[Figure, Sequence[SizeFigures]]:
    """Chooses the figure that says most about the map's purpose, and the sizes that compete."""
    for name in "accuracy", "rmse":
        for figure in figures_in(sizes[0]):
            if figure[0] == name:
                return figure, sizes
    # A map that misses a cluster, or finds none, may well be stable.
    counts = [size["clusters"] for size in sizes if "stability" in size]
    if counts and (usual := _commonest(counts)) > 1:
        return ("stability", None), [size for size in sizes if size.get("clusters") == usual]
    return ("quantization_error", None), sizes
