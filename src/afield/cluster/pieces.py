"""One task's share of a table: some row groups of a Parquet file, or a partition of a Dask frame."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from afield.errors import InputError
from afield.io.files import opening
from afield.io.frames import is_path, memory_table
from afield.io.options import Reading
from afield.io.parquet import ParquetPart, parquet_parts
from afield.io.table import Table, column_names
from afield.numerics.sampling import spaced_positions

PIECE_CELLS = 2**22
FINGERPRINT_ROWS = 64

# A piece's number of rows, then whatever else would show that they have changed.
Fingerprint = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Piece:
    part: ParquetPart | None  # None for a frame's partition, which Dask hands to the task
    title: str
    reading: Reading
    start: int = 0  # its first row's number in the table
    fingerprint: Fingerprint | None = None  # once it has been read

    @property
    def rows(self) -> int:
        return self.fingerprint[0] if self.fingerprint else 0

    def read(
        self, partition: Any, names: Collection[str] | None, unread: Sequence[Any] = ()
    ) -> tuple[Table, Fingerprint]:
        """These columns, or all. Labels and groups are matched to rows by position, so a change is refused."""
        if self.part is None:
            frame, fingerprint = _read_partition(partition, names, self.title)
        else:
            frame, fingerprint = _read_part(self.part, names, self.title)
        if self.fingerprint not in (None, fingerprint):
            raise InputError(
                f"The rows of {self.title}, or their order, changed between two passes over them. "
                "Write them to Parquet files first, and leave those as they are during the fit."
            )
        table = memory_table(frame, self.title, self.reading, unread)
        return replace(table, row_numbers=range(self.start, self.start + fingerprint[0])), fingerprint


def cut_into_pieces(rows: Any, title: str, reading: Reading) -> list[tuple[Piece, Delayed | None]]:
    """The pieces of a Dask frame, each with its partition; or those of a Parquet file or folder."""
    if not is_path(rows):
        return [(Piece(None, title, reading), partition) for partition in rows.to_delayed()]
    with opening(Path(rows), may_be_folder=True):
        parts = parquet_parts(Path(rows).absolute())
    return [(Piece(run, title, reading), None) for part in parts for run in part.split(PIECE_CELLS)]


def joined(parts: Sequence[pa.Table], title: str) -> pa.Table:
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The partitions of {title} disagree on a column's type. {error}. Cast it to one.") from error


def _read_partition(frame: pd.DataFrame, names: Collection[str] | None, title: str) -> tuple[pd.DataFrame, Fingerprint]:
    spread = frame.iloc[spaced_positions(len(frame), FINGERPRINT_ROWS)]
    fingerprint = (len(frame), zlib.crc32(repr(spread.to_numpy().tolist()).encode()))  # pandas cannot hash a list
    places, own = _chosen(list(frame.columns), names, title)
    return frame.iloc[:, places].set_axis(own, axis=1), fingerprint


def _read_part(part: ParquetPart, names: Collection[str] | None, title: str) -> tuple[pa.Table, Fingerprint]:
    path = Path(part.fragment.path)
    if not path.is_file():
        raise InputError(f"A Dask worker cannot see {path}. Every worker needs the files at that same path.")
    places, own = _chosen(part.schema.names, names, title)
    with opening(path):
        facts = path.stat()
        stored = [part.schema.field(place).name for place in places]
        cells = pa.concat_tables(part.batches(stored)) if places else pa.table({})
    cells = cells.rename_columns(own).replace_schema_metadata(part.schema.metadata)
    return cells, (sum(group.num_rows for group in part.fragment.row_groups), facts.st_size, int(facts.st_mtime))


def _chosen(header: Sequence[Any], names: Collection[str] | None, title: str) -> tuple[list[int], list[str]]:
    """Where the wanted columns are, and their names as a table has them."""
    own = column_names(header, title)
    wanted = set(own if names is None else names)
    places = [place for place, name in enumerate(own) if name in wanted]
    return places, [own[place] for place in places]
