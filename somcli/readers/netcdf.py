"""NetCDF 3 and 4: each time step is a row, and each grid point a column."""

import threading
from typing import Any

import numpy as np

from somcli import limits
from somcli.config.schema import Reading
from somcli.errors import InputError, listing, missing_extra, suggest
from somcli.readers.arrays import ArrayTable, Samples
from somcli.readers.table import Axis, Field, Kind, Table

_LIBRARY = threading.Lock()  # the NetCDF library is not thread-safe


class _Values:
    """A variable, unpacked, with NaN for its fill values."""

    dtype = np.dtype(float)

    def __init__(self, variable: Any) -> None:
        self._variable, self.shape = variable, variable.shape

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Any:
        with _LIBRARY:
            values = np.ma.asarray(self._variable[index])
        return np.ma.filled(values.astype(np.promote_types(values.dtype, np.float32)), np.nan)


def open_table(path: str, options: Reading) -> Table:
    try:
        import netCDF4
    except ImportError:
        raise missing_extra("Reading NetCDF", "netcdf") from None
    with _LIBRARY:
        file = netCDF4.Dataset(path)
        variables = _chosen(path, file, options.dataset)
        dimensions = variables[0].dimensions
        axis = _sample_axis(path, file, dimensions, options.sample_axis)
        row_names = {dimensions[axis]: _row_names(file, dimensions[axis])}
        axes = tuple(_axis(file, name) for name in dimensions if name != dimensions[axis])
        field = Field(variables[0].name, axes, str(getattr(variables[0], "units", "")))
        values = {variable.name: _Values(variable) for variable in variables}
    if axes:
        samples = Samples(values[field.name], axis)
        limits.check(samples.shape[1], limits.FEATURES, f"grid points in {path}")
        table = ArrayTable(path, options, samples, field.point_names(), row_names)
        table.field = field
    else:
        table = ArrayTable(path, options, columns=values | row_names)
    table.row_id = len(table.names) - 1
    table.kinds = [Kind.NUMBER] * table.row_id + [Kind.TEXT]
    return table


def _chosen(path: str, file: Any, name: str | None) -> list[Any]:
    """One field, or else series that all lie along one dimension."""
    if name:
        try:
            return [file[name]]
        except (IndexError, KeyError):
            hint = suggest(name, file.variables)
            raise InputError(f"{path} has no variable {name!r}. {hint}") from None
    helpers = set(file.dimensions)
    for variable in file.variables.values():
        for key in "bounds", "coordinates", "climatology":
            helpers.update(str(getattr(variable, key, "")).split())
    data = [v for n, v in file.variables.items() if n not in helpers and v.ndim]
    data = [variable for variable in data if np.dtype(variable.dtype).kind in "iuf"]
    fields = [variable for variable in data if variable.ndim > 1]
    if len(fields) == 1 or (not fields and len({v.dimensions for v in data}) == 1):
        return fields or data
    raise InputError(
        f"{path} holds these variables: {listing(v.name for v in data) or 'none'}. "
        "Choose one with input.dataset (or --dataset)."
    )


def _is_time(file: Any, dimension: str) -> bool:
    return " since " in str(getattr(file.variables.get(dimension), "units", ""))


def _sample_axis(path: str, file: Any, dimensions: tuple[str, ...], given: str | None) -> int:
    if given is None:
        times = (at for at, name in enumerate(dimensions) if _is_time(file, name) or name == "time")
        return next(times, 0)
    if given in dimensions:
        return dimensions.index(given)
    if given.isdigit() and int(given) < len(dimensions):
        return int(given)
    raise InputError(f"{path} has no sample axis {given!r}. {suggest(given, dimensions)}")


def _axis(file: Any, dimension: str) -> Axis:
    variable = file.variables.get(dimension)
    if variable is None or np.dtype(variable.dtype).kind not in "iuf":
        return Axis(dimension, np.arange(len(file.dimensions[dimension])))
    return Axis(dimension, np.asarray(variable[:]), str(getattr(variable, "units", "")))


def _row_names(file: Any, dimension: str) -> Any:
    from cftime import num2date

    variable = file.variables.get(dimension)
    if variable is None:
        return np.arange(len(file.dimensions[dimension]))
    calendar = getattr(variable, "calendar", "standard")
    # Months have no fixed length in most calendars, so they stay as numbers.
    if not _is_time(file, dimension) or variable.units.startswith(("month", "year")):
        return np.asarray(variable[:])
    return np.array([date.isoformat() for date in num2date(variable[:], variable.units, calendar)])
