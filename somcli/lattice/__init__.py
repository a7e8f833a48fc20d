"""Where the nodes lie. Nothing outside this package needs to know a ring from a sphere."""

from somcli.lattice.base import Lattice
from somcli.lattice.sheet import Chain, Sheet
from somcli.lattice.sphere import Sphere
from somcli.lattice.topology import Topology

__all__ = ["Lattice", "Topology", "make_lattice"]


def make_lattice(topology: str, shape: tuple[int, ...], wrap: str = "none") -> Lattice:
    if topology == "sphere":
        return Sphere(shape[0])
    if Topology(topology).is_path:
        return Chain(Topology(topology), shape[0])
    return Sheet(Topology(topology), shape[0], shape[1], wrap)
