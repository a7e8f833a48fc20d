"""What every reader gives."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from somcli.errors import InputError, printable
from somcli.kernels.layout import Array


class Kind(Enum):
    NUMBER = "numbers"
    COUNTER = "row numbers"
    TEXT = "text"
    OTHER = "not numbers"  # such as dates and categories
    EMPTY = "empty"
    ANNOTATION = "annotation"  # beside the matrix that the format means as features


class Block(NamedTuple):
    """Some rows of the columns that were asked for."""

    values: Any  # (rows, numeric columns) of floats: an array, or a SciPy CSR array
    texts: list[Any]  # an Arrow array of strings for each text column
    where: Callable[[int], str]  # a row's place, for messages


# Reads a block when called, on any thread.
Piece = Callable[[], Block]


class Share(NamedTuple):
    """Of the pieces, counted from 0, those whose number is `rank` modulo `size`."""

    rank: int = 0
    size: int = 1

    def holds(self, piece: int) -> bool:
        return piece % self.size == self.rank


@dataclass(frozen=True)
class Axis:
    name: str
    values: Array
    units: str = ""


@dataclass(frozen=True)
class Field:
    """The grid that each row fills, such as a map of pressure or an image."""

    name: str
    axes: tuple[Axis, ...]
    units: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    def point_names(self) -> list[str]:
        names = [f"{self.name}["]
        for axis in self.axes:
            labels = [f"{axis.name}={value:.7g} " for value in axis.values.tolist()]
            names = [start + label for start in names for label in labels]
        return [name[:-1] + "]" for name in names]


class Table(ABC):
    source: str
    names: list[str]
    named = True  # False where the names are only c1, c2, ...
    sparse = False
    rough_rows = 2**20  # only a guide to how much preparation pays
    absent_is_zero = False  # a column that the file does not mention holds zeros
    row_id: int | None = None  # the column that the format itself names rows by
    field: Field | None = None
    aliases: Sequence[str] = ()  # a second name for each column
    opening = 0  # a checksum of a text file's first line
    notes: Sequence[str] = ()  # what was inferred about the file

    @cached_property
    @abstractmethod
    def kinds(self) -> list[Kind]: ...

    @abstractmethod
    def pieces(
        self, numbers: Sequence[int], texts: Sequence[int], share: Share
    ) -> Iterator[Piece | None]:
        """The rows in order, with None for each piece outside the share."""

    def find(self, name: str) -> int | None:
        """The column of this name: as spelled, or else in another case or spacing."""
        exact, loose = self._lookup
        if name in exact:
            return exact[name]
        matches = loose.get(_folded(name), set())
        if len(matches) > 1:
            choices = " or ".join(repr(self.names[at]) for at in sorted(matches))
            raise InputError(f"{self.source}: {name!r} could be {choices}. Rename one of them.")
        return next(iter(matches), None)

    @cached_property
    def _lookup(self) -> tuple[dict[str, int], dict[str, set[int]]]:
        loose: dict[str, set[int]] = {}
        for at, name in (*enumerate(self.names), *enumerate(self.aliases)):
            loose.setdefault(_folded(name), set()).add(at)
        times = Counter(self.names)
        return {name: at for at, name in enumerate(self.names) if times[name] == 1}, loose


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def default_names(count: int) -> list[str]:
    return [f"c{number}" for number in range(1, count + 1)]


def free_name(name: str, taken: Container[str]) -> str:
    """An input's column gives way to one of the same name in the output."""
    return free_name(f"input_{name}", taken) if name in taken else name


def checked_names(names: Sequence[str], count: int, source: str) -> list[str]:
    if len(names) != count:
        raise InputError(f"{source} has {count} columns, but 'names' lists {len(names)}.")
    return list(names)


def kind_of_numbers(values: Array, name: str) -> Kind:
    """Row numbers go up by one from 0 or 1. A few rows may do so by chance, unless unnamed."""
    if (
        is_unnamed_first(name)
        and np.all(values == np.round(values))
        and np.all(np.diff(values) != 0)
    ):
        return Kind.COUNTER
    counts = len(values) >= 5 and values[0] in (0, 1) and np.all(np.diff(values) == 1)
    return Kind.COUNTER if counts else Kind.NUMBER


def stand_in_name(place: int) -> str:
    return f"(unnamed {place + 1})"


def has_no_name(name: str) -> bool:
    return name.startswith("(unnamed ")


def is_unnamed_first(name: str) -> bool:
    """Also by the name that pandas gives such a column."""
    return name in (stand_in_name(0), "Unnamed: 0")


def piece_rows(columns: int) -> int:
    """Enough rows to outweigh a call's overhead, and few enough to stay in the cache."""
    return max(8, min(32768, 2**20 // max(columns, 1)))


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turns a library's complaint about a file into one that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(
            f"{source}: cannot be read: {printable(reason[:300])}. "
            "Check that the file is whole, and is what its extension says."
        ) from error
