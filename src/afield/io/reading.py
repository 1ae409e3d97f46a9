"""The one way in for tables: any supported file, frame or array."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from afield.errors import InputError
from afield.io.cells import as_text, unescape
from afield.io.delimited import delimited_rows, read_delimited
from afield.io.files import BINARY, MATRICES, PARQUET, STATISTICAL, WORKBOOKS, file_format, opening
from afield.io.frames import is_dask_frame, is_path, memory_table, with_index_columns
from afield.io.grid import HeaderTest, holding
from afield.io.matrix_files import read_matrix_file
from afield.io.options import Reading
from afield.io.parquet import parquet_parts
from afield.io.statistical import read_statistical
from afield.io.table import Table
from afield.io.workbooks import read_sheet, read_workbook
from afield.numerics.matrices import batches, stack_rows

FRAME_BATCH_ROWS = 2**18


def read_table(
    rows: Any,
    title: str = "the table",
    *,
    names: Sequence[Any] = (),
    unread: Sequence[Any] = (),
    reading: Reading | None = None,
) -> Table:
    """All the rows of a path, a frame, an array or a sparse matrix.

    The header is the row that holds most of `names`. The values in the `unread` columns have no say in how the
    others are read. `title` names rows that come from no file, in messages.
    """
    tables = list(read_batches(rows, title, names=names, unread=unread, reading=reading))
    if len(tables) == 1:
        return tables[0]
    return replace(tables[-1], cells=pa.concat_tables(table.cells for table in tables), row_numbers=None)


def read_batches(
    rows: Any,
    title: str = "the table",
    *,
    names: Sequence[Any] = (),
    unread: Sequence[Any] = (),
    reading: Reading | None = None,
) -> Iterator[Table]:
    """As `read_table`, but CSV, Parquet and frames come in batches that take bounded memory. None is empty."""
    reading = checked_reading(reading)
    rows = with_index_columns(rows, names)
    if is_path(rows):
        title = str(rows)
        tables = _file_batches(Path(rows), reading, holding(names if reading.header else ()), unread)
    elif is_dask_frame(rows):
        tables = _in_sequence((partition.compute() for partition in rows.to_delayed()), title, reading, unread)
    else:
        tables = iter([rows]) if isinstance(rows, Table) else _sliced(memory_table(rows, title, reading, unread))
    is_empty = True
    for table in filter(len, tables):
        is_empty = False
        yield table
    if is_empty:
        raise InputError(f"There are no rows in {title}.")


def checked_reading(reading: Any) -> Reading:
    reading = reading or Reading()
    if not isinstance(reading, Reading):
        raise InputError(f"reading must be made by afield.Reading(...), not {reading!r}.")
    return reading


def read_rows(path: Any, test: HeaderTest, reading: Reading | None = None) -> list[list[str]]:
    """Every row of a small file as trimmed text, titles and footnotes too, padded to one length.

    `test` scores a row as the header, which picks the separator or the sheet.
    """
    path = Path(path)
    reading = reading or Reading()
    with opening(path):
        suffix = file_format(path)
        if suffix in WORKBOOKS:
            rows = read_sheet(path, reading, test)[0]
        elif suffix in BINARY:
            table = read_table(path, reading=reading)
            columns = [as_text(cells).to_pylist() for cells in table.cells.columns]
            rows = [table.names, *map(list, zip(*columns, strict=True))]
        else:
            rows = delimited_rows(path, reading, test)
    width = max(map(len, rows), default=0)
    cells = [cell.strip() for row in rows for cell in row + [""] * (width - len(row))]
    cells = unescape(pa.array(cells, pa.large_string())).to_pylist()
    return [cells[start : start + width] for start in range(0, len(cells), width or 1)]


def _file_batches(path: Path, reading: Reading, test: HeaderTest, unread: Sequence[Any]) -> Iterator[Table]:
    with opening(path, may_be_folder=True):
        suffix = PARQUET[0] if path.is_dir() else file_format(path)
        if suffix in PARQUET:
            frames = (batch for part in parquet_parts(path) for batch in part.batches())
            yield from _in_sequence(frames, str(path), reading, unread)
        elif suffix in MATRICES:
            yield read_matrix_file(path, suffix)
        elif suffix in STATISTICAL:
            yield read_statistical(path, suffix, reading, unread)
        elif suffix in WORKBOOKS:
            yield from read_workbook(path, reading, test, unread)
        else:
            yield from read_delimited(path, reading, test, unread)


def _sliced(table: Table) -> Iterator[Table]:
    """A long frame in batches, as its features may take many times its own memory."""
    if table.matrix is not None or len(table) <= FRAME_BATCH_ROWS:
        yield table
        return
    for part in batches(len(table), 1, FRAME_BATCH_ROWS):
        yield replace(table, cells=table.cells[part], row_numbers=range(part.start, part.stop))


def _in_sequence(frames: Iterable[Any], title: str, reading: Reading, unread: Sequence[Any]) -> Iterator[Table]:
    """Frames as batches of one table: rows are numbered through, and the first batch shows the decimal mark."""
    rows = 0
    for frame in filter(len, frames):
        table = memory_table(frame, title, reading, unread)
        yield replace(table, row_numbers=range(rows, rows + len(table)))
        reading = table.reading
        rows += len(table)


def as_several(rows: Any) -> list[Any]:
    """One table, a list of several, or None, as a list. A list of rows is one table."""
    is_several = isinstance(rows, list | tuple) and len(rows) > 0
    is_several = is_several and all(is_path(each) or len(getattr(each, "shape", ())) == 2 for each in rows)
    return list(rows) if is_several else [] if rows is None else [rows]


def read_stacked(rows: Any, title: str, **options: Any) -> Table:
    """As `read_table`, but several tables with the same columns are laid end to end."""
    given = as_several(rows)
    tables = [read_table(each, title, **options) for each in given]
    first = tables[0]
    if len(tables) == 1:
        return first
    if len({None if table.matrix is None else table.matrix.shape[1] for table in tables}) > 1:
        raise InputError(f"The parts of {title} must all be tables, or all be arrays of one width.")
    parts = []
    for table in tables:
        first.require(table.names, f"But {table.title} has it, and tables that are stacked need the same columns.")
        places = table.require(first.names, f"But {first.title} has it, and stacked tables need the same columns.")
        parts.append([table.cells.column(int(place)) for place in places])
    marks = {table.reading.decimal for table in tables} - {None}
    if len(marks) > 1:
        raise InputError(f"The parts of {title} write numbers with different decimal marks. Save them alike.")
    return replace(
        first,
        cells=pa.table(list(map(_stacked_cells, zip(*parts, strict=True))), names=first.names),
        title=" + ".join(dict.fromkeys(table.title for table in tables)),
        reading=replace(first.reading, decimal=next(iter(marks), None)),
        untyped=any(table.untyped for table in tables),
        matrix=None if first.matrix is None else stack_rows([table.matrix for table in tables]),
        row_numbers=None,
    )


def _stacked_cells(parts: Sequence[Any]) -> Any:
    try:
        return pa.concat_tables([pa.table({"": cells}) for cells in parts], promote_options="permissive").column(0)
    except pa.ArrowException:  # such as a CSV file's text beside Parquet's numbers
        return pa.chunked_array(list(map(as_text, parts)))
