"""How far a row is from a node."""

from enum import StrEnum

import numpy as np

from somcli.core.arrays import Array, DeviceArray, spans

FLAT = 1e-26  # a vector is constant if centring leaves less than this share of its square


class Metric(StrEnum):
    EUCLIDEAN = "euclidean"
    MANHATTAN = "manhattan"
    CHEBYSHEV = "chebyshev"
    COSINE = "cosine"
    CORRELATION = "correlation"

    @property
    def code(self) -> int:
        """The number by which kernels know it."""
        return _CODES[self]

    @property
    def is_angular(self) -> bool:
        return self in (Metric.COSINE, Metric.CORRELATION)

    @property
    def is_centred(self) -> bool:
        return self is Metric.CORRELATION

    @property
    def is_additive(self) -> bool:
        """Whether it sums over features, so that an incomplete row's distance is scaled up."""
        return self in (Metric.EUCLIDEAN, Metric.MANHATTAN)

    @property
    def takes_sparse_rows(self) -> bool:
        return self in (Metric.EUCLIDEAN, Metric.COSINE)

    @property
    def norm(self) -> float:
        """The p of the p-norm that orders `points` as this metric does."""
        return {Metric.MANHATTAN: 1, Metric.CHEBYSHEV: np.inf}.get(self, 2)

    @property
    def scipy_name(self) -> str:
        """SciPy's name for `norm`."""
        return {1: "cityblock", 2: "euclidean"}.get(self.norm, "chebyshev")  # type: ignore[call-overload]

    def squares(self, distances: Array) -> Array:
        """In proportion to the squared distances between `points`: 1 - cos is a square already."""
        return distances if self.is_angular else distances**2

    def points(self, vectors: Array) -> Array:
        return self.directions(vectors)[0] if self.is_angular else vectors

    def directions(self, vectors: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """Unit vectors, among which the nearest by angle is the nearest by distance.

        Also tells which have no direction. They become 0, and lie at a right angle to every row.
        """
        means = vectors.mean(1) * self.is_centred
        centred = vectors - means[:, None]
        squares = (centred * centred).sum(1)
        flat = squares <= FLAT * means**2 * vectors.shape[1]
        return centred / ((squares + flat) ** 0.5)[:, None] * ~flat[:, None], flat

    def between(self, vectors: Array, pairs: Array) -> Array:
        """The distance between the two vectors of each pair."""
        points, lengths = self.points(vectors), np.empty(len(pairs))
        for span in spans(len(pairs), 2**16 // vectors.shape[1] + 1):
            a, b = points.take(pairs[span, 0], axis=0), points.take(pairs[span, 1], axis=0)
            if self.is_angular:
                lengths[span] = np.maximum(1 - np.einsum("ij,ij->i", a, b), 0)
            elif self.norm == 2:
                a -= b
                lengths[span] = np.sqrt(np.einsum("ij,ij->i", a, a))
            else:
                lengths[span] = np.linalg.norm(a - b, self.norm, axis=1)
        return lengths


_CODES = {metric: code for code, metric in enumerate(Metric)}
