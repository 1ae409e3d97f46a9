"""Reading totals in the layouts that people keep them in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.options import Reading
from afield.messages import note
from afield.names import find_name, match_names
from afield.totals.cells import Numbers, read_cells
from afield.totals.class_columns import names_a_denominator
from afield.totals.groupings import Grouping, as_tables, pair_totals
from afield.totals.headings import Vocabulary
from afield.totals.long import class_column, widen
from afield.totals.release import MEMBERS_COLUMN, NOISE_COLUMN, declared_members, declared_noise
from afield.totals.sheet import Sheet, read_sheet
from afield.totals.totals import Totals, as_totals, names_a_sum


def read_totals(
    totals: Any,
    *,
    group_columns: str | Sequence[Any] = (),
    classes: Sequence[Any] | Array = (),
    label: str | None = None,
    reading: Reading | None = None,
) -> Totals:
    """`Totals` from a path, a pandas or Polars frame, or `{group: {class: number}}`, wide or long.

    Parameters
    ----------
    group_columns : the columns that name each group. By default, a frame's index or the first column.
    classes, label : the source's classes and its label column. They help to find the header and to read it.
    reading : how the file is written, where it does not show that itself.
    """
    if isinstance(totals, Totals):
        return totals
    if _is_plain(totals, classes):
        return as_totals(totals)
    words = Vocabulary(list(classes), label)
    group_columns = [group_columns] if isinstance(group_columns, str) else list(group_columns)
    sheet = _without_footnotes(read_sheet(totals, group_columns, words, reading or Reading()))
    noise_cells, sheet = _take_column(sheet, NOISE_COLUMN)
    noise = 0.0 if noise_cells is None else declared_noise(noise_cells.tolist(), sheet.title)
    long_column = class_column(sheet, words)
    sheet = _with_keys_filled_down(sheet, is_long=long_column is not None)
    sheet = sheet.rows((sheet.cells != "").any(axis=1))
    if long_column is not None:
        sheet = widen(sheet, long_column, words)
    sheet = _without_sums(sheet)
    member_cells, sheet = _take_column(sheet, MEMBERS_COLUMN)
    groups, members = sheet.group_names(), None
    if member_cells is not None:
        members = tuple(declared_members(*row, sheet.title) for row in zip(member_cells, groups, strict=True))

    sheet, names = _count_columns(sheet, words)
    if not names or not groups:
        raise _no_counts(sheet)
    numbers = read_cells(sheet.cells, sheet.decimal)
    if numbers.is_unreadable.any():
        _refuse_cell(sheet, numbers.is_unreadable, "Give a number, a percentage, a range such as <5, or * for unknown.")
    is_class = np.array([words.holds_class([name]) or not names_a_denominator(name) for name in names], bool)
    whole = _whole_share(sheet, numbers, is_class, words)
    scale = np.where(is_class, whole or 1, 1)
    ranges = numbers.ranges / scale[:, None] if np.isnan(numbers.values).any() else None
    try:
        return Totals(
            tuple(groups), names, numbers.values / scale, noise, False, ranges, bool(whole), members, sheet.key_names
        )
    except InputError as error:
        raise InputError(f"In {sheet.title}: {error}") from None


def read_groupings(
    columns: Mapping[Any, Array], totals: Any, classes: Sequence[Any], label: str | None, reading: Reading | None
) -> list[Grouping]:
    """Read one table of totals or several, and pair each with the rows' group `columns` that key it."""
    names = [name for name in columns if name is not None]
    reading = replace(reading or Reading(), header=True)
    tables = [
        read_totals(table, group_columns=names, classes=classes, label=label, reading=reading)
        for table in as_tables(totals)
    ]
    return pair_totals(columns, tables)


def _is_plain(totals: Any, classes: Sequence[Any] | Array) -> bool:
    """A frame of numbers, with numbered groups and only classes for columns, has no text to make sense of."""
    if not isinstance(totals, pd.DataFrame) or totals.empty:
        return False
    is_numeric = all(dtype.kind in "iuf" for dtype in (totals.index.dtype, *totals.dtypes))
    return is_numeric and not totals.index.hasnans and bool((match_names(totals.columns, classes) >= 0).all())


def _take_column(sheet: Sheet, heading: str) -> tuple[Array | None, Sheet]:
    column = find_name(heading, sheet.headings)
    if column is None:
        return None, sheet
    return sheet.cells[:, column], sheet.columns([c for c in range(len(sheet.headings)) if c != column])


def _without_footnotes(sheet: Sheet) -> Sheet:
    end = len(sheet.keys)
    while end and _is_footnote(sheet.keys[end - 1], sheet.cells[end - 1]):
        end -= 1
    if not end:
        raise _no_counts(sheet)
    return sheet.rows(np.arange(end))


def _no_counts(sheet: Sheet) -> InputError:
    return InputError(f"There are no counts in {sheet.title}. It needs a column of groups, and one for each class.")


def _is_footnote(keys: Array, cells: Array) -> bool:
    filled = cells[cells != ""]
    if not len(filled):
        return True
    first = next(cell for cell in (*keys, *filled) if cell)
    is_prose = " " in first or first.endswith(":") or first.startswith(("#", "*"))
    return is_prose and bool(read_cells(filled[None], ".").is_unreadable.all())


def _with_keys_filled_down(sheet: Sheet, is_long: bool) -> Sheet:
    """Pivot tables and merged cells give a name once, above the rows that share it."""
    keys = sheet.keys.copy()
    for part in range(keys.shape[1] - (not is_long)):
        is_blank = (sheet.keys[:, : part + 1] == "").all(axis=1)
        keys[:, part] = keys[np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(keys)))), part]
    return replace(sheet, keys=keys)


def _without_sums(sheet: Sheet) -> Sheet:
    """Without the sums that matching would not know: those with no whole name, or a name such as "All wards"."""
    names = sheet.group_names()
    uses = Counter(names)
    keep = np.ones(len(names), dtype=bool)
    for row, name in enumerate(names):
        if not name or uses[name] > 1:
            keep[row] = not any(map(names_a_sum, sheet.keys[row]))
        if not name and not any(map(str.isdigit, "".join(sheet.cells[row]))):  # such as a row of units
            keep[row] = False
    for row in {0, len(names) - 1} if len(names) > 2 else ():
        if keep[row] and (not names[row] or names[row].casefold().startswith("all ")):
            values = np.nan_to_num(read_cells(sheet.cells, sheet.decimal).values)
            keep[row] = not np.allclose(2 * values[row], values[keep].sum(axis=0))
    if nameless := [row for row in np.flatnonzero(keep) if not names[row]]:
        cells = listing([*sheet.keys[nameless[0]], *sheet.cells[nameless[0]]])
        raise InputError(f"In {sheet.title}, the row {cells} has no group name. Name it, or remove it.")
    return sheet.rows(keep)


def _count_columns(sheet: Sheet, words: Vocabulary) -> tuple[Sheet, tuple[str, ...]]:
    """The columns of classes and denominators, and the class or the heading of each."""
    headings = sheet.headings
    owners = [words.class_of(heading) for heading in headings]
    numbers = read_cells(sheet.cells, ".")
    is_blank = (sheet.cells == "").all(axis=0)
    is_text = np.isnan(numbers.values).all(axis=0) & (numbers.is_unreadable.any(axis=0) | is_blank)
    is_unnamed = [not heading or heading.startswith("Unnamed: ") for heading in headings]
    numbers_rows = [len(numbers.values) > 1 and (np.diff(values) == 1).all() for values in numbers.values.T]
    kept = [c for c, owner in enumerate(owners) if owner or not (is_text[c] or (is_unnamed[c] and numbers_rows[c]))]
    if unread := [heading for c, heading in enumerate(headings) if c not in kept and heading and not is_blank[c]]:
        note(f"Column {listing(unread)} of the totals holds no counts, and was not read.")
    if stray := [column for column in kept if not headings[column]]:
        cells = np.zeros(sheet.cells.shape, dtype=bool)
        cells[:, stray] = sheet.cells[:, stray] != ""
        _refuse_cell(sheet, cells, "Its column has no heading. Put quotes round cells that hold the separator.")

    events = [c for c in kept if owners[c] is None and words.names_events(headings[c])] if words.classes else []
    events = [column for column in events if not names_a_denominator(headings[column])]
    # Shares beside the counts that they come from add nothing.
    derived = [c for c in kept if words.says_share(headings[c]) or numbers.is_percent[:, c].any()]
    counted = [c for c in kept if owners[c]] or events
    if any(column not in derived for column in counted):
        kept = [c for c in kept if c not in derived or not (c in events or headings[c] != owners[c])]
    if not any(owners) and len(events := [column for column in events if column in kept]) == 1:
        owners[events[0]] = _class_of_events(headings[events[0]], sheet.title, words)
    return sheet.columns(kept), tuple(owners[column] or headings[column] for column in kept)


def _class_of_events(heading: str, title: str, words: Vocabulary) -> str:
    positive = words.class_counted_by(heading)
    if positive is None:
        raise InputError(
            f"Column {heading!r} of {title} does not say which class it counts. Name it after its class: "
            f"{listing(words.classes, 10)}." + (" Give a column for each." if len(words.classes) > 2 else "")
        )
    note(f"Column {heading!r} of the totals was read as class {positive!r}.")
    return positive


def _whole_share(sheet: Sheet, numbers: Numbers, is_class: Array, words: Vocabulary) -> int | None:
    """100 or 1 where the signs or the headings say that the classes' cells are percentages or shares."""
    if numbers.is_percent[:, is_class].any():
        if (plain := (np.nan_to_num(numbers.values) != 0) & ~numbers.is_percent & is_class).any():
            _refuse_cell(sheet, plain, "Other cells have a % sign. Give it to all, or to none.")
        return 100
    headings = [heading for heading, counts in zip(sheet.headings, is_class, strict=True) if counts]
    if not headings or not all(map(words.says_share, headings)):
        return None
    is_small = np.nan_to_num(numbers.values[:, is_class]).max() <= 1
    if not any(map(words.says_percent, headings)):
        return 1 if is_small or len(headings) == 1 else None
    if is_small and len(headings) == 1:
        raise InputError(
            f"Column {headings[0]!r} of {sheet.title} has no value above 1, so 0.35 may mean 35% or 0.35%. "
            "If they are shares, take the percent out of its heading; if not, write each as 0.35%."
        )
    return 1 if is_small else 100


def _refuse_cell(sheet: Sheet, faulty: Array, remedy: str) -> NoReturn:
    row, column = np.argwhere(faulty)[0]
    raise InputError(
        f"In {sheet.title}, group {sheet.group_names()[row]!r} has {sheet.cells[row, column][:60]!r} in column "
        f"{sheet.headings[column]!r}. {remedy}"
    )
