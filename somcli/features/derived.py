"""A table with columns that expressions give, and with only the rows that meet a condition."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from somcli.config.schema import Reading
from somcli.core.arrays import Array, dense, take
from somcli.core.mpi import Share
from somcli.errors import InputError
from somcli.features.categories import no_category
from somcli.features.expressions import NUMBER, TEXT, TRUTH, Formula, Inputs, compiled, constant
from somcli.features.roles import FILE_COLUMN, find_column
from somcli.features.view import View, marked, side_by_side
from somcli.io.cells import as_numbers, as_text
from somcli.io.table import Block, BlockReader, Kind, Table

_CONSTANTS = {"pi": (math.pi, NUMBER), "true": (True, TRUTH), "false": (False, TRUTH)}


class Derived(View):
    def __init__(self, base: Table, missing: Sequence[str]) -> None:
        super().__init__(base, missing)
        self._formulas: dict[int, Formula] = {}
        self._condition: Formula | None = None

    def derive(self, name: str, expression: str | None, key: str) -> None:
        """It may use those before it. With no expression, the column is empty."""
        formula = constant(None, NUMBER)
        if expression is not None:
            formula = compiled(expression, partial(self._column, key), key)

        def once(inputs: Inputs) -> Any:
            if once not in inputs:
                inputs[once] = formula.evaluate(inputs)
            return inputs[once]

        kind = Kind.TEXT if formula.type == TEXT else Kind.NUMBER
        at = self._add(name, Kind.ANNOTATION if self.sparse else kind)
        self._formulas[at] = formula._replace(evaluate=once)

    def inputs_of(self, names: Sequence[str]) -> list[str]:
        """The base's numeric columns that these are worked out from, and that are still here."""
        formulas = (f for at, f in self._formulas.items() if self.names[at] in names)
        reads = {at for f in formulas for at, is_text in f.reads if not is_text}
        return [self.names[at] for at in sorted(reads - self._formulas.keys())]

    def keep_where(self, expression: str, key: str) -> None:
        """A row for which the condition is not known, for want of a value, is left out."""
        self._condition = compiled(expression, partial(self._column, key), key, TRUTH)

    def only_show(self, columns: Iterable[int]) -> None:
        formulas = filter(None, [*self._formulas.values(), self._condition])
        super().only_show(set(columns) - {at for formula in formulas for at, _ in formula.reads})

    def _column(self, key: str, name: str, wanted: str | None) -> Formula:
        if name in self.names and self.names.index(name) in self._formulas:
            return self._formulas[self.names.index(name)]
        if name in _CONSTANTS and self._base.find(name) is None:
            return constant(*_CONSTANTS[name])
        if (at := find_column(self._base, name, key)) == FILE_COLUMN:
            return constant(self.source, TEXT)
        numeric = Kind.NUMBER, Kind.COUNTER, Kind.EMPTY
        is_text = wanted == TEXT if wanted else self._base.kinds[at] not in numeric
        read = at, is_text
        return Formula(TEXT if is_text else NUMBER, frozenset([read]), lambda inputs: inputs[read])

    def blocks(
        self, numbers: Sequence[int], texts: Sequence[int], share: Share
    ) -> Iterator[BlockReader | None]:
        used = [self._formulas.get(at) for at in (*numbers, *texts)] + [self._condition]
        reads = sorted({read for formula in filter(None, used) for read in formula.reads})
        # A sparse matrix has no room for other columns, so those travel as text.
        more_texts = [at for at, is_text in reads if is_text or self.sparse]
        more_numbers = [at for at, is_text in reads if not (is_text or self.sparse)]
        asked = [
            list(dict.fromkeys([at for at in own if at not in self._formulas] + more))
            for own, more in ((numbers, more_numbers), (texts, more_texts))
        ]
        if not any(asked):  # something has to count the rows
            asked[1] = [0]
        places = [{at: index for index, at in enumerate(part)} for part in asked]
        for read in self._base.blocks(asked[0], asked[1], share):
            yield read and partial(self._block, read, reads, places, numbers, texts)

    def _block(
        self,
        read: BlockReader,
        reads: list[tuple[int, bool]],
        places: list[dict[int, int]],
        numbers: Sequence[int],
        texts: Sequence[int],
    ) -> Block:
        block = read()
        rows, values = block.values.shape[0], block.values
        inputs: Inputs = {each: self._input(block, places, *each) for each in reads}

        def evaluate(formula: Formula) -> Any:
            try:
                found = formula.evaluate(inputs)
            except InputError as error:
                raise InputError(f"{self.source}: {error}") from None
            found = pa.repeat(found, rows) if isinstance(found, pa.Scalar) else found
            return pc.if_else(pc.is_finite(found), found, None) if formula.type == NUMBER else found

        def number(at: int) -> tuple[Array, int]:
            if at not in self._formulas:
                return dense(block.values), places[0][at]
            column = as_numbers(
                evaluate(self._formulas[at]), self.names[at], Reading(), block.where
            )
            return np.asarray(column, float)[:, None], 0

        if list(numbers) != list(places[0]) or self._formulas.keys() & numbers:
            values = side_by_side([number(at) for at in numbers], rows)
        columns = [
            evaluate(self._formulas[at]) if at in self._formulas else block.texts[places[1][at]]
            for at in texts
        ]
        if self._condition is None:
            return Block(values, columns, block.where)
        kept = np.flatnonzero(np.asarray(evaluate(self._condition).fill_null(False)))
        where: Callable[[int], str] = block.where
        return Block(take(values, kept), [c.take(kept) for c in columns], lambda r: where(kept[r]))

    def _input(self, block: Block, places: list[dict[int, int]], at: int, is_text: bool) -> Any:
        if is_text:
            cells = as_text(block.texts[places[1][at]])
            none = pa.array(["", *no_category(self._missing, is_typed=self.is_typed)])
            is_none = pc.is_in(cells, none)
            return pc.if_else(is_none, None, cells) if pc.any(is_none).as_py() else cells
        if self.sparse:
            cells = as_numbers(block.texts[places[1][at]], self.names[at], Reading(), block.where)
            values = np.asarray(cells, float)
        else:
            values = dense(block.values)[:, places[0][at]]
        return pa.array(marked(values, self._missing).astype(float))
