"""From the text cells under a header, in a CSV file or a worksheet, to tidy tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.cells import as_text, is_text, mask
from afield.io.escaping import unescape
from afield.io.numbers import shown_decimal
from afield.io.options import Reading
from afield.io.table import Cells, Table, column_names
from afield.messages import note

CELLS_SAMPLED = 50_000
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|average):?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(?:sources?|notes?):|\*|(?:exported|generated) ", re.IGNORECASE)


def tidy_tables(
    header: Sequence[str] | None,
    batches: Iterable[Sequence[Cells]],
    title: str,
    reading: Reading,
    unread: Sequence[Any],
    usual_decimal: str | None,
) -> Iterator[Table]:
    """A table for each batch of columns: trimmed, less empty rows and columns that have no name or value."""
    rows = skipped = 0
    kept: list[int] | None = None
    for batch in batches:
        columns = [unescape(pc.utf8_trim_whitespace(cells)) for cells in batch]
        if header is None:
            header = [str(place + 1) for place in range(len(columns))]
        given = unescape(pa.array([name.strip() for name in header], pa.string())).to_pylist()
        given += [""] * (len(columns) - len(given))
        if kept is None:
            kept = [place for place, cells in enumerate(columns) if given[place] or _is_filled(cells).any()]
        names = column_names([given[place] for place in kept], title)
        table = Table(pa.table([columns[place] for place in kept], names=names), title, reading, untyped=True)
        table, dropped = _without_filler(table, unread)
        table = with_decimal(replace(table, row_numbers=range(rows, rows + len(table))), unread, usual_decimal)
        reading, rows, skipped = table.reading, rows + len(table), skipped + dropped
        yield table
    if skipped:
        note(f"Skipped {skipped:,} row(s) of {title} that are empty, or that end it with a total or a footnote.")


def with_decimal(table: Table, unread: Sequence[Any], usual: str | None) -> Table:
    """The table with the decimal mark that its first rows show, or else the one that is usual for its format."""
    if table.reading.decimal is not None:
        return table
    columns = [cells for cells in table.without(unread).cells.columns if is_text(cells)]
    samples = [as_text(cells[: max(20, CELLS_SAMPLED // len(columns))]) for cells in columns]
    shown = shown_decimal(pa.concat_arrays(samples)) if samples else None
    return replace(table, reading=replace(table.reading, decimal=shown or usual))


def _without_filler(table: Table, unread: Sequence[Any]) -> tuple[Table, int]:
    """The table less its empty rows and closing lines, and their number. A lone column's blank is a value."""
    read = table.without(unread)
    if len(read.names) < 2:
        return table, 0
    keep = _filled_rows(read)
    for row in np.flatnonzero(keep)[:0:-1]:
        if not _is_closing_line(read, int(row)):
            break
        keep[row] = False
    return table.where(keep), int(np.count_nonzero(~keep))


def _is_closing_line(table: Table, row: int) -> bool:
    first = table.cells.column(0)
    text = first[row].as_py()
    is_total, is_footnote = _TOTAL.fullmatch(text), _FOOTNOTE.match(text)
    if not (is_total or is_footnote) or pc.sum(pc.equal(first, text)).as_py() > 1:
        return False
    others = [cells[row].as_py() for cells in table.cells.columns[1:]]
    return not any(any(map(str.isalpha, cell)) if is_total else cell for cell in others)


def _is_filled(text: Cells) -> Array:
    return mask(pc.not_equal(text, ""))


def _filled_rows(table: Table) -> Array:
    filled = np.zeros(len(table), dtype=bool)
    for cells in table.cells.itercolumns():
        filled |= _is_filled(cells)
        if filled.all():
            break
    return filled
