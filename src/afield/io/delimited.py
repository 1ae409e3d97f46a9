"""CSV and TSV files, in batches. Arrow splits every row; this module finds the separator and mends or refuses lines."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from afield.errors import InputError
from afield.io.cells import matches
from afield.io.files import open_bytes
from afield.io.grid import REMARK, ROWS_SEARCHED, Header, HeaderTest, find_header, tidy_tables
from afield.io.options import Reading
from afield.io.table import BATCH_ROWS, Table, check_width
from afield.messages import note

SEPARATORS = ",;\t|"
# Sizes in characters.
CELL_SIZE = 8
HEAD_SIZE = 2**18
BATCH_SIZE = 2**22  # and the most that a quoted cell may take
LARGEST_BATCH = 2**28


def read_delimited(path: Path, reading: Reading, test: HeaderTest, unread: Sequence[Any]) -> Iterator[Table]:
    file = _TextFile(path, reading.encoding)
    separator, rows, header = _layout(file, reading, test)
    if header is None:
        raise InputError(f"{path} is empty.")
    names = rows[header.row] if reading.header else None
    start = header.row + reading.header
    size = min(max(BATCH_SIZE, BATCH_ROWS * header.width * CELL_SIZE), LARGEST_BATCH)
    batches = _batches(path, file.blocks(separator, size), separator, _width(rows[start:], names, header), start)
    # Where the separator is not a comma, that may be because commas mark decimals.
    usual_decimal = "." if separator == "," else None
    yield from tidy_tables(names, batches, str(path), reading, unread, usual_decimal)


def delimited_rows(path: Path, reading: Reading, test: HeaderTest) -> list[list[str]]:
    """Every row of a small file, titles and footnotes too."""
    file = _TextFile(path, reading.encoding)
    separator = _layout(file, reading, test)[0]
    return _ragged_rows(path, "".join(file.blocks(separator, BATCH_SIZE)), separator)


class _TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding or _detect_encoding(path)

    def stretches(self, size: int) -> Any:
        """Whole lines, about so many characters at a time."""
        try:
            with io.TextIOWrapper(open_bytes(self.path), self.encoding, newline="") as file:
                while text := file.read(size) + file.readline():
                    yield text if text.endswith(("\r", "\n")) else text + "\n"
        except UnicodeError as error:
            raise InputError(f"{self.path} is not all {self.encoding} text. Name its --encoding.") from error

    def blocks(self, separator: str, size: int) -> Iterator[str]:
        """Whole rows. Arrow would let a stray quote make one cell of the rows below it, so that is refused here."""
        ends = rf"\x{ord(separator):02x}\r\n"
        # Each cell is unquoted, or quoted. One with more text after its closing quote must be within a line.
        cell = rf'[^"{ends}][^{ends}]*|"(?:[^"]|"")*" *|"(?:[^"\r\n]|"")*"[^"{ends}][^{ends}]*'
        whole_rows = rf"^(?:(?:(?:{cell})?[{ends}])*(?:{cell})?[\r\n])?"
        rest = ""
        for count, text in enumerate(chain(self.stretches(size), [""]), 1):
            block = _without_indents(rest + text, separator)
            is_whole = '"' not in block or pc.match_substring_regex(block, whole_rows + "$").as_py()
            rest = "" if is_whole else pc.replace_substring_regex(block, whole_rows, "").as_py()
            yield block.removesuffix(rest)
            if len(rest) > (BATCH_SIZE if text else 0):
                lines = [len(part.encode().splitlines()) for part in chain([rest], islice(self.stretches(size), count))]
                line = 1 + sum(lines[1:]) - lines[0]
                raise InputError(
                    f"In {self.path}, a quote on line {line} is never properly closed, so the lines below it "
                    'would be lost. Remove it, or put the cell in quotes and write its own quotes as "".'
                )


def _detect_encoding(path: Path) -> str:
    """Judged on the first stretch that is not ASCII, which may be far into the file."""
    with open_bytes(path) as file:
        sample = next((block for block in iter(lambda: file.read(HEAD_SIZE), b"") if not block.isascii()), None)
        if sample is None:
            return "utf-8"
        while not sample[-2:].isascii() and (rest := file.read(2)):  # so as not to end within a character
            sample += rest
    from charset_normalizer import from_bytes

    candidates = ["utf_8", "utf_16", "cp1252"]
    found = from_bytes(sample, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    possible = [name for name in candidates if any(name in match.could_be_from_charset for match in found)]
    if not possible:
        raise InputError(f"{path} is not UTF-8, UTF-16 or cp1252 text. If it is text, name its --encoding.")
    if possible[0] == "cp1252":
        note(f"{path} is not UTF-8, and was read as cp1252 (Western European). If that is wrong, name its --encoding.")
    return possible[0].replace("_", "-")


def _without_indents(text: str, separator: str) -> str:
    """Arrow takes a quote for one only at the very start of a cell, so the spaces in `1, "a, b"` must go."""
    text = text.removeprefix("\ufeff")
    if separator == " " or '"' not in text or ' "' not in text:  # one character is far quicker to find
        return text
    ends = rf"\x{ord(separator):02x}\r\n"
    return re.sub(rf'(?<![^{ends}])(?:("(?:[^"]++|"")*+"?)| ++("(?:[^"\r\n]++|"")*+"(?= *[{ends}])))', r"\1\2", text)


def _layout(file: _TextFile, reading: Reading, test: HeaderTest) -> tuple[str, list[list[str]], Header | None]:
    """The separator, the first rows as it splits them, and the header among those."""
    with closing(file.stretches(HEAD_SIZE)) as stretches:
        head = "".join(islice(io.StringIO("".join(islice(stretches, 2)), newline=""), ROWS_SEARCHED))
    if "\0" in head[:1000].partition("\n")[0]:
        raise InputError(f"{file.path} is not text. If it is UTF-16 with no mark, use --encoding utf-16-le.")
    marks = reading.separator or SEPARATORS
    splits = {mark: _ragged_rows(file.path, _without_indents(head, mark), mark) for mark in marks}
    headers = {mark: find_header(rows, test) for mark, rows in splits.items()}
    separator = max(splits, key=lambda mark: _merit(splits[mark], headers[mark]))
    return separator, splits[separator], headers[separator]


def _merit(rows: list[list[str]], header: Header | None) -> tuple[float, ...]:
    """The right separator gives the named columns, rows as long as the header, and cells that hold no other."""
    if header is None:
        return ()
    table = [row for row in rows[header.row :] if any(row)]
    even = sum(len(row) == len(table[0]) for row in table)
    cells = pa.array([cell for row in table for cell in row], pa.large_string())
    return header.score, header.width > 1, even, matches(cells, rf"[^{SEPARATORS}]*|[^A-Za-z;\t|]*").mean()


def _width(rows: list[list[str]], names: list[str] | None, header: Header) -> int:
    """How many cells a row has: the usual number, as the header may end in more empty cells than the rows, or fewer."""
    lengths = Counter(len(row) for row in rows if any(row))
    if names is None:
        return lengths.most_common(1)[0][0]
    if any(any(map(str.strip, row[len(names) :])) for row in rows):
        return len(names)  # values past the header's end are a fault, such as a separator within a cell
    return next((length for length, _ in lengths.most_common() if length >= header.width), header.width)


def _parse(text: str, separator: str, width: int, skip: int | None = None) -> tuple[pa.Table, list[Any]]:
    """The rows of this width as text, and Arrow's record of each other row. `skip` drops so many, and empty lines."""
    misfits: list[Any] = []

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    content = text.encode() or b"\n"
    names = list(map(str, range(width)))
    rows = csv.ReadOptions(column_names=names, block_size=len(content), use_threads=False, skip_rows_after_names=skip)
    parsing = csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=skip is not None, invalid_row_handler=set_aside
    )
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    return csv.read_csv(pa.BufferReader(content), rows, parsing, as_text), misfits


def _ragged_rows(path: Path, text: str, separator: str) -> list[list[str]]:
    """Arrow reads rows of one length only. So it reads those of one cell, and then the others, padded."""
    single, longer = _parse(text, separator, 1)
    rows = [[cell] for cell in single[0].to_pylist()]
    width = max((row.actual_columns for row in longer), default=1)
    check_width(width, str(path))
    padded = "".join(row.text + separator * (width - row.actual_columns) + "\n" for row in longer)
    columns = [cells.to_pylist() for cells in _parse(padded, separator, width)[0].columns]
    for row, *cells in zip(longer, *columns, strict=False):  # the last may be cut off within its quotes
        rows.insert(row.number - 1, cells[: row.actual_columns])
    return rows


def _batches(path: Path, blocks: Iterator[str], separator: str, width: int, start: int) -> Iterator[pa.Table]:
    """The rows from `start` on. Of the lines with too few or too many cells, only blanks and remarks are let by."""
    above = 0
    remarks: list[int] = []
    for block in filter(None, blocks):
        skip = 0 if above else start
        table, misfits = _parse(block, separator, width, skip)
        for row in (row for row in misfits if row.text.strip(f' \t"\x1a{separator}')):
            if not _is_remark(row, follows_one=remarks[-1:] == [above + row.number - 1]):
                raise InputError(
                    f"In {path}, row {above + row.number} (counting the header) has {row.actual_columns} cell(s) where "
                    f"there are {width} columns: {row.text[:80]!r}. Put quotes round cells that hold a {separator!r}, "
                    "and check that the file is whole."
                )
            remarks.append(above + row.number)
        above += skip + len(table) + len(misfits)
        yield table
    if remarks:
        note(f"Skipped {len(remarks)} line(s) of {path} that hold a remark instead of a row.")


def _is_remark(row: Any, follows_one: bool) -> bool:
    text = row.text.strip('" ')
    if row.text.startswith("#") or (row.actual_columns < row.expected_columns and REMARK.match(text)):
        return True
    is_prose = row.expected_columns > 2 and " " in text and not re.search(r"[;\t|\n]", text)
    return row.actual_columns == 1 and (is_prose or follows_one)
