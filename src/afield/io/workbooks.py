"""Reading Excel and OpenDocument workbooks, and writing .xlsx."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, PasswordError, SheetTypeEnum, SheetVisibleEnum

from afield.errors import InputError, listing
from afield.io.cells import as_text, escape, is_numeric, matches
from afield.io.files import open_seekable
from afield.io.grid import HeaderTest, find_header, tidy_tables
from afield.io.numbers import shown_decimal
from afield.io.options import Reading
from afield.io.table import Cells, Table
from afield.messages import note
from afield.names import find_name, name_text

# Excel's own limits.
SHEET_ROWS = 1_048_575
SHEET_COLUMNS = 16_384
LONGEST_CELL = 32_767

# Text that loses nothing as a number: not 007, 1.10, or more digits than a cell keeps.
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d{0,14})(?:\.0|\.\d*[1-9])?"
# What XML cannot hold is written as _xFFFF_, and so is the underscore of text that looks like that.
_NEEDS_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_REMEDY = "Write a .csv or .parquet file instead."


def read_workbook(path: Path, reading: Reading, test: HeaderTest, unread: Sequence[Any]) -> Iterator[Table]:
    rows, decimal = read_sheet(path, reading, test)
    header = find_header(rows, test)
    if header is None:
        raise InputError(f"{path} is empty.")
    columns = zip(*rows[header.row + reading.header :], strict=True)
    body = pa.table({str(place): pa.array(cells, pa.large_string()) for place, cells in enumerate(columns)})
    names = rows[header.row] if reading.header else None
    return tidy_tables(names, [body], str(path), replace(reading, decimal=decimal), unread, None)


def read_sheet(path: Path, reading: Reading, test: HeaderTest) -> tuple[list[list[str]], str]:
    """The sheet that was named, or else the first that does best on the header test; and its decimal mark."""
    try:
        with open_seekable(path) as file, CalamineWorkbook.from_filelike(file) as book:
            cells = {name: _cells(book, name) for name in _sheets_to_read(book, path, reading.sheet)}
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is no Exception
        if isinstance(error, PasswordError) or _is_encrypted(path):
            raise InputError(f"{path} is protected by a password. Save a copy without one.") from error
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again as .xlsx or CSV.") from error
    sheets = {name: _text_rows(rows, reading) for name, rows in cells.items()}
    scores = {name: header.score for name, (rows, _) in sheets.items() if (header := find_header(rows, test))}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        note(f"Read the sheet {best[0]!r} of {path}, and not {listing(best[1:])}. --sheet chooses another.")
    return sheets[best[0]] if best else ([], ".")


def write_workbook(file: Any, batches: Iterable[pa.Table]) -> int:
    """One sheet to a binary file. Returns the number of rows."""
    from openpyxl import Workbook

    # Writing is slow, so all the rows are counted first.
    tables = []
    for batch in batches:
        tables.append(batch)
        if sum(map(len, tables)) > SHEET_ROWS or batch.num_columns > SHEET_COLUMNS:
            raise InputError(f"A workbook holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. {_REMEDY}")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Rows")
    try:
        sheet.append([_text_cell(sheet, name) for name in escape(pa.array(tables[0].column_names)).to_pylist()])
        for table in tables:
            for row in zip(*(_values(sheet, cells) for cells in table.columns), strict=True):
                sheet.append(row)
    finally:
        sheet.close()
    book.save(file)
    return sum(map(len, tables))


def _is_encrypted(path: Path) -> bool:
    """Given a stream, calamine tries each format in turn, and does not say that one of them met a password."""
    with open_seekable(path) as file:
        return "EncryptedPackage".encode("utf-16-le") in file.read()


def _sheets_to_read(book: CalamineWorkbook, path: Path, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    position = find_name(wanted, names)
    # One option serves all of a command's files, and a workbook with one sheet leaves no choice.
    if wanted is not None and position is None and len(visible) > 1:
        raise InputError(f"There is no sheet {wanted!r} in {path}. Its sheets are {listing(names, 12)}.")
    return visible if position is None else [names[position]]


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A cell that is merged down a column, as a ward's name often is, stands in each of its rows."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False).to_python()
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges:
        if column == last_column and 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _text_rows(rows: list[list[Any]], reading: Reading) -> tuple[list[list[str]], str]:
    """Number cells are written with the decimal mark of any numbers that were typed as text, so that all read alike."""
    typed = pa.array([cell.strip() for row in rows for cell in row if isinstance(cell, str)], pa.large_string())
    decimal = reading.decimal or shown_decimal(typed) or "."
    return [[_cell_text(cell, decimal) for cell in row] for row in rows], decimal


def _cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, timedelta):
        return str(pd.Timedelta(cell))  # with "0 days", so that a short one is no time of day
    return name_text(cell).replace(".", decimal) if isinstance(cell, float) else name_text(cell)


def _values(sheet: Any, cells: Cells) -> list[Any]:
    if pa.types.is_boolean(cells.type):
        return list(cells.to_pylist())
    text = as_text(cells)
    is_number = matches(text, r"-?\d[\d.]*e[+-]?\d+|" * is_numeric(cells) + _PLAIN_NUMBER)
    values = zip(escape(text).to_pylist(), is_number, strict=True)
    return [float(value) if number else _text_cell(sheet, value) if value else None for value, number in values]


def _text_cell(sheet: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    text = _NEEDS_CODE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > LONGEST_CELL:
        raise InputError(f"A workbook's cell holds {LONGEST_CELL:,} characters, too few for {text[:60]!r}. {_REMEDY}")
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # never a formula, nor an error such as #N/A
    return cell
