"""Finding the table in a grid of text, as in a CSV file or a worksheet: its header, and the rows that are data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.cells import unescape
from afield.io.numbers import with_decimal
from afield.io.options import Reading
from afield.io.table import Cells, Table, column_names, spaced
from afield.messages import note
from afield.names import name_key, name_text

ROWS_SEARCHED = 100
CELLS_SEARCHED = 1000
LONGEST_NAME = 1000
REMARK = re.compile(r"(?:sources?|notes?):|\*|(?:exported|generated) |[-=_`]{3,}$", re.IGNORECASE)
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|average):?", re.IGNORECASE)

# How well a row's cells would do as the header. 0 or False: no sign that it is.
HeaderTest = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Header:
    row: int
    score: int
    width: int  # as far as its last filled cell


def holding(names: Iterable[Any]) -> HeaderTest:
    """The test that counts how many of these names a row holds."""
    keys = {_key(name_text(name)) for name in names} - {""}
    return lambda row: len(keys.intersection(map(_key, row))) if keys else 0


def find_header(rows: Sequence[Sequence[str]], test: HeaderTest) -> Header | None:
    """Of the rows that do best on the test, the first that is as wide as the table: a title may hold a name too."""
    widths = {place: width for place, row in enumerate(rows[:ROWS_SEARCHED]) if (width := _width(row))}
    if not widths:
        return None
    usual_width = median_high(widths.values())
    candidates = []
    cells_left = max(CELLS_SEARCHED, 4 * usual_width)
    for place, width in widths.items():
        if cells_left > 0:
            candidates.append(Header(place, int(test(rows[place])), width))
            cells_left -= width
    best = max(candidate.score for candidate in candidates)
    candidates = [candidate for candidate in candidates if candidate.score == best]
    return next((candidate for candidate in candidates if candidate.width >= usual_width), candidates[0])


def tidy_tables(
    header: Sequence[str] | None,
    batches: Iterable[pa.Table],
    title: str,
    reading: Reading,
    unread: Sequence[Any],
    usual_decimal: str | None,
) -> Iterator[Table]:
    """A table for each batch: trimmed, less empty rows, closing lines, and columns that have no name or value."""
    rows = skipped = 0
    kept: list[int] = []
    for batch in filter(len, batches):
        columns = list(map(_trimmed, batch.columns))
        if not kept:
            given = [name.strip() for name in header or map(str, range(1, len(columns) + 1))] + [""] * len(columns)
            kept = [place for place, cells in enumerate(columns) if given[place] or _is_filled(cells).any()]
            names = column_names(unescape(pa.array([given[place] for place in kept], pa.string())).to_pylist(), title)
        table = Table(pa.table([columns[place] for place in kept], names=names), title, reading, untyped=True)
        table = table.where(_data_rows(table.without(unread).cells.columns, len(table)))
        table = with_decimal(replace(table, row_numbers=range(rows, rows + len(table))), unread, usual_decimal)
        reading = table.reading
        rows += len(table)
        skipped += len(batch) - len(table)
        yield table
    if skipped:
        note(f"Skipped {skipped:,} row(s) of {title} that are empty, or that end it with a total or a footnote.")


def _trimmed(column: pa.ChunkedArray) -> Cells:
    """Spaces and the apostrophe come first in ASCII, and as signed bytes so does all else. Most columns have none."""
    text = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    is_plain = np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) > ord("'")
    return text if is_plain else unescape(pc.utf8_trim_whitespace(text))


def _data_rows(columns: Sequence[Cells], count: int) -> Array:
    """Which rows are neither empty nor closing lines. A lone column's blank is a value."""
    if len(columns) < 2:
        return np.ones(count, dtype=bool)
    first, *others = columns
    has_others = np.zeros(count, dtype=bool)
    for cells in others:
        has_others |= _is_filled(cells)
        if has_others.all():
            break
    keep = has_others | _is_filled(first)
    for row in np.flatnonzero(keep)[:0:-1][:ROWS_SEARCHED].tolist():
        text = first[row].as_py()
        is_total = _TOTAL.fullmatch(text) and pc.sum(pc.equal(first, text)).as_py() == 1
        if is_total and not any(any(map(str.isalpha, cells[row].as_py())) for cells in others):
            keep[row:] = False
        elif has_others[row]:
            break
        elif REMARK.match(text):
            keep[row:] = False
    return keep


def _is_filled(text: Cells) -> Array:
    return pc.binary_length(text).to_numpy() > 0


def _key(cell: str) -> str:
    return name_key(spaced(cell)) if 0 < len(cell) <= LONGEST_NAME else ""


def _width(row: Sequence[str]) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)
