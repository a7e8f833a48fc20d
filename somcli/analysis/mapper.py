"""Reads any data as the map's own features, and finds each row's node."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from somcli.analysis.sources import Source
from somcli.backends.devices import search_for
from somcli.backends.search import Search
from somcli.core.arrays import RowBlock, block_rows, positions
from somcli.core.mpi import Share
from somcli.core.threads import in_order
from somcli.features.categories import coded
from somcli.features.matching import Match
from somcli.features.selection import Selected, Selection
from somcli.kernels.layout import Nearest
from somcli.model.data import MapData

log = logging.getLogger("somcli")

Result = TypeVar("Result")
# Picks more numeric columns, and more of any type, to read beside the map's own.
Wanted = Callable[[Match], tuple[Sequence[int], Sequence[int]]]
_Job = tuple[Callable[[], Selected], Search]
_WIDE = 128  # values a row, past which a table's own blocks would take too much memory


class Found(NamedTuple):
    read: Selected
    rows: RowBlock  # scaled
    nearest: Nearest


class Mapper:
    def __init__(
        self, model: MapData, device: str = "cpu", *, second: bool = False, width: int = 0
    ) -> None:
        """`width` is how many values the caller will build for each row."""
        self._model, self._second = model, second
        self._width = max(width, len(model.features) if model.pipeline.categories else 0)
        self._search_type = search_for(device)
        self._unseen: list[int] = []

    def each(
        self,
        sources: Iterable[Source],
        work: Callable[[Found], Result],
        wanted: Wanted = lambda match: ((), ()),
    ) -> Iterator[Result]:
        """`work` for each block, in order."""
        jobs = self._jobs(sources, wanted)
        jobs = _in_pieces(jobs, block_rows(self._width)) if self._width > _WIDE else jobs
        yield from in_order(lambda job: work(self._find(job)), jobs)
        if unseen := sum(self._unseen):
            log.warning(
                f"{unseen:,} cells hold a category that training never saw; they count as missing."
            )

    def _jobs(self, sources: Iterable[Source], wanted: Wanted) -> Iterator[_Job | None]:
        model, search = self._model, None
        for table, missing in sources:
            match = model.pipeline.columns.match(table)
            if match.by_position and table.named != model.pipeline.columns.named:
                log.info(f"{table.source}: columns are matched by position, for want of names.")
            search = search or self._search_type(model.scaled, model.metric, table.rough_rows)
            selection = Selection(match, model.pipeline.transform, missing, *wanted(match))
            for read in selection.blocks(Share()):
                yield read and (read, search)

    def _find(self, job: _Job) -> Found:
        read, search = job
        block, pipeline = read(), self._model.pipeline
        categories = [coded(column, block.no_category) for column in block.categories]
        for column, known in zip(categories, pipeline.categories, strict=True):
            is_unseen = (column.among(positions(known)) < 0) & (column.codes >= 0)
            self._unseen.append(int(np.sum(is_unseen)))
        rows = pipeline.encode(block.transformed, categories)
        return Found(block, rows, search.find(rows, second=self._second))


def _in_pieces(jobs: Iterable[_Job | None], size: int) -> Iterator[_Job | None]:
    for job in jobs:
        if job is None:
            yield None
        else:
            yield from ((read, job[1]) for read in job[0]().pieces(size))
