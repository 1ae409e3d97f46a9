"""The one way in for tables: any supported file, frame or array."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from afield.errors import InputError
from afield.io.cells import as_text
from afield.io.delimited import delimited_rows, read_delimited
from afield.io.escaping import unescape
from afield.io.frames import is_dask_frame, is_path, memory_table, with_index_columns
from afield.io.header import HeaderTest, holding
from afield.io.matrix_files import MATRIX_SUFFIXES, read_matrix_file
from afield.io.options import Reading
from afield.io.parquet import PARQUET, parquet_parts
from afield.io.table import Table
from afield.io.text_files import open_bytes

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
OTHER_FORMATS = (".json", ".jsonl", ".pkl", ".pickle", ".zip", ".h5", ".feather", ".sav", ".dta", ".rds", ".afield")
_SVMLIGHT_LINE = re.compile(rb"(?:#.*\n)*[+-]?[\d.]+(?: +(?:qid|\d+):[\d.eE+-]+)+ *(?:#.*)?\r?\n")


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
    batches = list(read_batches(rows, title, names=names, unread=unread, reading=reading))
    if len(batches) == 1:
        return batches[0]
    return replace(batches[-1], cells=pa.concat_tables(batch.cells for batch in batches), row_numbers=None)


def read_batches(
    rows: Any,
    title: str = "the table",
    *,
    names: Sequence[Any] = (),
    unread: Sequence[Any] = (),
    reading: Reading | None = None,
) -> Iterator[Table]:
    """As `read_table`, but CSV, Parquet and Dask frames come in batches that take bounded memory. None is empty."""
    reading = checked_reading(reading)
    if is_path(rows):
        title = str(rows)
        tables = _file_batches(Path(rows), reading, holding(names if reading.header else ()), unread)
    elif is_dask_frame(rows):
        tables = _in_sequence((partition.compute() for partition in rows.to_delayed()), title, reading, unread)
    else:
        rows = with_index_columns(rows, names)
        tables = iter([rows if isinstance(rows, Table) else memory_table(rows, title, reading, unread)])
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
    path, reading = Path(path), reading or Reading()
    with opening(path):
        suffix = _format(path)
        if suffix in WORKBOOKS:
            from afield.io.workbooks import sheet_rows

            rows = sheet_rows(path, reading, test)
        elif suffix in (*PARQUET, *MATRIX_SUFFIXES):
            table = read_table(path)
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
        suffix = PARQUET[0] if path.is_dir() else _format(path)
        if suffix in PARQUET:
            batches = (batch for part in parquet_parts(path) for batch in part.batches())
            yield from _in_sequence(batches, str(path), reading, unread)
        elif suffix in MATRIX_SUFFIXES:
            yield read_matrix_file(path, suffix)
        elif suffix in WORKBOOKS:
            from afield.io.workbooks import read_workbook

            yield from read_workbook(path, reading, test, unread)
        else:
            yield from read_delimited(path, reading, test, unread)


@contextmanager
def opening(path: Path, may_be_folder: bool = False) -> Iterator[None]:
    """Refuse a path that cannot be read, before the block or within it."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if not (path.is_file() or (may_be_folder and path.is_dir())):
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}. Name a file.")
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _format(path: Path) -> str:
    """The file's ending, less any .gz. Files in svmlight's format have no usual ending, so their first line tells."""
    is_gzipped = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if is_gzipped else path).suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(f"Cannot read rows from a {suffix} file such as {path}. Save it as CSV, Parquet or xlsx.")
    if suffix in (*PARQUET, *WORKBOOKS, *MATRIX_SUFFIXES, ".csv", ".tsv"):
        return suffix
    with open_bytes(path) as file:
        return ".svm" if _SVMLIGHT_LINE.match(file.read(2**20)) else suffix


def _in_sequence(frames: Iterable[Any], title: str, reading: Reading, unread: Sequence[Any]) -> Iterator[Table]:
    """Frames as batches of one table: rows are numbered through, and the first batch shows the decimal mark."""
    rows = 0
    for frame in filter(len, frames):
        table = memory_table(frame, title, reading, unread)
        yield replace(table, row_numbers=range(rows, rows + len(table)))
        reading, rows = table.reading, rows + len(table)
