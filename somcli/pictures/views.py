"""What plots and the report both need: a palette, and the weights seen in few dimensions."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from somcli.core.arrays import Array, principal_axes
from somcli.errors import InputError, suggest
from somcli.model.data import MapData

# Okabe and Ito's colours, then Paul Tol's: chosen to stay apart for colour-blind readers.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#332288"),
    *("#882255", "#999933", "#44aa99", "#ffaabb", "#117733", "#bbcc33", "#aa4499", "#777777"),
)


def palette_for(count: int) -> list[str]:
    return [PALETTE[at % len(PALETTE)] for at in range(count)]


def features_named(model: MapData, names: Sequence[str]) -> list[int]:
    places = {name.casefold(): at for at, name in enumerate(model.features)}
    channels = model.pipeline.columns.channels
    places = {channels.get(n, n).casefold(): at for at, n in enumerate(model.features)} | places
    places |= {name: at for at, name in enumerate(model.features)}
    found = []
    for name in names:
        at = places.get(name, places.get(name.casefold()))
        matches = (
            [at]
            if at is not None
            else [places[n] for n in model.features if fnmatchcase(n.casefold(), name.casefold())]
        )
        if not matches:
            raise InputError(f"The map has no feature {name!r}. {suggest(name, model.features)}")
        found += matches
    return found


class View:
    """`count` axes: the features named, or all if so few, or else principal components."""

    def __init__(self, model: MapData, count: int, names: Sequence[str] | None = None) -> None:
        self._model, self._count = model, count
        self._chosen = features_named(model, names) if names else list(range(len(model.features)))
        if names and len(self._chosen) != count:
            raise InputError(f"This picture shows {count} features, not {len(self._chosen)}.")
        self.is_principal = len(self._chosen) > count
        if self.is_principal:
            self._mean = model.scaled.mean(axis=0)
            axes = principal_axes(model.scaled - self._mean, count)
            self._axes = axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-300)
            self.names = [f"principal component {at + 1}" for at in range(count)]
        else:
            self.names = [model.features[at] for at in self._chosen]

    def of(self, scaled: Array) -> Array:
        """Features come in their own units. Axes that the data lacks are 0."""
        if self.is_principal:
            return np.nan_to_num(scaled - self._mean) @ self._axes.T
        shown = self._model.pipeline.to_units(scaled)[..., self._chosen]
        return np.concatenate(
            [shown, np.zeros((*shown.shape[:-1], self._count - shown.shape[-1]))], -1
        )

    def colours(self, scaled: Array) -> Array:
        """From 0 to 1. Features that look like colours already are kept as they are."""
        final, shown = self.of(self._model.scaled), self.of(scaled)
        low, high = final.min(axis=0), final.max(axis=0)
        for top in () if self.is_principal else (1, 255):
            if 0 <= low.min() < top / 3 < 2 * top / 3 < high.max() <= top:
                return np.clip(shown / top, 0, 1)
        return np.clip((shown - low) / np.where(high > low, high - low, 1), 0, 1)
