"""From tables to a dataset: read the rows, fit the pipeline to them, and scale them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, compress

import numpy as np

from somcli.config.schema import Config, Input
from somcli.config.values import ConfigError
from somcli.core import limits
from somcli.core.arrays import Array, Pick, RowBlock, block_rows, changed, dense, positions, stacked
from somcli.core.mpi import Communicator
from somcli.core.threads import run_all
from somcli.dataset.chunks import Chunk, Chunks
from somcli.dataset.dataset import Dataset
from somcli.dataset.ingest import Census, Ingester
from somcli.dataset.spool import Spool
from somcli.errors import InputError
from somcli.features.categories import Coded
from somcli.features.fitting import estimated_logicles, fit_pipeline, transform_for, with_new_fences
from somcli.features.matching import Columns
from somcli.features.moments import mean_and_deviation
from somcli.features.outliers import fence_reach
from somcli.features.pipeline import Pipeline
from somcli.features.preparation import for_training
from somcli.features.roles import Roles
from somcli.features.selection import Extent
from somcli.features.supervision import Supervision
from somcli.features.transform import Transform
from somcli.features.values import TrainingValues
from somcli.io.arrays import loaded
from somcli.io.on_disk import OnDisk
from somcli.io.table import Table

_COPY_BYTES = 256 << 20  # a caller's array larger than this is scaled afresh at every read
_LARGEST = 1e30

Encode = Callable[[RowBlock, Chunk, Pick], RowBlock]


def load_dataset(
    tables: Iterable[Table],
    config: Config,
    spool: Spool,
    communicator: Communicator,
    borrowed: Array | None = None,
    *,
    checksums: bool = False,
    start: tuple[Pipeline, Array] | None = None,
) -> tuple[Dataset, Table]:
    """With the first table, by which the columns are chosen.

    `start` is an earlier map's pipeline and scaled weights. That pipeline is kept, and not fitted
    again, if the tables have its columns.
    """
    source, earlier = config.input, start[0] if start else None
    known = (earlier.preparation, earlier.field) if earlier else None
    preparation, roles, rest = for_training(tables, source, known)
    if (first := next(rest)).sparse:
        _check_sparse(config)
    columns = Columns.of(first, roles, has_header=first.named and not source.names)
    transform = transform_for(first, source, roles.columns)
    if earlier := earlier if earlier and _reads_alike(earlier, first) else None:
        columns, transform = earlier.columns, earlier.transform
        roles = replace(roles, columns=columns.numeric, categorical=columns.categorical)
    chunks, census = Ingester(source, roles, columns, transform, spool).read(
        chain([first], rest), communicator, config.training.seed, borrowed, checksums=checksums
    )
    if not chunks.count:
        chosen = " among those that input.where keeps" * bool(source.where)
        raise InputError(f"{first.source} has no row with a value in the columns used{chosen}.")
    values = TrainingValues(
        [chunk.rows for chunk in chunks.mine],
        lambda most: chunks.gather(chunks.fixed_sample(most)),
        chunks.count,
        census.extent,
        census.categories,
        communicator,
    )
    used, late = values.used | bool(earlier), Transform.identity(len(roles.columns))
    roles = _checked_roles(roles, source, census, used)
    if source.logicle == "auto" and not earlier:
        late = estimated_logicles(first, columns.numeric, transform, values)
        transform = replace(transform, logicle=late.logicle)
        ends = np.where(used, late.forward(np.where(used, values.extent[:2], 0)), values.extent[:2])
        values = values.through(late.forward, Extent(ends[0], ends[1], census.extent.has_missing))
    if start and earlier and not first.sparse:
        earlier = with_new_fences(earlier, start[1], values, source)
    is_angular = config.training.metric.is_angular
    pipeline = earlier or replace(
        fit_pipeline(first, source, columns, transform, values, keeps_origin=is_angular),
        preparation=preparation,
    )
    limits.check(len(pipeline.names), limits.FEATURES, "features")
    if pipeline.categories and len(set(pipeline.names)) < len(pipeline.names):
        name = Counter(pipeline.names).most_common(1)[0][0]
        raise ConfigError(
            "input.categorical", f"two features would be called {name!r}. Rename a column."
        )
    ends = np.where(values.used, values.extent[:2], 0)[:, used]
    has_wild = len(pipeline.wild_cells(ends)[0]) > 0
    supervision = _supervision(source, chunks, census, pipeline, values)
    bounds, largest = _bounds(pipeline, ends, is_own=not earlier)
    bounds = np.hstack([bounds, supervision.bounds()]).astype(np.float32).astype(float, "C")

    def encode(rows: RowBlock, chunk: Chunk, pick: Pick) -> RowBlock:
        rows = changed(rows, late.forward) if not late.is_identity else rows
        rows = rows if used.all() else dense(rows).compress(used, axis=1)
        categories = [Coded(loaded(c.codes)[pick], c.names) for c in chunk.categories]
        return supervision.added_to(
            pipeline.encode(rows, categories), partial(chunk.column, pick=pick)
        )

    if len(pipeline.names) > 2 * len(roles.columns) + 64:  # categories make the rows much wider
        pieces = [piece for c in chunks.mine for piece in c.pieces(block_rows(bounds.shape[1]))]
        chunks = Chunks(pieces, chunks.count, communicator)
    size = 4 * chunks.count * bounds.shape[1]
    # The default training reads all rows only once, so a scaled copy of them would not pay.
    most = _COPY_BYTES // 32 if config.training.is_refined else _COPY_BYTES
    may_copy = size <= most and spool.could_hold(size)
    run_all(partial(_scale, encode, positions(census.classes), spool, may_copy), chunks.mine)
    chunks = Chunks(_merged(chunks.mine, block_rows(bounds.shape[1])), chunks.count, communicator)
    has_missing = census.extent.has_missing or bool(
        has_wild or census.categories or source.supervise
    )
    low, high = bounds
    return Dataset(
        chunks, pipeline, roles, census, low, high, has_missing, first.sparse, largest
    ), first


def _reads_alike(pipeline: Pipeline, table: Table) -> bool:
    try:
        pipeline.columns.match(table)
    except InputError:
        return False
    return True


def _check_sparse(config: Config) -> None:
    source, metric = config.input, config.training.metric
    if not metric.takes_sparse_rows:
        raise ConfigError("training.metric", "sparse input takes euclidean or cosine.")
    if source.scale == "robust" or (metric.is_angular and source.scale != "none"):
        raise ConfigError("input.scale", "this would make sparse input dense. Set it to none.")
    for key in "log", "logicle", "categorical", "supervise":
        if getattr(source, key):
            raise ConfigError(f"input.{key}", "would make sparse input dense. Remove it.")


def _checked_roles(roles: Roles, source: Input, census: Census, used: Array) -> Roles:
    """Less the columns that turned out to be empty."""
    if roles.label and not census.classes:
        raise ConfigError("input.label", f"{roles.label!r} has no values. Choose another.")
    for name in compress(roles.targets, census.targets.low > census.targets.high):
        raise ConfigError("input.target", f"{name!r} has no values. Choose another.")
    if census.heaviest == 0:
        raise ConfigError("input.weight", f"{roles.weight!r} is 0 in every row. Choose another.")
    empty = list(compress(roles.columns, ~used))
    if empty and source.columns:
        raise ConfigError("input.columns", f"{empty[0]!r} has no values. Remove it.")
    left_out = dict.fromkeys(census.later_columns, "not in the first file")
    left_out = roles.left_out | left_out | dict.fromkeys(empty, "empty")
    return replace(roles, columns=list(compress(roles.columns, used)), left_out=left_out)


def _supervision(
    source: Input, chunks: Chunks, census: Census, pipeline: Pipeline, values: TrainingValues
) -> Supervision:
    """It is a layer whose weight is `supervise`. Without layers, the features count as one."""
    if not source.supervise:
        return Supervision()
    variance = 1.0
    if not pipeline.layers and source.scale in ("auto", "zscore"):
        variance = len(pipeline.columns.numeric) + len(pipeline.categories)
    elif not pipeline.layers:
        spread = mean_and_deviation(values.blocks, values.extent, chunks.communicator)[1]
        spread = spread if len(spread) == len(pipeline.columns.numeric) else spread[values.used]
        variance = np.sum((spread * pipeline.factor[: len(spread)]) ** 2) + len(pipeline.categories)
    size = np.sqrt(
        source.supervise * (variance or 1) / (bool(census.classes) + len(census.targets.low))
    )
    if not len(census.targets.low):
        return Supervision(len(census.classes), size)
    blocks = [partial(chunk.column, "targets") for chunk in chunks.mine]
    mean, deviation = mean_and_deviation(blocks, census.targets, chunks.communicator)
    scaling = mean, size / np.where(deviation > 0, deviation, 1), *census.targets[:2]
    return Supervision(len(census.classes), size, np.array(scaling))


def _bounds(pipeline: Pipeline, ends: Array, *, is_own: bool) -> tuple[Array, float]:
    """The least and the greatest of each scaled feature, and the largest value in any unit."""
    if pipeline.usual is not None:
        low, high = pipeline.usual
        reach = 0 if is_own else fence_reach(pipeline.usual)
        ends = np.fmin(np.fmax(ends, low - reach), high + reach)
    flags = np.array([[0], [1]]).repeat(len(pipeline.names) - ends.shape[1], axis=1)
    bounds = (np.hstack([ends, flags]) - pipeline.offset) * pipeline.factor
    if not (fits := (np.abs(bounds) < _LARGEST).all(axis=0)).all():
        raise InputError(
            f"Column {pipeline.names[fits.argmin()]!r} has values past the limit of {_LARGEST:g} "
            "in scaled units. List a fill value under input.missing, or set 'input.scale: zscore'."
        )
    return bounds, float(np.abs(pipeline.transform.backward(ends)).max(initial=flags.size > 0))


def _scale(
    encode: Encode, classes: dict[str, int], spool: Spool, may_copy: bool, chunk: Chunk
) -> None:
    """For good, unless that would cost a second copy of large data."""
    if "label" in chunk.columns:
        codes = Coded(chunk.column("label"), list(chunk.classes)).among(classes)
        spool.release(chunk.columns["label"])
        chunk.columns["label"] = spool.keep(codes)
    is_on_disk = isinstance(chunk.values, OnDisk) and chunk.values.dtype == np.float32
    if is_on_disk or (chunk.is_a_piece and not may_copy):
        chunk.encode = encode
        return
    values = loaded(chunk.values)
    is_spilled = isinstance(values, np.ndarray) and values is not chunk.values
    if (chunk.is_borrowed and not may_copy) or (is_spilled and values.dtype == np.float32):
        chunk.encode = encode
    elif (rows := encode(values, chunk, slice(None))) is not values:
        spool.release(None if chunk.is_borrowed or chunk.is_a_piece else chunk.values)
        chunk.values = spool.keep(rows)


def _merged(chunks: list[Chunk], size: int) -> list[Chunk]:
    """Thousands of small files would otherwise cost a call each in every epoch."""

    def is_small(chunk: Chunk) -> bool:
        is_held = all(isinstance(a, np.ndarray) for a in (chunk.values, *chunk.columns.values()))
        return is_held and not chunk.encode and chunk.size < size // 8

    runs: list[list[Chunk]] = []
    for chunk in chunks:
        last = runs[-1][-1] if runs else chunk
        follows = last.start + last.size == chunk.start and is_small(last) and is_small(chunk)
        if follows and chunk.start - runs[-1][0].start < size:
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    return [
        replace(
            run[0],
            size=sum(chunk.size for chunk in run),
            values=stacked([chunk.values for chunk in run]),
            columns={role: stacked([c.columns[role] for c in run]) for role in run[0].columns},
        )
        for run in runs
    ]
