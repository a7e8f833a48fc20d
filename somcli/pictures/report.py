"""One HTML file that works offline. The page, its style and its script are in web/."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import yaml

from somcli.analysis.facts import summary
from somcli.config.schema import as_plain
from somcli.core.arrays import Array
from somcli.core.files import PathLike, write_file
from somcli.errors import InputError
from somcli.model.data import MapData
from somcli.pictures.views import PALETTE, View

# Budgets that keep a 200 x 200 map's report under 15 MB, base64 included.
_WEIGHT_BYTES, _FRAME_BYTES = 5_200_000, 2_600_000
_CLASSES_A_NODE = 3
_LEVELS = 2**16 - 1


def write_report(model: MapData, path: PathLike, title: str) -> None:
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"{path}: a report is an .html file. For a picture, use plot.")
    web = files("somcli.pictures") / "web"
    script = (web / "report.js").read_text("utf-8")
    page = Template((web / "report.html").read_text("utf-8")).substitute(
        style=(web / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Without "<", no name in the data can end the element that holds it.
        data=json.dumps(_content(model, title), allow_nan=False).replace("<", "\\u003c"),
    )
    write_file(path, page.encode())


def _packed(values: Array, dtype: Any = None) -> dict[str, str]:
    """For a typed array in the page; integers in the fewest bytes that hold them."""
    dtype = np.dtype(dtype or np.min_scalar_type(int(values.max(initial=0))))
    dtype = np.dtype(float) if dtype == np.uint64 else dtype
    content = np.ascontiguousarray(values, dtype.newbyteorder("<")).tobytes()
    return {"type": dtype.name, "base64": base64.b64encode(content).decode()}


def _levels(values: Array, low: Array, high: Array) -> dict[str, Any]:
    steps = np.rint((values - low) / np.where(high > low, high - low, 1) * _LEVELS)
    return {"low": low.tolist(), "high": high.tolist(), "levels": _packed(steps, np.uint16)}


def _content(model: MapData, title: str) -> dict[str, Any]:
    lattice, weights = model.lattice, model.node_weights
    shown = weights[:, : max(_WEIGHT_BYTES // 2 // lattice.count, 1)]
    content = {
        "title": title,
        "summary": summary(model),
        "config": _settings(model),
        "history": {name: np.nan_to_num(values).tolist() for name, values in model.history.items()},
        "topology": lattice.topology,
        "shape": lattice.shape,
        "positions": _packed(lattice.positions, np.float32),
        "edges": _packed(model.lattice.mesh_edges),
        "features": model.features[: shown.shape[1]],
        "featureCount": len(model.features),
        "weights": _levels(shown, shown.min(axis=0), shown.max(axis=0)),
        "hits": _packed(model.hits),
        "umatrix": _packed(model.umatrix, np.float32),
        "palette": PALETTE,
        "replay": _replay(model),
    }
    if labels := model.labels:
        leading = np.argsort(-labels.counts, axis=1, kind="stable")[:, :_CLASSES_A_NODE]
        counts = np.take_along_axis(labels.counts, leading, axis=1)
        content["labels"] = {"column": labels.column, "classes": labels.classes}
        content["labels"] |= {"leading": _packed(leading), "counts": _packed(counts)}  # type: ignore[operator]
    if model.targets:
        content["target"] = {
            "column": model.targets[0].column,
            "mean": _packed(model.targets[0].mean, np.float32),
        }
    if model.clusters:
        content["clusters"] = _packed(model.clusters.of_node)
    return content


def _settings(model: MapData) -> str:
    """A report is passed around, so it names files without their folders."""
    config = as_plain(model.config)
    source, training = config["input"], config["training"]
    if "path" in source:
        source["path"] = [Path(path).name for path in source["path"]]
    if "init" in training:
        training["init"] = Path(training["init"]).name
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _replay(model: MapData) -> dict[str, Any]:
    """Each frame's colours and mesh. The last is the trained map."""
    frames, captions = model.scaled[None], ["the trained map"]
    if model.snapshots:
        most = max(_FRAME_BYTES // 7 // model.lattice.count, 2)
        picks = np.unique(np.linspace(0, len(model.snapshots.done) - 1, most).round().astype(int))
        frames = model.pipeline.to_scaled(
            model.snapshots.weights[picks].reshape(len(picks), *model.scaled.shape)
        )
        unit = "step" if model.config.training.algorithm == "online" else "epoch"
        captions = [f"{unit} {done:,}" for done in model.snapshots.done[picks].tolist()]
    colours, plane = View(model, 3), View(model, 2)
    mesh = plane.of(frames)
    if len(plane.names) == 1:
        mesh[..., 1] = np.arange(model.lattice.count)
    return {
        "captions": captions,
        "colourNames": colours.names,
        "colours": _packed(np.rint(255 * colours.colours(frames)), np.uint8),
        "meshNames": [*plane.names, "node"][:2],
        "mesh": _levels(mesh, mesh.min(axis=(0, 1)), mesh.max(axis=(0, 1))),
    }
