"""Totals from a file, a frame or a mapping, as columns of text with the groups' columns set apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.cells import as_text, is_numeric
from afield.io.frames import is_path, memory_table
from afield.io.grid import HeaderTest, find_header, holding
from afield.io.numbers import parse_numbers
from afield.io.options import Reading
from afield.io.reading import PARQUET, WORKBOOKS, opening, read_rows
from afield.names import match_names, name_key, name_text
from afield.totals.class_columns import names_a_denominator
from afield.totals.headings import Vocabulary
from afield.totals.totals import mapping_cells


@dataclass(frozen=True, eq=False)
class Sheet:
    title: str
    keys: Array  # (rows, parts) text: the columns that name each row's group
    headings: list[str]  # of the other columns
    cells: Array  # (rows, headings) text
    decimal: str | None
    key_names: tuple[str, ...]

    def rows(self, keep: Array) -> Self:
        return replace(self, keys=self.keys[keep], cells=self.cells[keep])

    def columns(self, keep: Sequence[int]) -> Self:
        return replace(self, headings=[self.headings[column] for column in keep], cells=self.cells[:, keep])

    def group_names(self) -> list[str]:
        return [name_text(tuple(parts)) for parts in self.keys.tolist()]


def read_sheet(totals: Any, group_columns: Sequence[Any], words: Vocabulary, reading: Reading) -> Sheet:
    title = str(totals) if is_path(totals) else "the totals"
    if is_path(totals) and Path(totals).suffix.lower() in PARQUET:
        with opening(Path(totals)):
            frame = pd.read_parquet(totals)
        # As saved from a crosstab. Parquet stores an index last, and the groups' column is looked for first.
        totals = totals if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None else frame
    if is_path(totals):
        indexed = 0
        headings, cells = _file_cells(totals, group_columns, words, reading)
        has_typed_cells = Path(totals).suffix.lower() in (*PARQUET, *WORKBOOKS)
    else:
        has_typed_cells = True
        headings, cells, indexed = _frame_cells(totals, group_columns, words)
    if not cells.size:
        raise InputError(f"There are no rows in {title}. Give a header, then a row for each group.")
    keys = _key_columns(headings, indexed, group_columns, words, title)
    others = [column for column in range(indexed, len(headings)) if column not in keys]
    others += [column for column in range(indexed) if column not in keys and headings[column]]
    sheet = Sheet(
        title,
        cells[:, keys],
        headings,
        cells,
        "." if has_typed_cells else reading.decimal,
        tuple(headings[c] for c in keys),
    )
    return sheet.columns(others)


def _key_columns(
    headings: list[str], indexed: int, group_columns: Sequence[Any], words: Vocabulary, title: str
) -> list[int]:
    """The columns that the user named; failing that, a frame's index, or the first column."""
    named = match_names(group_columns, headings)
    if (named >= 0).any():
        return named[named >= 0].tolist()
    if not indexed and words.holds_class(headings[:1]):
        wanted = listing(np.array(group_columns, dtype=object)[named < 0]) or "of group names"
        raise InputError(
            f"There is no column {wanted} in {title}. Its columns are {listing(headings, 12)}. "
            "Add one that names each row's group."
        )
    # In a long frame, the index ends with the class.
    return [column for column in range(indexed or 1) if column == 0 or not words.names_the_label(headings[column])]


def _file_cells(
    path: Any, group_columns: Sequence[Any], words: Vocabulary, reading: Reading
) -> tuple[list[str], Array]:
    test = _header_test(group_columns, words)
    rows = read_rows(path, test, reading)
    header = find_header(rows, test)
    if header is None:
        return [], np.empty((0, 0))
    headings, body = rows[header.row], [row for row in rows[header.row + 1 :] if any(row)]
    # A pivot table may have the classes on the line below or above the name of the group's column.
    if body and not words.holds_class(headings):
        above = rows[header.row - 1] if header.row else []
        if not body[0][0] and (match_names(words.classes, body[0]) >= 0).sum() > 1:
            headings = [lower or upper for upper, lower in zip(headings, body.pop(0), strict=True)]
        elif not any(headings[len(group_columns) or 1 :]) and words.holds_class(above):
            headings = [lower or upper for upper, lower in zip(above, headings, strict=True)]
    cells = np.array([row for row in body if row != headings], dtype=object).reshape(-1, len(headings))
    filled = np.flatnonzero((cells != "").any(axis=0) | (np.array(headings) != ""))
    return [headings[column] for column in filled], cells[:, filled]


def _header_test(group_columns: Sequence[Any], words: Vocabulary) -> HeaderTest:
    """A row of counts may hold the classes' names too, if those are numbers, so they are the weakest sign."""
    holds_groups = holding(group_columns)

    def test(row: Sequence[str]) -> int:
        rest = [cell for cell in row if cell][1 if row[0] else 0 :]
        is_class = np.array([words.class_of(cell) is not None for cell in rest], dtype=bool)
        is_number = ~np.isnan(parse_numbers(pa.array(rest, pa.large_string()), ".")[0])
        if (is_number & ~is_class).any() or len(set(rest)) < len(rest):
            return 4 * holds_groups(row)
        has_usual_words = any(names_a_denominator(cell) or words.is_generic(cell) for cell in rest)
        return 4 * holds_groups(row) + min(2, 2 * has_usual_words + int(is_class.sum()))

    return test


def _frame_cells(totals: Any, group_columns: Sequence[Any], words: Vocabulary) -> tuple[list[str], Array, int]:
    """The headings and cells, and how many of the first columns come from an index."""
    if isinstance(totals, Mapping):
        totals = _mapping_frame(totals)
    if isinstance(totals, pd.Series):
        totals = totals.to_frame("share" if totals.name is None else totals.name)
    if isinstance(totals, np.ndarray | list | tuple | int | float) or hasattr(totals, "tocsr"):
        raise InputError(
            "Totals match groups and classes by name, never by position. "
            "Give a path, a frame indexed by group with one column a class, or {group: {class: number}}."
        )
    headings: list[str] = []
    columns: list[list[str]] = []
    if isinstance(totals, pd.DataFrame):
        if isinstance(totals.columns, pd.MultiIndex):
            totals = totals.set_axis(totals.columns.get_level_values(-1), axis=1)
        if _is_indexed_by_group(totals, group_columns, words):
            headings = [name_text(name) for name in totals.index.names]
            columns = [list(map(name_text, totals.index.get_level_values(i))) for i in range(len(headings))]
    indexed = len(headings)
    table = memory_table(totals, "the totals", Reading(decimal="."))
    for cells in table.cells.columns:
        columns.append(as_text(cells).to_pylist() if is_numeric(cells) else list(map(name_text, cells.to_pylist())))
    return headings + table.names, np.array(columns, dtype=object).T, indexed


def _mapping_frame(totals: Mapping[Any, Any]) -> pd.DataFrame:
    index = pd.Index(list(map(name_text, totals)), dtype=object)
    if totals and all(np.isscalar(cells) for cells in totals.values()):
        return pd.DataFrame({"share": list(totals.values())}, index)
    classes, cells = mapping_cells(totals)
    return pd.DataFrame(cells, index, list(map(name_text, classes)))


def _is_indexed_by_group(frame: pd.DataFrame, group_columns: Sequence[Any], words: Vocabulary) -> bool:
    """An unnamed index of whole numbers may only number the rows, if a column can name the groups."""
    if len(group_columns) and (match_names(group_columns, frame.columns) >= 0).any():
        return any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
    if frame.index.name is not None or frame.index.dtype.kind not in "iu" or frame.shape[1] < 2:
        return True
    heading, first = frame.columns[0], frame.iloc[:, 0]
    holds_names = name_key(heading) == "group" or first.dtype.kind not in "iuf"
    return words.class_of(name_text(heading)) is not None or not holds_names
