"""Tables whose rows can be sliced: arrays in memory, and the binary formats built on them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from somcli import limits
from somcli.config.schema import Reading
from somcli.errors import InputError
from somcli.kernels.layout import Array
from somcli.parallel import spans
from somcli.readers.table import (
    Axis,
    Block,
    Field,
    Kind,
    Piece,
    Share,
    Table,
    checked_names,
    default_names,
    kind_of_numbers,
    piece_rows,
    reading,
)

_HEAD_ROWS = 1000


class ArrayTable(Table):
    """The columns of a matrix, then some single columns. Each needs only `len` and slices."""

    def __init__(
        self,
        source: str,
        options: Reading,
        matrix: Any = None,
        names: Sequence[str] | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        self.source, self._options, self._matrix = source, options, matrix
        self._columns = list((columns or {}).values())
        self._width = 0 if matrix is None else matrix.shape[1]
        limits.check(self._width, limits.FEATURES, f"columns in {source}")
        if options.names and matrix is not None:
            names = checked_names(options.names, self._width, source)
        self.named = names is not None or matrix is None
        self.names = [*(default_names(self._width) if names is None else names), *(columns or {})]
        self.sparse = getattr(matrix, "format", None) == "csr"
        lengths = {len(column) for column in self._columns}
        lengths |= set() if matrix is None else {matrix.shape[0]}
        if len(lengths) != 1:
            raise InputError(f"{source}: expected columns of one length, not {sorted(lengths)}.")
        self.rows: int = lengths.pop()
        self.rough_rows = self.rows
        if matrix is not None and np.dtype(matrix.dtype).kind not in "biuf":
            raise InputError(f"{source}: expected real numbers, but found {matrix.dtype}.")

    @cached_property
    def kinds(self) -> list[Kind]:
        kinds = [Kind.NUMBER] * self._width
        if self._width and not (self.sparse or self.field) and self.rows:
            head = np.asarray(self._matrix[: min(_HEAD_ROWS, piece_rows(self._width))], float)
            for at in np.flatnonzero(head[-1] - head[0] == len(head) - 1):
                kinds[at] = kind_of_numbers(head[:, at], self.names[at])
        for name, column in zip(self.names[self._width :], self._columns, strict=True):
            kinds.append(self._kind_of(column[:_HEAD_ROWS], name))
        return kinds

    def _kind_of(self, head: Any, name: str) -> Kind:
        if _holds_numbers(head):
            return kind_of_numbers(head.astype(float), name)
        from somcli.readers import cells

        head = cells.as_text(head) if isinstance(head, np.ndarray) else head
        kind = cells.kind_of_column(head, name, cells.missing_words(self._options))
        return Kind.NUMBER if kind == Kind.EMPTY and self.rows > _HEAD_ROWS else kind

    def pieces(
        self, numbers: Sequence[int], texts: Sequence[int], share: Share
    ) -> Iterator[Piece | None]:
        stored = self._matrix.nnz // max(self.rows, 1) if self.sparse else self._width
        size = piece_rows(stored + len(self._columns))
        picks = np.array(numbers, int)
        for number, span in enumerate(spans(self.rows, size) or [slice(0, 0)]):
            yield partial(self._block, span, picks, texts) if share.holds(number) else None

    def _block(self, span: slice, numbers: Array, texts: Sequence[int]) -> Block:
        def where(row: int) -> str:
            return f"{self.source}, row {span.start + row + 1}"

        with reading(self.source):
            matrix = self._matrix[span] if self._width else np.empty((span.stop - span.start, 0))
            if self.sparse or (len(numbers) and numbers.max() < self._width):
                if len(numbers) and numbers.max() >= self._width:
                    raise InputError(f"{self.source}: only the sparse matrix can give features.")
                is_all = np.array_equal(numbers, np.arange(self._width))
                values = as_floats(matrix if is_all else matrix[:, numbers])
            else:
                columns = [self._numbers(matrix, span, at, where) for at in numbers]
                values = as_floats(np.array(columns).reshape(len(numbers), len(matrix)).T)
            if not texts:
                return Block(values, [], where)
            from somcli.readers.cells import as_text

            return Block(values, [as_text(self._column(matrix, span, at)) for at in texts], where)

    def _column(self, matrix: Any, span: slice, at: int) -> Any:
        if at >= self._width:
            return self._columns[at - self._width][span]
        return matrix[:, [at]].toarray().ravel() if self.sparse else np.asarray(matrix[:, at])

    def _numbers(self, matrix: Any, span: slice, at: int, where: Any) -> Any:
        column = self._column(matrix, span, at)
        if _holds_numbers(column):
            return column
        from somcli.readers import cells

        column = cells.as_text(column) if isinstance(column, np.ndarray) else column
        numbers = cells.as_numbers(column, self.names[at], self._options, where)
        return numbers.to_numpy(zero_copy_only=False)


def _holds_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def as_floats(values: Any) -> Any:
    """Contiguous float32 where that holds the values exactly, and otherwise float64."""
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    if not isinstance(values, np.ndarray):
        return values.astype(dtype, copy=False)
    if np.ma.isMaskedArray(values):
        values = values.astype(dtype).filled(np.nan)  # type: ignore[attr-defined]
    if values.dtype == dtype and values.flags.c_contiguous:
        return values
    return np.ascontiguousarray(values, dtype)


class Samples:
    """An array of any shape as a matrix, with a row for each index along one axis."""

    def __init__(self, array: Any, axis: int) -> None:
        self._array, self._axis, self.dtype = array, axis, array.dtype
        self.rest = tuple(length for at, length in enumerate(array.shape) if at != axis)
        self.shape = array.shape[axis], prod(self.rest)

    def __getitem__(self, span: slice) -> Any:
        part = self._array[(slice(None),) * self._axis + (span,)]
        if self._axis == 0 and part.ndim == 2:
            return part
        return np.moveaxis(part, self._axis, 0).reshape(part.shape[self._axis], self.shape[1])


def samples_table(
    source: str, options: Reading, array: Any, name: str = "x", **given: Any
) -> ArrayTable:
    """Rows lie along `sample_axis`. An array of three or more axes has a field in each."""
    axis = options.sample_axis or "0"
    if not (axis.isdigit() and int(axis) < len(array.shape)):
        raise InputError(
            f"{source} has the shape {tuple(array.shape)}, and no axis {axis}. "
            "input.sample_axis (or --sample-axis) counts axes from 0."
        )
    samples = Samples(array, int(axis))
    if len(samples.rest) < 2:
        return ArrayTable(source, options, samples, **given)
    limits.check(samples.shape[1], limits.FEATURES, f"values in each row of {source}")
    axes = (Axis(f"axis{at + 1}", np.arange(length)) for at, length in enumerate(samples.rest))
    field = Field(name, tuple(axes))
    table = ArrayTable(source, options, samples, field.point_names(), given.get("columns"))
    table.field, table.named = field, False
    return table


def sparse_table(source: str, options: Reading, matrix: Any, **given: Any) -> ArrayTable:
    rows = matrix.tocsr()
    rows.check_format(full_check=True)  # kernels trust the indexes
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return ArrayTable(source, options, rows, **given)


def table_of(data: Any, options: Reading) -> Table:
    """An array, a sparse matrix, a data frame or a mapping of columns."""
    source = "the data"
    if hasattr(data, "tocsr"):
        return sparse_table(source, options, data)
    if hasattr(data, "columns") or isinstance(data, Mapping):
        names = getattr(data, "column_names", None) or list(getattr(data, "columns", data))
        if len(set(map(str, names))) < len(names):
            raise InputError("Two columns of the data have the same name. Rename one.")
        table = ArrayTable(source, options, columns={str(n): _column_of(data[n]) for n in names})
        table.named = names != list(range(len(names)))
        return table
    try:
        array = data if isinstance(data, np.ndarray) else np.asarray(data, float)
        array = array.astype(float) if array.dtype.kind in "OUS" else array
    except (TypeError, ValueError) as error:
        raise InputError(f"The data is no array of numbers: {error}.") from None
    if array.dtype.names:
        return ArrayTable(source, options, columns={n: array[n] for n in array.dtype.names})
    table = samples_table(
        source, options, array if np.ma.isMaskedArray(array) else np.asarray(array)
    )
    table.kinds = [Kind.NUMBER] * len(table.names)  # a caller's array is all meant
    return table


def _column_of(series: Any) -> Any:
    if isinstance(dtype := getattr(series, "dtype", None), np.dtype) and dtype.kind in "iuf":
        return np.asarray(series)
    import pyarrow as pa

    if isinstance(series, pa.ChunkedArray):
        return series
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # numbers and words mixed
        return pa.array([None if cell is None else str(cell) for cell in series])
