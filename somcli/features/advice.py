"""What a look at some rows suggests for a config, each with its reason."""

import re
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from somcli.config.schema import UNSAID, Input
from somcli.core.arrays import Array
from somcli.errors import listing
from somcli.features.fitting import fluorescence
from somcli.features.groups import in_one_unit
from somcli.features.outliers import find_outliers, spelled_as_a_code
from somcli.features.transform import Transform
from somcli.features.values import TrainingValues
from somcli.features.view import marked
from somcli.io.table import Table

_TIME_NAME = re.compile(r"(?i)(^|[\W_])(time|date|datetime|timestamp|epoch|ts)($|[\W_])")
_CODE_NAME = re.compile(
    r"(?i)(^|[\W_])(code|type|kind|class|category|group|region|zone|site|channel|zip|state)($|[\W_])"
)
_MOST_CODES, _MOST_NAMED_CODES = 8, 60
_SKEWED, _RAW_TOP, _MASS_COFACTOR = 2.0, 500, 5


class Proposal(NamedTuple):
    key: str
    value: Any
    reason: str
    is_sure: bool = True  # or else it is written as a comment


class Advice(NamedTuple):
    proposals: list[Proposal]
    left_out: dict[str, str]  # columns, each with the reason


def advice_on(table: Table, config: Input, names: list[str], rows: Array, is_whole: bool) -> Advice:
    """`rows` are the first of these columns, or all that there are if it `is_whole`."""
    if table.channels:
        return _for_cytometry(table, config, names, rows)
    values, advice = TrainingValues.of(rows), Advice([], {})
    groups = in_one_unit(table, names, Transform.identity(len(names)), values.extent)
    outliers = find_outliers(values, groups)
    found = [
        (text, names[c.column]) for c in outliers.codes if (text := spelled_as_a_code(c.value))
    ]
    if found and config.missing is UNSAID:
        codes = list(dict.fromkeys(text for text, _ in found))
        places = listing(dict.fromkeys(name for _, name in found), 3)
        reason = f"repeats far from all other values in {places}; write [] if it is a real value"
        advice.proposals.append(Proposal("missing", list(map(float, codes)), reason))
        rows = marked(rows, codes)
    alone = np.setdiff1d(np.arange(len(names)), np.concatenate([[], *groups]))
    columns = {
        names[at]: rows[~np.isnan(rows[:, at]), at] for at in alone if not outliers.wild_cells[at]
    }
    advice.left_out.update({n: "a timestamp" for n, own in columns.items() if _is_time(n, own)})
    if len(advice.left_out) == len(names):
        advice.left_out.clear()
    columns = {n: own for n, own in columns.items() if len(own) >= 20 and n not in advice.left_out}
    advice.proposals.extend(_for_columns(columns, is_whole))
    reasons = ["each column by its own spread" if len(alone) else ""]
    reasons += [f"{len(group):,} in one unit share a scale" for group in groups[:3]]
    if wild := listing(compress(names, outliers.wild_cells), 3):
        reasons.append(f"wild cells in {wild} count as missing")
    advice.proposals.append(Proposal("scale", "auto", "; ".join(filter(None, reasons))))
    return advice


def _is_time(name: str, values: Array) -> bool:
    """Seconds or milliseconds since 1970, or anything that never falls, by its name."""
    if len(values) < 5 or values.min() == values.max():
        return False
    is_epoch = any(6e8 * unit < values.min() and values.max() < 2.5e9 * unit for unit in (1, 1e3))
    return sum([is_epoch, bool(_TIME_NAME.search(name)), bool((np.diff(values) >= 0).all())]) >= 2


def _for_columns(columns: dict[str, Array], is_whole: bool) -> list[Proposal]:
    codes, maybe_codes, skewed, with_zeros = [], [], [], {}
    for name, values in columns.items():
        count = 0 if (values % 1).any() else len(np.unique(values))
        if 1 < count <= min(_MOST_NAMED_CODES, len(values) / 5) and _CODE_NAME.search(name):
            codes.append(name)
        elif 0 < count <= _MOST_CODES:
            maybe_codes += [name] * (count > 2)
        elif values.min() >= 0 and values.std() > 0:
            scores = (values - values.mean()) / values.std()
            if np.mean(scores**3) > _SKEWED and values.max() > 5 * np.median(values):
                if values.min() > 0:
                    skewed.append(name)
                else:
                    with_zeros[name] = float(f"{np.quantile(values[values > 0], 0.1):.1g}")
    long_tail = "a few large values would otherwise take up the whole scale"
    proposals = [
        Proposal("categorical", codes, "these numbers look like codes"),
        Proposal(
            "categorical",
            codes + maybe_codes if maybe_codes else [],
            "if these are codes, and not amounts",
            False,
        ),
        Proposal("log", skewed, long_tail + "; every value must be above 0", is_whole),
        Proposal("arcsinh", with_zeros, long_tail + "; like log, but it takes 0"),
    ]
    return [proposal for proposal in proposals if proposal.value]


def _for_cytometry(table: Table, config: Input, names: list[str], rows: Array) -> Advice:
    stained = fluorescence(table, names)
    if not stained.any() or np.nanmax(rows[:, stained], initial=0) < _RAW_TOP:
        return Advice([], {})
    proposals = []
    if table.has_spillover and config.compensate is None:
        proposals.append(Proposal("compensate", True, "the file holds a spillover matrix"))
    if any(re.search(r"\d{2,3}\)?D[id]$", channel) for channel in table.channels.values()):
        proposals.append(Proposal("arcsinh", _MASS_COFACTOR, "the usual one for mass cytometry"))
    else:
        proposals.append(Proposal("logicle", "auto", "raw intensities span several decades"))
    proposals.append(Proposal("scale", "auto", "the transformed channels share a scale"))
    return Advice(proposals, dict.fromkeys(compress(names, ~stained), "not a marker"))
