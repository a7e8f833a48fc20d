"""Fits the features to the ingested rows, and presents those rows scaled."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from somcli import limits
from somcli.config.schema import Input
from somcli.config.values import ConfigError
from somcli.dataset.chunks import Chunk, Pick
from somcli.dataset.ingest import Ingested, by_name
from somcli.dataset.spool import Spool, fetch
from somcli.errors import InputError
from somcli.features.encoding import Features, Transform, one_hot
from somcli.features.scaling import mean_and_deviation, quartiles, quiet_origin
from somcli.features.selection import Coded, Extent, positions
from somcli.kernels.layout import Array
from somcli.parallel import run_all
from somcli.readers.table import Table

_ROBUST_VALUES = 2**23  # past this, quartiles come from a sample
_COPY_BYTES = 256 << 20  # a caller's array larger than this is scaled afresh at every read
_LARGEST = 1e30


class Dataset:
    """Rows of float32 features. Under `supervise`, the label and target follow as more features."""

    def __init__(self, read: Ingested, first: Table, config: Input, spool: Spool, angular: bool):
        self.read, self.chunks, self.count = read, read.chunks, read.chunks.count
        self.team, self.sparse = read.chunks.team, read.sparse
        self._supervise = config.supervise
        self.classes = positions(read.classes)
        self._check_roles()

        self._used = read.extent.low <= read.extent.high
        for name in compress(read.columns.numeric, ~self._used):
            if config.columns:
                raise ConfigError("input.columns", f"{name!r} has no values. Remove it.")
            read.roles.left_out[name] = "empty"
        self.features = self._fit(first, config, angular)
        self.width = len(self.features.names)
        limits.check(self.width, limits.FEATURES, "features")
        self._target_scale = self._fit_target() if self._supervise and read.roles.target else None
        self.low, self.high = self._bounds()
        self.has_gaps = read.extent.has_gaps or bool(read.categories or self._supervise)
        self._settle(spool)

    def _check_roles(self) -> None:
        roles, extras = self.read.roles, self.read.extras
        if roles.label and not self.classes:
            raise ConfigError("input.label", f"{roles.label!r} has no values. Choose another.")
        if roles.target and extras["target"][0] > extras["target"][1]:
            raise ConfigError("input.target", f"{roles.target!r} has no values. Choose another.")
        if roles.weight and extras["weight"][1] == 0:
            raise ConfigError(
                "input.weight", f"{roles.weight!r} is 0 in every row. Choose another."
            )

    def _fit(self, first: Table, config: Input, angular: bool) -> Features:
        read, used = self.read, self._used
        extent = Extent(
            np.where(used, read.extent.low, 0), np.where(used, read.extent.high, 0), False
        )
        offset, spread = self._offset_and_spread(config.scale or "", extent, angular)
        varies = (spread > 0) & (extent.high > extent.low)
        factor = 1 / np.where(varies, spread, 1)
        if self.sparse:  # no shift changes a Euclidean distance, and zeros stay zeros
            offset = np.zeros_like(offset)
        names = [*read.columns.numeric, *read.columns.categorical]
        emphasis = by_name(first, config.feature_weights or {}, names, "input.feature_weights")
        emphasis[emphasis == 0] = 1
        counts = [len(known) for known in read.categories]
        factor = np.concatenate(
            [(factor * emphasis[: len(used)])[used], np.repeat(emphasis[len(used) :], counts)]
        )
        return Features(
            replace(read.columns, numeric=list(compress(read.columns.numeric, used))),
            Transform(read.transform.cofactor[used], read.transform.log[used]),
            read.categories,
            np.concatenate([offset[used], np.zeros(sum(counts))]),
            factor,
            read.field,
        )

    def _offset_and_spread(self, scale: str, extent: Extent, angular: bool) -> tuple[Array, Array]:
        width = len(extent.low)
        if scale == "zscore":
            blocks = [chunk.rows for chunk in self.chunks.mine]
            return mean_and_deviation(blocks, extent, self.team, sparse=self.sparse)
        if scale == "minmax":
            return extent.low, extent.high - extent.low
        if scale == "robust":
            numbers = self.chunks.fixed_sample(_ROBUST_VALUES // max(width, 1) + 100)
            lower, median, upper = quartiles(self.chunks.gather(numbers))
            # A column that is mostly one value has no interquartile range.
            return np.nan_to_num(median), np.where(
                upper > lower, upper - lower, extent.high - extent.low
            )
        if angular or self.sparse:
            return np.zeros(width), np.ones(width)
        return quiet_origin(self.chunks.gather(self.chunks.fixed_sample(128)), extent), np.ones(
            width
        )

    def _fit_target(self) -> tuple[float, float]:
        low, high = np.array(self.read.extras["target"])[:, None]
        blocks = [partial(lambda c: fetch(c.target)[:, None], chunk) for chunk in self.chunks.mine]
        mean, deviation = mean_and_deviation(blocks, Extent(low, high, False), self.team)
        return mean[0], (self._supervise or 1) / (deviation[0] or 1)

    def _bounds(self) -> Array:
        """The least and the greatest of each scaled feature."""
        features, ends = self.features, np.array(self.read.extent[:2])[:, self._used]
        flags = np.array([[0], [1]]).repeat(self.width - ends.shape[1], axis=1)
        self.largest_value = float(
            np.abs(features.transform.backward(ends)).max(initial=flags.size > 0)
        )
        bounds = [(np.hstack([ends, flags]) - features.offset) * features.factor]
        if not np.all(np.abs(bounds[0]) < _LARGEST):
            name = features.names[int(np.argmax(~(np.abs(bounds[0]) < _LARGEST).all(axis=0)))]
            raise InputError(
                f"Column {name!r} has values past the limit of {_LARGEST:g} in scaled units. "
                "List a fill value under input.missing, or set 'input.scale: zscore'."
            )
        if self._supervise:
            bounds.append(np.array([[0], [self._supervise]]).repeat(len(self.classes), axis=1))
        if self._target_scale:
            ends = np.array(self.read.extras["target"])[:, None]
            bounds.append((ends - self._target_scale[0]) * self._target_scale[1])
        return np.hstack(bounds).astype(np.float32).astype(float, "C")

    def _encode(self, values: Any, chunk: Chunk, pick: Pick) -> Any:
        if not self._used.all():
            values = values.compress(self._used, axis=1)
        categories = [Coded(fetch(c.codes)[pick], c.names) for c in chunk.categories]
        parts = [self.features.encode(values, categories)]
        if self._supervise and chunk.label:
            parts.append(one_hot(self.labels(chunk, pick), len(self.classes)) * self._supervise)
        if self._target_scale:
            parts.append(
                (fetch(chunk.target)[pick, None] - self._target_scale[0]) * self._target_scale[1]
            )
        return np.hstack(parts, dtype=np.float32) if len(parts) > 1 else parts[0]

    def _settle(self, spool: Spool) -> None:
        """Scales each chunk for good, unless that would cost a second copy of large data."""
        is_large = 4 * self.count * len(self.low) > min(_COPY_BYTES, spool.budget)

        def settle(chunk: Chunk) -> None:
            on_disk = not self.sparse and not isinstance(chunk.values, np.ndarray)
            if (chunk.is_borrowed and is_large) or (on_disk and chunk.values.dtype == np.float32):
                chunk.encode = self._encode
                return
            values = fetch(chunk.values)
            if (rows := self._encode(values, chunk, slice(None))) is not values:
                spool.release(() if chunk.is_borrowed else chunk.values)
                chunk.values = spool.keep(rows)

        run_all(settle, self.chunks.mine)

    def labels(self, chunk: Chunk, pick: Pick) -> Array:
        assert chunk.label
        return Coded(fetch(chunk.label.codes)[pick], chunk.label.names).among(self.classes)

    def weights(self, chunk: Chunk, pick: Pick) -> Array:
        """Row weights, the greatest being 1; empty if there are none."""
        if chunk.weight is None:
            return np.empty(0)
        return fetch(chunk.weight)[pick] / self.read.extras["weight"][1]

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.read.extras

    def mean_weight(self) -> float:
        blocks = [
            partial(lambda c: self.weights(c, slice(None))[:, None], c) for c in self.chunks.mine
        ]
        return float(
            mean_and_deviation(blocks, Extent(np.zeros(1), np.ones(1), False), self.team)[0][0]
        )
