"""Measures how well two clusterings of the same rows agree."""

import numpy as np

from somcli.core.arrays import Array


def adjusted_rand_index(a: Array, b: Array, weights: Array | None = None) -> float:
    """Gives Hubert and Arabie's index: 1 for the same partition, and about 0 for chance.

    A weight is the number of rows that an entry stands for.
    """

    def pairs_within(*partitions: Array) -> float:
        cells = np.unique(np.column_stack(partitions), axis=0, return_inverse=True)[1]
        sizes = np.bincount(cells.ravel(), weights).astype(float)
        return float(sizes @ (sizes - 1) / 2)

    in_a, in_b, in_both = pairs_within(a), pairs_within(b), pairs_within(a, b)
    if in_a == in_b == in_both:
        return 1.0
    by_chance = in_a * in_b / pairs_within(np.zeros(len(a)))
    return (in_both - by_chance) / ((in_a + in_b) / 2 - by_chance)
