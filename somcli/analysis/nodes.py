"""What each node answers: its place, label, estimate and cluster."""

import numpy as np

from somcli.backends.cpu.search import CpuSearch
from somcli.core.arrays import Array
from somcli.errors import InputError, advice, check_choice
from somcli.model.data import MapData


def no_clusters() -> InputError:
    fix = advice("Run 'somcli cluster'", "Call model.cluster()")
    return InputError(f"This model has no clusters. {fix} first.")


def units_of(model: MapData, per: str | None) -> tuple[str, Array]:
    """What rows are counted by, by default the cluster if there are any, and each node's."""
    per = per or ("cluster" if model.clusters else "node")
    check_choice(per, ("node", "cluster"))
    if per == "node":
        return per, np.arange(model.lattice.count)
    if not model.clusters:
        raise no_clusters()
    return per, model.clusters.of_node


def at_nodes(values: Array, nodes: Array) -> Array:
    """`values[nodes]`, with -1, NaN or None for a row that has no node."""
    picked = values.take(nodes, axis=0)
    if nodes.min(initial=0) < 0:
        picked = picked.astype(object) if picked.dtype == bool else picked
        picked[nodes < 0] = {"f": np.nan, "O": None}.get(picked.dtype.kind, -1)
    return picked


def with_hits(model: MapData) -> Array:
    """Whether each node has hits. An imported map has none, so there all count."""
    hits = model.hits.ravel()
    return hits > 0 if hits.any() else np.ones(len(hits), bool)


def nearest_among(model: MapData, has: Array) -> Array:
    """For each node, itself if it `has`, or else the node most like it that does."""
    nodes, source = np.flatnonzero(has), np.arange(len(has))
    if 0 < len(nodes) < len(has):
        others = model.scaled[~has].astype(np.float32)
        found = CpuSearch(model.scaled[nodes], model.metric, len(others)).find(
            others, distance=False
        )
        source[~has] = nodes[found.node]
    return source


def node_answers(model: MapData) -> dict[str, Array]:
    """The columns of `map` that depend only on the node. `*_node` is the node that answered."""
    answers: dict[str, Array] = {}
    if labels := model.labels:
        source = nearest_among(model, labels.majority >= 0)
        answers["label"] = labels.values[labels.majority[source]]
        answers["label_share"] = (
            labels.counts.max(axis=1) / np.maximum(labels.counts.sum(axis=1), 1e-300)
        )[source]
        answers["label_node"] = source
    for name, target in zip(estimate_names(model), model.targets, strict=True):
        source = nearest_among(model, target.counts > 0)
        answers[name], answers[f"{name}_spread"] = target.mean[source], target.errors[source]
        answers[f"{name}_node"] = source
    return answers | cluster_answers(model)


def cluster_answers(model: MapData) -> dict[str, Array]:
    if not (clusters := model.clusters):
        return {}
    names = clusters.names and {"cluster_name": np.array(clusters.names, object)[clusters.of_node]}
    return {"cluster": clusters.of_node} | (names or {})


def estimate_names(model: MapData) -> list[str]:
    several = len(model.targets) > 1
    return [f"estimate_{target.column}" if several else "estimate" for target in model.targets]
