"""Numbers as people write them: decimal commas, thousands separators, currency signs, brackets."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.cells import (
    NO_NUMBER,
    as_floats,
    as_text,
    distinct_text,
    is_among,
    is_numeric,
    mask,
    matches,
    may_hold,
)
from afield.io.table import Cells, Column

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
    with_point, with_comma = matches(text, _WITH_POINT), matches(text, _WITH_COMMA)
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
    text = _tidied(text.filter(pa.array(matches(text, r"[^\pL]*[.,][^\pL]*"))))
    return _shown_mark(matches(text, _WITH_POINT), matches(text, _WITH_COMMA))


def read_numbers(column: Column, unknown: Sequence[str] = (), unit: str = "") -> Array:
    """The column as floats, NaN where unknown; perhaps the caller's own memory. Any other cell is refused."""
    values = _plain_numbers(column)
    if values is None:
        values = _written_numbers(column, unknown, unit)
    if unknown:
        codes = parse_numbers(pa.array(unknown), column.table.reading.decimal)[0].astype(values.dtype)
        values = np.where(np.isin(values, codes), np.nan, values)
    if (infinite := np.isinf(values)).any():
        column.refuse(int(infinite.argmax()), "which is not a finite number. Correct it, or leave it blank.")
    return values


def truths_as_digits(text: Cells) -> Cells:
    """True as 1 and False as 0, so that a column of them reads alike from a frame and from a file."""
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(pa.array(is_among(text, [word])), digit, text)
    return text


def _plain_numbers(column: Column) -> Array | None:
    """The usual cases, which need no patterns: numbers already, or text that Arrow reads but for its blanks."""
    cells = column.cells
    if is_numeric(cells):
        return as_floats(cells)
    text, decimal = as_text(cells), column.table.reading.decimal
    if decimal != "." and may_hold(text, b"."):
        return None
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    for codes in ((), NO_NUMBER):
        blank = is_among(text, codes) if codes else mask(pc.equal(text, ""))
        with contextlib.suppress(pa.ArrowInvalid):
            known = pc.if_else(pa.array(blank), pa.scalar(None, text.type), text) if blank.any() else text
            pc.cast(known[:100], pa.float64())  # Arrow is slow to fail, so it gets the chance to fail early
            return as_floats(known)
    return None


def _written_numbers(column: Column, unknown: Sequence[str], unit: str) -> Array:
    codes, text = distinct_text(column.cells)
    blank = is_among(text, (*NO_NUMBER, *unknown))
    if unit:
        text = pc.replace_substring_regex(text, rf"\s*\Q{unit}\E$", "")
    values, ambiguous = parse_numbers(truths_as_digits(text), column.table.reading.decimal)
    values[blank] = np.nan
    if (unread := np.isnan(values) & ~blank).any():
        column.refuse(
            int(unread[codes].argmax()),
            "which is not a number. Correct it; or when fitting, declare it with --unknown COLUMN=CODE, "
            "or use --kind COLUMN=category.",
        )
    if (ambiguous & ~blank).any():
        column.refuse(
            int((ambiguous & ~blank)[codes].argmax()),
            "which may have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,",
        )
    return values[codes]


def _tidied(text: Cells) -> Cells:
    """Without what surrounds a number or spaces its digits. Only the strings that need it are rewritten."""
    untidy = pa.array(~matches(text, r"[+-]?[\d.,]*"))
    tidy = pc.utf8_trim_whitespace(pc.utf8_normalize(text.filter(untidy), "NFKC"))
    for pattern, replacement in _TIDYING:
        tidy = pc.replace_substring_regex(tidy, pattern, replacement)
    tidy = pc.if_else(pa.array(matches(tidy, _SPACED)), pc.replace_substring_regex(tidy, r"[ '\x{2019}]", ""), tidy)
    return pc.replace_with_mask(text, untidy, tidy)


def _shown_mark(with_point: Array, with_comma: Array) -> str | None:
    point, comma = (with_point & ~with_comma).any(), (with_comma & ~with_point).any()
    return None if point == comma else "." if point else ","
