"""The trained map."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from somcli.config.schema import METRICS
from somcli.errors import InputError
from somcli.features.encoding import Features
from somcli.kernels.layout import CHEBYSHEV, COSINE, MANHATTAN, Array
from somcli.lattice import Lattice
from somcli.model.answers import Clusters, Labels, Target
from somcli.parallel import spans
from somcli.search.codebook import unit_vectors

if TYPE_CHECKING:
    from somcli.analysis.placing import Placed


class Snapshots(NamedTuple):
    done: Array  # batch epochs or online steps before each
    weights: Array


@dataclass(eq=False, repr=False)
class Model:
    """`weights` are in the data's own units. They, `hits` and `umatrix` have the map's shape."""

    config: dict[str, Any]
    lattice: Lattice
    encoding: Features
    weights: Array
    hits: Array
    rows: int
    quantization_error: float
    topographic_error: float
    anomaly_threshold: float
    largest_value: float
    history: dict[str, Array] = field(default_factory=dict)
    restarts: dict[str, Array] = field(default_factory=dict)
    labels: Labels | None = None
    target: Target | None = None
    clusters: Clusters | None = None
    snapshots: Snapshots | None = None
    origin: dict[str, Any] = field(default_factory=dict)  # how it came about

    def __repr__(self) -> str:
        return f"<somcli.Model: {self.lattice.describe()}, {len(self.features):,} features>"

    @property
    def features(self) -> list[str]:
        return self.encoding.names

    @property
    def positions(self) -> Array:
        return self.lattice.positions

    @property
    def edges(self) -> Array:
        return self.lattice.edges

    @property
    def metric(self) -> int:
        return METRICS.index(self.config["training"]["metric"])

    @property
    def node_weights(self) -> Array:
        """(nodes, features)"""
        return self.weights.reshape(self.lattice.count, -1)

    @cached_property
    def scaled(self) -> Array:
        """(nodes, features) in the units that distances are measured in."""
        return self.encoding.to_scaled(self.node_weights)

    @property
    def field_weights(self) -> Array:
        """The weights with each node in the shape of the field that it was trained on."""
        return self.encoding.on_grid(self.weights)

    @cached_property
    def umatrix(self) -> Array:
        return umatrix_of(self.scaled, self.lattice, self.metric).reshape(self.lattice.shape)

    def map(
        self, data: Any, *, threads: int | None = None, device: str = "cpu", **extras: bool
    ) -> "Placed":
        """Places each row. Extras: second, quantized, distances, filled, position, culprit."""
        from somcli.analysis.placing import place

        return place(self, data, threads, device, extras)

    def score(self, data: Any) -> dict[str, Any]:
        """The map's quality on any data."""
        from somcli.analysis.quality import score
        from somcli.analysis.sources import tables_of

        return score(self, tables_of(self, data))

    def order(self, data: Any) -> tuple[Array, float]:
        """The rows' indexes along a line or ring, and the length of that path."""
        from somcli.analysis.order import order_rows
        from somcli.analysis.sources import tables_of

        return order_rows(self, tables_of(self, data))[1:]

    def summarize(self, data: Any, **options: Any) -> dict[str, Any]:
        """Statistics by column name. Options: per, columns, by, statistics."""
        from somcli.analysis.sources import tables_of
        from somcli.analysis.summaries import summarize

        return summarize(self, tables_of(self, data), **options).columns()

    def cluster(self, k: Any = None, method: str = "ward", *, connected: bool = False) -> Array:
        """Groups the nodes, keeps the result in the model, and returns it in the map's shape."""
        from somcli.analysis.clusters import find_clusters

        self.clusters = find_clusters(self, k, method, connected)
        return self.clusters.of_node.reshape(self.lattice.shape)

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Replaces an earlier model, but any other file only with `force`."""
        from somcli.model.storage import is_model, save

        if not force and Path(path).is_file() and Path(path).stat().st_size and not is_model(path):
            raise InputError(
                f"{path} exists and is not a somcli model. Pass force=True to replace it."
            )
        save(self, path)


def edge_lengths(scaled: Array, edges: Array, metric: int) -> Array:
    """The distance between the two nodes of each pair."""
    points = unit_vectors(scaled, metric)[0] if metric >= COSINE else scaled
    lengths = np.empty(len(edges))
    for span in spans(len(edges), 2**16 // scaled.shape[1] + 1):
        a, b = points.take(edges[span, 0], axis=0), points.take(edges[span, 1], axis=0)
        if metric >= COSINE:
            lengths[span] = np.maximum(1 - np.einsum("ij,ij->i", a, b), 0)
        elif metric in (MANHATTAN, CHEBYSHEV):
            lengths[span] = np.linalg.norm(a - b, 1 if metric == MANHATTAN else np.inf, axis=1)
        else:
            a -= b
            lengths[span] = np.sqrt(np.einsum("ij,ij->i", a, a))
    return lengths


def umatrix_of(scaled: Array, lattice: Lattice, metric: int) -> Array:
    ends, lengths = lattice.edges.ravel(), edge_lengths(scaled, lattice.edges, metric).repeat(2)
    neighbours = np.bincount(ends, minlength=lattice.count)
    return np.bincount(ends, lengths, lattice.count) / np.maximum(neighbours, 1)
