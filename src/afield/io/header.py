"""Finding the header: the row that holds the columns the user named."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Any

from afield.io.table import spaced
from afield.names import name_key, name_text

ROWS_SEARCHED = 100
CELLS_SEARCHED = 1000
LONGEST_NAME = 1000

# How well a row's cells would do as the header. 0 or False: no sign that it is.
HeaderTest = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Header:
    row: int
    score: int
    width: int  # as far as its last filled cell


def holding(names: Iterable[Any]) -> HeaderTest:
    """The test that counts how many of these names a row holds."""
    keys = {_key(name_text(name)) for name in names} - {""}
    return lambda row: len(keys.intersection(map(_key, row))) if keys else 0


def find_header(rows: Sequence[Sequence[str]], test: HeaderTest) -> Header | None:
    """Of the rows that do best on the test, the first that is as wide as the table: a title may hold a name too."""
    widths = {place: width for place, row in enumerate(rows[:ROWS_SEARCHED]) if (width := _width(row))}
    if not widths:
        return None
    usual_width = median_high(widths.values())
    candidates, cells_left = [], max(CELLS_SEARCHED, 4 * usual_width)
    for place, width in widths.items():
        if cells_left > 0:
            candidates.append(Header(place, int(test(rows[place])), width))
            cells_left -= width
    best = max(candidate.score for candidate in candidates)
    candidates = [candidate for candidate in candidates if candidate.score == best]
    return next((candidate for candidate in candidates if candidate.width >= usual_width), candidates[0])


def _key(cell: str) -> str:
    return name_key(spaced(cell)) if 0 < len(cell) <= LONGEST_NAME else ""


def _width(row: Sequence[str]) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)
