"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from afield.errors import InputError, listing
from afield.io.grid import tidy_tables
from afield.io.header import HeaderTest, find_header
from afield.io.numbers import shown_decimal
from afield.io.options import Reading
from afield.io.table import Table
from afield.messages import note
from afield.names import find_name, name_text


def read_workbook(path: Path, reading: Reading, test: HeaderTest, unread: Sequence[Any]) -> Iterator[Table]:
    rows, decimal = _read_sheet(path, reading, test)
    header = find_header(rows, test)
    if header is None:
        raise InputError(f"{path} is empty.")
    body = rows[header.row + reading.header :]
    columns = [pa.array(cells, pa.large_string()) for cells in zip(*body, strict=True)]
    names = rows[header.row] if reading.header else None
    yield from tidy_tables(names, [columns] if body else [], str(path), replace(reading, decimal=decimal), unread, None)


def sheet_rows(path: Path, reading: Reading, test: HeaderTest) -> list[list[str]]:
    return _read_sheet(path, reading, test)[0]


def _read_sheet(path: Path, reading: Reading, test: HeaderTest) -> tuple[list[list[str]], str]:
    """The sheet that was named, or else the first that does best on the header test; and its decimal mark."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = _sheets_to_read(book, path, reading.sheet)
            sheets = {name: _text_rows(_cells(book, name, path), reading) for name in names}
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again as .xlsx or CSV.") from error
    scores = {name: header.score for name, (rows, _) in sheets.items() if (header := find_header(rows, test))}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        note(f"Read the sheet {best[0]!r} of {path}, and not {listing(best[1:])}. --sheet chooses another.")
    return sheets[best[0]] if best else ([], ".")


def _sheets_to_read(book: CalamineWorkbook, path: Path, wanted: str | None) -> list[str]:
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted is None:
        return visible
    position = find_name(wanted, book.sheet_names)
    if position is None and len(visible) > 1:
        raise InputError(f"There is no sheet {wanted!r} in {path}. Its sheets are {listing(book.sheet_names, 12)}.")
    # One option serves all of a command's files, and a workbook with one sheet leaves no choice.
    return visible if position is None else [book.sheet_names[position]]


def _cells(book: CalamineWorkbook, name: str, path: Path) -> list[list[Any]]:
    """A cell that is merged down a column, as a ward's name often is, stands in each of its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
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
    return name_text(cell).replace(".", decimal) if isinstance(cell, float) else name_text(cell)
