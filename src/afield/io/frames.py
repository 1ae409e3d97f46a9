"""Frames and arrays that are already in memory."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Matrix
from afield.errors import InputError
from afield.io.numbers import with_decimal
from afield.io.options import Reading
from afield.io.table import IGNORE_ATTRIBUTE, Cells, Table, check_width, column_names
from afield.names import name_text


def is_path(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike)


def is_dask_frame(rows: Any) -> bool:
    return hasattr(type(rows), "__dask_graph__") and hasattr(type(rows), "columns") and rows.ndim == 2


def memory_table(rows: Any, title: str, reading: Reading, unread: Sequence[Any] = ()) -> Table:
    """A frame of any library, a mapping of columns, a list of records, an array or a sparse matrix, as a table."""
    if isinstance(rows, Mapping) and rows and all(map(pd.api.types.is_scalar, rows.values())):
        rows = [rows]
    is_records = isinstance(rows, list) and bool(rows) and isinstance(rows[0], Mapping)
    if is_records or isinstance(rows, pd.Series | Mapping) or (isinstance(rows, np.ndarray) and rows.dtype.names):
        try:
            rows = pd.DataFrame(rows)
        except ValueError as error:
            raise InputError(f"Cannot make a table of {title}: {error}. Give a list of values a column.") from error
    if isinstance(rows, pd.DataFrame):
        check_width(rows.shape[1], title)
        names = list(rows.columns)
        columns = [column_cells(values) for _, values in rows.items()]
        attributes = rows.attrs
    elif isinstance(rows, np.ndarray | list | tuple) or hasattr(rows, "tocsr"):
        return Table(pa.table({}), title, reading, matrix=as_matrix(rows, title))
    else:
        arrow = rows if isinstance(rows, pa.Table) else _arrow_table(rows, title)
        names = arrow.column_names
        columns = arrow.columns
        attributes = json.loads((arrow.schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    names = column_names(names, title)
    declared = frozenset(name for name, cells in zip(names, columns, strict=True) if pa.types.is_dictionary(cells.type))
    cells = pa.table(list(map(_plain, columns)), names=names)
    table = Table(cells, title, reading, categorical=declared, ignored=tuple(attributes.get(IGNORE_ATTRIBUTE, ())))
    return with_decimal(table, unread, ".")


def with_index_columns(rows: Any, names: Sequence[Any]) -> Any:
    """A pandas or Dask frame with those of these columns that only its index has; any other rows as they are."""
    if is_dask_frame(rows):
        return rows.map_partitions(with_index_columns, list(names)) if rows.index.name in names else rows
    if not isinstance(rows, pd.DataFrame):
        return rows
    levels = [name for name in rows.index.names if name is not None and name in names and name not in rows.columns]
    return rows.reset_index(levels) if levels else rows


def as_matrix(rows: Any, title: str) -> Matrix:
    """A 2-D array of numbers, or a CSR matrix; the caller's own memory where possible."""
    if hasattr(rows, "tocsr"):
        return rows.tocsr()
    try:
        matrix = np.ma.filled(rows.astype(float), np.nan) if np.ma.isMaskedArray(rows) else np.asarray(rows)
        if matrix.dtype.kind not in "fiub":
            matrix = matrix.astype(np.float64, casting="same_kind" if matrix.dtype.kind in "cMm" else "unsafe")
    except (ValueError, TypeError) as error:
        raise InputError(f"An array must hold numbers only, and {title} does not. Pass a frame instead.") from error
    if matrix.ndim != 2:
        raise InputError(f"An array needs rows and columns, but the shape of {title} is {matrix.shape}.")
    return matrix


def column_cells(values: Any) -> Cells:
    """A pandas or NumPy column as Arrow cells, without a copy where it holds plain numbers."""
    if isinstance(values, pd.Series):  # which is slow to convert, for one row
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values.dtype, pd.SparseDtype | pd.PeriodDtype | pd.IntervalDtype):
        values = np.asarray(values, dtype=None if isinstance(values.dtype, pd.SparseDtype) else object)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return pa.array(np.asarray(values, values.dtype.newbyteorder("=") if values.itemsize <= 8 else np.float64))
    try:
        cells = pa.array(values, from_pandas=True)
        if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
            return cells
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    # Of mixed or unusual types, or with characters that UTF-8 cannot hold.
    return pa.array([name_text(value).encode(errors="replace") for value in values], pa.large_string())


def _arrow_table(rows: Any, title: str) -> pa.Table:
    import narwhals

    try:
        frame = narwhals.from_native(rows)
    except TypeError:
        raise InputError(
            f"Give {title} as a path, a pandas or Polars frame, an array or a sparse matrix, not {type(rows).__name__}."
        ) from None
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    for name, dtype in frame.schema.items():
        if dtype in (narwhals.Int128, narwhals.UInt128):  # which Arrow lacks. Text keeps every digit of an id
            fits = all(abs(end or 0) < 2**63 for end in (frame[name].min(), frame[name].max()))
            frame = frame.with_columns(frame[name].cast(narwhals.Int64 if fits else narwhals.String))
    try:
        return frame.to_arrow()
    except pa.ArrowException as error:
        raise InputError(f"Cannot read a column of {title}: {error}. Cast it to text or numbers.") from error


def _plain(cells: Cells) -> Cells:
    """In one of the types that the rest of afield expects."""
    if pa.types.is_dictionary(cells.type):
        values = cells.type.value_type
        if pa.types.is_string_view(values):
            values = pa.large_string()
            cells = cells.cast(pa.dictionary(pa.int64(), values))
        cells = cells.cast(values)
    if pa.types.is_float16(cells.type):
        return pc.cast(cells, pa.float32())
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells
