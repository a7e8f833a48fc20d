"""What can be read off a trained map, with no data."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from somcli.config import schema
from somcli.core.arrays import Array, read_only
from somcli.core.files import PathLike, Stamp
from somcli.model.data import Clusters, Labels, MapData, Snapshots, Target

if TYPE_CHECKING:
    from somcli.analysis.facts import Facts


class ModelAttributes:
    def __init__(self, data: MapData, path: PathLike | None = None, stamp: Stamp = None) -> None:
        self._data = data
        self._path = Path(path).resolve() if path else None
        self._stamp = stamp  # of the file when it held this model

    def __repr__(self) -> str:
        return f"<somcli.Model: {self._data.lattice.describe()}, {len(self.features):,} features>"

    def _repr_html_(self) -> str:
        from somcli.pictures.notebook import as_html

        return as_html(self._data)

    @property
    def features(self) -> list[str]:
        """The names. A category is `column=value`."""
        return list(self._data.features)

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows, cols) for a sheet, and otherwise (nodes,)."""
        return self._data.lattice.shape

    @property
    def weights(self) -> Array:
        """(*shape, features), in the data's own units."""
        return self._data.weights

    @property
    def node_weights(self) -> Array:
        """The same as (nodes, features)."""
        return self._data.node_weights

    @property
    def field_weights(self) -> Array:
        """The same with each node in the shape of the field that it was trained on."""
        return read_only(self._data.pipeline.on_grid(self.weights))

    @property
    def hits(self) -> Array:
        """How many training rows each node has, in the map's shape."""
        return self._data.hits

    @property
    def umatrix(self) -> Array:
        """Each node's mean distance to its adjacent nodes, in the map's shape."""
        return self._data.umatrix

    @property
    def positions(self) -> Array:
        """(nodes, 2) in the plane, or unit vectors on a sphere."""
        return read_only(self._data.lattice.positions)

    @property
    def edges(self) -> Array:
        """Each pair of adjacent nodes once."""
        return read_only(self._data.lattice.edges)

    @property
    def rows(self) -> int:
        """How many training rows were read."""
        return self._data.rows

    @property
    def quantization_error(self) -> float:
        """The training rows' mean distance to their nodes."""
        return self._data.quantization_error

    @property
    def topographic_error(self) -> float:
        """The share of training rows whose two nearest nodes are not adjacent."""
        return self._data.topographic_error

    @property
    def anomaly_threshold(self) -> float:
        """The distance beyond which a row is an anomaly."""
        return self._data.anomaly_threshold

    @property
    def history(self) -> Mapping[str, Array]:
        """The epoch, radius, rows and errors, with an entry for each epoch."""
        return MappingProxyType(self._data.history)

    @property
    def restarts(self) -> Mapping[str, Array]:
        """Each run's seed and errors, where there were several."""
        return MappingProxyType(self._data.restarts)

    @property
    def snapshots(self) -> Snapshots | None:
        """The weights during training, with `training.snapshots`."""
        return self._data.snapshots

    @property
    def labels(self) -> Labels | None:
        """The classes and their counts at each node, with `input.label`."""
        return self._data.labels

    @property
    def target(self) -> Target | None:
        """The mean and spread at each node, with `input.target`."""
        return next(iter(self._data.targets), None)

    @property
    def targets(self) -> tuple[Target, ...]:
        """The same for each of several targets."""
        return self._data.targets

    @property
    def clusters(self) -> Clusters | None:
        """Each node's cluster, and how the clusters were found."""
        return self._data.clusters

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the config, with the defaults filled in."""
        return schema.as_plain(self._data.config)

    @property
    def origin(self) -> dict[str, Any]:
        """How it came about. `left_out` has each unused column, with the reason."""
        return self._data.provenance.as_json(self._folder)

    def info(self) -> "Facts":
        """What `somcli info --json` prints."""
        from somcli.analysis.facts import facts

        return facts(self._data, self._folder)

    def summary(self) -> str:
        """What `somcli info` prints."""
        from somcli.analysis.facts import aligned_lines, summary

        return aligned_lines(summary(self._data))

    @property
    def _folder(self) -> Path:
        return self._path.parent if self._path else Path.cwd()
