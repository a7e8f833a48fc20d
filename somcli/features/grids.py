"""Finds one field's points in another, whatever the order and the conventions of its axes."""

import numpy as np

from somcli.core.arrays import Array, positions
from somcli.errors import InputError, listing
from somcli.io.field import Axis, Field

_ROUNDING = 2.0**-22  # of a coordinate that was once stored as float32


def matching_points(trained: Field, given: Field, source: str) -> Array:
    """For each point of `trained`, its number in `given`, or -1."""
    ours, theirs = _long_axes(trained), _long_axes(given)
    if not all(any(axis.has_coordinates for axis in field.axes) for field in (trained, given)):
        shapes = [[len(axis.values) for axis in axes] for axes in (ours, theirs)]
        names = [[axis.role for axis in axes] for axes in (ours, theirs)]
        if sorted(names[0]) != sorted(names[1]):  # nothing but the order tells the axes apart
            if shapes[0] != shapes[1]:
                raise _other_grid(trained, given, source)
            return np.arange(np.prod(given.shape))
        if [shapes[1][names[1].index(name)] for name in names[0]] != shapes[0]:
            raise _other_grid(trained, given, source)
    strides = np.cumprod([1, *given.shape[:0:-1]])[::-1]
    free, points = dict(enumerate(given.axes)), np.zeros((), np.int64)
    for axis in trained.axes:
        at = _counterpart(axis, trained, free)
        if at is None and len(axis.values) > 1:
            raise _other_grid(trained, given, source)
        if at is not None:
            index = _indexes(axis, free.pop(at))
            missing = (points[..., None] < 0) | (index < 0)
            points = np.where(missing, -1, points[..., None] + index * strides[at])
    if any(len(axis.values) > 1 for axis in free.values()):
        raise _other_grid(trained, given, source)
    return points.ravel()


def _long_axes(field: Field) -> list[Axis]:
    return [axis for axis in field.axes if len(axis.values) > 1]


def _counterpart(axis: Axis, trained: Field, free: dict[int, Axis]) -> int | None:
    """The axis with the same role, or else the only one left that has the same coordinates."""
    roles = {other.role for other in trained.axes}
    same = [at for at, other in free.items() if other.role == axis.role] or [
        at
        for at, other in free.items()
        if other.role not in roles
        and len(other.values) == len(axis.values)
        and (len(axis.values) == 1 or (_indexes(axis, other) >= 0).all())
    ]
    return same[0] if len(same) == 1 else None


def _indexes(axis: Axis, other: Axis) -> Array:
    """Of each of the axis's coordinates in the other, or -1."""
    if np.array_equal(axis.values, other.values):
        return np.arange(len(axis.values))
    if axis.is_text or other.is_text:
        known = positions(other.labels())
        return np.array([known.get(label, -1) for label in axis.labels()])
    ours, theirs = axis.values.astype(float), other.values.astype(float)
    steps = np.diff(np.unique(ours))
    largest = max(np.abs(ours).max(), np.abs(theirs).max())
    tolerance = min(_ROUNDING * largest, steps.min(initial=np.inf) / 4)
    if "longitude" in (axis.role, other.role):
        ours, theirs = (ours + tolerance) % 360, (theirs + tolerance) % 360
    order = np.argsort(theirs, kind="stable")
    nearest = order[np.searchsorted(theirs[order], ours - tolerance).clip(max=len(order) - 1)]
    return np.where(np.abs(theirs[nearest] - ours) <= tolerance, nearest, -1)


def _other_grid(trained: Field, given: Field, source: str) -> InputError:
    ours, theirs = (
        listing(f"{axis.name} ({len(axis.values)})" for axis in field.axes)
        for field in (trained, given)
    )
    return InputError(
        f"{source} has the axes {theirs}, but the map has {ours}. Give it the map's shape and grid."
    )
