"""Writing tables whole or not at all, with no text that a spreadsheet would run as a formula."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.errors import InputError
from afield.outputs import written_whole
from afield.tables.cells import as_text, is_numeric, matches, may_hold
from afield.tables.escaping import escape
from afield.tables.frames import memory_table
from afield.tables.matrix_files import MATRIX_SUFFIXES
from afield.tables.options import Reading
from afield.tables.reading import OTHER_FORMATS, PARQUET, WORKBOOKS
from afield.tables.table import Cells


def write_table(path: str | os.PathLike[str], frame: Any) -> None:
    """Write a frame's columns, without its index: as Parquet, TSV or CSV by the path's ending, gzipped for .gz."""
    write_batches(path, [memory_table(frame, "the table", Reading(decimal=".")).cells])


def check_table_path(path: str | os.PathLike[str] | None) -> None:
    """Refuse, before any work, an ending that promises a format which afield does not write."""
    if path is not None and Path(path).suffix.lower() in (*WORKBOOKS, *MATRIX_SUFFIXES, *OTHER_FORMATS):
        raise InputError(f"Cannot write a table as {path}. End its name with .csv, .tsv, .csv.gz or .parquet.")


def write_batches(path: str | os.PathLike[str], batches: Iterable[pa.Table]) -> int:
    """As `write_table`, for one or more Arrow tables with the same columns. Returns the number of rows."""
    check_table_path(path)
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    with written_whole(path) as scratch, scratch.open("wb") as file:
        if suffixes and suffixes[-1] in PARQUET:
            return _write_parquet(file, batches)
        with pa.output_stream(file, compression="gzip" if suffixes[-1:] == [".gz"] else None) as stream:
            return write_csv(stream, batches, "\t" if ".tsv" in suffixes else ",")


def write_csv(file: Any, batches: Iterable[pa.Table], separator: str = ",") -> int:
    """UTF-8 to a binary file. Arrow's own writer would quote every string, and so every number read as text."""
    rows = 0
    for place, batch in enumerate(batches):
        if place == 0:
            file.write(_lines([pa.array([name]) for name in batch.column_names], separator))
        file.write(_lines(batch.columns, separator))
        rows += len(batch)
    return rows


def write_json(file: Any, batches: Iterable[pa.Table]) -> int:
    """One JSON array to a binary file, with an object a row."""
    rows = 0
    for batch in batches:
        records = batch.to_pandas().to_json(orient="records", date_format="iso", double_precision=15)
        file.write((("," if rows else "[") + records[1:-1]).encode())
        rows += len(batch)
    file.write(b"]\n")
    return rows


def _write_parquet(file: Any, batches: Iterable[pa.Table]) -> int:
    from pyarrow import parquet

    rest = iter(batches)
    first, rows = next(rest), 0
    # Probabilities hardly repeat, so a dictionary would cost time and save nothing.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        for batch in chain([first], rest):
            writer.write_table(batch)
            rows += len(batch)
    return rows


def _lines(columns: list[Cells], separator: str) -> Any:
    if not len(columns[0]):
        return b""
    fields = [_field(cells, separator) for cells in columns]
    fields[-1] = _joined([fields[-1], "\n"], "")
    lines = _joined(fields, separator)
    return lines.buffers()[2][: np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]]


def _field(cells: Cells, separator: str) -> Cells:
    if pa.types.is_boolean(cells.type):
        return as_text(pc.if_else(cells, "True", "False"))
    if is_numeric(cells):
        return as_text(cells)
    text = escape(as_text(cells))
    # Semicolons and tabs are quoted too: a spreadsheet set to split at them would find a formula behind one.
    if not may_hold(text, f'{separator};\t"\r\n'.encode()):
        return text
    quoted = _joined(['"', pc.replace_substring(text, '"', '""'), '"'], "")
    return pc.if_else(pa.array(matches(text, rf'(?s).*[{separator};\t"\r\n].*')), quoted, text)


def _joined(parts: list[Any], separator: str) -> Cells:
    typed = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*typed)
