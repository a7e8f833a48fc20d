"""HDF5: an array, a compound table, a group of columns, or AnnData. Nothing is unpickled."""

from typing import Any

import h5py
import numpy as np

from somcli.config.schema import Reading
from somcli.errors import InputError, listing, suggest
from somcli.readers.arrays import ArrayTable, samples_table
from somcli.readers.npy import OnDisk
from somcli.readers.table import Kind, Table


def open_table(path: str, options: Reading) -> Table:
    file = h5py.File(path, "r")
    if str(file.attrs.get("format")) == "somcli":
        raise InputError(f"{path} is a model, not data. Name a model with -m.")
    if "_NCProperties" in file.attrs:  # its values may be packed
        from somcli.readers import netcdf

        return netcdf.open_table(path, options)
    if isinstance(file.get("obs"), h5py.Group) and "_index" in file["obs"].attrs:
        return _anndata(path, options, file)
    item = _chosen(path, file, options.dataset)
    if any("pandas_type" in holder.attrs for holder in (item, item.parent)):
        raise InputError(
            f"{path} is a pandas store, which splits its columns and may hold pickles. "
            "Save the frame with to_parquet instead."
        )
    if isinstance(item, h5py.Group):
        columns = {name: column for name, column in item.items() if _is_column(column)}
        return ArrayTable(path, options, columns=columns)
    if item.dtype.names:
        return ArrayTable(path, options, columns={n: item.fields(n) for n in item.dtype.names})
    name = item.name.rpartition("/")[2]
    names = [name] if item.ndim == 1 else None
    return samples_table(path, options, _sliceable(item), name, names=names)


def _is_column(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and item.ndim == 1 and not item.dtype.names


def _chosen(path: str, file: Any, dataset: str | None) -> Any:
    items: list[Any] = []
    file.visititems(lambda _, item: items.append(item))
    if dataset:
        if dataset not in file:
            known = [item.name for item in items]
            raise InputError(f"{path} has no dataset {dataset!r}. {suggest(dataset, known)}")
        return file[dataset]
    datasets = [item for item in items if isinstance(item, h5py.Dataset) and item.shape]
    tables = [d for d in datasets if d.dtype.names or (d.ndim > 1 and d.dtype.kind in "biuf")]
    groups = list(dict.fromkeys(item.parent for item in datasets if _is_column(item)))
    if len(choices := tables or groups) == 1 or (
        choices and "pandas_type" in choices[0].parent.attrs
    ):
        return choices[0]
    if not choices:
        raise InputError(f"{path} holds no table of numbers.")
    raise InputError(
        f"{path} holds several tables: {listing(item.name for item in tables + groups)}. "
        "Choose one with input.dataset (or --dataset)."
    )


def _sliceable(dataset: Any) -> Any:
    """A dataset that lies in one piece is mapped, which threads can do side by side."""
    offset = dataset.id.get_offset()
    if offset is None or dataset.dtype.kind != "f" or dataset.file.userblock_size:
        return dataset
    return OnDisk(dataset.file.filename, offset, dataset.shape, dataset.dtype)


class _SparseRows:
    """AnnData's CSR group, read a slice at a time."""

    format = "csr"

    def __init__(self, group: Any) -> None:
        self._group, self._starts = group, group["indptr"][:]
        self.shape = tuple(map(int, group.attrs["shape"]))
        self.dtype, self.nnz = group["data"].dtype, len(group["data"])

    def __getitem__(self, span: slice) -> Any:
        from scipy import sparse

        starts = self._starts[span.start : span.stop + 1]
        values, indexes = (
            self._group[name][starts[0] : starts[-1]] for name in ("data", "indices")
        )
        rows = sparse.csr_array(
            (values, indexes, starts - starts[0]), (len(starts) - 1, self.shape[1])
        )
        rows.check_format(full_check=True)
        rows.sum_duplicates()
        return rows


def _anndata(path: str, options: Reading, file: Any) -> Table:
    """Features come from X, a layer or an entry of obsm; obs gives the other columns."""
    where = (options.dataset or "X").strip("/")
    where = (
        where
        if where in file
        else next((p + where for p in ("obsm/", "layers/") if p + where in file), where)
    )
    item, obs = _chosen(path, file, where), file["obs"]
    index = obs.attrs["_index"]
    columns = {"obs_names" if index == "_index" else index: _annotation(obs[index])}
    columns |= {name: _annotation(obs[name]) for name in obs.attrs.get("column-order", ())}
    if where.startswith("obsm"):
        names = [f"{where[5:]}_{number + 1}" for number in range(item.shape[1])]
    else:
        variables = file[where.startswith("raw") * "raw/" + "var"]
        names = _annotation(variables[variables.attrs["_index"]]).to_pylist()
    if isinstance(item, h5py.Group) and item.attrs.get("encoding-type") != "csr_matrix":
        raise InputError(f"{path}: {where} is not dense or CSR. Save it after X = X.tocsr().")
    matrix = _SparseRows(item) if isinstance(item, h5py.Group) else _sliceable(item)
    table = ArrayTable(path, options, matrix, names, columns)
    table.kinds = [Kind.NUMBER] * len(names) + [Kind.ANNOTATION] * len(columns)
    table.row_id = len(names)
    return table


def _annotation(item: Any) -> Any:
    import pyarrow as pa

    if isinstance(item, h5py.Dataset):
        return pa.array(item.asstr()[:] if item.dtype.kind in "OS" else item[:])
    if "categories" in item:
        codes = item["codes"][:]
        return _annotation(item["categories"]).take(pa.array(codes, mask=codes < 0))
    values = _annotation(item["values"])
    return values.take(pa.array(np.arange(len(values)), mask=item["mask"][:]))
