"""What `map` says of each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from somcli.analysis.finder import Finder, Found
from somcli.analysis.nodes import node_answers
from somcli.analysis.sources import tables_of
from somcli.dataset.chunks import dense
from somcli.errors import InputError, suggest
from somcli.kernels.layout import COSINE, Array
from somcli.model.model import Model
from somcli.parallel import using_threads
from somcli.search.codebook import unit_vectors
from somcli.search.cpu import distances_to

EXTRAS = ("second", "position", "culprit", "quantized", "filled", "distances")


def at_nodes(values: Array, nodes: Array) -> Array:
    """`values[nodes]`, with -1, NaN or None for a row that has no node."""
    picked = values.take(nodes, axis=0)
    picked[nodes < 0] = {"f": np.nan, "O": None}.get(values.dtype.kind, -1)
    return picked


def row_answers(model: Model, found: Found, extras: Mapping[str, bool]) -> dict[str, Array]:
    """The extras that were asked for. `quantized`, `filled` and `distances` are 2-D."""
    node, answers = found.nearest.node, {}
    if not any(extras.values()):
        return {}
    rows = dense(found.rows)
    if extras.get("second"):
        answers["second_node"] = second = found.nearest.second
        answers["second_distance"] = distances_to(
            rows, model.scaled, model.metric, second[:, None]
        )[:, 0]
    if extras.get("position"):
        answers |= _position(model, rows, node)
    if extras.get("culprit"):
        apart = _apart(model, rows, node)
        answers["culprit"] = at_nodes(
            np.array(model.features, object), np.where(node < 0, -1, apart.argmax(axis=1))
        )
    if extras.get("quantized"):
        answers["quantized"] = at_nodes(model.node_weights, node)
    if extras.get("filled"):
        values = dense(found.read.values)
        guesses = at_nodes(model.node_weights[:, : values.shape[1]], node)
        answers["filled"] = np.where(np.isnan(values), guesses, values)
    if extras.get("distances"):
        answers["distances"] = distances_to(rows, model.scaled, model.metric)
    return answers


def _apart(model: Model, rows: Array, node: Array) -> Array:
    """How far each feature is from the node's, in the terms that the metric compares."""
    weights, gaps = model.scaled[node], np.isnan(rows)
    if model.metric >= COSINE:
        present = np.maximum((~gaps).sum(axis=1, keepdims=True), 1)
        pair = []
        for vectors in rows.astype(float), weights:
            mean = np.where(gaps, 0, vectors).sum(axis=1, keepdims=True) / present
            pair.append(
                unit_vectors(np.where(gaps, mean * (model.metric > COSINE), vectors), model.metric)[
                    0
                ]
            )
        rows, weights = pair
    return np.where(gaps, -1, np.abs(rows - weights))


def _position(model: Model, rows: Array, node: Array) -> dict[str, Array]:
    """From how far along each of its node's edges the row lies, at most half way."""
    around, power = model.lattice.adjacent[node], 1 if model.metric >= COSINE else 2
    start = np.where(np.isnan(rows), np.nan, model.scaled[node]).astype(np.float32)
    own, others, edges = (
        distances_to(points, model.scaled, model.metric, nodes)
        ** power  # 1 - cos is a square already
        for points, nodes in ((rows, node[:, None]), (rows, around), (start, around))
    )
    with np.errstate(invalid="ignore", divide="ignore"):  # the cosine rule
        along = np.nan_to_num((own - others) / (2 * edges) + 0.5, posinf=0, neginf=0)
    places = model.lattice.between(
        np.maximum(node, 0), np.maximum(around, 0), np.clip(along, 0, 0.5)
    )
    return {name: np.where(node < 0, np.nan, values) for name, values in places.items()}


class Placed:
    """Each answer of `somcli map` as an attribute, such as `node`, `distance` and `label`.

    A row with no usable value has -1, NaN or None.
    """

    def __init__(self, model: Model, columns: dict[str, Array]) -> None:
        self._model, self._columns = model, columns
        self.node, self.distance = columns["node"], columns["distance"]

    def __len__(self) -> int:
        return len(self.node)

    def __repr__(self) -> str:
        return f"<{len(self):,} placed rows: {', '.join(self.columns())}>"

    def columns(self) -> dict[str, Array]:
        """Those with one value for each row, as a data frame's constructor takes them."""
        places, answers = self._model.lattice.coordinates(), node_answers(self._model)
        for name, values in (places | answers).items():
            self._columns.setdefault(name, at_nodes(values, self.node))
        names = ["node", *places, "distance", *answers, "anomaly"]
        every = {name: getattr(self, name) for name in [*names, *self._columns]}
        return {name: values for name, values in every.items() if values.ndim == 1}

    @property
    def anomaly(self) -> Array:
        return self.distance > self._model.anomaly_threshold

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._columns:
            by_node = self._model.lattice.coordinates() | node_answers(self._model)
            if name not in by_node:
                raise AttributeError(
                    f"No column {name!r}. {suggest(name, [*self._columns, *by_node])}"
                )
            self._columns[name] = at_nodes(by_node[name], self.node)
        return self._columns[name]


def place(
    model: Model, data: Any, threads: int | None, device: str, extras: dict[str, bool]
) -> Placed:
    for name in extras.keys() - set(EXTRAS):
        raise InputError(f"map has no option {name!r}. {suggest(name, EXTRAS)}")

    def answers(found: Found) -> dict[str, Array]:
        return {"node": found.nearest.node, "distance": found.nearest.distance} | row_answers(
            model, found, extras
        )

    with using_threads(threads):
        finder = Finder(model, device, second=extras.get("second", False))
        blocks = list(finder.each(tables_of(model, data), answers))
    return Placed(
        model, {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    )
