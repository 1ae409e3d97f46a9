"""Numbers as people write them: decimal commas, thousands separators, currency signs, brackets."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.cells import NO_NUMBER, as_floats, as_text, distinct_text, is_among, is_numeric, matches, may_hold
from afield.io.dates import OTHER_REMEDIES, looks_dated
from afield.io.table import Cells, Column, Table

CELLS_SAMPLED = 50_000
DURATION = "h:mm:ss"
# As spreadsheets, pandas and OpenDocument write them: 49:52:00, 2 days 01:52:00, PT49H52M00S.
DURATION_PATTERN = r"-?(?:\d+ days?,? \+?)?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?|-?PT\d+H\d+M[\d.]+S"

# The second form of grouping is the Indian one, 12,34,567.
_WITH_POINT = r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3}))(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_WITH_COMMA = r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?|,\d+)(?:[eE][+-]?\d+)?"
_TIDYING = (
    (r"[\x{2212}\x{2013}]", "-"),
    (r"\s*[\p{Sc}%]\s*", ""),
    (r"^\((.+)\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
)
_SPACED = r"[+-]?\d{1,3}(?:[ '\x{2019}]\d{3})+(?:[.,]\d+)?"


def parse_numbers(text: Cells, decimal: str | None) -> tuple[Array, Array]:
    """Each string's number, or NaN; and which strings, such as 1,234, need a decimal mark that nothing shows.

    The strings' own decimal mark comes first, then `decimal`. Signs of currency and per cent are dropped: 35% is 35.
    """
    text = _tidied(text)
    with_point = matches(text, _WITH_POINT)
    with_comma = matches(text, _WITH_COMMA)
    decimal = _shown_mark(with_point, with_comma) or decimal
    if decimal == ",":
        with_point = with_point & ~with_comma
    comma_style = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    plain = pc.if_else(pa.array(with_point), pc.replace_substring(text, ",", ""), comma_style)
    plain = pc.if_else(pa.array(with_point | with_comma), plain, pa.scalar(None, plain.type))
    values = pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    ambiguous = with_point & with_comma & matches(text, ".*[.,].*") & (decimal is None)
    return values, ambiguous


def shown_decimal(text: Cells) -> str | None:
    """The decimal mark that these strings show, if they show one only."""
    if not may_hold(text, b".,"):
        return None
    text = _tidied(text.filter(pa.array(matches(text, r"[^A-Za-z]*[.,][^A-Za-z]*"))))
    return _shown_mark(matches(text, _WITH_POINT), matches(text, _WITH_COMMA))


def with_decimal(table: Table, unread: Sequence[Any], usual: str | None) -> Table:
    """The table with the decimal mark that its first rows show, or else the one that is usual for its format."""
    if table.reading.decimal is not None:
        return table
    read = table.without(unread).cells
    columns = [read.column(place) for place, kind in enumerate(read.schema.types) if str(kind).endswith("string")]
    samples = [as_text(cells[: max(20, CELLS_SAMPLED // len(columns))]) for cells in columns]
    shown = shown_decimal(pa.concat_arrays(samples)) if samples else None
    return replace(table, reading=replace(table.reading, decimal=shown or usual))


def read_numbers(column: Column, unknown: Sequence[str] = (), unit: str = "", percent: float = 1.0) -> Array:
    """The column as floats, NaN where unknown; perhaps the caller's own memory. Any other cell is refused.

    `unit` may follow each number, or is `DURATION`, which is read in seconds. `percent` is what 1% is worth.
    """
    values = plain_numbers(column)
    if values is None:
        values = _written_numbers(column, unknown, unit, percent)
    if unknown:
        codes = parse_numbers(pa.array(unknown), column.table.reading.decimal)[0].astype(values.dtype)
        values = np.where(np.isin(values, codes), np.nan, values)
    column.refuse_any(np.isinf(values), "which is not a finite number. Correct it, or leave it blank.")
    return values


def truths_as_digits(text: Cells) -> Cells:
    """True as 1 and False as 0, so that a column of them reads alike from a frame and from a file."""
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(pa.array(is_among(text, [word])), digit, text)
    return text


def plain_numbers(column: Column) -> Array | None:
    """The usual cases, which need no patterns: numbers already, or text that Arrow reads but for its blanks."""
    cells = column.cells
    if is_numeric(cells):
        return as_floats(cells)
    text = as_text(cells)
    decimal = column.table.reading.decimal
    if decimal != "." and may_hold(text, b"."):
        return None
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    for codes in ((), NO_NUMBER):
        blank = is_among(text, codes) if codes else pc.binary_length(text).to_numpy() == 0
        with contextlib.suppress(pa.ArrowInvalid):
            known = pc.if_else(pa.array(blank), pa.scalar(None, text.type), text) if blank.any() else text
            pc.cast(known[:100], pa.float64())  # Arrow is slow to fail, so it gets the chance to fail early
            return as_floats(known)
    return None


def _written_numbers(column: Column, unknown: Sequence[str], unit: str, percent: float) -> Array:
    codes, text = distinct_text(column.cells)
    blank = is_among(text, (*NO_NUMBER, *unknown))
    if unit:
        text = pc.replace_substring_regex(text, rf"\s*\Q{unit}\E$", "")
    values, ambiguous = parse_numbers(truths_as_digits(text), column.table.reading.decimal)
    values[matches(text, ".*%.*")] *= percent
    if unit == DURATION:
        spans = matches(text, DURATION_PATTERN)
        clocks = pc.replace_substring_regex(text.filter(spans), r"^(-?\d+:\d\d)$", r"\1:00")
        values[spans] = pd.to_timedelta(clocks.to_pylist(), errors="coerce").total_seconds()
    if value_codes := column.table.value_codes.get(column.name):
        values = np.array([value_codes.get(*cell) for cell in zip(text.to_pylist(), values, strict=True)])
    values[blank] = np.nan
    unread = np.isnan(values) & ~blank
    if unread.any():
        column.refuse_any(
            (unread & looks_dated(text))[codes],
            "which is a date or a time, not a number. A spreadsheet may have saved the other dates as serial numbers, "
            "such as 45322. Format them all as dates.",
        )
        column.refuse_any(unread[codes], f"which is not a number. Correct it; {OTHER_REMEDIES}")
    column.refuse_any(
        (ambiguous & ~blank)[codes],
        "which may have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,",
    )
    return values[codes]


def _tidied(text: Cells) -> Cells:
    """Without what surrounds a number or spaces its digits. Only the strings that need it are rewritten."""
    untidy = pa.array(~matches(text, r"[+-]?[\d.,]*"))
    if not untidy.true_count:
        return text
    tidy = pc.utf8_trim_whitespace(pc.utf8_normalize(text.filter(untidy), "NFKC"))
    for pattern, replacement in _TIDYING:
        tidy = pc.replace_substring_regex(tidy, pattern, replacement)
    tidy = pc.if_else(pa.array(matches(tidy, _SPACED)), pc.replace_substring_regex(tidy, r"[ '\x{2019}]", ""), tidy)
    return pc.replace_with_mask(text, untidy, tidy)


def _shown_mark(with_point: Array, with_comma: Array) -> str | None:
    point = (with_point & ~with_comma).any()
    comma = (with_comma & ~with_point).any()
    return None if point == comma else "." if point else ","
