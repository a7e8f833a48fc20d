"""The columns that `map` adds on request."""

from collections.abc import Collection

import numpy as np

from somcli.analysis.mapper import Found
from somcli.analysis.nodes import at_nodes
from somcli.backends.cpu.search import distances_to
from somcli.core.arrays import Array, dense
from somcli.errors import check_choice
from somcli.model.data import MapData

EXTRAS = (
    "second",
    "position",
    "culprit",
    "quantized",
    "filled",
    "distances",
    "probabilities",
    "embedding",
)


def width_of(model: MapData, extras: Collection[str]) -> int:
    """About how many values the extras take for each row."""
    for name in extras:
        check_choice(name, EXTRAS)
    classes = len(model.labels.classes) if model.labels and "probabilities" in extras else 0
    return (
        bool(extras) * len(model.features) + ("distances" in extras) * model.lattice.count + classes
    )


class Extras:
    def __init__(self, model: MapData, extras: Collection[str]) -> None:
        self._model, self._extras, self._embedding = model, extras, None
        self._fill = None
        if "filled" in extras:
            from somcli.analysis.filling import Filler

            self._fill = Filler(model)
        if "embedding" in extras:
            from somcli.analysis.embedding import Embedding

            self._embedding = Embedding(model)

    def __call__(self, found: Found) -> dict[str, Array]:
        """Gives a block's columns, of which `quantized`, `filled` and `distances` are 2-D."""
        model, extras, node, answers = self._model, self._extras, found.nearest.node, {}
        if not extras:
            return {}
        rows = dense(found.rows)
        if "second" in extras:
            answers["second_node"] = second = found.nearest.second
            answers["second_distance"] = distances_to(
                rows, model.scaled, model.metric, second[:, None]
            )[:, 0]
        if "position" in extras:
            answers |= _position(model, rows, node)
        if "culprit" in extras:
            apart = _apart(model, rows, node)
            answers["culprit"] = at_nodes(
                np.array(model.features, object), np.where(node < 0, -1, apart.argmax(axis=1))
            )
        if "quantized" in extras:
            answers["quantized"] = at_nodes(model.node_weights, node)
        if self._fill:
            answers |= self._fill(found)
        if "distances" in extras:
            answers["distances"] = distances_to(rows, model.scaled, model.metric)
        if self._embedding:
            x, y = self._embedding.place(rows).T.copy()
            answers |= {"embedding_x": x, "embedding_y": y}
        return answers


def _apart(model: MapData, rows: Array, node: Array) -> Array:
    """How far each feature is from the node's, in the terms that the metric compares."""
    weights, missing = model.scaled[node], np.isnan(rows)
    if model.metric.is_angular:
        present = np.maximum((~missing).sum(axis=1, keepdims=True), 1)

        def direction(vectors: Array) -> Array:
            mean = np.where(missing, 0, vectors).sum(axis=1, keepdims=True) / present
            return model.metric.points(np.where(missing, mean * model.metric.is_centred, vectors))

        rows, weights = direction(rows.astype(float)), direction(weights)
    return np.where(missing, -1, np.abs(rows - weights))


def _position(model: MapData, rows: Array, node: Array) -> dict[str, Array]:
    """From how far along each of its node's edges the row lies, at most half way."""
    around = model.lattice.adjacent[node]
    start = np.where(np.isnan(rows), np.nan, model.scaled[node]).astype(np.float32)
    own, others, edges = (
        model.metric.squares(distances_to(points, model.scaled, model.metric, nodes))
        for points, nodes in ((rows, node[:, None]), (rows, around), (start, around))
    )
    with np.errstate(invalid="ignore", divide="ignore"):  # the cosine rule
        along = np.nan_to_num((own - others) / (2 * edges) + 0.5, posinf=0, neginf=0)
    places = model.lattice.between(
        np.maximum(node, 0), np.maximum(around, 0), np.clip(along, 0, 0.5)
    )
    return {name: np.where(node < 0, np.nan, values) for name, values in places.items()}
