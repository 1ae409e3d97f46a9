"""A table that stays on the cluster, but for the few columns that give each row's label, domain or group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed, delayed
from distributed import Client

from afield.arrays import Array
from afield.cluster.pieces import Piece, Stamp, cut_into_pieces, joined
from afield.cluster.tasks import results, upload
from afield.errors import InputError
from afield.io.frames import is_path
from afield.io.options import Reading
from afield.io.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class Outline(Table):
    """It has every row and column, but the cells that were not fetched are nulls, which take no memory.

    So the code that reads labels, domains and groups takes it as it would any table.
    """

    client: Client
    pieces: Sequence[tuple[Piece, Delayed | None]]
    bytes_per_row: float  # in the first piece

    def piece_edges(self, rows: Array) -> Array:
        """(pieces + 1,) where these ascending rows pass from one piece to the next."""
        return np.append(np.searchsorted(self.numbers_of(rows), [piece.start for piece, _ in self.pieces]), len(rows))


def read_outline(
    client: Client, rows: Any, title: str, fetched: Sequence[Any], unread: Sequence[Any], reading: Reading
) -> Outline:
    """One pass over a Dask frame or Parquet files, which brings those of the `fetched` columns that they have."""
    title = str(rows) if is_path(rows) else title
    with client.as_current():  # or Dask plans a frame's own shuffles for one machine, and they give rows in any order
        pieces = cut_into_pieces(rows, title, reading)
    head, bytes_per_row = _first_rows(client, pieces, title, unread)
    read = head.without(unread)
    names = {read.names[place] for place in read.positions(fetched) if place >= 0}
    pieces = [(replace(piece, reading=head.reading), partition) for piece, partition in pieces]
    scan = upload(client, partial(_scan, names))
    tasks = [delayed(call)(scan, upload(client, piece), partition) for piece, partition in pieces]

    parts, filled, count = [], [], 0
    for (cells, stamp), (piece, partition) in zip(results(client, tasks, f"Reading {title}"), pieces, strict=True):
        if stamp[0]:
            parts.append(cells)
            filled.append((replace(piece, start=count, stamp=stamp), partition))
            count += stamp[0]
    known, nulls = joined(parts, title), pa.nulls(count)
    cells = pa.table([known[name] if name in names else nulls for name in head.names], names=head.names)
    described = {**vars(head), "cells": cells, "row_numbers": None}
    return Outline(**described, client=client, pieces=filled, bytes_per_row=bytes_per_row)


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


def _scan(names: set[str], piece: Piece, partition: Any) -> tuple[pa.Table, Stamp]:
    table, stamp = piece.read(partition, names)
    return table.cells, stamp
