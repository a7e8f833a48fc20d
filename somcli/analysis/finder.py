"""Reads any data as the map's own features, and finds each row's node."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from somcli.analysis.sources import Source
from somcli.features.selection import Selected, Selection, coded, positions
from somcli.kernels.layout import Nearest
from somcli.model.model import Model
from somcli.parallel import in_order
from somcli.readers.table import Share, Table
from somcli.search.devices import search_on

log = logging.getLogger("somcli")

Result = TypeVar("Result")


class Found(NamedTuple):
    read: Selected  # in the data's own units
    rows: Any  # scaled
    nearest: Nearest


class Finder:
    def __init__(self, model: Model, device: str = "cpu", *, second: bool = False) -> None:
        self.model, self._device, self._second = model, device, second
        self._search: Any = None
        self._unseen: list[int] = []

    def each(
        self,
        sources: Iterable[Source],
        work: Callable[[Found], Result],
        wanted: Callable[[Table], tuple[Sequence[int], Sequence[int]]] = lambda table: ((), ()),
    ) -> Iterator[Result]:
        """`work` for each block, in order. `wanted` picks more numeric and text columns."""

        def jobs() -> Iterator[tuple[Callable[[], Selected], Sequence[str]]]:
            for table, missing in sources:
                numeric, categorical = self.model.encoding.columns.places_in(table)
                if table.named != self.model.encoding.columns.named:
                    log.info(f"{table.source}: columns are matched by position, for want of names.")
                extras, texts = wanted(table)
                if self._search is None:
                    expected = table.rough_rows
                    self._search = search_on(
                        self._device, self.model.scaled, self.model.metric, expected
                    )
                selection = Selection(table, numeric, extras, [*texts, *categorical], missing)
                yield from ((piece, missing) for piece in selection.pieces(Share()) if piece)

        yield from in_order(lambda job: work(self._find(job[0](), job[1])), jobs())
        if unseen := sum(self._unseen):
            log.warning(
                f"{unseen:,} cells hold a category that training never saw; they count as missing."
            )

    def _find(self, read: Selected, missing: Sequence[str]) -> Found:
        encoding = self.model.encoding
        split = len(read.texts) - len(encoding.categories)
        categories = [coded(text, missing) for text in read.texts[split:]]
        for column, known in zip(categories, encoding.categories, strict=True):
            self._unseen.append(
                int(np.sum((column.among(positions(known)) < 0) & (column.codes >= 0)))
            )
        values = encoding.transform.apply(read, encoding.columns.numeric).values
        rows = encoding.encode(values, categories)
        nearest = self._search.find(rows, second=self._second)
        return Found(read._replace(texts=read.texts[:split]), rows, nearest)
