"""Keeping text from becoming a spreadsheet formula, by a leading apostrophe that reading takes off again."""

import pyarrow as pa
import pyarrow.compute as pc

from afield.io.cells import matches, may_hold
from afield.io.table import Cells

# Text that already has apostrophes in front gets one more, so that every string comes back as it was.
_FORMULA = r"(?s)'*(?:\s*[=+\-@]|[\t\r]).*"
_NUMBER = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?"


def escape(text: Cells) -> Cells:
    if not may_hold(text, b"=+-@\t\r"):
        return text
    risky = matches(text, _FORMULA)
    risky[risky] = ~matches(text.filter(pa.array(risky)), _NUMBER)
    return pc.if_else(pa.array(risky), pc.utf8_replace_slice(text, 0, 0, "'"), text) if risky.any() else text


def unescape(text: Cells) -> Cells:
    if not may_hold(text, b"'"):
        return text
    return pc.if_else(pa.array(matches(text, f"'{_FORMULA}")), pc.utf8_slice_codeunits(text, 1), text)
