"""The kinds of lattice, and the shapes that each can take."""

import math
from collections.abc import Callable
from enum import StrEnum

from somcli.core.arrays import Array

WRAPS = ("none", "cylinder", "torus")
_LONGEST_SHAPE = 3.0  # of an automatic sheet's sides

Size = int | tuple[int, ...]


def node_count(size: Size) -> int:
    return size if isinstance(size, int) else math.prod(size)


class Topology(StrEnum):
    HEXAGONAL = "hexagonal"
    RECTANGULAR = "rectangular"
    LINE = "line"
    RING = "ring"
    SPHERE = "sphere"

    @property
    def is_sheet(self) -> bool:
        return self in (Topology.HEXAGONAL, Topology.RECTANGULAR)

    @property
    def is_path(self) -> bool:
        """Whether it puts rows in an order."""
        return self in (Topology.LINE, Topology.RING)

    @property
    def is_loop(self) -> bool:
        """Whether that order comes back to its start, as a tour does."""
        return self is Topology.RING

    def _row_multiple(self, wrap: str) -> int:
        """Rows of hexagons alternate, so only an even number of them closes into a torus."""
        return 2 if (self, wrap) == (Topology.HEXAGONAL, "torus") else 1

    def fault_in(self, size: Size, wrap: str) -> str | None:
        """Why it cannot have this size."""
        nodes = node_count(size)
        if isinstance(size, tuple) and len(size) > 1:
            if not self.is_sheet and 1 not in size:
                return f"a {self} has no rows and columns. Give a node count, such as {nodes}."
            if size[0] % self._row_multiple(wrap):
                return f"a hexagonal torus needs an even number of rows, such as {size[0] + 1}."
        return "a sphere needs at least 4 nodes." if self is Topology.SPHERE and nodes < 4 else None

    def shape_for(
        self, size: Size, wrap: str, deviations: Callable[[], Array], *, exactly: bool
    ) -> tuple[int, ...]:
        """A sheet's sides follow the data's `deviations` along its two leading components."""
        nodes = node_count(size)
        if not self.is_sheet or isinstance(size, tuple):
            return size if self.is_sheet and isinstance(size, tuple) else (nodes,)
        first, second = deviations()
        ratio = min(first / second, _LONGEST_SHAPE) if second > 0 else _LONGEST_SHAPE
        rows = math.sqrt(nodes / ratio / (math.sqrt(3) / 2 if self is Topology.HEXAGONAL else 1))
        rows, step = min(rows, math.sqrt(nodes)), self._row_multiple(wrap)
        fitting = [
            r for r in range(step, math.isqrt(nodes) + 1, step) if not nodes % r and r > rows / 2
        ]
        if exactly and fitting:
            best = min(fitting, key=lambda r: abs(math.log(r / rows)))
            return best, nodes // best
        whole = max(step, round(rows / step) * step)
        return whole, max(1, round(nodes / whole))
