"""Each node's cell on the page: squares, hexagons, a strip, a ring, or a sphere laid flat."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from somcli.core.arrays import Array
from somcli.lattice.base import Lattice
from somcli.lattice.sphere import Sphere, longitude_and_latitude

_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_HEXAGON = np.array([[math.sin(a), math.cos(a)] for a in np.arange(6) * math.pi / 3]) / math.sqrt(3)


class Cells(ABC):
    """Cells have corners on the lattice's own surface, which `project` puts on the page."""

    bends = 1  # pieces that a side is drawn in
    most_pictures = 32  # along a side

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice

    @cached_property
    @abstractmethod
    def corners(self) -> Array:
        """(nodes, corners, axes)"""

    @abstractmethod
    def project(self, points: Array) -> Array: ...

    @property
    def middles(self) -> Array:
        return self.corners.mean(axis=1)

    def polygons(self) -> tuple[list[Array], Array]:
        """And the node of each."""
        return list(self.project(self._outlines())), np.arange(self.lattice.count)

    @cached_property
    def centres(self) -> Array:
        return self.project(self.middles)

    def spaced_out(self) -> tuple[Array, Array]:
        """The nodes that there is room to show as pictures, and their places, at least 1 apart."""
        from scipy.spatial import KDTree

        shown = self._some_nodes()
        places = self.centres[shown]
        nearest = KDTree(places).query(places, 2, p=np.inf)[0][:, 1]
        return shown, places / (np.quantile(nearest, 0.1) if len(shown) > 1 else 1)

    def _some_nodes(self) -> Array:
        return np.arange(0, self.lattice.count, -(-self.lattice.count // self.most_pictures))

    def scattered(self, nodes: Array) -> Array:
        """A place in its node's cell for each row, so that rows do not hide one another."""
        rng, corners = np.random.default_rng(0), self.corners[nodes]
        shares = rng.dirichlet(np.full(corners.shape[1], 0.4), len(nodes))
        return self.project(
            0.2 * self.middles[nodes] + 0.8 * np.einsum("nc,nca->na", shares, corners)
        )

    def borders(self, groups: Array) -> list[Array]:
        """The sides between cells of different groups."""
        starts, ends = (
            a.reshape(-1, a.shape[2]) for a in (self.corners, np.roll(self.corners, -1, 1))
        )
        keys = np.round((starts + ends) * 1e6 + 0.123)
        order = np.lexsort(keys.T)
        order = order[np.any(starts != ends, axis=1)[order]]
        group = groups.repeat(self.corners.shape[1])[order]
        sides = order[1:][np.all(np.diff(keys[order], axis=0) == 0, axis=1) & (np.diff(group) != 0)]
        return self.lines(np.linspace(starts[sides], ends[sides], self.bends + 1, axis=1))

    def lines(self, paths: Array) -> list[Array]:
        return list(self.project(paths))

    def _outlines(self) -> Array:
        sides = np.linspace(self.corners, np.roll(self.corners, -1, 1), self.bends, False, axis=2)
        return sides.reshape(self.lattice.count, -1, sides.shape[-1])


class _Sheet(Cells):
    @cached_property
    def corners(self) -> Array:
        shape = _HEXAGON if self.lattice.topology == "hexagonal" else _SQUARE
        return self.lattice.positions[:, None] + shape

    def project(self, points: Array) -> Array:
        return points * [1, -1]  # row 0 at the top

    def spaced_out(self) -> tuple[Array, Array]:
        step = -(-max(self.lattice.shape) // self.most_pictures)
        row, col = np.divmod(np.arange(self.lattice.count), self.lattice.shape[1])
        shown = np.flatnonzero((row % step == 0) & (col % step == 0))
        return shown, np.stack([self.lattice.positions[shown, 0], -row[shown]], axis=1) / step


class _Line(Cells):
    most_pictures = 16

    @cached_property
    def corners(self) -> Array:
        return np.outer(np.arange(self.lattice.count), [1, 0])[:, None] + _SQUARE

    def project(self, points: Array) -> Array:
        return points * [1, max(1, self.lattice.count / 8)]


class _Ring(_Line):
    most_pictures = 28

    def __init__(self, lattice: Lattice) -> None:
        super().__init__(lattice)
        self.bends = 120 // lattice.count + 1

    def project(self, points: Array) -> Array:
        turn, radius = points[..., 0] * 2 * np.pi / self.lattice.count, 1 + 0.36 * points[..., 1]
        return np.stack([radius * np.cos(turn), radius * np.sin(turn)], axis=-1)

    def borders(self, groups: Array) -> list[Array]:
        closing = self.lines(self.corners[:1, [0, 3]]) if groups[0] != groups[-1] else []
        return super().borders(groups) + closing


class _Globe(Cells):
    """Hammer's equal-area projection. A cell across the seam shows at both edges."""

    most_pictures = 150

    def __init__(self, lattice: Lattice) -> None:
        super().__init__(lattice)
        self.bends = int(160 / math.sqrt(lattice.count)) + 1

    @cached_property
    def corners(self) -> Array:
        from scipy.spatial import SphericalVoronoi

        voronoi = SphericalVoronoi(self.lattice.positions)
        voronoi.sort_vertices_of_regions()
        most = max(map(len, voronoi.regions))
        return voronoi.vertices[[cell + cell[-1:] * (most - len(cell)) for cell in voronoi.regions]]

    def _some_nodes(self) -> Array:
        if self.lattice.count <= self.most_pictures:
            return np.arange(self.lattice.count)
        return (Sphere(self.most_pictures).positions @ self.lattice.positions.T).argmax(axis=1)

    @property
    def middles(self) -> Array:
        return self.lattice.positions

    def project(self, points: Array) -> Array:
        return _hammer(*longitude_and_latitude(points))

    def polygons(self) -> tuple[list[Array], Array]:
        longitude, latitude = longitude_and_latitude(self._outlines())
        unwrapped = np.unwrap(np.hstack([longitude, longitude[:, :1]]), axis=1)
        is_polar = np.abs(unwrapped[:, -1] - unwrapped[:, 0]) > np.pi
        polygons, nodes = [], []
        for lap in -2 * np.pi, 0, 2 * np.pi:
            shifted = unwrapped[:, :-1] + lap
            shown = np.flatnonzero(~is_polar & (np.abs(shifted) < np.pi).any(axis=1))
            polygons += list(_hammer(shifted[shown].clip(-np.pi, np.pi), latitude[shown]))
            nodes += shown.tolist()
        for node in np.flatnonzero(is_polar):  # along its rim, then over the pole by the seam
            around = np.linspace(-np.pi, np.pi, 121)
            rim = np.interp(around, longitude[node], latitude[node], period=2 * np.pi)
            up = np.linspace(rim[0], np.sign(rim.mean()) * np.pi / 2, 20)
            seam = np.full(20, np.pi)
            polygons.append(
                _hammer(np.hstack([around, seam, -seam]), np.hstack([rim, up, up[::-1]]))
            )
            nodes.append(int(node))
        return polygons, np.array(nodes)

    def lines(self, paths: Array) -> list[Array]:
        longitude, latitude = longitude_and_latitude(paths)
        longitude, pieces = np.unwrap(longitude, axis=1), []
        for lap in -2 * np.pi, 0, 2 * np.pi:
            inside = np.abs(longitude + lap) < np.pi
            kept = inside.copy()  # with one more point at each end, to reach the edge
            kept[:, 1:] |= inside[:, :-1]
            kept[:, :-1] |= inside[:, 1:]
            points = _hammer((longitude + lap).clip(-np.pi, np.pi), latitude)
            pieces += [points[at, kept[at]] for at in np.flatnonzero(inside.any(axis=1))]
        return pieces


def _hammer(longitude: Array, latitude: Array) -> Array:
    shrink = np.sqrt(1 + np.cos(latitude) * np.cos(longitude / 2))
    x, y = 2 * np.cos(latitude) * np.sin(longitude / 2), np.sin(latitude)
    return np.stack([x / shrink, y / shrink], axis=-1)


def cells_of(lattice: Lattice) -> Cells:
    kinds = {"line": _Line, "ring": _Ring, "sphere": _Globe}
    return kinds.get(lattice.topology, _Sheet)(lattice)
