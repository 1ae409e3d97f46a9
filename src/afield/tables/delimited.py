"""CSV and TSV files, plain or gzipped, in batches."""

import contextlib
import csv
import io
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
from afield.messages import note
from afield.tables.grid import tidy_tables
from afield.tables.header import ROWS_SEARCHED, Header, HeaderTest, find_header
from afield.tables.options import Reading
from afield.tables.table import Cells, Table

SEPARATORS = ",;\t|"
HEAD_BYTES = 2**21
BATCH_BYTES = 2**23  # and so the most that one row may take


@dataclass(frozen=True)
class _Head:
    """The first rows of a file, split at one separator."""

    separator: str
    rows: list[list[str]]
    lines_before: list[int]  # for each row, and for the end of the last
    header: Header | None


def read_delimited(path: Path, reading: Reading, test: HeaderTest, unread: Sequence[Any]) -> Iterator[Table]:
    encoding = reading.encoding or _detect_encoding(path)
    try:
        head = _split_head(path, encoding, reading, test)
        if head.header is None:
            raise InputError(f"{path} is empty.")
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
    encoding = reading.encoding or _detect_encoding(path)
    try:
        separator = _split_head(path, encoding, reading, test).separator
        with _open_text(path, encoding) as file:
            return list(csv.reader(file, delimiter=separator, skipinitialspace=True))
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as {encoding} text: {error}. Check its quotes, or --encoding.") from error


def _open(path: Path) -> Any:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def _open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open(path), "utf-8-sig" if _is_utf8(encoding) else encoding, newline="")


def _is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("_", "").replace("-", "") in ("utf8", "utf8sig")


def _detect_encoding(path: Path) -> str:
    """Judged on the first stretch that is not ASCII, which may be far into the file."""
    with _open(path) as file:
        sample = next((block for block in iter(lambda: file.read(HEAD_BYTES), b"") if not block.isascii()), None)
        if sample is None:
            return "utf-8"
        while not sample[-2:].isascii() and (rest := file.read(2)):  # so as not to end within a character
            sample += rest
    from charset_normalizer import from_bytes

    candidates = ("utf_8", "utf_16", "cp1252")
    found = from_bytes(sample, cp_isolation=list(candidates), threshold=100, preemptive_behaviour=False)
    possible = {encoding for match in found for encoding in match.could_be_from_charset}
    if not possible.intersection(candidates):
        raise InputError(f"{path} is not UTF-8, UTF-16 or cp1252 text. If it is text, name its --encoding.")
    return min(possible.intersection(candidates), key=candidates.index).replace("_", "-")


def _split_head(path: Path, encoding: str, reading: Reading, test: HeaderTest) -> _Head:
    """Split at the separator that gives the header. Where names do not settle that, DuckDB's sniffer does."""
    with _open_text(path, encoding) as file:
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
    with _open(path) as file:
        try:
            reader = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows=skipped,
                    block_size=BATCH_BYTES,
                    encoding="utf8" if _is_utf8(encoding) else encoding,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(delimiter=head.separator, newlines_in_values=True, invalid_row_handler=misfits),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            yield from (batch.columns for batch in reader)
        except pa.ArrowInvalid as error:
            if misfits.fault:
                raise InputError(misfits.fault) from error
            if lengths or len(head.rows) == ROWS_SEARCHED:
                raise
    if misfits.remarks:
        note(f"Skipped {misfits.remarks} line(s) of {path} that hold a remark instead of a row.")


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
            f"In {self.path}, row {row.number} (counting the header) has {row.actual_columns} cells where there are "
            f"{self.width} columns: {row.text[:80]!r}. Put quotes round cells that hold a {self.separator!r}, "
            "and check that the file is whole."
        )
        return "error"
