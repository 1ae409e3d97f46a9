"""Writing tables whole or not at all, with no text that a spreadsheet would run as a formula."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.errors import InputError
from afield.io.cells import as_floats, as_text, escape, is_numeric, matches, may_hold
from afield.io.files import BINARY, COMPRESSED, PARQUET, UNREAD, named_format
from afield.io.frames import memory_table
from afield.io.options import Reading
from afield.io.outputs import written_whole
from afield.io.table import Cells
from afield.io.workbooks import write_workbook

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def write_table(path: str | os.PathLike[str], frame: Any) -> None:
    """Write a frame's columns, without its index: as Parquet, xlsx, TSV or CSV by its ending."""
    write_batches(path, [memory_table(frame, "the table", Reading(decimal=".")).cells])


def check_table_path(path: str | os.PathLike[str] | None) -> None:
    """Refuse, before any work, an ending that promises a format which afield does not write."""
    name = Path(path or "")
    suffix = named_format(name) if name.suffix.lower() in _CODECS else name.suffix.lower()
    if suffix in (*BINARY, *COMPRESSED, *UNREAD) and name.suffix.lower() not in (*PARQUET, ".xlsx"):
        raise InputError(f"Cannot write a table as {path}. End its name with .csv, .tsv, .csv.gz, .xlsx or .parquet.")


def write_batches(path: str | os.PathLike[str], batches: Iterable[pa.Table]) -> int:
    """As `write_table`, for one or more Arrow tables with the same columns. Returns the number of rows."""
    check_table_path(path)
    suffix = Path(path).suffix.lower()
    with written_whole(path) as scratch, scratch.open("wb") as file:
        if suffix in (*PARQUET, ".xlsx"):
            return (_write_parquet if suffix in PARQUET else write_workbook)(file, batches)
        with pa.output_stream(file, compression=_CODECS.get(suffix)) as stream:
            return write_csv(stream, batches, "\t" if named_format(Path(path)) == ".tsv" else ",")


def write_csv(file: Any, batches: Iterable[pa.Table], separator: str = ",") -> int:
    """UTF-8 to a binary file. Arrow's own writer would quote every string, and so every number read as text."""
    first, batches = _peek(batches)
    file.write(_lines([pa.array([name]) for name in first.column_names], separator))
    return _write_each(batches, lambda batch: file.write(_lines(batch.columns, separator)))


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

    first, batches = _peek(batches)
    # For values that never repeat, as probabilities do not, a dictionary and compression cost time and save nothing.
    packed = [name for name, cells in zip(first.column_names, first.columns, strict=True) if not _is_noise(cells)]
    compression = dict.fromkeys(packed, "snappy")
    with parquet.ParquetWriter(file, first.schema, use_dictionary=packed, compression=compression) as writer:
        return _write_each(batches, writer.write_table)


def _is_noise(cells: Cells) -> bool:
    sample = cells[:2000]
    return bool(pa.types.is_float64(cells.type) and pc.count_distinct(sample).as_py() == len(sample))


def _peek(batches: Iterable[pa.Table]) -> tuple[pa.Table, Iterable[pa.Table]]:
    rest = iter(batches)
    first = next(rest)
    return first, chain([first], rest)


def _write_each(batches: Iterable[pa.Table], write: Callable[[pa.Table], object]) -> int:
    """Write each batch on a second thread while the next is made. Returns the number of rows."""
    rows = 0
    with ThreadPoolExecutor(1) as writer:
        writing: Future[object] = writer.submit(object)
        for batch in batches:
            writing.result()
            writing = writer.submit(write, batch)
            rows += len(batch)
        writing.result()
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
        return as_text(pa.array(as_floats(cells)) if pa.types.is_duration(cells.type) else cells)
    text = escape(as_text(cells))
    # Semicolons and tabs are quoted too: a spreadsheet set to split at them would find a formula behind one.
    if not may_hold(text, f'{separator};\t"\r\n'.encode()):
        return text
    quoted = _joined(['"', pc.replace_substring(text, '"', '""'), '"'], "")
    return pc.if_else(pa.array(matches(text, rf'(?s).*[{separator};\t"\r\n].*')), quoted, text)


def _joined(parts: list[Any], separator: str) -> Cells:
    typed = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*typed)
