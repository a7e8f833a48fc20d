"""What `map` says of each row, and the one assembly of its table."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from somcli.analysis.nodes import at_nodes, cluster_answers
from somcli.analysis.outliers import OutlierScorer
from somcli.core.arrays import Array
from somcli.core.threads import stacked_in_parts
from somcli.io.table import free_name
from somcli.model.data import MapData

if TYPE_CHECKING:
    import pandas
    import pyarrow

_PREFIXES = {"quantized": "node_", "filled": "", "distances": "distance_", "probabilities": "p_"}
FILLED = "filled:"  # before a categorical column's name, until it is given a free one


class NodeColumns:
    """The columns that depend only on the node, worked out once and only when they are wanted."""

    def __init__(self, model: MapData) -> None:
        self.model, self.outlier_scores = model, OutlierScorer(model)

    @cached_property
    def places(self) -> dict[str, Array]:
        return self.model.lattice.coordinates()

    @cached_property
    def values(self) -> dict[str, Array]:
        return self.places | cluster_answers(self.model)

    @cached_property
    def arrow(self) -> dict[str, Any]:
        from somcli.io.writers import as_column

        return {name: as_column(values) for name, values in self.values.items()}

    @cached_property
    def classes(self) -> dict[bool, Any]:
        """As text, or not."""
        from somcli.io.writers import as_column

        labels = self.model.labels
        assert labels
        return {True: as_column(np.array(labels.classes, object)), False: as_column(labels.values)}


class _Column:
    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, mapped: None, owner: type) -> Self: ...
    @overload
    def __get__(self, mapped: "Mapped", owner: type) -> Array: ...
    def __get__(self, mapped: "Mapped | None", owner: type) -> Array | Self:
        try:
            return self if mapped is None else mapped[self._name]
        except KeyError:
            raise AttributeError(f"There is no {self._name} here. {self.__doc__}") from None


class Mapped:
    """The answers for each row, as arrays. `mapped["NAME"]` gives any column, a carried one too.

    A row with no usable value has -1, NaN or None.
    """

    node = _Column("The nearest node, counted from 0.")
    distance = _Column("To that node, in scaled units.")
    row = _Column("On a sheet: the node's row.")
    col = _Column("On a sheet: the node's column.")
    latitude = _Column("On a sphere: the node's latitude, in degrees.")
    longitude = _Column("On a sphere: the node's longitude, in degrees.")
    label = _Column("With input.label: the class, in the type that labels came in.")
    label_share = _Column("With input.label: that class's probability.")
    label_node = _Column("With input.label: the nearest node that had labelled rows.")
    estimate = _Column("With input.target: the estimate. Several are estimate_NAME.")
    estimate_spread = _Column("With input.target: the error that about two in three stay within.")
    estimate_node = _Column("With input.target: the nearest node that had values.")
    cluster = _Column("Once the model has clusters: the node's.")
    cluster_name = _Column("Once the clusters have names: that cluster's.")
    anomaly = _Column("Whether the row is unlike the training rows.")
    outlier_score = _Column("The larger, the more unusual: the distance, and the node's isolation.")
    missing = _Column("How many of the map's columns the row lacks.")
    probabilities = _Column("With probabilities=True: (rows, classes).")
    second_node = _Column("With second=True: the second-nearest node.")
    second_distance = _Column("With second=True: the distance to it.")
    x = _Column("With position=True, on a sheet: a place between nodes.")
    y = _Column("With position=True, on a sheet: a place between nodes.")
    position = _Column("With position=True, on a line or ring: a place between nodes.")
    fine_latitude = _Column("With position=True, on a sphere: a place between nodes.")
    fine_longitude = _Column("With position=True, on a sphere: a place between nodes.")
    embedding_x = _Column("With embedding=True: the row's place in `plot rows`.")
    embedding_y = _Column("With embedding=True: the row's place in `plot rows`.")
    culprit = _Column("With culprit=True: the feature that adds most to the distance.")
    quantized = _Column("With quantized=True: (rows, features), the node's weights.")
    filled = _Column("With filled=True: (rows, numeric features), with the gaps filled in.")
    distances = _Column("With distances=True: (rows, nodes).")

    def __init__(
        self, by_node: NodeColumns, by_row: dict[str, Array], passed: dict[str, list[Any]]
    ) -> None:
        self._by_node, self._by_row, self._passed = by_node, by_row, passed

    @classmethod
    def _joined(cls, parts: Sequence["Mapped"]) -> "Mapped":
        first = parts[0]
        by_row = {
            name: stacked_in_parts([part._by_row[name] for part in parts]) for name in first._by_row
        }
        passed = {name: [c for part in parts for c in part._passed[name]] for name in first._passed}
        return cls(first._by_node, by_row, passed)

    def __len__(self) -> int:
        return len(self.node)

    def __repr__(self) -> str:
        return f"<{len(self):,} mapped rows: {', '.join(self._names())}>"

    def __getitem__(self, name: str) -> Array:
        if name == "label" and (labels := self._by_node.model.labels):
            return at_nodes(labels.values, self._by_row[name])
        if name == "outlier_score":  # It costs nothing until it is wanted.
            return self._by_node.outlier_scores(self.node, self.distance)
        if name in self._by_row:
            return self._by_row[name]
        if name in self._by_node.values:
            return at_nodes(self._by_node.values[name], self.node)
        given = self._names()[name]
        return self[given] if given.startswith(FILLED) else np.asarray(self._passed_column(given))

    @cached_property
    def _matrices(self) -> dict[str, list[str]]:
        """The table's columns for each answer that has several. Filled ones give way."""
        model, columns = self._by_node.model, {}
        for name in filter(self._by_row.__contains__, _PREFIXES):
            labels: Any = range(model.lattice.count) if name == "distances" else model.features
            labels = model.labels.classes if name == "probabilities" and model.labels else labels
            width = self._by_row[name].shape[1]
            columns[name] = [f"{_PREFIXES[name]}{label}" for label in labels[:width]]
        if filled := columns.pop("filled", None):
            taken = {*self._by_row, *self._by_node.values, "outlier_score"}
            taken = taken.union(*columns.values()) - {*_PREFIXES}
            columns["filled"] = [free_name(name, taken) for name in filled]
        return columns

    def _names(self) -> dict[str, str]:
        """The table's columns in order, each with the name that it came with."""
        own = list(self._by_row)
        answers = [
            "node",
            *self._by_node.places,
            *own[: own.index("anomaly")],
            *self._by_node.values,
            "anomaly",
            "outlier_score",
        ]
        names = {name: name for name in (*answers, *own[:-1]) if not name.startswith(FILLED)}
        taken = dict.fromkeys(chain(own[-1:], *self._matrices.values()), "")
        for name in (name for name in own if name.startswith(FILLED)):
            names[free_name(name.removeprefix(FILLED), ChainMap(names, taken))] = name
        names[own[-1]] = own[-1]
        passed: dict[str, str] = {}
        for name in self._passed:
            passed[free_name(name, ChainMap(names, passed, taken))] = name
        return passed | names

    def _passed_column(self, name: str, *, as_text: bool = False) -> Any:
        import pyarrow as pa

        from somcli.io import cells

        parts = self._passed[name]
        if as_text or len({part.type for part in parts}) > 1:
            parts = list(map(cells.as_text, parts))
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def columns(self) -> dict[str, Array]:
        """Those with one value for each row, as a data frame's constructor takes them."""
        return {name: self[name] for name in self._names() if name not in self._matrices}

    def to_arrow(self, *, as_text: bool = False) -> "pyarrow.RecordBatch":
        """The table that the command writes. `as_text` makes labels and carried columns text."""
        import pyarrow as pa

        columns: dict[str, Any] = {}
        for name, values in self._arrow_columns(as_text):
            columns[free_name(name, columns)] = values
        return pa.record_batch(columns)

    def to_pandas(self) -> "pandas.DataFrame":
        """The table that the command writes, with labels in the type that they came in."""
        return self.to_arrow().to_pandas()

    def _arrow_columns(self, as_text: bool) -> Iterator[tuple[str, Any]]:
        import pyarrow as pa

        from somcli.io.writers import as_column

        lost = self.node < 0 if self.node.min(initial=0) < 0 else None
        nodes = pa.array(self.node, mask=lost)
        for at, (name, given) in enumerate(self._names().items()):
            if at < len(self._passed):
                yield name, self._passed_column(given, as_text=as_text)
            elif name == "label":
                codes = self._by_row[name]
                yield name, self._by_node.classes[as_text].take(pa.array(codes, mask=codes < 0))
            elif name in self._by_node.values:
                yield name, self._by_node.arrow[name].take(nodes)
            elif name == "anomaly":
                yield name, pa.array(self.anomaly.view(np.int8), mask=lost)
            elif name == "node" or (name.endswith("_node") and self[name].dtype.kind == "i"):
                yield name, nodes if name == "node" else pa.array(self[name], mask=self[name] < 0)
            elif name in self._matrices:
                yield from zip(
                    self._matrices[name], map(as_column, self[name].T.copy()), strict=True
                )
            else:
                yield name, as_column(self[name])
