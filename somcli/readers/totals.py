"""Whether a table's last row is one of totals."""

import re

import numpy as np

from somcli.kernels.layout import Array

_LABEL = re.compile(r"((grand|overall|column) )?((sub)?totals?|sums?|summe|gesamt|average|mean):?")


def label_in(cells: list[str]) -> str | None:
    first = next(filter(None, cells), "")
    return first if _LABEL.fullmatch(first.lower()) else None


def ends_in_sums(values: Array) -> bool:
    """It takes two columns whose sums are larger than any of their values."""
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    sums, stated = values[:-1].sum(axis=0), values[-1]
    telling = (stated != 0) & (np.abs(sums) > np.abs(values[:-1]).max(axis=0))
    return bool(telling.sum() >= 2 and np.allclose(sums[telling], stated[telling], rtol=1e-4))
