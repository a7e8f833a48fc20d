"""The methods of clustering. Each turns a graph into a function from a count to labels."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.spatial import distance

from somcli.analysis.clusters.basins import MOST_AUTOMATIC, basins
from somcli.analysis.clusters.cuts import Cuts, normalized_cut
from somcli.analysis.clusters.graph import Graph, Split
from somcli.analysis.clusters.linkage import linkage
from somcli.analysis.clusters.mixture import gaussian_mixture, kmeans, on_main_axes
from somcli.core.arrays import Array
from somcli.core.metric import Metric

_MOST_VALLEYS = 100
_CLEARLY = 0.6  # of the mixture's cost, which cuts that seek the least must stay under
_TOLL = 0.01  # of an even share of the rows, which keeps a count from being spent on strays
_SILHOUETTE_NODES = 2000


def by_graph(graph: Graph) -> Split:
    """Cuts at valleys. For a given count, fits a mixture unless normalized cuts are cheaper.

    Cuts follow gaps of any shape, and a mixture does better where groups overlap.
    """
    sharp = _sharpened(graph)
    valleys, cuts = Cuts(graph, only_valleys=True), Cuts(sharp, only_valleys=False)
    points = cache(lambda: on_main_axes(graph.points, graph.rows))

    def split(count: int | None) -> Array:
        separate = valleys.into(_MOST_VALLEYS)
        if not count:
            return separate
        # Where the valleys give just this count, even the smallest part is no stray.
        is_natural = count == separate.max() + 1
        cut, toll = (separate, 0.0) if is_natural else (cuts.into(count), _TOLL / count)
        starts = kmeans(points(), graph.rows, graph.seed, count), cut
        fits = [gaussian_mixture(points(), graph.rows, graph.variance, start) for start in starts]
        mixed = max(fits, key=lambda fit: fit[0])[1]
        if len(np.unique(mixed)) < count:
            return cut
        by_cut, by_mixture = (normalized_cut(sharp, labels, toll) for labels in (cut, mixed))
        return cut if by_cut < _CLEARLY * by_mixture else mixed

    return split


def _sharpened(graph: Graph) -> Graph:
    """Squares each link's strength for its nodes' sizes, so that weak links bridge less."""
    squares = graph.links**2 / np.sqrt(np.outer(graph.rows, graph.rows))
    return graph._replace(links=squares * (graph.links.sum() / (squares.sum() or 1)))


def by_basins(graph: Graph, metric: Metric, touching: Array | None) -> Split:
    """Floods the U-matrix."""
    return partial(basins, graph.points, graph.rows, metric, touching)


def by_distances(graph: Graph, method: str, metric: Metric, touching: Array | None) -> Split:
    """Runs k-means or a linkage on the nodes. With no count, takes the best silhouette's."""
    points, name = graph.points, metric.scipy_name
    cut: Callable[[int], Array] = (
        partial(kmeans, points, graph.rows, graph.seed)
        if method == "kmeans"
        else linkage(points, method, name, touching)
    )

    def split(count: int | None) -> Array:
        if not count:
            scores = _silhouettes(points, graph.rows, name, cut)
            count = max(scores, key=scores.__getitem__, default=2)
        return cut(count)

    return split


def _silhouettes(
    points: Array, mass: Array, metric: str, split: Callable[[int], Array]
) -> dict[int, float]:
    """For each count: how much nearer rows lie to their own cluster than to the next, up to 1."""
    some = slice(None, None, len(points) // _SILHOUETTE_NODES + 1)
    apart, mass, scores = distance.cdist(points[some], points[some], metric), mass[some], {}
    for count in range(2, min(MOST_AUTOMATIC, len(points) - 1) + 1):
        _, found = np.unique(split(count)[some], return_inverse=True)
        belongs = found[:, None] == np.arange(found.max() + 1)
        sums, sizes = apart @ (belongs * mass[:, None]), mass @ belongs
        rest = sizes[found] - mass  # of its cluster, less the node itself
        own = sums[belongs] / np.maximum(rest, 1)
        nearest = np.where(belongs, np.inf, sums / sizes).min(axis=1)
        with np.errstate(invalid="ignore"):
            widths = np.nan_to_num((nearest - own) / np.maximum(nearest, own)) * (rest > 0)
        scores[count] = float(np.average(widths, weights=mass))
    return scores
