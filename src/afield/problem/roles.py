"""Columns that are not features: the label, the group, the weight and the like, by name or as one value a row."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError
from afield.io.cells import as_text, distinct_values
from afield.io.frames import column_cells, is_path
from afield.io.matrix_files import load_arrays
from afield.io.numbers import read_numbers
from afield.io.table import Cells, Column, Table
from afield.messages import warn
from afield.names import join_names, name_text

FEW_NAME_COLUMNS = 8
MOST_NAME_COLUMNS = 100
GLANCE_ROWS = 20


def column_names_in(role: Any) -> list[Any]:
    """The columns that a `label`, `domain` or `group` argument may name. A short list may be names or values."""
    if isinstance(role, str | int):
        return [role]
    is_short_list = isinstance(role, list | tuple) and len(role) <= MOST_NAME_COLUMNS
    if not is_short_list or not all(isinstance(name, str) for name in role):
        return []
    return list(role) if len(role) <= max(FEW_NAME_COLUMNS, len(set(role))) else []  # values repeat, and names do not


def named_columns(role: Any, table: Table) -> list[Any]:
    """The columns that the argument does name; none if it is one value a row."""
    names = column_names_in(role)
    may_be_values = isinstance(role, list | tuple) and len(names) == len(table)
    return [] if may_be_values and (table.positions(names) < 0).any() else names


def loaded(role: Any) -> Any:
    """The values, if the argument is a .npy file of one value a row, as goes with a matrix; else the argument."""
    is_file = is_path(role) and Path(role).suffix.lower() == ".npy" and Path(role).is_file()
    return load_arrays(Path(role), ".npy")["X"] if is_file else role


def copied_column(values: Any, table: Table) -> str | None:
    """The table's column that these values were taken from, as in `label=frame["disease"]`."""
    name = getattr(values, "name", None)
    if not isinstance(name, str | int) or str(name) not in table.names or np.ndim(values) != 1:
        return None
    return str(name) if _is_copy(table.column(name).cells, column_cells(np.asarray(values))) else None


def column_holding(cells: Cells, table: Table) -> str | None:
    """The first of the table's columns that holds these very cells, whatever its name."""
    glance = table.fetch(np.arange(min(GLANCE_ROWS, len(table))))
    alike = (table.column_at(place) for place, own in enumerate(glance.cells.columns) if _is_copy(own, cells))
    return next((column.name for column in alike if _is_copy(column.cells, cells)), None)


def _is_copy(own: Cells, given: Cells) -> bool:
    return bool(as_text(own).equals(as_text(given[: len(own)])))


def warn_if_out_of_order(values: Any, rows: Any, what: str) -> None:
    """pandas users expect a series to be aligned by its index, and afield takes it by position."""
    if not isinstance(values, pd.Series) or not isinstance(rows, pd.DataFrame) or values.index.equals(rows.index):
        return
    if len(values) == len(rows) and rows.index.is_unique and rows.index.isin(values.index).all():
        warn(
            f"The {what} series has the frame's index in another order, and is taken by position. If it should "
            "follow the index, pass series.loc[frame.index]; if not, series.to_numpy()."
        )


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


def column_values(column: Column) -> Array:
    """The cells as they were written, with None for an empty one: 007 stays 007, and NA is a name."""
    rows, values = distinct_values(column.cells)
    return np.array([value if name_text(value) else None for value in values], dtype=object)[rows]


def group_columns(group: Any, table: Table) -> dict[Any, Array]:
    """The values of each column that `group` names; or those that it holds, under the name None."""
    if names := named_columns(group, table):
        return {name: column_values(table.column(name)) for name in names}
    return {None: given_values(group, len(table), "group")}


def has_column(name: Any, table: Table) -> bool:
    return isinstance(name, str | int) and bool(table.positions([name])[0] >= 0)


def read_weights(weight: Any, table: Table) -> Array:
    """From a column's name, or one value a row."""
    if isinstance(weight, str | int):
        column = table.column(weight)
    else:
        column = Column("weight", column_cells(given_values(weight, len(table), "weight")), table)
    weights = read_numbers(column).astype(np.float64)
    column.refuse_any(~(weights >= 0), "but a weight must be a number, 0 or more. Use 0 to leave a row out.")
    return weights
