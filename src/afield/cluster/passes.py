"""A pass over some rows of a table. Each task reads its piece afresh, so only the pieces in work are in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from afield.arrays import Array
from afield.cluster.outline import Outline
from afield.cluster.pieces import Piece, joined
from afield.cluster.tasks import results, upload
from afield.io.table import Table

# Takes the chosen rows of one piece, and what goes with them.
Step = Callable[[Table, Any], Any]


class Pass:
    """These ascending rows, or all, cut at the pieces' edges. `beside(a piece's rows)` is sent once for every run.

    A table in memory is one piece, and its step runs here.
    """

    def __init__(self, table: Table, rows: Array | None = None, beside: Callable[[Array], Any] | None = None) -> None:
        self._table = table
        self._inputs: list[tuple[Any, Any]] = []
        rows = np.arange(len(table)) if rows is None else rows
        beside = beside or (lambda _: None)
        if not isinstance(table, Outline):
            self._inputs = [(table if len(rows) == len(table) else table.take(rows), beside(rows))] if len(rows) else []
            return
        for (piece, partition), (start, stop) in zip(table.pieces, pairwise(table.piece_edges(rows)), strict=True):
            if start < stop:
                own = rows[start:stop]
                is_whole = piece.stamp is not None and len(own) == piece.stamp[0]
                places = None if is_whole else table.numbers_of(own) - piece.start
                self._inputs.append((upload(table.client, (piece, places, beside(own))), partition))

    def tasks(self, step: Step, names: Sequence[str] | None = None) -> list[Delayed]:
        """A task for each piece of a table on the cluster. It reads these columns, or all the table's."""
        assert isinstance(self._table, Outline)
        visit = upload(self._table.client, partial(_visit, step, self._table.names if names is None else names))
        return [delayed(call)(visit, *inputs) for inputs in self._inputs]

    def run(self, step: Step, description: str, names: Sequence[str] | None = None) -> Iterator[Any]:
        if isinstance(self._table, Outline):
            return results(self._table.client, self.tasks(step, names), description)
        return (step(*inputs) for inputs in self._inputs)


def fetch(table: Table, rows: Array | None = None, names: Sequence[str] | None = None) -> Table:
    """These rows in this order, or all, as a table in memory with at least these columns."""
    if not isinstance(table, Outline):
        return table if rows is None else table.take(rows)
    distinct, order = (np.arange(len(table)), None) if rows is None else np.unique(rows, return_inverse=True)
    parts = list(Pass(table, distinct).run(_itself, f"Fetching rows of {table.title}", names))
    cells = joined([part.cells for part in parts], table.title)
    described = {"categorical": table.categorical, "bystanders": table.bystanders}
    fetched = replace(parts[0], cells=cells, row_numbers=table.numbers_of(distinct), **described)
    return fetched if order is None else fetched.take(order)


def share_out(tables: Sequence[Table], rows: Array) -> Iterator[tuple[Table, Array, int]]:
    """For positions in the tables laid end to end: each table, its own of those rows, and its first row's position."""
    start = 0
    for table in tables:
        yield table, rows[(start <= rows) & (rows < start + len(table))] - start, start
        start += len(table)


def _visit(step: Step, names: Sequence[str], request: tuple[Piece, Array | None, Any], partition: Any) -> Any:
    piece, places, beside = request
    table, _ = piece.read(partition, names)
    return step(table if places is None else table.take(places), beside)


def _itself(table: Table, _: None) -> Table:
    return table
