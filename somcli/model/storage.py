"""The model file. docs/model-format.md describes it."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from somcli.errors import InputError
from somcli.features.encoding import Columns, Features, Transform
from somcli.lattice import make_lattice
from somcli.model.answers import Clusters, Labels, Target
from somcli.model.labelled import grid_axes, new_file, put, put_axis, put_field_axes
from somcli.model.model import Model, Snapshots
from somcli.readers.table import Axis, Field

FORMAT, VERSION = "somcli", 1
_FIGURES = ("quantization_error", "topographic_error", "anomaly_threshold", "largest_value")


def save(model: Model, path: str | Path) -> None:
    grid, shape = grid_axes(model.lattice), model.lattice.shape
    with new_file(path) as file:
        file.attrs.update(format=FORMAT, format_version=VERSION, rows=model.rows)
        file.attrs.update(config=json.dumps(model.config), origin=json.dumps(model.origin))
        file.attrs.update({name: getattr(model, name) for name in _FIGURES})
        put_axis(file, "features", model.features)
        put(file, "weights", model.weights, (*grid, "features"))
        put(file, "hits", model.hits, grid)
        put(file, "umatrix", model.umatrix, grid)
        put(file, "positions", model.positions, ("node", "axis"))
        put(file, "edges", model.edges, ("edge", "end"))
        _save_encoding(file, model, grid)
        for name, axis in ("history", "entry"), ("restarts", "run"):
            for column, values in sorted(getattr(model, name).items()):
                put(file.require_group(name), column, values, (axis,))
        if model.labels:
            group = file.create_group("labels")
            group.attrs["column"] = model.labels.column
            put_axis(group, "classes", model.labels.classes)
            put(group, "counts", model.labels.counts.reshape(*shape, -1), (*grid, "classes"))
            put(group, "majority", model.labels.majority.reshape(shape), grid)
        if model.target:
            group = file.create_group("target")
            group.attrs["column"] = model.target.column
            for name in "mean", "spread", "counts":
                put(group, name, getattr(model.target, name).reshape(shape), grid)
        if model.clusters:
            clusters = put(file, "clusters", model.clusters.of_node.reshape(shape), grid)
            clusters.attrs["how"] = json.dumps(model.clusters.how)
        if model.snapshots:
            group = file.create_group("snapshots")
            put_axis(group, "done", model.snapshots.done)
            put(group, "weights", model.snapshots.weights, ("done", *grid, "features"))


def _save_encoding(file: Any, model: Model, grid: tuple[str, ...]) -> None:
    encoding, columns = model.encoding, model.encoding.columns
    group = file.create_group("scaling")
    group.attrs["named"] = int(columns.named)
    group.attrs["categories"] = json.dumps(
        dict(zip(columns.categorical, encoding.categories, strict=True))
    )
    put_axis(group, "source_columns", columns.source)
    put(group, "offset", encoding.offset, ("features",))
    put(group, "factor", encoding.factor, ("features",))
    rest = 0, len(model.features) - len(columns.numeric)
    put(group, "cofactor", np.pad(encoding.transform.cofactor, rest), ("features",))
    put(group, "log", np.pad(encoding.transform.log, rest).astype(np.int8), ("features",))
    if field := encoding.field:
        group = file.create_group("field")
        axes = put_field_axes(group, field)
        group.attrs.update(
            name=field.name, axes=json.dumps([[a.name, a.units] for a in field.axes])
        )
        put(group, "weights", model.field_weights, (*grid, *axes)).attrs["units"] = (
            field.units or "1"
        )


def stored_origin(path: str | Path) -> dict[str, Any] | None:
    """How a model came about; None if the file is not one."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            is_ours = str(file.attrs.get("format")) == FORMAT
            return dict(json.loads(file.attrs.get("origin", "{}"))) if is_ours else None
    except (OSError, ValueError, KeyError):
        return None


def is_model(path: str | Path) -> bool:
    return Path(path).is_file() and stored_origin(path) is not None


def load(path: str | Path) -> Model:
    """Opens a model file."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such model. Train one, or name it with -m or $SOMCLI_MODEL.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise InputError(f"{path} is HDF5, but not a somcli model. Name a model with -m.")
            if (version := int(file.attrs["format_version"])) > VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this somcli reads up to {VERSION}. "
                    "Upgrade somcli."
                )
            return _checked(_read(file))
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, cut short or not a somcli model ({str(error)[:200]}). "
            "Copy it again, or train it again."
        ) from None


def _read(file: Any) -> Model:
    config, hits = json.loads(file.attrs["config"]), file["hits"][...]
    lattice = make_lattice(config["map"]["topology"], hits.shape, config["map"]["wrap"])
    vars(lattice)["edges"] = file["edges"][...]  # a sphere's take long to work out
    model = Model(
        config=config,
        lattice=lattice,
        encoding=_read_encoding(file),
        weights=file["weights"][...].astype(float, copy=False),
        hits=hits,
        rows=int(file.attrs["rows"]),
        history={
            name: values[...] for name, values in file.get("history", {}).items() if name != "entry"
        },
        restarts={
            name: values[...] for name, values in file.get("restarts", {}).items() if name != "run"
        },
        origin=json.loads(file.attrs["origin"]),
        **{name: float(file.attrs[name]) for name in _FIGURES},  # type: ignore[arg-type]
    )
    if group := file.get("labels"):
        counts = group["counts"][...].reshape(lattice.count, -1)
        model.labels = Labels(group.attrs["column"], _strings(group["classes"]), counts)
    if group := file.get("target"):
        arrays = (group[name][...].reshape(lattice.count) for name in ("mean", "spread", "counts"))
        model.target = Target(group.attrs["column"], *arrays)
    if clusters := file.get("clusters"):
        model.clusters = Clusters(
            clusters[...].reshape(lattice.count), json.loads(clusters.attrs["how"])
        )
    if group := file.get("snapshots"):
        model.snapshots = Snapshots(group["done"][...], group["weights"][...])
    return model


def _read_encoding(file: Any) -> Features:
    group, names, field = file["scaling"], _strings(file["features"]), None
    categories = json.loads(group.attrs["categories"])
    numeric = len(names) - sum(map(len, categories.values()))
    if stored := file.get("field"):
        axes = (
            Axis(name, stored[name][...], units) for name, units in json.loads(stored.attrs["axes"])
        )
        units = stored["weights"].attrs["units"]
        field = Field(stored.attrs["name"], tuple(axes), "" if units == "1" else units)
    return Features(
        Columns(
            names[:numeric],
            list(categories),
            _strings(group["source_columns"]),
            bool(group.attrs["named"]),
        ),
        Transform(group["cofactor"][:numeric], group["log"][:numeric] > 0),
        list(categories.values()),
        group["offset"][...],
        group["factor"][...],
        field,
    )


def _strings(dataset: Any) -> list[str]:
    return list(dataset.asstr()[...])


def _checked(model: Model) -> Model:
    """Kernels trust these sizes."""
    features, edges = len(model.features), model.edges
    sizes = {model.encoding.offset.shape, model.encoding.factor.shape, model.weights.shape[-1:]}
    fits = sizes == {(features,)} and model.weights.shape[:-1] == model.hits.shape
    if not (fits and np.isfinite(model.scaled).all() and model.metric >= 0):
        raise ValueError("its weights do not fit its features and nodes")
    if edges.size and not 0 <= edges.min() <= edges.max() < model.lattice.count:
        raise ValueError("its edges do not fit its nodes")
    return model
