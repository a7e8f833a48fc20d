"""The grid that each row may fill, such as a map of pressure or an image."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from somcli.core.arrays import Array
from somcli.errors import InputError

VARIABLE = "variable"  # the first axis of a field that is made of several
_GEOGRAPHIC = {
    "latitude": (("lat", "latitude"), ("north", "_n", "degreen", "degreesn")),
    "longitude": (("lon", "long", "longitude"), ("east", "_e", "degreee", "degreese")),
}


class NoSuchVariable(InputError):
    pass


@dataclass(frozen=True)
class Axis:
    name: str
    values: Array  # numbers, or names such as those of stations
    units: str = ""
    places: tuple[str, ...] = ()  # each index's latitude and longitude, where those are not axes

    @property
    def role(self) -> str:
        """`latitude` or `longitude` under any of their names, and otherwise its own name."""
        for role, (names, units) in _GEOGRAPHIC.items():
            if self.name.lower() in names or self.units.lower().endswith(units):
                return role
        return self.name.lower()

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "OU"

    def labels(self) -> list[str]:
        """With as many digits as it takes to tell them apart."""
        values = self.values.tolist()
        if self.is_text:
            return values
        short = [f"{value:.7g}" for value in values]
        return short if len(set(short)) == len(set(values)) else list(map(str, values))


@dataclass(frozen=True)
class Field:
    name: str
    axes: tuple[Axis, ...]
    units: str = ""
    levels: Mapping[str, float] = field(default_factory=dict)  # coordinates with no axis
    # Each point's `latitude`, `longitude` and `area`, where the file gives them beside the axes.
    # They broadcast to the field's shape, and a model does not store them.
    geometry: Mapping[str, Array] = field(default_factory=dict, compare=False)

    @property
    def is_anonymous(self) -> bool:
        """Whether nothing but their order tells the axes apart, as in a plain array."""
        return all(re.fullmatch(r"axis\d+|dim_\d+", axis.name) for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def variables(self) -> list[str]:
        """The names of those that it is made of, if there are several."""
        return [name for axis in self.axes if axis.name == VARIABLE for name in axis.labels()]

    def title(self, variable: int | None = None) -> str:
        """The name and the unit of the whole, or of one variable."""
        if variable is None:
            return f"{self.name} ({self.units})".removesuffix(" ()")
        name, units = self.variables[variable], self.units.split(", ")
        is_known = len(units) == len(self.variables) and units[variable] != "1"
        return f"{name} ({units[variable]})" if is_known else name

    def point_names(self) -> list[str]:
        names = [f"{self.name}["]
        for axis in self.axes:
            labels = [f"{axis.name}={label} " for label in axis.labels()]
            names = [start + label for start in names for label in labels]
        return [name[:-1] + "]" for name in names]
