"""Writing a table as an Excel workbook."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from afield.errors import InputError
from afield.io.cells import as_text, is_numeric, matches
from afield.io.escaping import escape
from afield.io.table import Cells

# Excel's own limits.
MOST_ROWS = 1_048_575
MOST_COLUMNS = 16_384
LONGEST_CELL = 32_767

# Text that loses nothing as a number: not 007, 1.10, or more digits than a cell keeps.
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d{0,14})(?:\.0|\.\d*[1-9])?"
_REMEDY = "Write a .csv or .parquet file instead."


def write_workbook(file: Any, batches: Iterable[pa.Table]) -> int:
    """One sheet to a binary file. Returns the number of rows."""
    book, rows = Workbook(write_only=True), 0
    sheet = book.create_sheet("Rows")
    try:
        for place, batch in enumerate(batches):
            rows += len(batch)
            if rows > MOST_ROWS or batch.num_columns > MOST_COLUMNS:
                raise InputError(f"A workbook holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. {_REMEDY}")
            if not place:
                sheet.append([_text_cell(sheet, name) for name in escape(pa.array(batch.column_names)).to_pylist()])
            for row in zip(*(_values(sheet, cells) for cells in batch.columns), strict=True):
                sheet.append(row)
    finally:
        sheet.close()
    book.save(file)
    return rows


def _values(sheet: Any, cells: Cells) -> list[Any]:
    if pa.types.is_boolean(cells.type):
        return list(cells.to_pylist())
    text = as_text(cells)
    is_number = matches(text, r"-?\d[\d.]*e[+-]?\d+|" * is_numeric(cells) + _PLAIN_NUMBER)
    values = zip(escape(text).to_pylist(), is_number, strict=True)
    return [float(value) if number else _text_cell(sheet, value) if value else None for value, number in values]


def _text_cell(sheet: Any, text: str) -> Any:
    if len(text) > LONGEST_CELL or ILLEGAL_CHARACTERS_RE.search(text):
        raise InputError(
            f"A workbook's cell holds {LONGEST_CELL:,} characters and no control codes, so it cannot hold the text "
            f"that starts {text[:60]!r}. {_REMEDY}"
        )
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # never a formula, nor an error such as #N/A
    return cell
