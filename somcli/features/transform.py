"""What is done to each numeric column before it is scaled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from somcli.core.arrays import Array, Pick, RowBlock, changed, dense
from somcli.errors import InputError
from somcli.features import logicle


@dataclass(frozen=True)
class Transform:
    """For each numeric column, at most one of arcsinh(x / cofactor), log(x) and the logicle."""

    cofactor: Array
    log: Array
    logicle: Array  # (columns, 4) of t, w, m and a; 0 for none

    @classmethod
    def identity(cls, columns: int) -> "Transform":
        return cls(np.zeros(columns), np.zeros(columns, bool), np.zeros((columns, 4)))

    @cached_property
    def changes(self) -> Array:
        """Whether it changes each column."""
        return (self.cofactor > 0) | self.log | (self.logicle[:, 0] > 0)

    @cached_property
    def is_identity(self) -> bool:
        return not self.changes.any()

    def of(self, columns: Array) -> "Transform":
        return Transform(self.cofactor[columns], self.log[columns], self.logicle[columns])

    def forward(self, values: Array, columns: Pick = slice(None)) -> Array:
        if self.is_identity:
            return values
        values, cofactor, log = values.astype(float), self.cofactor[columns], self.log[columns]
        values[..., cofactor > 0] = np.arcsinh(values[..., cofactor > 0] / cofactor[cofactor > 0])
        values[..., log] = np.log(values[..., log])
        return _by_logicle(logicle.to_scale, values, self.logicle[columns])

    def backward(self, values: Array) -> Array:
        if self.is_identity:
            return values
        values, bent = values.astype(float), self.cofactor > 0
        held = np.clip(values, -600, 600)  # a diverged map must not overflow
        values[..., bent] = np.sinh(held[..., bent]) * self.cofactor[bent]
        values[..., self.log] = np.exp(held[..., self.log])
        return _by_logicle(logicle.from_scale, values, self.logicle)

    def apply(self, rows: RowBlock, names: Sequence[str], where: Callable[[int], str]) -> RowBlock:
        if self.is_identity:
            return rows
        if self.log.any() and len(bad := np.argwhere((dense(rows) <= 0) & self.log)):
            row, column = bad[0]
            raise InputError(
                f"{where(row)}, column {names[column]!r}: {dense(rows)[row, column]:g} has no "
                "logarithm. List it under input.missing, or use input.arcsinh for this column."
            )
        return changed(rows, self.forward)


def _by_logicle(change: Callable[[Array, Array], Array], values: Array, parameters: Array) -> Array:
    for at in np.flatnonzero(parameters[:, 0]):
        values[..., at] = change(values[..., at], parameters[at])
    return values
