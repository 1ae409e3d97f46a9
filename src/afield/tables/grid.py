"""From the text cells under a header, in a CSV file or a worksheet, to tidy tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.tables.cells import as_text, is_text, mask
from afield.tables.escaping import unescape
from afield.tables.numbers import shown_decimal
from afield.tables.options import Reading
from afield.tables.table import Cells, Table, column_names

CELLS_SAMPLED = 50_000


def tidy_tables(
    header: Sequence[str] | None,
    batches: Iterable[Sequence[Cells]],
    title: str,
    reading: Reading,
    unread: Sequence[Any],
    usual_decimal: str | None,
) -> Iterator[Table]:
    """A table for each batch of columns: trimmed, less empty rows and columns that have no name or value."""
    rows = 0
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
        if len(kept) > 1:
            table = table.where(_filled_rows(table.without(unread)))
        table = with_decimal(replace(table, row_numbers=range(rows, rows + len(table))), unread, usual_decimal)
        reading, rows = table.reading, rows + len(table)
        yield table


def with_decimal(table: Table, unread: Sequence[Any], usual: str | None) -> Table:
    """The table with the decimal mark that its first rows show, or else the one that is usual for its format."""
    if table.reading.decimal is not None:
        return table
    columns = [cells for cells in table.without(unread).cells.columns if is_text(cells)]
    samples = [as_text(cells[: max(20, CELLS_SAMPLED // len(columns))]) for cells in columns]
    shown = shown_decimal(pa.concat_arrays(samples)) if samples else None
    return replace(table, reading=replace(table.reading, decimal=shown or usual))


def _is_filled(text: Cells) -> Array:
    return mask(pc.not_equal(text, ""))


def _filled_rows(table: Table) -> Array:
    filled = np.zeros(len(table), dtype=bool)
    for cells in table.cells.itercolumns():
        filled |= _is_filled(cells)
        if filled.all():
            break
    return filled
