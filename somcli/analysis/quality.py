"""A map's quality on any data."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from somcli.analysis.mapper import Found, Mapper
from somcli.analysis.nodes import node_answers
from somcli.analysis.sources import Source
from somcli.backends.map_errors import MapErrors
from somcli.core.arrays import Array, dense, positions
from somcli.core.mpi import Communicator
from somcli.core.threads import PerThread
from somcli.errors import InputError
from somcli.features.categories import coded
from somcli.features.matching import Match
from somcli.kernels import sums as kernels
from somcli.lattice.neighborhoods import Neighborhood
from somcli.lattice.smoothing import smooth
from somcli.model.data import Labels, MapData, Target

log = logging.getLogger("somcli")

_SUMS = ("rows", "labelled", "unseen", "right", "targets", "squared_error")


class Score(TypedDict):
    """The guide defines each figure."""

    rows: int
    rows_used: int
    features: list[str]
    quantization_error: float
    topographic_error: float
    explained_variance: float | None
    distortion: float
    empty_nodes: int
    accuracy: NotRequired[float]
    rmse: NotRequired[float]


def score(model: MapData, sources: Iterable[Source]) -> Score:
    partial_errors, answers = PerThread(lambda: MapErrors(model.lattice)), node_answers(model)
    middle = model.scaled.mean(axis=0)
    pulls = _pulls(model, middle)
    if labels := model.labels:
        classes, guesses = positions(labels.classes), labels.majority[answers["label_node"]]

    def wanted(match: Match) -> tuple[Sequence[int], Sequence[int]]:
        def place(stored: Labels | Target | None) -> list[int]:
            at = match.find(stored.column) if stored else None
            return [] if at is None else [at]

        return place(model.target), place(model.labels)

    def sums_of(found: Found) -> tuple[Array, Array]:
        partial_errors.mine().add(found.nearest)
        node, sums = found.nearest.node, dict.fromkeys(_SUMS, 0.0)
        sums["rows"] = len(node)
        if labels and found.read.texts:
            given = coded(found.read.texts[0], found.read.no_category)
            known = (given.codes >= 0) & (node >= 0)
            truth = given.among(classes)
            sums["labelled"], sums["unseen"] = known.sum(), (known & (truth < 0)).sum()
            sums["right"] = (known & (truth == guesses[node])).sum()
        if found.read.numbers.size:
            misses = (found.read.numbers[:, 0] - answers["estimate"][node])[node >= 0]
            sums["targets"], sums["squared_error"] = np.isfinite(misses).sum(), np.nansum(misses**2)
        squares = np.zeros((5, len(middle)))
        kernels.squares(dense(found.rows), node, middle, model.scaled, *pulls, squares)
        return np.array(list(sums.values()), float), squares

    totals, squares = np.zeros(len(_SUMS)), np.zeros((5, len(middle)))
    for block in Mapper(model, second=True).each(sources, sums_of, wanted):
        totals, squares = totals + block[0], squares + block[1]
    errors, sums = (
        MapErrors(model.lattice).merge(partial_errors.all(), Communicator()),
        dict(zip(_SUMS, totals.tolist(), strict=True)),
    )
    if not errors.rows:
        raise InputError("The data has no row with a usable value, so there is nothing to score.")
    count, plain, square, residual, distortion = squares
    variance = float((square - plain**2 / np.maximum(count, 1)).sum())
    result: Score = {
        "rows": int(sums["rows"]),
        "rows_used": errors.rows,
        "features": model.features,
        "quantization_error": errors.quantization_error,
        "topographic_error": errors.topographic_error,
        "explained_variance": 1 - float(residual.sum()) / variance if variance > 0 else None,
        "distortion": float(distortion.sum()) / errors.rows,
        "empty_nodes": int(np.count_nonzero(errors.hits == 0)),
    }
    if sums["unseen"]:
        log.warning(
            f"{sums['unseen']:,.0f} rows have a label that training never saw, and count as wrong."
        )
    if sums["labelled"]:
        result["accuracy"] = sums["right"] / sums["labelled"]
    if sums["targets"]:
        result["rmse"] = math.sqrt(sums["squared_error"] / sums["targets"])
    return result


def _pulls(model: MapData, middle: Array) -> tuple[Array, Array, Array]:
    """The sum over nodes of h (x - w)² is `mass (x - centre)² + spread`, for each winner."""
    radii = [1.0, *model.history.get("radius", ())]
    h = Neighborhood("gaussian", "none", model.lattice)
    about = model.scaled - middle
    sums = np.hstack([about, about**2, np.ones((len(about), 1))])
    smoothed = smooth(sums, 1, h, float(radii[-1]), exact=True)
    first, second, mass = np.split(smoothed, [len(middle), 2 * len(middle)], axis=1)
    parts = mass[:, 0], first / mass + middle, second - first**2 / mass
    return tuple(np.ascontiguousarray(part) for part in parts)  # type: ignore[return-value]
