"""Writes Arrow batches as CSV, Parquet or HDF5, by the file's extension."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from somcli.core.files import STANDARD, writing
from somcli.errors import InputError, option
from somcli.io.formats import format_named
from somcli.io.streams import COMPRESSIONS

log = logging.getLogger("somcli")

_FORMULA = r"^\s*[-=+@\t\r]"
_SIGNED_NUMBER = r"^[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$"
_WRITTEN = ("text", "sompak", "parquet", "hdf5")  # .dat is text too
_NOT_WRITTEN = (".json", ".jsonl", ".h5ad", ".mat", ".rds", ".feather", ".fits", ".tif", ".tiff")
_ROW_GROUP = 1 << 18


class _Lines(NamedTuple):
    names: list[str]
    content: Any
    guarded: int


class TableWriter:
    """`prepare` does the slow part for one batch, on any thread; `write` takes its results."""

    def __init__(self, path: str | None, *, raw: bool = False) -> None:
        self._path, self._raw = path or STANDARD, raw
        self._format = format_named(self._path)
        if self._format not in _WRITTEN or Path(self._path).suffix.lower() in _NOT_WRITTEN:
            raise InputError(f"{path}: a table is written as .csv, .tsv, .parquet or .h5.")
        self._separator = "\t" if ".tsv" in Path(path or "").suffixes else ","

    def prepare(self, batch: Any) -> Any:
        if self._format in ("parquet", "hdf5"):
            return batch
        return _Lines(batch.schema.names, *self._csv(batch))

    def write(self, prepared: Iterable[Any]) -> None:
        with writing(self._path) as stream:
            if self._format == "hdf5":
                _write_hdf5(prepared, _Patient(stream))
            elif self._format == "parquet":
                _write_parquet(iter(prepared), stream)
            else:
                codec = self._path.endswith(COMPRESSIONS) and pa.Codec.detect(self._path).name
                with (
                    pa.CompressedOutputStream(stream, codec)
                    if codec
                    else nullcontext(stream) as out
                ):
                    self._write_csv(iter(prepared), out)

    def write_columns(self, columns: dict[str, Any]) -> None:
        self.write([self.prepare(pa.record_batch({n: as_column(v) for n, v in columns.items()}))])

    def _write_csv(self, prepared: Iterator[_Lines], stream: Any) -> None:
        guarded = 0
        for number, lines in enumerate(prepared):
            if number == 0:
                names = pa.array(lines.names)
                cells, guarded = self._cells(names)
                stream.write((self._separator.join(cells.to_pylist()) + "\n").encode())
            stream.write(lines.content)
            guarded += lines.guarded
            if self._path == STANDARD:  # a reader may be waiting for these rows
                stream.flush()
        if guarded:
            log.warning(
                f"Put a ' before {guarded:,} cell{'s' * (guarded > 1)} that a spreadsheet would "
                f"run as a formula; {option('raw')} turns this off."
            )

    def _csv(self, batch: Any) -> tuple[Any, int]:
        if not any(_needs_care(column) for column in batch.columns):
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=self._separator, quoting_style="none"
            )
            pyarrow.csv.write_csv(batch, sink, options)
            return sink.getvalue(), 0
        import pyarrow.compute as pc  # Arrow's writer would quote every text, or none

        cells = [
            self._cells(c) if c.type == pa.string() else (c.cast("string"), 0)
            for c in batch.columns
        ]
        rows = pc.binary_join_element_wise(
            *(c for c, _ in cells), self._separator, null_handling="replace"
        )
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0]
        return text.as_buffer().to_pybytes() + b"\n" * (len(rows) > 0), sum(
            count for _, count in cells
        )

    def _cells(self, text: Any) -> tuple[Any, int]:
        """Quoted where needed, and kept from being run as formulas; with how many were."""
        if not _needs_care(text):
            return text, 0
        import pyarrow.compute as pc

        guarded = 0
        if not self._raw:
            runs = pc.and_not(
                *(pc.match_substring_regex(text, p) for p in (_FORMULA, _SIGNED_NUMBER))
            )
            if guarded := runs.true_count:
                text = pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(text, '[",;\t\r\n]'), quoted, text), guarded


def as_column(values: Any) -> Any:
    """NaN and None become empty cells."""
    return pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)


def _needs_care(column: Any) -> bool:
    """A quick look at the bytes, which spares most columns the slow way."""
    if column.type != pa.string() or not len(column) or column.buffers()[2] is None:
        return False
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int32)[column.offset : column.offset + len(column) + 1]
    text = data.slice(starts[0], starts[-1] - starts[0]).to_pybytes()
    firsts = np.frombuffer(data, np.uint8)[starts[:-1][starts[:-1] < starts[-1]]].tobytes()
    return any(byte in text for byte in b'",;\t\r\n') or any(byte in firsts for byte in b"=+-@ ")


def _write_parquet(batches: Iterator[Any], stream: Any) -> None:
    from pyarrow.parquet import ParquetWriter

    first, held = next(batches), []
    with ParquetWriter(stream, first.schema) as writer:
        for batch in chain([first], batches):
            held.append(batch)
            if sum(map(len, held)) * first.num_columns >= 8 * _ROW_GROUP:
                writer.write_table(pa.Table.from_batches(held))
                held = []
        writer.write_table(pa.Table.from_batches(held, first.schema))


class _Patient:
    """Keeps a failed write for later, as the HDF5 library does not recover from one."""

    def __init__(self, stream: Any) -> None:
        self._file = stream.raw
        self.read, self.readinto = self._file.read, self._file.readinto
        self.seek, self.tell, self.flush = self._file.seek, self._file.tell, self._file.flush
        self.failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.failure = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.failure else int(self._file.truncate(size))


def _write_hdf5(batches: Iterable[Any], stream: _Patient) -> None:
    """A dataset for each column. An empty cell is -1, NaN or the empty string."""
    import h5py

    with h5py.File(stream, "w", track_order=True) as file:
        for batch in takewhile(lambda _: not stream.failure, batches):
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                is_text = column.type == pa.string()
                empty = "" if is_text else np.nan if pa.types.is_floating(column.type) else -1
                values = column.fill_null(empty).to_numpy(zero_copy_only=False)
                # A plain slash would make a group, and a point alone is the group itself.
                key = "\u2024" if name == "." else name.replace("/", "\u2215")
                if key not in file:
                    dtype = h5py.string_dtype() if is_text else values.dtype
                    file.create_dataset(key, (0,), dtype, maxshape=(None,), chunks=(8192,))
                file[key].resize((len(file[key]) + len(values),))
                file[key][len(file[key]) - len(values) :] = values
    if stream.failure:
        raise stream.failure
