"""Where the nodes lie. Nothing outside this package needs to know a ring from a sphere."""

from somcli.lattice.base import Lattice
from somcli.lattice.sheet import Chain, Sheet
from somcli.lattice.sphere import Sphere

__all__ = ["Chain", "Lattice", "Sheet", "Sphere", "make_lattice"]


def make_lattice(topology: str, shape: tuple[int, ...], wrap: str = "none") -> Lattice:
    if topology == "sphere":
        return Sphere(shape[0])
    if topology in ("line", "ring"):
        return Chain(topology, shape[0])
    return Sheet(topology, shape[0], shape[1], wrap)
