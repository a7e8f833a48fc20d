"""The label and the target as more features, which shape the map but are never stored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from somcli.core.arrays import Array, RowBlock, dense
from somcli.features.categories import one_hot


@dataclass(frozen=True)
class Supervision:
    weight: float = 0
    classes: int = 0
    target_scale: tuple[float, float] | None = None  # its offset and factor
    target_range: tuple[float, float] = (0, 0)

    def added_to(self, rows: RowBlock, column: Callable[[str], Array]) -> RowBlock:
        more = [one_hot(column("label"), self.classes) * self.weight] if self.classes else []
        more += [self._scaled(column("target"))] if self.target_scale else []
        return np.hstack([dense(rows), *more], dtype=np.float32) if more else rows

    def bounds(self) -> Array:
        """(2, added features)"""
        flags = np.array([[0], [self.weight]]).repeat(self.classes, axis=1)
        return (
            np.hstack([flags, self._scaled(np.array(self.target_range))])
            if self.target_scale
            else flags
        )

    def _scaled(self, target: Array) -> Array:
        assert self.target_scale
        return (target[:, None] - self.target_scale[0]) * self.target_scale[1]
