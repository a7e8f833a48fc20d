"""Writes Arrow batches as CSV, Parquet or HDF5, by the file's extension."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from somcli.errors import InputError
from somcli.files import replacing
from somcli.readers import COMPRESSIONS, format_of

log = logging.getLogger("somcli")

_FORMULA = r"^\s*[-=+@\t\r]"
_SIGNED_NUMBER = r"^[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$"
_WRITTEN = ("text", "sompak", "parquet", "hdf5")  # .dat is text too
_ROW_GROUP = 1 << 18


class _Lines(NamedTuple):
    names: list[str]
    content: Any
    guarded: int


class TableWriter:
    """`prepare` does the slow part for one batch, on any thread; `write` takes its results."""

    def __init__(self, path: str | None, *, raw: bool = False) -> None:
        self._path, self._raw = None if path == "-" else path, raw
        self._format = format_of(path or "")
        if self._format not in _WRITTEN or Path(path or "").suffix in (".json", ".jsonl"):
            raise InputError(f"{path}: a table is written as .csv, .tsv, .parquet or .h5.")
        self._separator = "\t" if ".tsv" in Path(path or "").suffixes else ","

    def prepare(self, batch: Any) -> Any:
        if self._format in ("parquet", "hdf5"):
            return batch
        return _Lines(batch.schema.names, *self._csv(batch))

    def write(self, prepared: Iterable[Any]) -> None:
        if self._path is None:
            self._write_csv(iter(prepared), sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return
        with replacing(self._path) as draft, ExitStack() as stack:
            if self._format == "hdf5":
                _write_hdf5(prepared, stack.enter_context(_Patient(draft, "w+")))
                return
            stream = stack.enter_context(draft.open("wb"))
            if self._format == "parquet":
                _write_parquet(iter(prepared), stream)
            else:
                if self._path.endswith(COMPRESSIONS):
                    codec = pa.Codec.detect(self._path).name
                    stream = stack.enter_context(pa.CompressedOutputStream(stream, codec))
                self._write_csv(iter(prepared), stream)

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
        if guarded:
            log.warning(
                f"Put a ' before {guarded:,} cell{'s' * (guarded > 1)} that a spreadsheet would "
                "run as a formula; --raw turns this off."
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


class _Patient(io.FileIO):
    """Reports a failed write only when closed, as the HDF5 library does not recover from one."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.failure else super().truncate(size)

    def close(self) -> None:
        super().close()
        if failure := self.failure:
            self.failure = None
            raise failure


def _write_hdf5(batches: Iterable[Any], stream: Any) -> None:
    """A dataset for each column. An empty cell is -1, NaN or the empty string."""
    import h5py

    with h5py.File(stream, "w", track_order=True) as file:
        for batch in takewhile(lambda _: not stream.failure, batches):
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                is_text = column.type == pa.string()
                empty = "" if is_text else np.nan if pa.types.is_floating(column.type) else -1
                values = column.fill_null(empty).to_numpy(zero_copy_only=False)
                key = name.replace("/", "\u2215")  # a plain slash would make a group
                if key not in file:
                    dtype = h5py.string_dtype() if is_text else values.dtype
                    file.create_dataset(key, (0,), dtype, maxshape=(None,), chunks=(8192,))
                file[key].resize((len(file[key]) + len(values),))
                file[key][len(file[key]) - len(values) :] = values
