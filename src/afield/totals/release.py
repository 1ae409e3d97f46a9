"""The columns in which a release declares its noise and its merged groups.

Both hold text, which a spreadsheet in any language saves as it found it.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from afield.errors import InputError
from afield.names import PART_SEPARATOR

NOISE_COLUMN = "added_noise"
MEMBERS_COLUMN = "member_groups"

_VARIANCE = re.compile(r"variance\s*=\s*(\d+(?:\.\d+)?(?:e[+-]?\d+)?)(?!\S)", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,10})")
_NUMBER_OR_DATE = re.compile(rf"(?=.*\d)(?:[\W\det]|[ap]m|{_MONTH})+|true|false", re.IGNORECASE)


def noise_text(epsilon: float, variance: float) -> str:
    return f"discrete Laplace epsilon={epsilon:g} variance={variance:.12g}"


def declared_noise(cells: Sequence[str], title: str) -> float:
    """The variance that a column of `noise_text` declares."""
    found = [_VARIANCE.search(text) for text in set(cells) - {""}]
    variances = {float(match[1]) for match in found if match}
    if not all(found) or len(variances) > 1:
        raise InputError(
            f"Column {NOISE_COLUMN!r} of {title} must declare one variance for all groups, as in 'variance=1.84'. "
            "Use the file as it was released; releases with different noise cannot share a file."
        )
    return max(variances, default=0.0)


def members_text(members: Sequence[Any]) -> str:
    """The names of a row's groups, unless it has just one, which a spreadsheet would leave alone (not 007 or 3-1)."""
    parts = members[0].split(PART_SEPARATOR)
    is_fragile = any(_NUMBER_OR_DATE.fullmatch(part) and not _WHOLE_NUMBER.fullmatch(part) for part in parts)
    return json.dumps(list(members), ensure_ascii=False) if len(members) > 1 or is_fragile else ""


def declared_members(title: str, text: Any, group: str) -> tuple[str, ...]:
    try:
        members = json.loads(str(text)) if text else [group]
    except json.JSONDecodeError:
        members = None
    if not isinstance(members, list) or not members or not all(isinstance(name, str) for name in members):
        raise InputError(
            f"In {title}, column {MEMBERS_COLUMN!r} of group {group!r} must be blank, or list names as in "
            '["North", "South"]. Use the file as it was released.'
        )
    return tuple(members)
