"""Maps in other tools' formats: a node table, SOM_PAK's .cod and Somoclu's ESOM files."""

import io
import logging
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from somcli import limits
from somcli.analysis.nodes import node_answers
from somcli.config.schema import Map
from somcli.errors import InputError
from somcli.features.encoding import Columns, Features, Transform
from somcli.features.scaling import quiet_origin
from somcli.features.selection import extent_of
from somcli.files import replacing
from somcli.kernels.layout import Array
from somcli.lattice import Sheet, make_lattice
from somcli.model.model import Model
from somcli.readers.charsets import decode
from somcli.readers.table import default_names, reading

log = logging.getLogger("somcli")

ESOM_SUFFIXES = (".wts", ".umx", ".bm")


def squashed(model: Model) -> Array:
    """For display: A tanh(2.5 w / A), with A the largest absolute training value."""
    bound = model.largest_value or 1.0
    return bound * np.tanh(2.5 * model.node_weights / bound)


def node_table(model: Model, weights: Array) -> dict[str, Array]:
    table = {"node": np.arange(model.lattice.count)} | model.lattice.coordinates()
    table |= {"hits": model.hits.ravel(), "umatrix": model.umatrix.ravel()} | node_answers(model)
    # Features keep their names, so that the table can start another training.
    features = dict(zip(model.features, weights.T.copy(), strict=True))
    return {f"map_{name}" if name in features else name: v for name, v in table.items()} | features


def _sheet_of(model: Model, tool: str) -> Sheet:
    if not isinstance(model.lattice, Sheet):
        raise InputError(f"{tool} has no spheres. Export with --to csv.")
    if not np.all(model.encoding.factor == 1) or not model.encoding.transform.is_identity:
        log.warning(
            f"The weights are in the data's units; {tool} will not apply this map's scaling."
        )
    return model.lattice


def _lines(values: Array) -> list[str]:
    return [" ".join(map(repr, row)) for row in values.tolist()]


def _write(path: str | Path, lines: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as stream:
        stream.writelines(line + "\n" for line in lines)


def write_sompak(model: Model, weights: Array, path: str) -> None:
    """The first line gives columns before rows. A node's label follows its weights."""
    sheet = _sheet_of(model, "SOM_PAK")
    neighborhood = (
        "bubble" if model.config["training"].get("neighborhood") == "bubble" else "gaussian"
    )
    kind = "hexa" if sheet.hexagonal else "rect"
    lines = _lines(weights)
    if labels := model.labels:
        words = [*(" " + "_".join(name.split()) for name in labels.classes), ""]
        lines = [line + words[code] for line, code in zip(lines, labels.majority, strict=True)]
    _write(path, [f"{weights.shape[1]} {kind} {sheet.cols} {sheet.rows} {neighborhood}", *lines])


def write_esom(model: Model, weights: Array, paths: list[str], nodes: Array | None) -> None:
    """`paths` are in the order of ESOM_SUFFIXES. `nodes` are the BMUs of some data."""
    sheet = _sheet_of(model, "Somoclu")
    size = f"%{sheet.rows} {sheet.cols}"
    _write(paths[0], [size, f"%{weights.shape[1]}", *_lines(weights)])
    _write(paths[1], [size, *_lines(model.umatrix.reshape(sheet.rows, sheet.cols))])
    if nodes is not None:
        placed = np.flatnonzero(nodes >= 0)
        table = np.stack([placed, *np.divmod(nodes[placed], sheet.cols)], axis=1)
        _write(paths[2], [size, f"%{len(placed)}", *_lines(table)])


def import_map(path: str, topology: str | None, wrap: str, names: list[str] | None) -> Model:
    """A model from a .cod or .wts file. It has no hits, and measures in the data's units."""
    with reading(path):
        lines = decode(Path(path).read_bytes(), path).splitlines()
    lines = [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]
    try:
        if lines[0].startswith("%"):
            rows, cols = map(int, lines[0][1:].split())
            width, stated = int(lines[1][1:]), "rectangular"
        else:
            first, kind, *sizes = lines[0].split()
            width, (cols, rows) = int(first), map(int, sizes[:2])
            stated = {"hexa": "hexagonal", "rect": "rectangular"}[kind]
    except (ValueError, KeyError, IndexError):
        raise InputError(
            f"{path} does not start as a .cod file ('5 hexa 12 8 bubble') "
            "or a .wts file ('%8 12', then '%5') does."
        ) from None
    body = [line for line in lines[1:] if not line.startswith("%")]
    limits.check(width, limits.FEATURES, "features")
    if min(rows, cols, width) < 1 or len(body) != rows * cols:
        raise InputError(f"{path} announces {rows} x {cols} nodes, but lists {len(body)}.")
    with reading(path):
        weights = np.loadtxt(
            io.StringIO("\n".join(body)), usecols=range(width), ndmin=2, comments=None
        )
    if not np.isfinite(weights).all():
        raise InputError(f"{path} has a weight that is not a finite number. Mend it.")
    if names and len(names) != width:
        raise InputError(f"{path} has {width} features, but --names lists {len(names)}.")
    topology = topology or stated
    if rows % Map(topology, wrap=wrap).row_multiple:
        raise InputError(f"A hexagonal torus needs an even number of rows, and {path} has {rows}.")
    return _model_of(weights.reshape(rows, cols, width), topology, wrap, names, Path(path).name)


def _model_of(
    weights: Array, topology: str, wrap: str, names: list[str] | None, source: str
) -> Model:
    shape, width = weights.shape[:2], weights.shape[2]
    columns, nodes = names or default_names(width), weights.reshape(-1, width)
    encoding = Features(
        Columns(columns, [], columns, named=bool(names)),
        Transform(np.zeros(width), np.zeros(width, bool)),
        [],
        quiet_origin(nodes, extent_of(nodes)),
        np.ones(width),
    )
    config = {
        "input": {"scale": "none"},
        "map": {"topology": topology, "size": list(shape), "wrap": wrap},
        "training": {"metric": "euclidean"},
    }
    return Model(
        config,
        make_lattice(topology, shape, wrap),
        encoding,
        weights,
        hits=np.zeros(shape, np.int64),
        rows=0,
        quantization_error=math.nan,
        topographic_error=math.nan,
        anomaly_threshold=math.inf,
        largest_value=float(np.abs(weights).max()),
        origin={"imported_from": source},
    )
