"""A map's quality on any data."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from somcli.analysis.finder import Finder, Found
from somcli.analysis.nodes import node_answers
from somcli.analysis.sources import Source
from somcli.dataset.chunks import dense
from somcli.errors import InputError
from somcli.features.selection import coded, positions
from somcli.kernels import call
from somcli.kernels.layout import Array
from somcli.model.model import Model
from somcli.parallel import PerThread
from somcli.readers.table import Table
from somcli.search.tally import Tally
from somcli.team import Team
from somcli.training.neighborhoods import Neighborhood
from somcli.training.smoothing import smooth

log = logging.getLogger("somcli")

_SUMS = ("rows", "labelled", "unseen", "right", "targets", "squared_error")


def score(model: Model, sources: Iterable[Source]) -> dict[str, Any]:
    tallies, answers = PerThread(lambda: Tally(model.lattice)), node_answers(model)
    missing = model.config["input"].get("missing", ())
    middle = model.scaled.mean(axis=0)
    pulls = _pulls(model, middle)
    if labels := model.labels:
        classes, guesses = positions(labels.classes), labels.majority[answers["label_node"]]

    def wanted(table: Table) -> tuple[Sequence[int], Sequence[int]]:
        def place(stored: Any) -> list[int]:
            at = model.encoding.columns.place_of(stored.column, table) if stored else None
            return [] if at is None else [at]

        return place(model.target), place(model.labels)

    def sums_of(found: Found) -> tuple[Array, Array]:
        tallies.mine().add(found.nearest)
        node, sums = found.nearest.node, dict.fromkeys(_SUMS, 0.0)
        sums["rows"] = len(node)
        if labels and found.read.texts:
            given = coded(found.read.texts[0], missing)
            known = (given.codes >= 0) & (node >= 0)
            truth = given.among(classes)
            sums["labelled"], sums["unseen"] = known.sum(), (known & (truth < 0)).sum()
            sums["right"] = (known & (truth == guesses[node])).sum()
        if found.read.extras.size:
            errors = (found.read.extras[:, 0] - answers["estimate"][node])[node >= 0]
            sums["targets"], sums["squared_error"] = np.isfinite(errors).sum(), np.nansum(errors**2)
        squares = np.zeros((5, len(middle)))
        call("sums.squares", dense(found.rows), node, middle, model.scaled, *pulls, squares)
        return np.array(list(sums.values()), float), squares

    totals, squares = np.zeros(len(_SUMS)), np.zeros((5, len(middle)))
    for block in Finder(model, second=True).each(sources, sums_of, wanted):
        totals, squares = totals + block[0], squares + block[1]
    tally, sums = (
        Tally(model.lattice).merge(tallies.all(), Team()),
        dict(zip(_SUMS, totals.tolist(), strict=True)),
    )
    if not tally.rows:
        raise InputError("The data has no row with a usable value, so there is nothing to score.")
    count, plain, square, residual, distortion = squares
    variance = float((square - plain**2 / np.maximum(count, 1)).sum())
    result = {
        "rows": int(sums["rows"]),
        "rows_used": tally.rows,
        "features": model.features,
        "quantization_error": tally.quantization_error,
        "topographic_error": tally.topographic_error,
        "explained_variance": 1 - float(residual.sum()) / variance if variance > 0 else None,
        "distortion": float(distortion.sum()) / tally.rows,
        "empty_nodes": int(np.count_nonzero(tally.hits == 0)),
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


def _pulls(model: Model, middle: Array) -> tuple[Array, Array, Array]:
    """The sum over nodes of h (x - w)² is `mass (x - centre)² + spread`, for each winner."""
    radii = [1.0, *model.history.get("radius", ())]
    h = Neighborhood("gaussian", "none", model.lattice)
    about = model.scaled - middle
    sums = np.hstack([about, about**2, np.ones((len(about), 1))])
    smoothed = smooth(sums, 1, h, float(radii[-1]), exact=True)
    first, second, mass = np.split(smoothed, [len(middle), 2 * len(middle)], axis=1)
    parts = mass[:, 0], first / mass + middle, second - first**2 / mass
    return tuple(np.ascontiguousarray(part) for part in parts)  # type: ignore[return-value]
