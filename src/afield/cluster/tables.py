"""A table whose cells stay on the cluster. Each task reads its piece afresh, so only those in work are in memory."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any, Self

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed, delayed
from distributed import Client

from afield.arrays import Array
from afield.cluster.pieces import Fingerprint, Piece, cut_into_pieces, joined
from afield.cluster.tasks import results, upload
from afield.errors import InputError
from afield.io.frames import is_path, with_index_columns
from afield.io.options import Reading
from afield.io.reading import checked_reading
from afield.io.table import Beside, Cells, Column, Step, Table


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedTable(Table):
    """`cells` has the columns and no rows. A column is fetched when it is asked for, and then kept."""

    client: Client
    pieces: Sequence[tuple[Piece, Delayed | None]]
    row_numbers: range | Array
    fetched: dict[str, Cells]  # of all the pieces' rows; shared with the tables that are made from this one
    bytes_per_row: float  # in the first piece

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column_at(self, position: int) -> Column:
        name = self.names[position]
        if name not in self.fetched:
            last = self.pieces[-1][0]
            whole = replace(self.select([position]), row_numbers=range(last.start + last.rows))
            self.fetched[name] = whole.fetch().cells[0]
        cells = self.fetched[name]
        return Column(name, cells if isinstance(self.row_numbers, range) else cells.take(self.row_numbers), self)

    def take(self, rows: Array) -> Self:
        """The rows must ascend."""
        return replace(self, row_numbers=self.numbers_of(rows))

    def fetch(self, rows: Array | None = None) -> Table:
        table = self if rows is None else self.take(rows)
        if not self.names:
            return table
        cells = joined(list(table.map(_cells, f"Fetching rows of {self.title}")), self.title)
        return replace(Table(**_description(table)), cells=cells)

    def map(self, step: Step, description: str, beside: Beside | None = None) -> Iterator[Any]:
        return results(self.client, [task for _, task in self.tasks(step, beside)], description)

    def tasks(self, step: Step, beside: Beside | None = None) -> Iterator[tuple[int, Delayed]]:
        """For each piece that has some of the table's rows, how many, and the task that runs the step on them."""
        numbers = self.numbers_of(np.arange(len(self)))
        edges = np.searchsorted(numbers, [piece.start for piece, _ in self.pieces]).tolist()
        visit = upload(self.client, partial(_visit, step, self.names))
        for (piece, partition), (start, stop) in zip(self.pieces, pairwise([*edges, len(self)]), strict=True):
            if start < stop:
                places = None if stop - start == piece.rows else numbers[start:stop] - piece.start
                request = (piece, places, beside and beside(np.arange(start, stop)))
                yield stop - start, delayed(call)(visit, pickle.dumps(request), partition)


def read_partitioned(
    client: Client,
    parts: Sequence[Any],
    title: str,
    wanted: Sequence[Any],
    *,
    names: Sequence[Any] = (),
    unread: Sequence[Any] = (),
    reading: Reading | None = None,
) -> PartitionedTable:
    """One pass over Dask frames or Parquet files counts the rows, and fetches the columns that will be `wanted`."""
    title = str(parts[0]) if len(parts) == 1 and is_path(parts[0]) else title
    reading = checked_reading(reading)
    with client.as_current():  # or Dask plans a frame's own shuffles for one machine, and they give rows in any order
        pieces = [piece for part in parts for piece in cut_into_pieces(with_index_columns(part, names), title, reading)]
    head, bytes_per_row = _first_rows(client, pieces, title, unread)
    read = head.without(unread)
    wanted_names = {read.names[place] for place in read.positions(wanted) if place >= 0}
    pieces = [(replace(piece, reading=head.reading), partition) for piece, partition in pieces]
    scan = upload(client, partial(_scan, wanted_names))
    tasks = [delayed(call)(scan, upload(client, piece), partition) for piece, partition in pieces]

    scanned = []
    filled = []
    count = 0
    for (cells, fingerprint), (piece, partition) in zip(
        results(client, tasks, f"Reading {title}"), pieces, strict=True
    ):
        if fingerprint[0]:
            scanned.append(cells)
            filled.append((replace(piece, start=count, fingerprint=fingerprint), partition))
            count += fingerprint[0]
    columns = joined(scanned, title)
    description = _description(replace(head, row_numbers=range(count)))
    fetched = {name: columns[name] for name in wanted_names}
    return PartitionedTable(**description, client=client, pieces=filled, fetched=fetched, bytes_per_row=bytes_per_row)


def _description(table: Table) -> dict[str, Any]:
    return {field.name: getattr(table, field.name) for field in fields(Table)}


def _first_rows(
    client: Client, pieces: Sequence[tuple[Piece, Delayed | None]], title: str, unread: Sequence[Any]
) -> tuple[Table, float]:
    """The first piece that has rows shows the columns, the decimal mark and the size of a row."""
    describe = upload(client, partial(_describe, unread))
    for piece, partition in pieces:
        (found,) = results(client, [delayed(call)(describe, upload(client, piece), partition)], f"Opening {title}")
        if found is not None:
            return found
    raise InputError(f"There are no rows in {title}.")


def _describe(unread: Sequence[Any], piece: Piece, partition: Any) -> tuple[Table, float] | None:
    table, _ = piece.read(partition, None, unread)
    return (table.take(np.arange(0)), table.cells.nbytes / len(table)) if len(table) else None


def _scan(names: set[str], piece: Piece, partition: Any) -> tuple[pa.Table, Fingerprint]:
    table, fingerprint = piece.read(partition, names)
    return table.cells, fingerprint


def _visit(step: Step, names: Sequence[str], request: bytes, partition: Any) -> Any:
    piece, places, extra = pickle.loads(request)
    table, _ = piece.read(partition, names)
    table = table.select(table.require(names))
    return step(table if places is None else table.take(places), extra)


def _cells(table: Table, _: None) -> pa.Table:
    return table.cells
