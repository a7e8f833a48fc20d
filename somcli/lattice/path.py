"""The path through rows that a line or ring lays out."""

import numpy as np

from somcli.core.arrays import Array, spans
from somcli.core.threads import in_order
from somcli.lattice.base import Lattice


def how_far_along(rows: Array, nodes: Array, weights: Array, lattice: Lattice) -> Array:
    """How far each row lies from its node, heading from the node before to the node after."""
    index = np.arange(-1, lattice.count + 1)
    index = (
        index % lattice.count if lattice.topology == "ring" else index.clip(0, lattice.count - 1)
    )
    heading = weights[index[2:]] - weights[index[:-2]]
    offsets = rows - weights.take(nodes, axis=0)
    offsets[np.isnan(offsets)] = 0
    return np.einsum("ij,ij->i", offsets, heading.take(nodes, axis=0))


def in_path_order(nodes: Array, along: Array) -> Array:
    """Rows with no node come last."""
    by_place = np.argsort(along, kind="stable")
    keys = nodes.astype(
        np.uint16 if nodes.max(initial=0) < 2**16 - 1 else np.uint32
    )  # sorts faster
    return by_place[np.argsort(keys[by_place], kind="stable")]


def path_length(rows: Array, order: Array, nodes: Array, lattice: Lattice) -> float:
    """Through the rows that have a node; on a ring, back to the first."""
    stops = order[: np.count_nonzero(nodes >= 0)]
    stops = np.append(stops, stops[: int(lattice.topology == "ring")])

    def length(span: slice) -> float:
        legs = np.diff(
            rows.take(stops[span.start : span.stop + 1], axis=0).astype(float, copy=False), axis=0
        )
        legs[np.isnan(legs)] = 0
        return float(np.sqrt(np.einsum("ij,ij->i", legs, legs)).sum())

    return float(sum(in_order(length, spans(len(stops), 2**17 // max(rows.shape[1], 1) + 1))))


def order_along(rows: Array, nodes: Array, weights: Array, lattice: Lattice) -> Array:
    return in_path_order(nodes, how_far_along(rows, nodes, weights, lattice))
