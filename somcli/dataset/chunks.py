"""The usable rows of all input files, numbered in order, of which this process holds its share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from somcli.dataset.spool import fetch
from somcli.features.selection import Coded
from somcli.kernels.layout import Array
from somcli.team import Team

Pick = slice | Array


@dataclass(eq=False)
class Chunk:
    """Its arrays are as a `Spool` keeps them."""

    size: int
    values: Any
    categories: Sequence[Coded] = ()
    label: Coded | None = None
    target: Any = None
    weight: Any = None
    is_borrowed: bool = False  # `values` is part of the caller's own array
    start: int = 0
    # Applied at every read, unless its result has taken the place of `values`.
    encode: Callable[[Any, "Chunk", Pick], Any] | None = field(default=None, repr=False)

    def rows(self, pick: Pick = slice(None)) -> Any:
        values = fetch(self.values)
        if not isinstance(pick, slice) and isinstance(values, np.ndarray):
            values = values.take(pick, axis=0)
        elif not isinstance(pick, slice) or pick.indices(self.size)[:2] != (0, self.size):
            values = values[pick]
        return self.encode(values, self, pick) if self.encode else values


def joined(blocks: Sequence[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy import sparse

    return sparse.vstack(blocks, format="csr")


def dense(rows: Any) -> Array:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def spread_out(count: int, wanted: int, rng: np.random.Generator) -> Array:
    """One row from each of `wanted` equal stretches, so that sorted data is covered evenly."""
    if wanted >= count:
        return np.arange(count)
    edges = (np.arange(wanted + 1) * (count / wanted)).astype(np.int64)
    return edges[:-1] + (rng.random(wanted) * np.diff(edges)).astype(np.int64)


class Chunks:
    def __init__(self, mine: list[Chunk], count: int, team: Team) -> None:
        self.mine, self.count, self.team = mine, count, team
        self._bounds = np.array([(c.start, c.start + c.size) for c in mine], np.int64).reshape(
            -1, 2
        )

    def parts(self, numbers: Array) -> list[tuple[Chunk, Array]]:
        """The chunks that hold some of these sorted row numbers, and where."""
        cuts = np.searchsorted(numbers, self._bounds)
        return [
            (self.mine[at], numbers[cuts[at, 0] : cuts[at, 1]] - self.mine[at].start)
            for at in np.flatnonzero(cuts[:, 1] > cuts[:, 0])
        ]

    def gather(self, numbers: Array, read: Callable[[Chunk, Array], Any] = Chunk.rows) -> Any:
        """Rows by number, in any order, from whichever process holds them."""
        order = np.argsort(numbers, kind="stable")
        found = [(chunk.start, read(chunk, pick)) for chunk, pick in self.parts(numbers[order])]
        everyone = sorted(self.team.gather(found), key=lambda part: part[0])
        rows = joined([rows for _, rows in everyone])
        if np.all(np.diff(order) > 0):
            return rows
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return rows.take(places, axis=0) if isinstance(rows, np.ndarray) else rows[places]

    def fixed_sample(self, most: int) -> Array:
        """Row numbers that do not depend on the seed."""
        return spread_out(self.count, most, np.random.default_rng(0))
