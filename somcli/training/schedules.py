"""Schedules: a value for each progress f, from 0 at the first step or epoch to 1 at the last."""

from dataclasses import replace

import numpy as np

from somcli.config.schema import Schedule
from somcli.config.values import ConfigError
from somcli.core.arrays import Array

_RELAX_RATE = 5.0


def progress(index: Array, count: int) -> Array:
    return index / (count - 1) if count > 1 else np.ones(len(index))


def completed(given: Schedule | None, default: Schedule, key: str, most: float) -> Schedule:
    """The schedule with its gaps filled from the default, checked to lie from 0 to `most`."""
    schedule = given or default
    if schedule.points:
        schedule = replace(schedule, decay=schedule.decay or "linear")
    elif not schedule.function:
        assert default.start is not None
        assert default.end is not None
        decay, start, end = schedule.decay or default.decay, schedule.start, schedule.end
        start = max(default.start, end or 0) if start is None else start
        if end is None:
            end = start / 3 if decay == "inverse" else min(default.end, start)
        if decay in ("exponential", "gaussian", "inverse") and not (start and end):
            raise ConfigError(key, f"{decay} decay cannot start or end at 0. Use 'decay: linear'.")
        rate = (schedule.rate or _RELAX_RATE) if decay == "relax" else None
        schedule = replace(schedule, start=start, end=end, decay=decay, rate=rate)
    try:
        values = evaluate(schedule, landmarks(schedule))
    except (TypeError, ValueError) as error:
        raise ConfigError(key, f"the function must take progress to a number: {error}") from error
    if not np.all((values >= 0) & (values <= most)):
        raise ConfigError(key, f"must stay from 0 to {most:g}.")
    return schedule


def landmarks(schedule: Schedule) -> Array:
    """Values of f at which the schedule shows its whole range."""
    return np.concatenate([np.linspace(0, 1, 101), [f for f, _ in schedule.points or ()]])


def evaluate(schedule: Schedule, f: Array) -> Array:
    if schedule.function:
        values = np.array([schedule.function(float(at)) for at in f], float)
        if not np.all(np.isfinite(values) & (values >= 0)):
            raise ConfigError("", "a schedule's function gave a negative or infinite value.")
        return values
    if schedule.points:
        at, levels = np.array(schedule.points).T
        if schedule.decay == "linear":
            return np.interp(f, at, levels)
        return levels[np.maximum(np.searchsorted(at, f + 1e-15, side="right") - 1, 0)]
    start, end = schedule.start or 0.0, schedule.end or 0.0
    match schedule.decay:
        case "exponential":
            return start * np.exp(np.log(end / start) * f)
        case "gaussian":
            return start * np.exp(np.log(end / start) * f * f)
        case "inverse":
            return 1 / ((1 - f) / start + f / end)
        case "relax":
            return end + (start - end) * np.exp(-(schedule.rate or 0) * f)
    return start + (end - start) * f
