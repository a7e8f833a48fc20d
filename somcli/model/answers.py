"""What a map knows of each node besides its weights. Arrays have an entry for each node."""

from typing import Any, NamedTuple

from somcli.kernels.layout import Array


class Labels(NamedTuple):
    column: str
    classes: list[str]
    counts: Array  # (nodes, classes)

    @property
    def majority(self) -> Array:
        """An index into `classes`, the first on a tie; -1 for a node with no labelled row."""
        return (self.counts.argmax(axis=1) + 1) * self.counts.any(axis=1) - 1


class Target(NamedTuple):
    column: str
    mean: Array  # NaN for a node with no value
    spread: Array
    counts: Array


class Clusters(NamedTuple):
    of_node: Array
    how: dict[str, Any]  # the method, and the scores that chose the count
