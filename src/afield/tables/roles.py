"""Columns that are not features: the label, the domain and the group."""

from collections import Counter
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.messages import note, warn
from afield.problem.names import join_names, match_names, name_key, name_text
from afield.tables.cells import as_text, is_numeric, is_unknown_name, matches
from afield.tables.frames import column_cells
from afield.tables.limits import MOST_CLASSES
from afield.tables.numbers import parse_numbers
from afield.tables.table import Cells, Column, Table

MOST_NAME_COLUMNS = 8


def column_names_in(role: Any) -> list[Any]:
    """The columns that a `label`, `domain` or `group` argument may name. A short list may be names or values."""
    if isinstance(role, str | int):
        return [role]
    is_short_list = isinstance(role, list | tuple) and len(role) <= MOST_NAME_COLUMNS
    return list(role) if is_short_list and all(isinstance(name, str) for name in role) else []


def named_columns(role: Any, table: Table) -> list[Any]:
    """The columns that the argument does name; none if it is one value a row."""
    names = column_names_in(role)
    may_be_values = isinstance(role, list | tuple) and len(names) == len(table)
    return [] if may_be_values and (table.positions(names) < 0).any() else names


def role_values(role: Any, table: Table, what: str) -> Array:
    """Each row's group or domain, given as a column's name, several names, or one value a row."""
    if names := named_columns(role, table):
        return join_names([column_values(table.column(name)) for name in names])
    return given_values(role, len(table), what)


def given_values(values: Any, rows: int, what: str) -> Array:
    array = np.fromiter(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{what} must be a column's name, or one value for each of {rows} rows, but its shape is {array.shape}."
        )
    return array.ravel()


def given_column(values: Array, what: str, table: Table) -> Column:
    return Column(what, column_cells(values), table)


def distinct_values(cells: Cells) -> tuple[Array, list[Any]]:
    """Each row's position among the column's distinct values, and those values: numbers, strings or None."""
    if not is_numeric(cells) or pa.types.is_null(cells.type):
        cells = as_text(cells)
    elif pa.types.is_decimal(cells.type):
        cells = pc.cast(cells, pa.float64())
    encoded = pc.dictionary_encode(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells, "encode")
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def column_values(column: Column) -> Array:
    """The cells as they were written, with None for an empty one: 007 stays 007, and NA is a name."""
    rows, values = distinct_values(column.cells)
    return np.array([value if name_text(value) else None for value in values], dtype=object)[rows]


def read_labels(columns: Sequence[Column], unknown: Sequence[str] = ()) -> tuple[Array, Array]:
    """The labels of the labelled rows of one or more tables, in the user's own type; and which rows those are."""
    classes: list[Any] = []
    parts, codes_found = [], set()
    for column in columns:
        rows, values = distinct_values(column.cells)
        is_unknown = is_unknown_name(values, unknown)
        codes_found |= {name_text(value) for value, flag in zip(values, is_unknown, strict=True) if flag} - {""}
        known = [value for value, flag in zip(values, is_unknown, strict=True) if not flag]
        _check_count(len(known), column)
        positions = np.full(len(values), -1)
        positions[~is_unknown] = _merge(_typed(known, column.table) if column.table.untyped else known, classes)
        parts.append(positions[rows])
    codes, name = np.concatenate(parts), columns[0].name
    labelled = codes >= 0
    if not labelled.any():
        raise InputError(f"No row of {columns[0].table.title} has a label in {name!r}.")
    if not labelled.all():
        marks = f" (blank or {listing(sorted(codes_found))})" if codes_found else ""
        note(f"Skipped {np.count_nonzero(~labelled):,} of {len(codes):,} rows, which have no label{marks}.")
    _check_classes(classes, np.bincount(codes[labelled]), name)
    if all(isinstance(label, Number) for label in classes):
        return np.array(classes)[codes[labelled]], labelled
    texts = [label if isinstance(label, str) else name_text(label) for label in classes]
    return np.array(texts, dtype=object)[codes[labelled]], labelled


def _merge(values: list[Any], classes: list[Any]) -> Array:
    """Each value's position in `classes`, which gains those that are new."""
    positions = match_names(values, classes)
    added: dict[str, int] = {}
    for place in np.flatnonzero(positions < 0):
        positions[place] = added.setdefault(name_text(values[place]), len(classes))
        if positions[place] == len(classes):
            classes.append(values[place])
    return positions


def _typed(texts: list[Any], table: Table) -> list[Any]:
    """A file's labels as numbers or booleans, if all of them are. Codes such as 007 are not numbers."""
    if set(texts) <= {"True", "False"}:
        return [text == "True" for text in texts]
    cells = pa.array(texts, pa.large_string())
    if not matches(cells, r"[+-]?(?:0|[1-9]\d{0,14})?(?:[.,]\d+)?(?:[eE][+-]\d\d)?").all():
        return texts
    numbers = parse_numbers(cells, table.reading.decimal)[0]
    if np.isnan(numbers).any():
        return texts
    return (numbers.astype(np.int64) if (numbers == np.round(numbers)).all() else numbers).tolist()


def _check_count(count: int, column: Column) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"The label {column.name!r} has {count:,} different values, and afield takes {MOST_CLASSES:,} classes. "
            "If it is continuous, cut it into a few classes first; if it is an identifier, name another column."
        )


def _check_classes(classes: list[Any], sizes: Array, name: str) -> None:
    fractions = [label for label in classes if isinstance(label, float) and not label.is_integer()]
    if fractions or (len(classes) > 20 and len(classes) > sizes.sum() / 2):
        raise InputError(
            f"The label {name!r} looks continuous: it has {len(classes):,} different values in {sizes.sum():,} rows, "
            f"such as {listing(fractions or classes, 3)}. afield predicts classes, so cut it into a few first."
        )
    if len(classes) > 20 and isinstance(classes[0], Number) and np.mean(sizes <= 2) > 0.2:
        warn(
            f"The label {name!r} has {len(classes)} values, many of them rare. If it is a quantity, cut it into bands."
        )
    spellings = Counter(map(name_key, classes))
    if alike := [label for label in classes if spellings[name_key(label)] > 1]:
        warn(f"The labels {listing(sorted(map(str, alike)))} differ only in case or spaces, and count as different.")
