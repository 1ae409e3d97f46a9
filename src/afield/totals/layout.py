"""A sheet's rows, brought to one a group: less footnotes and margins, and with a long table's classes as columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.names import find_name, match_names, name_text
from afield.totals.headings import HeadingParser, names_a_sum
from afield.totals.release import MEMBERS_COLUMN
from afield.totals.sheet import Sheet

# Gives how many people the rows have in each of a sheet's groups, or NaN.
Sizes = Callable[[Sheet], Array]


def one_row_a_group(
    sheet: Sheet, parser: HeadingParser, counts: list[int], denominator: int, sizes: Sizes
) -> tuple[Sheet, bool]:
    """The wide sheet, and whether it was long. The user may have named columns of `counts`, and a `denominator`."""
    sheet = sheet.rows(~_are_remarks(sheet))
    column = _class_column(sheet, parser, counts)
    # Pivot tables and merged cells give a name once, above the rows that share it.
    keys = sheet.keys.copy()
    for part in range(keys.shape[1] - (column is None)):
        is_blank = (sheet.keys[:, : part + 1] == "").all(axis=1)
        keys[:, part] = keys[np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(keys)))), part]
    is_named = (sheet.keys != "").any(axis=1)
    if len(is_named) > 1 and not is_named.any():
        raise InputError(f"In {sheet.title}, column {listing(sheet.key_names)} is empty. Give each row its group name.")
    sheet = replace(sheet, keys=keys)
    # A row with no name and no number is blank, or gives the units.
    keep = (sheet.cells != "").any(axis=1) & ((keys != "").any(axis=1) | ~np.isnan(sheet.numbers.values).all(axis=1))
    if column is None:
        return _without_margins(sheet.rows(keep)), False
    # A long table's margin has no class, or no group of its own.
    for row in np.flatnonzero(keep & (~is_named | (sheet.cells[:, column] == ""))):
        keep[row] = not any(map(names_a_sum, [*keys[row], *np.delete(sheet.cells[row], column)]))
    sheet = replace(sheet, keys=np.frompyfunc(lambda name: " ".join(name.rstrip("\0").split()), 1, 1)(keys)).rows(keep)
    counted = counts[0] if counts else _count_column(sheet, column, parser, sizes(sheet))
    return _without_margins(_widened(sheet, column, counted, denominator, parser)), True


def _are_remarks(sheet: Sheet) -> Array:
    """The last rows, where they hold only prose."""
    is_remark = np.zeros(len(sheet.keys), dtype=bool)
    for row in reversed(range(len(is_remark))):
        is_filled = sheet.cells[row] != ""
        first = name_text(next((cell for cell in (*sheet.keys[row], *sheet.cells[row]) if cell != ""), ""))
        is_prose = " " in first or first.endswith(":") or first.startswith(("#", "*"))
        if is_filled.any() and not (is_prose and sheet.numbers.is_unreadable[row, is_filled].all()):
            return is_remark
        is_remark[row] = True
    raise InputError(f"There are no counts in {sheet.title}. It needs a column of groups, and one for each class.")


def _without_margins(sheet: Sheet) -> Sheet:
    """Without the sums that matching would not know: those with no name of their own, or one such as "All wards"."""
    names = sheet.groups
    values = np.nan_to_num(sheet.numbers.values)
    keep = np.ones(len(names), dtype=bool)
    for row in np.flatnonzero((names == "") | pd.Index(names).duplicated(keep=False)):
        keep[row] = not any(map(names_a_sum, [*sheet.keys[row], *sheet.cells[row]]))
    for end in {0, len(names) - 1} if len(names) > 2 else ():
        if keep[end] and (not names[end] or names[end].casefold().startswith("all ")):
            keep[end] = not np.allclose(2 * values[end], values[keep].sum(axis=0))
    for row in np.flatnonzero(keep & (names == "")):
        cells = listing([*sheet.keys[row], *sheet.cells[row]])
        raise InputError(f"In {sheet.title}, the row {cells} has no group name. Name it, or remove it.")
    sheet = sheet.rows(keep)
    if MEMBERS_COLUMN not in sheet.headings:  # which tell 007 from 7, once a spreadsheet has not
        _refuse_duplicates(sheet, pd.factorize(sheet.groups)[0], "appears more than once")
    return sheet


def _class_column(sheet: Sheet, parser: HeadingParser, counts: list[int]) -> int | None:
    """The column that names each row's class, if the table is long."""
    if len(sheet.headings) < 2 or len(counts) > 1 or any(parser.classes_of(sheet.headings)):
        return None
    has_repeats = len(set(sheet.groups)) < len(sheet.groups) or "" in sheet.groups
    scores = np.zeros(len(sheet.headings))
    for column, (heading, cells) in enumerate(zip(sheet.headings, sheet.cells.T, strict=True)):
        is_text = sheet.numbers.is_unreadable[:, column]
        is_named = parser.names_the_label(heading)
        matched = np.mean(match_names(cells, parser.classes) >= 0)
        # Counts can look like classes that are numbers, so those need a second sign.
        if (
            (matched > 0 and is_text.any())
            or (matched >= 0.5 and has_repeats)
            or (is_named and (has_repeats or matched >= 0.5))
        ):
            scores[column] = (matched + is_named) * (column not in counts)
        elif not parser.classes and is_text.mean() > 0.5 and has_repeats and not _follows(cells, sheet.groups):
            scores[column] = 0.5
    if not parser.classes and np.count_nonzero(scores == 0.5) > 1 and scores.max() == 0.5:
        raise InputError(
            f"The classes in {sheet.title} may be in column {listing(np.array(sheet.headings)[scores > 0])}. "
            "Name theirs with --label, and choose one contest or year with --where COLUMN=VALUE."
        )
    return int(scores.argmax()) if scores.any() else None


def _count_column(sheet: Sheet, class_column: int, parser: HeadingParser, sizes: Array) -> int:
    """Each sign narrows the choice, unless no column has it."""
    values = np.nan_to_num(sheet.numbers.values)
    headings = sheet.headings
    classes = sheet.cells[:, class_column]
    is_class = np.array([not names_a_sum(name) for name in classes])
    sums = pd.DataFrame(values * is_class[:, None]).groupby(sheet.groups).transform("sum").to_numpy()
    agreeing = np.isclose(sums, sizes[:, None]).sum(axis=0)
    columns = [c for c in range(len(headings)) if c != class_column and not np.isnan(sheet.numbers.values[:, c]).all()]
    signs = (
        lambda c: agreeing[c] == agreeing[columns].max() > np.isfinite(sizes).sum() / 2,
        lambda c: not _follows(values[:, c], sheet.groups),  # as a denominator does
        lambda c: not _follows(values[:, c], classes),  # as a class's code does
        lambda c: not parser.says_share(headings[c]) and not sheet.numbers.is_percent[:, c].any(),
        lambda c: len(columns) > 2 and np.allclose(2 * values[:, c], values[:, columns].sum(axis=1)),
        lambda c: parser.is_generic(headings[c]),
    )
    for has_sign in signs:
        columns = list(filter(has_sign, columns)) or columns
    if not columns or (values[:, columns] != values[:, columns[:1]]).any():
        raise InputError(
            f"{sheet.title} has a row for each group and class, so it needs one column of counts, but its columns "
            f"are {listing(headings, 12)}. Name that column with --count."
        )
    return columns[0]


def _widened(sheet: Sheet, column: int, counted: int, denominator: int, parser: HeadingParser) -> Sheet:
    """A class that a group has no row for has none of its people."""
    rows, groups = pd.factorize(np.array(["\0".join(parts) for parts in sheet.keys], dtype=object))
    codes, spellings = pd.factorize(sheet.cells[:, column])
    known = [_class_position(name, parser.classes) for name in spellings]
    names = [name_text(name if at is None else parser.classes[at]) for name, at in zip(spellings, known, strict=True)]
    columns, classes = pd.factorize(np.array(names, dtype=object)[codes])
    _refuse_duplicates(sheet, rows * len(classes) + columns, "has duplicate rows for class", column)
    absent = ["" if names_a_sum(name) and not parser.holds_class([name]) else 0 for name in classes]
    cells = np.tile(np.array(absent, dtype=object), (len(groups), 1))
    cells[rows, columns] = sheet.cells[:, counted]
    first = np.unique(rows, return_index=True)[1]
    stated = [denominator] if denominator >= 0 else []
    headings = [*classes, *(sheet.headings[place] for place in stated)]
    return replace(
        sheet, keys=sheet.keys[first], headings=headings, cells=np.hstack([cells, sheet.cells[first][:, stated]])
    )


def _class_position(name: Any, classes: Sequence[Any]) -> int | None:
    """A stray full stop is a slip, as it is in a label."""
    position = find_name(name, classes)
    return find_name(name_text(name).rstrip("."), classes) if position is None else position


def _refuse_duplicates(sheet: Sheet, codes: Array, fault: str, class_column: int | None = None) -> None:
    for row in np.flatnonzero(pd.Index(codes).duplicated()):
        first = int(np.argmax(codes == codes[row]))
        differing = np.flatnonzero(sheet.cells[first] != sheet.cells[row])
        # A column of text is likelier than one of numbers to tell contests apart.
        column = max(differing, key=lambda column: sheet.numbers.is_unreadable[row, column], default=None)
        choice = "COLUMN=VALUE" if column is None else repr(f"{sheet.headings[column]}={sheet.cells[first, column]}")
        name = "" if class_column is None else f" {name_text(sheet.cells[row, class_column])!r}"
        raise InputError(
            f"In {sheet.title}, group {sheet.groups[row]!r} {fault}{name}. If it has several contests or years, choose "
            f"one, as with --where {choice}. The groups were read from {listing(sheet.key_names)}; "
            "if other columns name them, give --group for each. Name a column of classes with --label."
        )


def _follows(values: Array, names: Array) -> bool:
    """Whether rows with the same name have the same value."""
    return bool(pd.Series(values).groupby(pd.factorize(names)[0]).nunique().max() <= 1)
