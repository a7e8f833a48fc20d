"""A linear model at each node. A row's answer is a blend of those of its nearest nodes."""

from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array
from somcli.core.metric import Metric
from somcli.kernels.layout import LocalFit
from somcli.kernels.local import project

TERMS = 48  # at most; wider rows are projected on as many principal components
SLOTS = 12  # classes that a node can answer
BLENDED = 8  # nodes for each row; the last only marks where the shares reach 0


class FitSums(NamedTuple):
    """What a fit keeps of its rows, so that `update` can add more as if they had been there."""

    middles: Array  # (nodes, terms) float32: the rows' mean offset from the node's centre
    covariances: Array  # (nodes, pairs of terms) float32: the upper triangle, over the size
    sizes: Array  # (nodes,): the rows' mean squared offset in a term
    row_weight: float  # the mass that counts as one row

    def of_nodes(self, nodes: Array) -> "FitSums":
        """Copies the sums of these nodes."""
        return FitSums(
            self.middles[nodes], self.covariances[nodes], self.sizes[nodes], self.row_weight
        )


class Regression(NamedTuple):
    """The models of one label or target."""

    fit: LocalFit
    sums: FitSums | None  # a model of format version 2 has none


class LocalModels(NamedTuple):
    basis: Array  # (features, TERMS) float32; if it is empty, the features are the terms
    centres: Array  # (nodes, terms)
    label: Regression | None
    targets: tuple[Regression, ...]


def centres_of(scaled: Array, metric: Metric, basis: Array) -> Array:
    """Gives each node's own terms."""
    points = metric.points(scaled)
    return np.ascontiguousarray(points @ basis if basis.size else points)


def terms_of(rows: Array, nodes: Array, scaled: Array, metric: Metric, basis: Array) -> Array:
    """As float32. What a row lacks is taken from its node, and so adds nothing."""
    if np.isnan(rows.sum()):
        rows = np.where(np.isnan(rows), scaled[nodes].astype(np.float32), rows)
    points = metric.points(rows.astype(float)) if metric.is_angular else rows
    points = np.ascontiguousarray(points, np.float32)
    if not basis.size:
        return points
    terms = np.empty((len(points), basis.shape[1]), np.float32)
    project(points, basis, terms)
    return terms
