"""Arrays, and the block of rows that is either a dense array or a sparse one."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
DeviceArray: TypeAlias = Any  # an array where a backend keeps it: NumPy's, or a tensor on a GPU
Pick: TypeAlias = slice | Array  # which rows of a block


class SparseBlock(Protocol):
    """What is used of a SciPy CSR array. SciPy itself is imported only for sparse input."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    dtype: Any

    def toarray(self) -> Array: ...
    def __getitem__(self, pick: Any) -> "SparseBlock": ...


# (rows, columns) of floats. NaN marks a missing value; what a sparse block leaves out is 0.
RowBlock: TypeAlias = Array | SparseBlock


def dense(rows: RowBlock) -> Array:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def take(rows: RowBlock, pick: Pick) -> RowBlock:
    if isinstance(pick, slice):
        return rows if pick.indices(rows.shape[0])[:2] == (0, rows.shape[0]) else rows[pick]
    return rows.take(pick, axis=0) if isinstance(rows, np.ndarray) else rows[pick]


def stacked(blocks: Sequence[Any]) -> Any:
    """Blocks of rows, or vectors, one after another."""
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy import sparse

    return sparse.vstack(blocks, format="csr")


def sparse_block(data: Array, indices: Array, indptr: Array, width: int) -> SparseBlock:
    from scipy import sparse

    return sparse.csr_array((data, indices, indptr), (len(indptr) - 1, width))


def changed(rows: RowBlock, change: Callable[[Array, Pick], Array]) -> RowBlock:
    """Applies `change(values, their columns)`, which must leave 0 as it is."""
    if isinstance(rows, np.ndarray):
        return change(rows, slice(None))
    return sparse_block(change(rows.data, rows.indices), rows.indices, rows.indptr, rows.shape[1])


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def spread_out(count: int, wanted: int, rng: np.random.Generator) -> Array:
    """One row from each of `wanted` equal stretches, so that sorted data is covered evenly."""
    if wanted >= count:
        return np.arange(count)
    edges = (np.arange(wanted + 1) * (count / wanted)).astype(np.int64)
    return edges[:-1] + (rng.random(wanted) * np.diff(edges)).astype(np.int64)


def block_rows(columns: int) -> int:
    """Enough rows to outweigh a call's overhead, and few enough to stay in the cache."""
    return max(8, min(32768, 2**20 // max(columns, 1)))


def positions(names: Sequence[str]) -> dict[str, int]:
    return {name: at for at, name in enumerate(names)}


def weighted_median(rising: Array, weights: Array) -> float:
    """Gives the weighted median of rising values, half way between two where they tie for it."""
    reached = np.cumsum(weights)
    middle = np.searchsorted(reached, reached[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(rising[middle].mean())


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def principal_axes(centred: Array, count: int) -> Array:
    """(count, columns), each as long as its singular value; 0 past the last.

    Subspace iteration needs no columns x columns table.
    """
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], min(12, *centred.shape)))
    for _ in range(8 if basis.shape[1] < min(centred.shape) else 1):
        basis = np.linalg.qr(((centred @ basis).T @ centred).T)[0]
    _, deviations, turns = np.linalg.svd(centred @ basis, full_matrices=False)
    axes = (turns @ basis.T * deviations[:, None])[:count]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    return np.vstack([axes, np.zeros((count - len(axes), centred.shape[1]))])
