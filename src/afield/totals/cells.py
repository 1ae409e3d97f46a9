"""The cells of a table of totals: numbers, `35%`, and suppressed cells such as `<5` and `*`."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from afield.arrays import Array
from afield.io.cells import NO_NUMBER
from afield.io.numbers import parse_numbers

_NUMBER = r"(\d[\d.,]*\s*%?|[.,]\d+\s*%?)"
_BELOW = re.compile(rf"(?:<|under|less than|fewer than)\s*{_NUMBER}")
_AT_MOST = re.compile(rf"(?:<=|≤)\s*{_NUMBER}")
_ABOVE = re.compile(rf"(?:>|over|more than)\s*{_NUMBER}")
_AT_LEAST = re.compile(rf"(?:>=|≥)\s*{_NUMBER}|{_NUMBER}\+")
_BETWEEN = re.compile(rf"{_NUMBER}\s*(?:[-\u2013]|to)\s*{_NUMBER}")
_HIDDEN = re.compile(
    r"[*†‡#~^:.…]+|[\[(]?(?:[a-z]|n\.?[prs]\.?|supp?\.?|suppressed|redacted|masked|withheld|low)[\])]?"
)
# A footnote's mark, or the percentage in "12 (35%)".
_REMARK = re.compile(r"(?<=[\d%])\s*(?:[*†‡]+|\[[a-z]\]|\([a-z]\)|\([\d.,\s]+%\))$")


@dataclass(frozen=True, eq=False)
class Numbers:
    """Each array is (rows, columns). Percentages are as written: 35% is 35."""

    values: Array  # NaN where suppressed or unreadable
    ranges: Array  # (rows, columns, 2): the least and the most that a suppressed cell may be
    is_percent: Array
    is_unreadable: Array
    thousands: str | None  # the mark that was taken to part thousands, where nothing showed what it means


def read_cells(cells: Array, decimal: str | None) -> Numbers:
    """Read an array of numbers and text. Each distinct text is read once, and all of them settle the decimal mark."""
    codes, distinct = pd.factorize(cells.ravel())
    codes = codes.reshape(cells.shape)
    is_number = np.array([not isinstance(cell, str) for cell in distinct], dtype=bool)
    texts = [_REMARK.sub("", cell.casefold()) if isinstance(cell, str) else "" for cell in distinct]
    bounds = [_bounds(text) for text in texts]
    parts = pa.array([*texts, *(bound[0] for bound in bounds), *(bound[1] for bound in bounds)], pa.large_string())
    numbers, is_ambiguous = parse_numbers(parts, decimal)
    is_percent = np.array(["%" in text for text in texts], dtype=bool)
    thousands = None
    if is_ambiguous.any():
        example = parts[int(is_ambiguous.argmax())].as_py()
        mark, other = (",", ".") if "," in example else (".", ",")
        numbers = parse_numbers(parts, mark)[0]
        if not is_percent.any() and "e" not in example and not _are_decimals(numbers[codes]):
            thousands = mark
            numbers = parse_numbers(parts, other)[0]
    numbers[: len(distinct)][is_number] = distinct[is_number]
    values, least, most = numbers.reshape(3, -1)
    is_hidden = np.array([text in NO_NUMBER or bool(_HIDDEN.fullmatch(text)) for text in texts], dtype=bool)
    is_unreadable = np.isnan(values) & np.isnan(least) & np.isnan(most) & ~is_hidden
    # Among whole counts, "<5" is at most 4.
    are_whole = not is_percent.any() and not np.any(np.nan_to_num(numbers) % 1)
    step = np.array([bound[2] for bound in bounds], dtype=bool) & are_whole
    ranges = np.column_stack(
        [np.nan_to_num(least + step), np.where(np.isnan(most), np.inf, np.maximum(most - step, 0))]
    )
    is_unreadable |= ranges[:, 0] > ranges[:, 1]
    return Numbers(values[codes], ranges[codes], is_percent[codes], is_unreadable[codes], thousands)


def _bounds(text: str) -> tuple[str, str, bool]:
    """The text of a range's ends, and whether the end that is given lies outside it."""
    if found := _BETWEEN.fullmatch(text):
        return found[1], found[2], False
    if found := _BELOW.fullmatch(text) or _AT_MOST.fullmatch(text):
        return "", found[1], found.re is _BELOW
    if found := _ABOVE.fullmatch(text) or _AT_LEAST.fullmatch(text):
        return found[found.lastindex or 0], "", found.re is _ABOVE
    return "", "", False


def _are_decimals(values: Array) -> bool:
    """Read with 1,234 as a decimal, are these one column of percentages, or fractions that add up to whole numbers?"""
    values = np.nan_to_num(values[:, ~np.isnan(values).all(axis=0)])
    sums = values.sum(axis=1)
    is_whole = np.abs(sums - np.round(sums)) <= 0.001 * values.shape[1]
    return bool(values.shape[1] == 1 or (is_whole.all() and np.any(values % 1)))
