"""Totals from a file, a frame or a mapping, as a grid of cells with the groups' columns set apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.files import BINARY, PARQUET, WORKBOOKS, file_format, open_seekable, opening
from afield.io.frames import is_path
from afield.io.grid import find_header, holding
from afield.io.options import Reading
from afield.io.reading import read_rows, read_table
from afield.names import match_names, name_key, name_text
from afield.totals.cells import Numbers, read_cells
from afield.totals.headings import HeadingParser, names_a_denominator
from afield.totals.totals import mapping_frame


@dataclass(frozen=True, eq=False)
class Sheet:
    title: str
    key_names: tuple[str, ...]
    keys: Array  # (rows, key_names) text: the columns that name each row's group
    headings: list[str]  # of the other columns
    cells: Array  # (rows, headings) numbers or text, with "" for a blank
    decimal: str | None

    def rows(self, keep: Array) -> Self:
        return replace(self, keys=self.keys[keep], cells=self.cells[keep])

    def columns(self, keep: Sequence[int]) -> Self:
        return replace(self, headings=[self.headings[column] for column in keep], cells=self.cells[:, keep])

    def without(self, unwanted: Sequence[int] | Array) -> Self:
        return self.columns([column for column in range(len(self.headings)) if column not in unwanted])

    @cached_property
    def groups(self) -> Array:
        return np.array([name_text(tuple(parts)) for parts in self.keys.tolist()], dtype=object)

    @cached_property
    def numbers(self) -> Numbers:
        return read_cells(self.cells, self.decimal)


def read_sheet(totals: Any, group_columns: Sequence[Any], parser: HeadingParser, reading: Reading) -> Sheet:
    title = str(totals) if is_path(totals) else "the totals"
    suffix = None
    if is_path(totals):
        with opening(Path(totals)):
            suffix = file_format(Path(totals))
            if suffix in PARQUET:  # through pandas, so that a crosstab keeps its index
                with open_seekable(Path(totals)) as file:
                    totals = pd.read_parquet(file)
    if is_path(totals) and (suffix in WORKBOOKS or suffix not in BINARY):
        indexed = 0
        headings, cells = _file_cells(totals, group_columns, parser, reading)
    else:
        headings, cells, indexed = _frame_cells(totals, group_columns, parser, is_saved=suffix is not None)
    if not cells.size:
        raise InputError(f"There are no rows in {title}. Give a header, then a row for each group.")
    # The columns that the user named; failing that, a frame's index (which may end with the class), or the first.
    keys = [column for column in match_names(group_columns, headings).tolist() if column >= 0]
    is_label_first = parser.names_the_label(headings[0]) and (match_names(cells[:, 0], parser.classes) >= 0).all()
    if not keys and not indexed and (is_label_first or parser.holds_class(headings[:1])):
        raise InputError(
            f"There is no column {listing(group_columns) or 'of group names'} in {title}. Its columns are "
            f"{listing(headings, 12)}. Add one that names each row's group."
            + " If it has a column for each group, transpose it."
            * bool(is_label_first)
        )
    keys = keys or [
        column for column in range(indexed or 1) if not (column and parser.names_the_label(headings[column]))
    ]
    names = np.frompyfunc(name_text, 1, 1)(cells[:, keys])
    decimal = reading.decimal if is_path(totals) and suffix not in BINARY else "."
    sheet = Sheet(title, tuple(headings[column] for column in keys), names, headings, cells, decimal)
    return sheet.without([*keys, *(column for column in range(indexed) if not headings[column])])


def _file_cells(
    path: Any, group_columns: Sequence[Any], parser: HeadingParser, reading: Reading
) -> tuple[list[str], Array]:
    holds_groups = holding(group_columns)

    def test(row: Sequence[str]) -> int:
        """A row of counts may hold the classes' names too, if those are numbers, so they are the weakest sign."""
        rest = np.array([cell for cell in row if cell][1 if row[0] else 0 :], dtype=object)
        is_class = np.array([parser.class_of(cell) is not None for cell in rest], dtype=bool)
        if (~np.isnan(read_cells(rest, ".").values) & ~is_class).any() or len(set(rest)) < len(rest):
            return 4 * holds_groups(row)
        has_usual_words = any(names_a_denominator(cell) or parser.is_generic(cell) for cell in rest)
        return 4 * holds_groups(row) + min(2, 2 * has_usual_words + int(is_class.sum()))

    rows = read_rows(path, test, reading)
    header = find_header(rows, test)
    if header is None:
        return [], np.empty((0, 0))
    headings = rows[header.row]
    body = [row for row in rows[header.row + 1 :] if any(row)]
    # A pivot table may have the classes on the line below or above the name of the group's column.
    if body and not parser.holds_class(headings):
        above = rows[header.row - 1] if header.row else []
        if not body[0][0] and (match_names(parser.classes, body[0]) >= 0).sum() > 1:
            headings = [lower or upper for upper, lower in zip(headings, body.pop(0), strict=True)]
        elif above and not any(headings[len(group_columns) or 1 :]):
            headings = [lower or upper for upper, lower in zip(above, headings, strict=True)]
    cells = np.array([row for row in body if row != headings], dtype=object).reshape(-1, len(headings))
    filled = np.flatnonzero((cells != "").any(axis=0) | (np.array(headings) != ""))
    return [headings[column] for column in filled], cells[:, filled]


def _frame_cells(
    totals: Any, group_columns: Sequence[Any], parser: HeadingParser, is_saved: bool
) -> tuple[list[str], Array, int]:
    """The headings and cells, and how many of the first columns come from an index."""
    if isinstance(totals, np.ndarray | list | tuple | int | float) or hasattr(totals, "tocsr"):
        raise InputError(
            "Totals match groups and classes by name, never by position. "
            "Give a path, a frame indexed by group with one column a class, or {group: {class: number}}."
        )
    frame = mapping_frame(totals) if isinstance(totals, Mapping) else totals
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("share" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        frame = read_table(frame, "the totals").cells.to_pandas(integer_object_nulls=True)
        is_saved = True
    headings = list(map(name_text, frame.columns.get_level_values(-1)))
    columns = [frame.iloc[:, place] for place in range(len(headings))]
    index = frame.index
    if (match_names(group_columns, headings) >= 0).any() or (is_saved and isinstance(index, pd.RangeIndex)):
        has_index = any(index.names) and not set(index.names) & set(headings)
    elif index.name is None and index.dtype.kind in "iu" and len(headings) > 1:  # it may only number the rows
        holds_names = name_key(headings[0]) == "group" or columns[0].dtype.kind not in "iuf"
        has_index = parser.class_of(headings[0]) is not None or not holds_names
    else:
        has_index = True
    levels = list(map(name_text, index.names)) if has_index else []
    columns = [*map(index.get_level_values, range(len(levels))), *columns]
    cells = np.array([list(map(_cell, column)) for column in columns], dtype=object).T
    return [*levels, *headings], cells, len(levels)


def _cell(value: Any) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and value == value
    return value if is_number else name_text(value)
