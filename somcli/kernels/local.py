"""Blends the linear models of each row's nearest nodes."""

import numpy as np

from somcli.core.arrays import Array
from somcli.kernels.layout import LocalFit
from somcli.kernels.loader import inline, kernel
from somcli.kernels.loader.cpu import LANES
from somcli.kernels.simd import Vector, convert, get, load, multiply_add, put, splat, store


@kernel
def project(rows: Array, basis: Array, out: Array) -> None:
    """`rows @ basis` in float32, rounded alike in a block of any size.

    basis (features, 3 LANES); out (n, 3 LANES).
    """
    for i in range(len(rows)):
        a = b = c = splat(np.float32(0))
        for k in range(rows.shape[1]):
            a = multiply_add(get(basis, 3 * k), rows[i, k], a)
            b = multiply_add(get(basis, 3 * k + 1), rows[i, k], b)
            c = multiply_add(get(basis, 3 * k + 2), rows[i, k], c)
        put(out, 3 * i, a)
        put(out, 3 * i + 1, b)
        put(out, 3 * i + 2, c)


@inline
def _share(distances: Array, rank: int) -> float:
    gap = distances[-1] - distances[rank]
    return gap * gap + 1e-200


@inline
def _answers(terms: Array, centre: Array, fit: LocalFit, node: int) -> Vector:
    sums = load(fit.intercepts[node], 0)
    for k in range(len(terms)):
        slopes = convert(load(fit.slopes[node, k], 0), np.float64)
        sums = multiply_add(slopes, np.float64(terms[k]) - centre[k], sums)
    return sums


@kernel
def classify(
    terms: Array,
    nodes: Array,
    distances: Array,
    centres: Array,
    fit: LocalFit,
    scratch: Array,
    best: Array,
    shares: Array,
    every: Array,
) -> None:
    """Each class scores Σ (d_last - d)² answer; the positive scores, summing to 1, are its shares.

    terms (n, terms); nodes and distances (n, blended); scratch (LANES + classes,) of zeros; best
    and shares (n,), which get -1 and NaN where no node answers; every (n or 0, classes) of zeros.
    """
    answers, scores, used = scratch[:LANES], scratch[LANES:], max(nodes.shape[1] - 1, 1)
    for i in range(len(terms)):
        for rank in range(used if nodes[i, 0] >= 0 else 0):
            node = nodes[i, rank]
            store(
                answers,
                0,
                _answers(terms[i], centres[node], fit, node) * _share(distances[i], rank),
            )
            for slot in range(fit.outputs.shape[1]):
                if fit.outputs[node, slot] >= 0:
                    scores[fit.outputs[node, slot]] += answers[slot]
        whole, most, best[i] = 0.0, 0.0, -1
        for rank in range(used if nodes[i, 0] >= 0 else 0):
            for output in fit.outputs[nodes[i, rank]]:
                if output >= 0:
                    score, scores[output] = max(scores[output], 0.0), 0.0
                    whole += score
                    if score > most:
                        most, best[i] = score, output
                    if len(every):
                        every[i, output] += score
        shares[i] = most / whole
        for output in range(every.shape[1] if len(every) else 0):
            every[i, output] /= whole


@kernel
def estimate(
    terms: Array,
    nodes: Array,
    distances: Array,
    centres: Array,
    fit: LocalFit,
    values: Array,
    errors: Array,
) -> None:
    """The mean of the answers and of the errors, weighted by (d_last - d)²; NaN for no answer.

    As `classify`, with values and errors (n,).
    """
    for i in range(len(terms)):
        whole = value = error = 0.0
        for rank in range(max(nodes.shape[1] - 1, 1) if nodes[i, 0] >= 0 else 0):
            node = nodes[i, rank]
            share, answer = _share(distances[i], rank) * (fit.mass[node] > 0), 0.0
            for k in range(terms.shape[1]):
                answer += fit.slopes[node, k, 0] * (np.float64(terms[i, k]) - centres[node, k])
            whole, error = whole + share, error + share * fit.errors[node]
            value += share * (answer + fit.intercepts[node, 0])
        values[i] = min(max(value / whole, fit.bounds[0]), fit.bounds[1]) if whole else np.nan
        errors[i] = error / whole
