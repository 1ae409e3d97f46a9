"""Totals with one row for each group and class, turned into one column a class."""

from dataclasses import replace

import numpy as np
import pandas as pd

from afield.errors import InputError, listing
from afield.names import find_name, match_names, name_text
from afield.totals.cells import read_cells
from afield.totals.class_columns import names_a_denominator
from afield.totals.headings import Vocabulary
from afield.totals.sheet import Sheet
from afield.totals.totals import names_a_sum


def class_column(sheet: Sheet, words: Vocabulary) -> int | None:
    """The column that names each row's class, if the table is long."""
    if len(sheet.headings) < 2 or any(words.class_of(heading) is not None for heading in sheet.headings):
        return None
    has_repeats = len(set(sheet.group_names())) < len(sheet.keys)
    unreadable = read_cells(sheet.cells, ".").is_unreadable.T
    scores = []
    for heading, cells, is_text in zip(sheet.headings, sheet.cells.T, unreadable, strict=True):
        matched, is_named = np.mean(match_names(cells, words.classes) >= 0), words.names_the_label(heading)
        # Counts can look like classes that are numbers, so those need a second sign.
        is_possible = (matched > 0 and is_text.any()) or (matched >= 0.5 and (is_named or has_repeats))
        scores.append(matched + is_named if is_possible or (is_named and has_repeats) else 0)
    return int(np.argmax(scores)) if max(scores) > 0 else None


def widen(sheet: Sheet, column: int, words: Vocabulary) -> Sheet:
    """A class that a group has no row for has none of its rows."""
    counted = _count_column(sheet, column, words)
    is_sum = np.array([any(map(names_a_sum, parts)) for parts in sheet.keys], dtype=bool)
    sheet = sheet.rows((sheet.cells[:, column] != "") | ~is_sum)
    rows, groups = pd.factorize(np.array(["\0".join(parts) for parts in sheet.keys], dtype=object))
    codes, spellings = pd.factorize(sheet.cells[:, column])
    known = [find_name(name, words.classes) for name in spellings]
    names = [name if at is None else name_text(words.classes[at]) for name, at in zip(spellings, known, strict=True)]
    columns, classes = pd.factorize(np.array(names, dtype=object)[codes])
    if (repeated := pd.Series(rows * len(classes) + columns).duplicated().to_numpy()).any():
        first = int(repeated.argmax())
        raise InputError(
            f"In {sheet.title}, group {sheet.group_names()[first]!r} has duplicate rows for class "
            f"{classes[columns[first]]!r}. Keep one. If several columns name a group, give them all."
        )
    absent = ["" if names_a_sum(name) and not words.holds_class([name]) else "0" for name in classes]
    cells = np.tile(np.array(absent, dtype=object), (len(groups), 1))
    cells[rows, columns] = sheet.cells[:, counted]
    keys = sheet.keys[np.unique(rows, return_index=True)[1]]
    return replace(sheet, keys=keys, headings=list(classes), cells=cells)


def _count_column(sheet: Sheet, class_column: int, words: Vocabulary) -> int:
    numbers = read_cells(sheet.cells, ".")
    others = [c for c in range(len(sheet.headings)) if c != class_column and not np.isnan(numbers.values[:, c]).all()]
    headings = sheet.headings
    for is_preferred in (
        lambda c: words.is_generic(headings[c]),
        lambda c: not words.says_share(headings[c]),
        lambda c: not names_a_sum(headings[c]),
        lambda c: not names_a_denominator(headings[c]),
    ):
        others = list(filter(is_preferred, others)) or others
    if len(others) != 1:
        raise InputError(
            f"{sheet.title} has a row for each group and class, so it needs one column of counts, but its columns "
            f"are {listing(headings, 12)}. Name that column 'count'."
        )
    return others[0]
