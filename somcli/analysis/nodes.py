"""What each node answers: its place, label, estimate and cluster."""

import numpy as np

from somcli.kernels.layout import Array
from somcli.model.model import Model
from somcli.search.cpu import Search


def with_hits(model: Model) -> Array:
    """Whether each node has hits. An imported map has none, so there all count."""
    hits = model.hits.ravel()
    return hits > 0 if hits.any() else np.ones(len(hits), bool)


def nearest_among(model: Model, has: Array) -> Array:
    """For each node, itself if it `has`, or else the node most like it that does."""
    nodes, source = np.flatnonzero(has), np.arange(len(has))
    if 0 < len(nodes) < len(has):
        others = model.scaled[~has].astype(np.float32)
        found = Search(model.scaled[nodes], model.metric, len(others)).find(others, distance=False)
        source[~has] = nodes[found.node]
    return source


def node_answers(model: Model) -> dict[str, Array]:
    """The columns of `map` that depend only on the node. `*_node` is the node that answered."""
    answers: dict[str, Array] = {}
    if labels := model.labels:
        source = nearest_among(model, labels.majority >= 0)
        answers["label"] = np.array(labels.classes, object)[labels.majority[source]]
        answers["label_share"] = (
            labels.counts.max(axis=1) / np.maximum(labels.counts.sum(axis=1), 1)
        )[source]
        answers["label_node"] = source
    if target := model.target:
        source = nearest_among(model, target.counts > 0)
        answers["estimate"], answers["estimate_spread"] = target.mean[source], target.spread[source]
        answers["estimate_node"] = source
    if model.clusters:
        answers["cluster"] = model.clusters.of_node
    return answers
