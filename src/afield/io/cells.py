"""Cells as text: their distinct values, which of them mean unknown, and keeping them from becoming formulas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.table import Cells
from afield.names import name_key, name_text

# In lower case. A category may well be "none" or "-", so those are unknown only where a number or date should be.
UNKNOWN = ("", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?")
NO_NUMBER = (*UNKNOWN, "none", "nat", "n.a.", "unknown", "missing", "\\n", "-", "--", "\u2013", "\u2014", ".", "..")

_NUMERIC_TYPES = ("double", "float", "halffloat", "int", "uint", "bool", "decimal", "duration", "null")
_FLOATS = (pa.float64(), pa.float32())
# Text that already has apostrophes in front gets one more, so that every string comes back as it was.
_FORMULA = r"(?s)'*(?:\s*[=+\-@]|[\t\r]).*"
_NUMBER = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?"


def is_numeric(cells: Cells) -> bool:
    return str(cells.type).startswith(_NUMERIC_TYPES)


def is_dated(cells: Cells) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def as_floats(cells: Cells) -> Array:
    """A numeric column with NaN for its missing values, and durations in seconds. No copy is made of plain floats."""
    if pa.types.is_duration(cells.type):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_integer(cells.type):  # NumPy's cast has less to set up than Arrow's
        return cells.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    floats = cells if cells.type in _FLOATS else pc.cast(cells, pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False)


def as_text(cells: Cells) -> Cells:
    """Any column as one array of strings, with "" for a missing value."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), pa.scalar(None, cells.type), cells)
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        cells = pa.array([name_text(value) for value in cells.to_pylist()], pa.large_string())
    text = cells if pa.types.is_large_string(cells.type) else pc.cast(cells, pa.large_string())
    text = text.fill_null("") if text.null_count else text
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def distinct_text(cells: Cells) -> tuple[Array, Cells]:
    """Each row's position among the column's distinct strings, and those strings, trimmed."""
    encoded = pc.dictionary_encode(as_text(cells))
    return encoded.indices.to_numpy(), pc.utf8_trim_whitespace(encoded.dictionary)


def distinct_values(cells: Cells) -> tuple[Array, list[Any]]:
    """Each row's position among the column's distinct values, and those values: numbers, strings or None."""
    if not is_numeric(cells) or pa.types.is_null(cells.type) or pa.types.is_duration(cells.type):
        cells = as_text(cells)
    elif pa.types.is_decimal(cells.type):
        cells = pc.cast(cells, pa.float64())
    encoded = pc.dictionary_encode(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells, "encode")
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def mask(flags: Cells) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: Cells, pattern: str) -> Array:
    """Which strings match a regular expression in full."""
    if not len(text):  # Arrow compiles the pattern at each call, which can take a millisecond
        return np.zeros(0, dtype=bool)
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def is_among(text: Cells, codes: Sequence[str]) -> Array:
    """Which strings are one of these codes, in any case."""
    return mask(pc.is_in(pc.utf8_lower(text), pa.array([code.lower() for code in codes], text.type)))


def is_unknown_name(names: Sequence[object], codes: Sequence[str] = ()) -> Array:
    """Which labels or categories mean unknown. The user's codes replace the usual ones, so that NA can be a name."""
    unknown = {"", *map(name_key, codes or UNKNOWN)}
    return np.array([name_key(name) in unknown for name in names], dtype=bool)


def may_hold(text: Cells, characters: bytes) -> bool:
    """False only if no string in the array has any of these ASCII characters. Far quicker than a pattern."""
    data = text.buffers()[2]
    content = b"" if data is None else data.to_pybytes()
    return any(character in content for character in characters)


def escape(text: Cells) -> Cells:
    """With an apostrophe before what a spreadsheet would run. Reading takes it off again."""
    if not may_hold(text, b"=+-@\t\r"):
        return text
    risky = matches(text, _FORMULA)
    risky[risky] = ~matches(text.filter(pa.array(risky)), _NUMBER)
    return pc.if_else(pa.array(risky), pc.utf8_replace_slice(text, 0, 0, "'"), text) if risky.any() else text


def unescape(text: Cells) -> Cells:
    if not may_hold(text, b"'"):
        return text
    return pc.if_else(pa.array(matches(text, f"'{_FORMULA}")), pc.utf8_slice_codeunits(text, 1), text)
