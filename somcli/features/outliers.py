"""Values that lie beyond a wide gap: a few wild cells, or a repeated code for a missing value."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from somcli.config.values import ConfigError
from somcli.core import limits
from somcli.core.arrays import Array, dense
from somcli.core.threads import in_order
from somcli.errors import InputError, listing, reading_key
from somcli.features.values import TrainingValues

# Gaps, as multiples of the span from the lower quartile of the distinct values up to the gap.
_CODE_GAP, _CODE_GAP_AMONG_FEW, _WILD_GAP, _VAST_GAP = 1.2, 4, 8, 1000
_FEW_DISTINCT, _MOST_REPEATS, _LEAST_ROWS = 20, 5, 10
_FENCE = 4  # times a column's usual range, beyond its ends
_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**17


class Code(NamedTuple):
    column: int
    value: float
    cells: int


def spelled_as_a_code(value: float) -> str | None:
    """Codes are whole, large or all nines. A repeated -0.174 is rather a zero that was scaled.

    It is spelled as a config would, though it may have been stored as float32 or transformed.
    """
    single = np.float32(np.clip(value, -3e38, 3e38))
    text = f"{float(str(single)) if float(single) == value else value:.14g}"
    is_round = float(text).is_integer() or abs(value) > 50 or _is_all_nines(value)
    return text if is_round and float(text) else None


def _is_all_nines(value: float) -> bool:
    return set(f"{value:.6g}") <= set("-9.")


def refuse_codes(codes: Iterable[tuple[float, str]]) -> None:
    """Each value, in its own unit, with its column."""
    found: dict[str, list[str]] = {}
    for value, name in codes:
        if text := spelled_as_a_code(value):
            found.setdefault(text, []).append(name)
    if found:
        places = "; ".join(f"{value} in {listing(map(repr, at), 3)}" for value, at in found.items())
        raise ConfigError(
            "input.missing",
            f"a repeated value lies far from all others, as a code for a missing one would: "
            f"{places}. If it is one, set 'missing: [{', '.join(found)}]'; if not, 'missing: []'.",
        )


def refuse_vast(targets: Array, names: Sequence[str], where: Callable[[int], str]) -> None:
    for row, at in np.argwhere(np.abs(targets) > limits.TARGET)[:1].tolist():
        raise InputError(
            f"{where(row)}, column {names[at]!r}: {targets[row, at]} is past a target's limit of "
            f"{limits.TARGET:g}. Use a larger unit, or list it under {reading_key('missing')}."
        )


class Outliers(NamedTuple):
    usual: Array  # (2, columns): the range without its wild cells; NaN for a column with none
    wild_cells: Array  # in each column
    codes: list[Code]


def fence_reach(usual: Array) -> Array:
    """How far beyond its usual range a cell is wild. In a constant column, just past rounding."""
    return np.maximum(_FENCE * (usual[1] - usual[0]), 2.0**-23 * np.abs(usual[1]))


def is_wild(values: Array, usual: Array) -> Array:
    reach = fence_reach(usual)
    return (values < usual[0] - reach) | (values > usual[1] + reach)


def find_outliers(values: TrainingValues, groups: Sequence[Array]) -> Outliers:
    """The columns of a group share a unit, and are judged as one.

    More values can only narrow a gap, so a sample shows where all the rows must be looked at.
    """
    ends, width = np.array(values.extent[:2]), len(values.used)
    found = Outliers(np.full((2, width), np.nan), np.zeros(width, int), [])
    if values.rows < _LEAST_ROWS or not width:
        return found
    sample = values.sample(min(max(_SAMPLE_VALUES // width, 128), _SAMPLE_ROWS))
    sample = np.vstack([sample, np.where(values.used, ends, np.nan)])
    alone = np.setdiff1d(np.flatnonzero(values.used), np.concatenate([[], *groups]))
    suspects = [np.array([at]) for at in alone[_has_wide_gap(sample[:, alone])]]
    suspects += [group for group in groups if _has_wide_gap(sample[:, group].reshape(-1, 1))[0]]
    for columns in suspects:
        seen, counts = np.unique(sample[:, columns], return_counts=True)
        seen, counts = seen[~np.isnan(seen)], counts[~np.isnan(seen)]
        low, high = -_first_doubt(-seen[::-1], counts[::-1]), _first_doubt(seen, counts)
        if (low, high) != (seen[0], seen[-1]):
            _judge(values, columns, seen[(seen >= low) & (seen <= high)], found)
    return found


def beyond_the_nodes(values: TrainingValues, usual: Array) -> Outliers:
    """For new rows, which may be too few to judge by themselves. `usual` is a map's range."""
    found = Outliers(np.full(usual.shape, np.nan), np.zeros(usual.shape[1], int), [])
    ends = np.where(values.used, values.extent[:2], np.nan)
    for at in np.flatnonzero(is_wild(ends, usual).any(axis=0)).tolist():
        columns = (dense(read())[:, at] for read in values.blocks)
        far = values.communicator.gather([own[is_wild(own, usual[:, at])] for own in columns])
        distinct, counts = np.unique(np.concatenate(far), return_counts=True)
        if counts.max() > _MOST_REPEATS and 2 * counts.max() >= counts.sum():
            found.codes.append(Code(at, float(distinct[counts.argmax()]), int(counts.max())))
        elif counts.sum() <= max(_MOST_REPEATS, values.rows // 50):
            found.usual[:, at], found.wild_cells[at] = usual[:, at], counts.sum()
    return found


def _has_wide_gap(sample: Array) -> Array:
    gaps = np.nan_to_num(np.diff(np.sort(sample.T, axis=1), axis=1))
    return (4 * gaps.max(axis=1, initial=0) > gaps.sum(axis=1)) & ((gaps > 0).sum(axis=1) > 1)


def _gaps(distinct: Array) -> list[tuple[int, float]]:
    """In the upper half of sorted values: the last place before each wide gap, and its width."""
    quartile = (len(distinct) - 1) // 4
    places = np.arange(len(distinct) // 2, len(distinct) - 1)
    widths = (distinct[places + 1] - distinct[places]) / (distinct[places] - distinct[quartile])
    is_wide = widths > (_CODE_GAP if len(distinct) > _FEW_DISTINCT else _CODE_GAP_AMONG_FEW)
    return list(zip(places[is_wide].tolist(), widths[is_wide].tolist(), strict=True))


def _first_doubt(distinct: Array, counts: Array) -> float:
    """The greatest value of a sample that is surely ordinary."""
    for at, width in _gaps(distinct):
        beyond = counts[at + 1 :]
        # In a column that is mostly one value, such as counts, the few others scatter widely.
        if counts[: at + 1].max() > 0.8 * counts.sum() and width < _VAST_GAP and beyond.max() < 3:
            continue
        if 3 * beyond.max() >= beyond.sum() or 10 * beyond.sum() <= counts.sum() + 30:
            return float(distinct[at])
    return float(distinct[-1])


def _judge(values: TrainingValues, columns: Array, ordinary: Array, found: Outliers) -> None:
    def far_cells(read: Callable[[], Array]) -> Array:
        cells = dense(read()).take(columns, axis=1)
        rows, places = np.nonzero((cells < ordinary[0]) | (cells > ordinary[-1]))
        pairs = cells[rows, places].astype(float) + 1j * columns[places]
        return np.stack(np.unique(pairs, return_counts=True))

    parts = values.communicator.gather(list(in_order(far_cells, values.blocks)))  # type: ignore[arg-type]
    pairs, times = np.hstack(parts)
    distinct, which = np.unique(np.append(pairs.real, ordinary), return_inverse=True)
    counts = np.bincount(which[: len(pairs)], times.real, len(distinct))
    few = max(1, min(_MOST_REPEATS, values.rows // 20), values.rows // 50)
    usual = np.array([distinct[0], distinct[-1]])
    for side, sign in (0, -1), (1, 1):
        ordered, cells = distinct[::sign] * sign, counts[::sign]
        for at, width in _gaps(ordered):
            top = at + 1 + int(cells[at + 1 :].argmax())
            value, beyond = float(ordered[top] * sign), cells[at + 1 :].sum()
            is_repeated = cells[top] > min(few, _MOST_REPEATS) and 2 * cells[top] >= beyond
            # A sensor that steps from 76 to 77 has made no jump that a code would.
            is_jump = ordered[top] - ordered[at] > abs(ordered[at]) / 2 or _is_all_nines(value)
            if is_repeated and is_jump and at >= 2 and value:
                column = int(pairs.imag[pairs.real == value].min())
                found.codes.append(Code(column, value, int(cells[top])))
                break
            if 0 < beyond <= few and width > _WILD_GAP and not (is_repeated and value == 0):
                usual[side] = ordered[at] * sign
                break
    is_far = (pairs.real < usual[0]) | (pairs.real > usual[1])
    if usual[0] < usual[1] and is_wild(pairs.real[is_far], usual).all():
        np.add.at(found.wild_cells, pairs.imag[is_far].astype(int), times.real[is_far].astype(int))
        found.usual[:, columns[found.wild_cells[columns] > 0]] = usual[:, None]
