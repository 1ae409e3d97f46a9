"""Reading what is known of a table's rows beside their features: their groups and weights. Several tables stack."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.errors import InputError
from afield.io.cells import as_text
from afield.io.frames import column_cells, is_path
from afield.io.numbers import read_numbers
from afield.io.reading import read_table
from afield.io.table import Column, Table
from afield.numerics.matrices import stack_rows
from afield.problem.roles import column_values, given_values, named_columns


def as_several(rows: Any) -> list[Any]:
    """One table, a list of several, or None, as a list. A list of rows is one table."""
    is_several = isinstance(rows, list | tuple) and len(rows) > 0
    is_several = is_several and all(is_path(each) or len(getattr(each, "shape", ())) == 2 for each in rows)
    return list(rows) if is_several else [] if rows is None else [rows]


def read_stacked(rows: Any, title: str, **options: Any) -> Table:
    """As `read_table`, but several tables with the same columns are laid end to end."""
    given = as_several(rows)
    tables = [read_table(each, title, **options) for each in given]
    first = tables[0]
    if len(tables) == 1:
        return first
    if len({None if table.matrix is None else table.matrix.shape[1] for table in tables}) > 1:
        raise InputError(f"The parts of {title} must all be tables, or all be arrays of one width.")
    parts = []
    for table in tables:
        first.require(table.names, f"But {table.title} has it, and tables that are stacked need the same columns.")
        places = table.require(first.names, f"But {first.title} has it, and stacked tables need the same columns.")
        parts.append([table.cells.column(int(place)) for place in places])
    marks = {table.reading.decimal for table in tables} - {None}
    if len(marks) > 1:
        raise InputError(f"The parts of {title} write numbers with different decimal marks. Save them alike.")
    return replace(
        first,
        cells=pa.table(list(map(_stacked_cells, zip(*parts, strict=True))), names=first.names),
        title=" + ".join(dict.fromkeys(table.title for table in tables)),
        reading=replace(first.reading, decimal=next(iter(marks), None)),
        untyped=any(table.untyped for table in tables),
        matrix=None if first.matrix is None else stack_rows([table.matrix for table in tables]),
        row_numbers=None,
    )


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


def _stacked_cells(parts: Sequence[Any]) -> Any:
    try:
        return pa.concat_tables([pa.table({"": cells}) for cells in parts], promote_options="permissive").column(0)
    except pa.ArrowException:  # such as a CSV file's text beside Parquet's numbers
        return pa.chunked_array(list(map(as_text, parts)))
