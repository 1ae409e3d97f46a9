"""CSV and TSV files, plain or gzipped, in batches."""

import contextlib
import csv
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from afield.errors import InputError
from afield.io.cells import may_hold
from afield.io.grid import tidy_tables
from afield.io.header import ROWS_SEARCHED, Header, HeaderTest, find_header
from afield.io.options import Reading
from afield.io.table import Cells, Table, check_width
from afield.io.text_files import detect_encoding, is_utf8, open_bytes, open_text
from afield.messages import note

SEPARATORS = ",;\t|"
HEAD_BYTES = 2**21
BATCH_BYTES = 2**22  # and so the most that one row may take. Arrow reads some dozens of batches ahead


@dataclass(frozen=True)
class _Head:
    """The first rows of a file, split at one separator."""

    separator: str
    rows: list[list[str]]
    lines_before: list[int]  # for each row, and for the end of the last
    header: Header | None


def read_delimited(path: Path, reading: Reading, test: HeaderTest, unread: Sequence[Any]) -> Iterator[Table]:
    encoding = reading.encoding or detect_encoding(path)
    try:
        head = _split_head(path, encoding, reading, test)
        if head.header is None:
            raise InputError(f"{path} is empty.")
        check_width(head.header.width, str(path))
        first_row = head.header.row + reading.header
        header = head.rows[head.header.row] if reading.header else None
        batches = _batches(path, encoding, head, first_row, 0 if header is None else head.header.width)
        # Where the separator is not a comma, that may be because commas mark decimals.
        usual_decimal = "." if head.separator == "," else None
        yield from tidy_tables(header, batches, str(path), reading, unread, usual_decimal)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{path} is not all {encoding} text. Name its encoding with --encoding.") from error
        raise InputError(f"Cannot read {path}: {error}. Look for a quote that is never closed.") from error


def delimited_rows(path: Path, reading: Reading, test: HeaderTest) -> list[list[str]]:
    """Every row of a small file, titles and footnotes too."""
    encoding = reading.encoding or detect_encoding(path)
    try:
        separator = _split_head(path, encoding, reading, test).separator
        with open_text(path, encoding) as file:
            return list(csv.reader(file, delimiter=separator, skipinitialspace=True))
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as {encoding} text: {error}. Check its quotes, or --encoding.") from error


def _split_head(path: Path, encoding: str, reading: Reading, test: HeaderTest) -> _Head:
    """Split at the separator that gives the header. Where names do not settle that, DuckDB's sniffer does."""
    with open_text(path, encoding) as file:
        lines = file.readlines(HEAD_BYTES)
    if lines and "\0" in lines[0]:
        raise InputError(f"{path} is not {encoding} text. If it is UTF-16 with no mark, use --encoding utf-16-le.")
    heads = [_split(lines, separator, test) for separator in reading.separator or SEPARATORS]
    ranks = [(head.header.score, head.header.width > 1) if head.header else (-1, False) for head in heads]
    best = [head for head, rank in zip(heads, ranks, strict=True) if rank == max(ranks)]
    if len(best) == 1 or not max(ranks)[1]:
        return best[0]
    sniffed = _sniff_separator(lines[: best[0].lines_before[-1]])
    return next((head for head in best if head.separator == sniffed), best[0])


def _split(lines: list[str], separator: str, test: HeaderTest) -> _Head:
    reader = csv.reader(lines, delimiter=separator)
    rows, lines_before = [], [0]
    with contextlib.suppress(csv.Error):  # a cell too long for this parser: the rows above it will do
        for row in islice(reader, ROWS_SEARCHED):
            rows.append([cell.strip().strip('"') for cell in row])
            lines_before.append(reader.line_num)
    return _Head(separator, rows, lines_before, find_header(rows, test))


def _sniff_separator(lines: list[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(line.rstrip("\r\n") + "\n" for line in lines), encoding="utf-8")
        query = "select Delimiter from sniff_csv(?, all_varchar = true, ignore_errors = true)"
        try:
            return str(database.execute(query, [str(sample)]).fetchall()[0][0])
        except duckdb.Error as error:
            raise InputError("Cannot tell what separates the file's cells. Name it with --separator.") from error


def _batches(path: Path, encoding: str, head: _Head, first_row: int, named: int) -> Iterator[list[Cells]]:
    lengths = Counter(len(row) for row in head.rows[first_row:] if any(row))
    width = next((length for length, _ in lengths.most_common() if length >= named), max(named, 1))
    header_length = len(head.rows[first_row - 1]) if named else width
    if width > header_length and any(any(row[header_length:]) for row in head.rows[first_row:]):
        width = header_length  # values past the header's end are a fault, such as a separator within a cell
    misfits = _Misfits(path, head.separator, width)
    names = [str(place) for place in range(width)]
    skipped = head.lines_before[first_row]
    with open_bytes(path) as file:
        try:
            reader = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows=skipped,
                    block_size=BATCH_BYTES,
                    encoding="utf8" if is_utf8(encoding) else encoding,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(delimiter=head.separator, newlines_in_values=True, invalid_row_handler=misfits),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            quotes_checked = False
            for batch in reader:
                if not quotes_checked and any(may_hold(cells, b"\r\n") for cells in batch.columns):
                    _check_quotes(path, encoding, head.separator)
                    quotes_checked = True
                yield batch.columns
        except pa.ArrowInvalid as error:
            if misfits.fault:
                raise InputError(misfits.fault) from error
            if lengths or len(head.rows) == ROWS_SEARCHED:
                raise
    if misfits.remarks:
        note(f"Skipped {misfits.remarks} line(s) of {path} that hold a remark instead of a row.")


def _check_quotes(path: Path, encoding: str, separator: str) -> None:
    """A stray quote makes one cell of the rows below it. Arrow lets that pass, and Python's strict parser does not."""
    limit = csv.field_size_limit(BATCH_BYTES)
    try:
        with open_text(path, encoding) as file:
            reader, start = csv.reader(file, delimiter=separator, strict=True), 0
            while True:
                try:
                    if next(reader, None) is None:
                        return
                except csv.Error as error:
                    if reader.line_num > start + 1 or "end of data" in str(error):
                        raise InputError(
                            f"In {path}, a quote on line {start + 1} is never properly closed, so the lines below it "
                            'would be lost. Remove it, or put the cell in quotes and write its own quotes as "".'
                        ) from error
                start = reader.line_num
    finally:
        csv.field_size_limit(limit)


@dataclass
class _Misfits:
    """Decides on lines with the wrong number of cells: blank lines and remarks are skipped, and others refused."""

    path: Path
    separator: str
    width: int
    remarks: int = 0
    fault: str = ""

    def __call__(self, row: Any) -> str:
        if not row.text.strip(f' \t"\x1a{self.separator}'):
            return "skip"
        is_prose = row.actual_columns == 1 and self.width > 2 and " " in row.text and "\n" not in row.text
        if row.text.startswith("#") or (is_prose and not any(mark in row.text for mark in ";\t|")):
            self.remarks += 1
            return "skip"
        self.fault = (
            f"In {self.path}, row {row.number} (counting the header) has {row.actual_columns} cell(s) where there are "
            f"{self.width} columns: {row.text[:80]!r}. Put quotes round cells that hold a {self.separator!r}, "
            "and check that the file is whole."
        )
        return "error"
