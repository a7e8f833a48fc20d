"""A reader for each format. All give a `Table`: named columns, in blocks of rows."""

import glob
import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from somcli.config.schema import Reading
from somcli.config.values import ConfigError
from somcli.errors import InputError, suggest
from somcli.readers.table import Table, reading

STDIN = "-"
COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4")

_READERS = {
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5", ".h5ad"),
    "netcdf": (".nc", ".nc4", ".cdf"),
    "parquet": (".parquet", ".pq"),
    "npy": (".npy",),
    "npz": (".npz",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "workbook": (".xlsx", ".xlsm", ".xls", ".ods"),
    "fcs": (".fcs",),
    "sompak": (".dat",),
    "esom": (".lrn",),
}
_TEXT_KEYS = ("separator", "decimal", "thousands", "encoding", "skip", "header")
_KEYS = {
    "hdf5": ("dataset", "sample_axis"),
    "netcdf": ("dataset", "sample_axis"),
    "npy": ("sample_axis",),
    "fcs": ("compensate",),
    "workbook": ("sheet", *_TEXT_KEYS),
    **dict.fromkeys(("text", "sompak", "esom"), _TEXT_KEYS),
}
FORMAT_KEYS = sorted({key for keys in _KEYS.values() for key in keys})


def format_of(path: str) -> str:
    suffixes = [suffix for suffix in Path(path.lower()).suffixes if suffix not in COMPRESSIONS]
    return next((name for name, ends in _READERS.items() if set(suffixes[-1:]) & set(ends)), "text")


def keys_for(path: str) -> tuple[str, ...]:
    """Those of FORMAT_KEYS that have an effect on this file."""
    return _KEYS.get(format_of(path), ())


def open_table(path: str, options: Reading) -> Table:
    reader = importlib.import_module(f"somcli.readers.{format_of(path)}")
    with reading(path):
        table: Table = reader.open_table(path, options)
    return table


def open_tables(paths: Sequence[str], options: Reading) -> Iterator[Table]:
    """Each file is opened when its turn comes, but every key must have an effect on one."""
    useful = {key for path in paths for key in keys_for(path)}
    for key in FORMAT_KEYS:
        if getattr(options, key) is not None and key not in useful:
            raise ConfigError(f"input.{key}", f"has no effect on {paths[0]}. Remove it.")
    return (open_table(path, options) for path in paths)


def expand(patterns: Iterable[str], folder: Path = Path()) -> list[str]:
    """The files that paths and globs name. A path that exists is never a glob."""
    paths: list[str] = []
    for pattern in map(os.path.expanduser, patterns):
        path = folder / pattern
        if pattern == STDIN:
            paths.append(STDIN)
        elif path.is_dir():
            raise InputError(f"{path} is a folder. Name its files, such as '{path}/*.csv'.")
        elif path.exists():
            paths.append(str(path))
        elif matches := [
            str(folder / match)
            for match in sorted(glob.glob(pattern, root_dir=folder, recursive=True))
            if (folder / match).is_file()
        ]:
            paths += matches
        else:
            beside = os.listdir(path.parent) if path.parent.is_dir() else []
            hint = suggest(path.name, beside) if beside else ""
            fix = hint if hint.startswith("Did") else "Check the path."
            raise InputError(f"{path}: no such file. {fix}")
    return paths
