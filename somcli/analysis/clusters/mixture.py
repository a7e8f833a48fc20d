"""Groups weighted points around centres: by k-means, and by a Gaussian mixture."""

import numpy as np

from somcli.core.arrays import Array

_STARTS, _ROUNDS = 10, 30
_MOST_AXES = 50


def kmeans(points: Array, weights: Array, seed: int, count: int) -> Array:
    """Gives the labels of the best of a few runs of Lloyd's method from k-means++ seeds."""
    points, rng = points - points.mean(axis=0), np.random.default_rng(seed)
    lengths = (points**2).sum(axis=1)

    def squares_to(centres: Array) -> Array:  # (starts, centres, points)
        return ((centres**2).sum(axis=2)[..., None] - 2 * centres @ points.T + lengths).clip(0)

    centres = np.empty((_STARTS, count, points.shape[1]))
    nearest = np.ones((_STARTS, len(points)))
    for at in range(count):
        # The least of exponential waits is a draw in proportion to their rates.
        drawn = (weights * nearest / rng.exponential(size=nearest.shape)).argmax(axis=1)
        centres[:, at] = points[drawn]
        squares = squares_to(centres[:, at, None])[:, 0]
        nearest = np.minimum(nearest, squares) if at else squares
    labels = np.full(nearest.shape, -1)
    for _ in range(_ROUNDS):
        squares, before = squares_to(centres), labels
        if ((labels := squares.argmin(axis=1)) == before).all():
            break
        shares = (labels[:, None] == np.arange(count)[:, None]) * weights
        totals = shares.sum(axis=2, keepdims=True)
        np.divide(shares @ points, totals, centres, where=totals > 0)
    return labels[(squares.min(axis=1) @ weights).argmin()]


def on_main_axes(points: Array, weights: Array) -> Array:
    """Centres the points, and keeps only the leading principal components of wide ones."""
    centred = points - np.average(points, axis=0, weights=weights)
    if centred.shape[1] <= _MOST_AXES:
        return centred
    axes = np.linalg.svd(centred * np.sqrt(weights)[:, None], full_matrices=False)[2]
    return centred @ axes[:_MOST_AXES].T


def gaussian_mixture(
    points: Array, weights: Array, variance: float, start: Array
) -> tuple[float, Array]:
    """Fits Gaussians that share a covariance, by expectation maximization from `start`.

    Each point stands for rows that lie about it with `variance` in each direction.

    Returns:
        The mean log-likelihood, less a constant, and each point's nearest component.
    """
    weights, width = weights / weights.sum(), points.shape[1]
    scatter = (points.T * weights) @ points
    # The floor keeps the covariance invertible where every row sits on its node.
    blur = (variance + 1e-3 * scatter.trace() / width + 1e-100) * np.eye(width)
    belongs = np.eye(start.max() + 1)[start]
    for _ in range(_ROUNDS):
        sizes = weights @ belongs + 1e-300
        means = (belongs.T * weights) @ points / sizes[:, None]
        covariance = scatter - (means.T * sizes) @ means + blur
        inverse = np.linalg.inv(covariance)
        slopes = means @ inverse
        logits = points @ slopes.T - (slopes * means).sum(axis=1) / 2 + np.log(sizes)
        totals = np.logaddexp.reduce(logits, axis=1)
        before, belongs = belongs, np.exp(logits - totals[:, None])
        if np.abs(belongs - before).max() < 0.02:
            break
    spread = np.linalg.slogdet(covariance)[1] + (inverse * (scatter + blur)).sum()
    # By its weight too, a light component that overlaps a heavy one would win only a few strays.
    nearest = (logits - np.log(sizes)).argmax(axis=1)
    return float(weights @ totals - spread / 2), nearest
