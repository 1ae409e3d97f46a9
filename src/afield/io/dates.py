"""Dates and times as people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.cells import NO_NUMBER, distinct_text, is_among, is_dated, mask, matches
from afield.io.table import Cells, Column
from afield.names import ANY_YEAR, DATE_PATTERNS, MONTHS, YEAR

DAY = 86_400
OTHER_REMEDIES = "or when fitting, declare it with --unknown COLUMN=CODE, or use --kind COLUMN=category."
# A time zone is passed over: the hour on the local clock is what tells rows apart.
_TIME = (
    r"(?:(?:t|,? +)(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR_AND_MONTH = rf"{YEAR}-(?P<m>0[1-9]|1[0-2])(?P<d>)"
# The one form that some countries write day first, and others month first.
_EITHER_ORDER = rf"(?P<d>\d\d?)[/-](?P<m>\d\d?)[/-]{ANY_YEAR}"
_PATTERNS = (*DATE_PATTERNS, _YEAR_AND_MONTH, _EITHER_ORDER)
_COMPACT = rf"{YEAR}(?P<m>\d\d)(?P<d>\d\d)"  # 20240131 is a date only in a column that is known to hold dates


def looks_dated(text: Cells) -> Array:
    """Which strings have the form of a date."""
    return matches(_prepared(text), re.sub(r"\?P<\w+>", "?:", f"(?:{'|'.join(_PATTERNS)}){_TIME}"))


def shown_day_first(text: Cells) -> bool | None:
    """Whether dates such as 25/12/2024 show the day or the month to come first; None if none does."""
    parts = _extract(_prepared(distinct_text(text)[1]), _EITHER_ORDER)[1]
    first, second = (int((_number(parts, name) > 12).sum()) for name in "dm")
    return first >= second if first or second else None


def read_dates(column: Column, unknown: Sequence[str] = (), day_first: bool | None = None) -> Array:
    """Seconds since 1970 on the local clock, NaN where unknown. `day_first` serves where the column shows no order."""
    cells = column.cells
    if is_dated(cells) and not unknown:
        local = pc.local_timestamp(cells) if getattr(cells.type, "tz", None) else cells
        return _seconds(pc.cast(local, pa.timestamp("s"), safe=False).to_numpy(zero_copy_only=False))
    codes, text = distinct_text(cells)
    blank = is_among(text, (*NO_NUMBER, *unknown))
    with suppress(pa.ArrowInvalid):  # the usual form needs no patterns
        return _seconds(pc.if_else(blank, None, text).cast(pa.timestamp("s")).to_numpy(zero_copy_only=False))[codes]
    text = _prepared(text)
    orders = (column.table.reading.day_first, shown_day_first(text), day_first)
    day_first = next((order for order in orders if order is not None), None)
    seconds = np.full(len(text), np.nan)
    for pattern in (*_PATTERNS, _COMPACT):
        rows = np.flatnonzero(np.isnan(seconds) & ~blank)
        if not len(rows):
            break
        found, parts = _extract(text.take(rows), pattern)
        day = _number(parts, "d", 1)
        month = _month(parts)
        if pattern == _EITHER_ORDER and day_first is None:
            column.refuse_any(
                np.isin(codes, rows[found][(day != month) & (day <= 12)]),
                "and nothing shows whether the day or the month is first. Say which with --day-first or --month-first.",
            )
        if pattern == _EITHER_ORDER and day_first is False:
            day, month = month, day
        seconds[rows[found]] = _midnight(_number(parts, "y"), month, day) + _clock(parts)
    if (unread := np.isnan(seconds) & ~blank).any():
        column.refuse_any(
            (unread & matches(text, r"\d{5}(?:[.,]\d+)?"))[codes],
            "which looks like a date that a spreadsheet saved as its serial number. Format the column as dates.",
        )
        column.refuse_any(unread[codes], f"which is not a date. Write it as 2024-01-31; {OTHER_REMEDIES}")
    return seconds[codes]


def _prepared(text: Cells) -> Cells:
    """In lower case, and with one fixed day before a time that has no date."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(\d\d?:\d\d)", r"1970-01-01 \1")


def _extract(text: Cells, pattern: str) -> tuple[Array, Cells]:
    parts = pc.extract_regex(text, f"^{pattern}{_TIME}$")
    return mask(parts.is_valid()), parts.drop_null()


def _number(parts: Cells, name: str, default: int = 0) -> Array:
    digits = parts.field(name)
    return pc.cast(pc.if_else(pc.equal(digits, ""), str(default), digits), pa.int64()).to_numpy()


def _month(parts: Cells) -> Array:
    named = pc.index_in(parts.field("m"), pa.array(MONTHS))
    return _number(parts, "m") if named.null_count else named.to_numpy() + 1


def _midnight(year: Array, month: Array, day: Array) -> Array:
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    return np.where((month >= 1) & (month <= 12) & (dates.astype(months.dtype) == months), _seconds(dates), np.nan)


def _clock(parts: Cells) -> Array:
    hour = _number(parts, "H")
    morning, afternoon = (mask(pc.equal(parts.field("half"), half)) for half in ("am", "pm"))
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    return hour * 3600 + _number(parts, "M") * 60 + _number(parts, "S")


def _seconds(moments: Array) -> Array:
    return (moments.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
