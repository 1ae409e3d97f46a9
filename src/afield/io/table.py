"""Rows as they were read, before any column has a kind."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from afield.arrays import Array, Matrix
from afield.errors import InputError, listing
from afield.io.options import Reading
from afield.names import match_names, name_text
from afield.numerics.sampling import spaced_positions
from afield.numerics.threads import THREADED_ROWS, on_threads

MOST_COLUMNS = 100_000
SAMPLE_ROWS = 2000
# Every column of a batch costs a few calls. So that time is linear in the columns, a batch has about this many rows.
BATCH_ROWS = 2000
# Under this key, a pandas frame's `attrs` (which Parquet keeps) may list columns that are not to be features.
IGNORE_ATTRIBUTE = "afield_ignore"

Cells = Any  # one column: a pyarrow array or chunked array
Beside = Callable[[Array], Any]  # gives what goes with the rows at these positions
Step = Callable[["Table", Any], Any]  # takes some rows in memory, and what goes with them


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. Those of CSV files and workbooks are all text, trimmed, with "" for an empty cell.

    Arrays, and files that hold one, have their features in `matrix`; their columns are then labels and the like.
    A table on a cluster has the same methods, but its cells are elsewhere: `column`, `fetch` and `map` reach them.
    """

    cells: pa.Table
    title: str  # for messages: the file's path, or "the target"
    reading: Reading = field(default_factory=Reading)  # with `decimal` filled in where the table shows it
    untyped: bool = False  # from a format whose cells are all text
    categorical: frozenset[str] = frozenset()  # columns that a frame declares to be categories
    ignored: tuple[str, ...] = ()  # columns that it declares to be no features: see IGNORE_ATTRIBUTE
    value_codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # behind a column's value labels
    matrix: Matrix | None = None
    open_ended: bool = False  # may the matrix lack its last columns, where they are all zero?
    row_numbers: range | Array | None = None  # where rows stood, from 0, once some are left out

    @cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    def __len__(self) -> int:
        return self.cells.num_rows if self.matrix is None else self.matrix.shape[0]

    def positions(self, names: Iterable[Any]) -> Array:
        """Where each of these columns is, despite case and spaces, or -1."""
        own = self.names
        positions = match_columns(list(names), own)
        counts = Counter(own)
        if repeated := [own[position] for position in positions if position >= 0 and counts[own[position]] > 1]:
            remedy = "Rename them; or if the file has no header, use --no-header." if self.untyped else "Rename them."
            raise InputError(f"There are several columns named {listing(repeated)} in {self.title}. {remedy}")
        return positions

    def require(self, names: Iterable[Any], remedy: str = "") -> Array:
        """Where each of these columns is. A missing one is refused."""
        names = list(names)
        positions = self.positions(names)
        if missing := [name for name, position in zip(names, positions, strict=True) if position < 0]:
            own = f"Its columns are {listing(self.names, 12)}." if self.names else "It has no named columns."
            raise InputError(f"There is no column {listing(missing)} in {self.title}. {own} {remedy}".strip())
        return positions

    def column(self, name: Any) -> "Column":
        return self.column_at(self.require([name])[0])

    def column_at(self, position: int) -> "Column":
        return Column(self.cells.field(int(position)).name, self.cells.column(int(position)), self)

    def select(self, positions: Iterable[int]) -> Self:
        return replace(self, cells=self.cells.select(list(map(int, positions))))

    def without(self, names: Iterable[Any]) -> Self:
        """The table less those of these columns that it has."""
        unwanted = {self.names[position] for position in match_columns(list(names), self.names) if position >= 0}
        return self.select(place for place, name in enumerate(self.names) if name not in unwanted) if unwanted else self

    def where(self, keep: Array) -> Self:
        """The rows that a boolean mask keeps."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Array) -> Self:
        """The rows at these positions."""
        cells = self.cells
        if cells.num_columns and len(rows) >= THREADED_ROWS:  # pyarrow takes one column after another
            cells = pa.table(on_threads(lambda own: own.take(rows), cells.columns), schema=cells.schema)
        elif cells.num_columns:
            cells = cells.take(rows)
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, cells=cells, matrix=matrix, row_numbers=self.numbers_of(rows))

    def fetch(self, rows: Array | None = None) -> "Table":
        """These ascending rows, or all, in memory."""
        return self if rows is None or len(rows) == len(self) else self.take(rows)

    @cached_property
    def sample(self) -> "Table":
        """Rows spread evenly over the table, in memory."""
        return self.fetch(spaced_positions(len(self), SAMPLE_ROWS))

    def map(self, step: Step, description: str, beside: Beside | None = None) -> Iterator[Any]:
        """The step's result for each part of the table, in order. A table in memory is one part."""
        yield step(self, beside and beside(np.arange(len(self))))

    def numbers_of(self, rows: Array) -> Array:
        """Where these rows stood before any were left out."""
        numbers = range(len(self)) if self.row_numbers is None else self.row_numbers
        return numbers.start + rows if isinstance(numbers, range) else numbers[rows]


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Cells
    table: Table

    def refuse_any(self, faulty: Array, fault: str) -> None:
        """Refuse the first of these cells, if there is one, saying where it is. Rows count from 1, below the header."""
        if not faulty.any():
            return
        row = int(faulty.argmax())
        number = row if self.table.row_numbers is None else self.table.row_numbers[row]
        value = str(self.cells[row].as_py())[:60]
        raise InputError(f"In {self.table.title}, row {number + 1} of column {self.name!r} is {value!r}, {fault}")


def match_columns(names: Sequence[Any], own: Sequence[str]) -> Array:
    """Each name's position in `own`, or -1. As for any names, but `visit_date` is also `Visit date`."""
    texts = [name_text(name) for name in names]
    places = {name: place for place, name in reversed(list(enumerate(own))) if name}
    if all(text in places for text in texts):
        return np.array([places[text] for text in texts], dtype=np.intp)
    positions = match_names(texts, own)
    if (positions >= 0).all():
        return positions
    loose = match_names(list(map(spaced, texts)), map(spaced, own))
    return np.where((positions >= 0) | np.isin(loose, positions), positions, loose)


def spaced(name: str) -> str:
    return name.replace("_", " ")


def check_width(columns: int, title: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns in {title}, and a table may have {MOST_COLUMNS:,}. "
            "Pass an array or a sparse matrix, or save it as .npz."
        )


def column_names(header: Sequence[Any], title: str) -> list[str]:
    """Names as text. A column with no name is named by its place among them, from 1."""
    check_width(len(header), title)
    return [name_text(name) or f"Unnamed: {place + 1}" for place, name in enumerate(header)]
