"""The label and the targets as one more layer, which shapes the map but is never stored."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from somcli.core.arrays import Array, RowBlock, dense
from somcli.features.categories import one_hot


@dataclass(frozen=True)
class Supervision:
    classes: int = 0
    flag: float = 0  # for a row's own class
    # (4, targets): the offset, the factor, the least and the greatest of each.
    targets: Array = field(default_factory=lambda: np.empty((4, 0)))

    def added_to(self, rows: RowBlock, column: Callable[[str], Array]) -> RowBlock:
        more = [one_hot(column("label"), self.classes) * self.flag] if self.classes else []
        more += [self._scaled(column("targets"))] if self.targets.size else []
        return np.hstack([dense(rows), *more], dtype=np.float32) if more else rows

    def bounds(self) -> Array:
        """(2, added features)"""
        flags = np.array([[0], [self.flag]]).repeat(self.classes, axis=1)
        return np.hstack([flags, self._scaled(self.targets[2:])])

    def _scaled(self, targets: Array) -> Array:
        return (targets - self.targets[0]) * self.targets[1]
