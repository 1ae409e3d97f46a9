"""Reading totals in the layouts that people keep them in: which columns hold counts, and of which class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.options import Reading
from afield.messages import note
from afield.names import distinct_names, join_names, match_names, name_text
from afield.totals.groupings import Grouping, as_tables, pair_totals
from afield.totals.headings import HeadingParser, names_a_denominator
from afield.totals.layout import Sizes, one_row_a_group
from afield.totals.release import MEMBERS_COLUMN, NOISE_COLUMN, declared_members, declared_noise
from afield.totals.sheet import Sheet, read_sheet
from afield.totals.totals import Totals, TotalsTable, as_totals


def read_totals(
    totals: Any,
    *,
    group_columns: str | Sequence[Any] = (),
    classes: Sequence[Any] | Array = (),
    label: str | None = None,
    reading: Reading | None = None,
) -> Totals:
    """Read one table of totals, wide or long.

    Parameters
    ----------
    totals : path, frame, dict or TotalsTable
        A file, a pandas or Polars frame, or `{group: {class: number}}`.
    group_columns : str or list of str, optional
        The columns that name each group. By default, a frame's index or the first column.
    classes : list, optional
        The source's classes. They help to find the header and to read it.
    label : str, optional
        The name of the source's label column, which helps likewise.
    reading : Reading, optional
        How the file is written, where it does not show that itself.

    Returns
    -------
    Totals
        The numbers as they were written, not yet matched to any rows.

    Notes
    -----
    **Groups** are in the columns named; failing that, in a frame's index (also as Parquet saves it) or the first
    column. In a mapping, a key of several columns is a tuple. A long table or a pivot table may give a name once, above
    its rows.

    **Headings** may add to a class's name ("n_ill", "% ill", "disease=ill"), or any words that every class's heading
    has ("votes_red", "votes_blue"). One that names no class, such as "events" or "share", is read only where the
    classes are 0/1, -1/1, false/true, no/yes or negative/positive, and means the second. "events", "cases", "positives"
    and "prevalence" also mean the second of well/ill, healthy/ill, healthy/sick, absent/present and control/case.

    **A denominator** is headed total, n, size, rows, denominator, trials, population, patients, sample size, people,
    tested, screened, examined, admissions, respondents or voters, or is any column that equals the groups' rows. Of
    several, the one that equals the rows is taken.

    **A long table's counts** are in the column that adds up to the groups' rows; failing that, in the one that is left
    without denominators, codes and shares, or that is the sum of the others. A class that a group leaves out of a long
    table or a mapping has no rows in that group.

    **Skipped** are titles, footnotes, "Total" rows, columns of text or of differences, shares that stand beside their
    counts, and an unknown class with no one in it.

    **Classes.** A source class with no column is zero if the other columns add up to the rows, to 1 or to 100%; it is
    the remainder if there are two classes and a share or a denominator; otherwise it is refused. A column that is no
    source class is learnt from the totals alone if they cover every source class and add up only with it, is skipped if
    they add up without it, and otherwise is refused. With no source, the classes are the columns, less any denominator
    and any one column that the rest add up without; in a long table, the values of its column of text, which `label`
    names if there are several. If all are whole numbers, or True and False, they get that type.

    **Numbers.** % signs, the headings and the rows' sums tell counts from shares and percentages. Shares that miss 1 by
    more than 0.03, and by more than their rounding explains, are refused. So is a negative number, unless noise is
    declared. In a CSV file where no other number shows the decimal mark, 1,234 and 1.234 are read as thousands, with a
    note, unless they are percentages or their rows add up to whole numbers as decimals.

    **Names** match despite case, spaces, underscores between words, curly quotes, 1 / 1.0 / True, and the form of a
    date that can be read only one way. Where that would make one of two names, such as "AB" and "ab", those match only
    as written. "007" is not 7, and "NA" is a name. Rows that spell a group in several ways are one group if the totals
    name it once and its counts add up to all those rows; otherwise the spellings stay apart, with a warning.

    **Suppressed cells.** What a group's other cells leave over narrows each range, and settles a lone suppressed cell.
    A cell that stays open becomes an estimate with the variance of an even spread over its range. Where most groups'
    counts disagree with their rows, the remainder proves nothing: a range gives its middle, and a group with an unknown
    cell counts as ungrouped.

    Examples
    --------
    >>> import afield
    >>> import pandas as pd
    >>> long = pd.DataFrame({"ward": list("AABB"), "disease": ["ill", "well"] * 2, "count": [3, 7, "<5", 16]})
    >>> totals = afield.read_totals(long, group_columns="ward", label="disease")
    >>> totals.counts.tolist()
    [[3.0, 7.0], [nan, 16.0]]
    >>> totals.ranges[1, 0].tolist()
    [0.0, 4.0]
    """
    names = [group_columns] if isinstance(group_columns, str) else group_columns
    tables = _read(totals, dict.fromkeys(names, np.empty(0)), None, HeadingParser(list(classes), label), reading)
    if len(tables) != 1:
        raise InputError("read_totals takes one table. Give a list of them to afield.fit itself.")
    return tables[0]


def read_groupings(
    columns: Mapping[Any, Array],
    totals: Any,
    classes: Sequence[Any],
    label: str | None,
    reading: Reading | None,
    weights: Array | None = None,
) -> list[Grouping]:
    """Read one table of totals or several, and pair each with the rows' group `columns` that key it."""
    parser = HeadingParser(classes, label)
    tables = [table for given in as_tables(totals) for table in _read(given, columns, weights, parser, reading)]
    return pair_totals(columns, tables)


def _read(
    totals: Any, columns: Mapping[Any, Array], weights: Array | None, parser: HeadingParser, reading: Reading | None
) -> list[Totals]:
    if isinstance(totals, Totals) or _is_plain(totals, parser):
        return [as_totals(totals)]
    options = totals if isinstance(totals, TotalsTable) else TotalsTable(totals)
    reading = replace(reading or Reading(), header=True)
    names = [name for name in columns if name is not None]
    sheets = [read_sheet(table, names, parser, reading) for table in as_tables(options.table)]
    headings = list(dict.fromkeys(name for sheet in sheets for name in (*sheet.key_names, *sheet.headings)))
    counts = {}  # each column's class, or ""
    for name in [options.count] if isinstance(options.count, str) else options.count or ():
        owner, _, column = ("", "", name) if match_names([name], headings)[0] >= 0 else name.rpartition("=")
        counts[column] = owner
    for name in (*counts, *(options.where or ()), *filter(None, [options.denominator])):
        if match_names([name], headings)[0] < 0:
            raise InputError(f"There is no column {name!r} in the totals. Their columns are {listing(headings, 20)}.")
    sizes = partial(_sizes, columns, weights)
    sheets = [_chosen_rows(sheet, options.where or {}) for sheet in sheets]
    return [_totals(sheet, parser, counts, options.denominator, sizes) for sheet in sheets]


def _is_plain(totals: Any, parser: HeadingParser) -> bool:
    """A frame of numbers, with numbered groups and only classes for columns, has no layout to make sense of."""
    if not isinstance(totals, pd.DataFrame) or not all(
        dtype.kind in "iuf" for dtype in (totals.index.dtype, *totals.dtypes)
    ):
        return False
    return not totals.index.hasnans and bool((match_names(totals.columns, parser.classes) >= 0).all())


def _sizes(columns: Mapping[Any, Array], weights: Array | None, sheet: Sheet) -> Array:
    """How many people the rows have in each of the sheet's groups, or NaN."""
    values = list(columns.values())
    named = [values[place] for place in match_names(sheet.key_names, columns) if place >= 0]
    codes, names = distinct_names(join_names(named or values or [[]]))
    return np.append(np.bincount(codes + 1, weights, len(names) + 1)[1:], np.nan)[match_names(sheet.groups, names)]


def _chosen_rows(sheet: Sheet, where: Mapping[Any, Any]) -> Sheet:
    for name, wanted in where.items():
        column = match_names([name], [*sheet.headings, *sheet.key_names])[0]
        if column < 0:
            continue
        cells = np.hstack([sheet.cells, sheet.keys])[:, column]
        wanted = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
        places = match_names(cells, wanted)
        if missing := [value for place, value in enumerate(wanted) if place not in places]:
            found = listing(filter(None, map(name_text, dict.fromkeys(cells))), 12)
            raise InputError(f"No row of {sheet.title} has {listing(missing)} in column {name!r}. It has {found}.")
        sheet = sheet.rows(places >= 0).without([column] if len(wanted) == 1 else [])
    return sheet


def _totals(
    sheet: Sheet, parser: HeadingParser, counts: Mapping[str, str], denominator: str | None, sizes: Sizes
) -> Totals:
    noise, stated, *counted = match_names([NOISE_COLUMN, denominator, *counts], sheet.headings).tolist()
    variance = declared_noise(list(map(str, sheet.cells[:, noise])), sheet.title) if noise >= 0 else 0.0
    sheet, was_long = one_row_a_group(sheet, parser, [column for column in counted if column >= 0], stated, sizes)
    noise, merged, stated = match_names([NOISE_COLUMN, MEMBERS_COLUMN, denominator], sheet.headings)
    members = None
    if merged >= 0:
        members = tuple(map(partial(declared_members, sheet.title), sheet.cells[:, merged], sheet.groups))
    owners = dict(zip(match_names(counts, sheet.headings).tolist(), counts.values(), strict=True))
    owners.pop(-1, None)
    if owners and not was_long:
        names = {c: owner or _class_of(sheet.headings[c], sheet.title, parser) for c, owner in owners.items()}
    else:
        names = _class_columns(sheet, parser, [noise, merged, stated], is_noisy=variance > 0)
    is_class = {c: parser.holds_class([name]) or not names_a_denominator(name) for c, name in names.items()}
    if stated >= 0:
        names = {column: name for column, name in names.items() if is_class[column]} | {stated: "denominator"}
    if not names or not len(sheet.keys):
        raise InputError(f"There are no counts in {sheet.title}. It needs a column of groups, and one for each class.")
    counts_class = np.array([is_class.get(column, False) for column in names])
    sheet = sheet.columns(list(names))
    numbers = sheet.numbers
    if mark := numbers.thousands:
        note(f"In the totals, the {mark!r} in numbers such as 1{mark}234 was read as a thousands separator.")
    _refuse_cell(sheet, numbers.is_unreadable, "Give a number, a percentage, a range such as <5, or * for unknown.")
    whole = _whole_share(sheet, counts_class, parser)
    scale = np.where(counts_class, whole or 1, 1)
    ranges = numbers.ranges / scale[:, None] if np.isnan(numbers.values).any() else None
    named = (tuple(sheet.groups), tuple(names.values()))
    try:
        return Totals(*named, numbers.values / scale, variance, False, ranges, bool(whole), members, sheet.key_names)
    except InputError as error:
        raise InputError(f"In {sheet.title}: {error}") from None


def _class_columns(sheet: Sheet, parser: HeadingParser, taken: Sequence[int], is_noisy: bool) -> dict[int, str]:
    """The columns that may hold classes or denominators, each with its class or else its heading."""
    headings = sheet.headings
    values = sheet.numbers.values
    owners = parser.classes_of(headings)
    is_blank = (sheet.cells == "").all(axis=0)
    is_text = np.isnan(values).all(axis=0) & (sheet.numbers.is_unreadable.any(axis=0) | is_blank)
    is_unnamed = np.array([not heading or heading.startswith("Unnamed: ") for heading in headings], dtype=bool)
    is_row_number = is_unnamed & (np.diff(values, axis=0) == 1).all(axis=0) & (len(values) > 1)
    is_other = is_text | is_row_number | ((values < 0).any(axis=0) & (not is_noisy and any(owners)))
    kept = [c for c, owner in enumerate(owners) if c not in taken and (owner or not is_other[c])]
    if unread := [name for c, name in enumerate(headings) if c not in (*kept, *taken) and name and not is_blank[c]]:
        note(f"Column {listing(unread)} of the totals holds no counts, and was not read.")
    is_stray = np.array([c in kept and not heading for c, heading in enumerate(headings)], dtype=bool)
    remedy = "Its column has no heading. Put quotes round cells that hold the separator."
    _refuse_cell(sheet, (sheet.cells != "") & is_stray, remedy)

    events = [c for c in kept if parser.classes and not owners[c] and parser.names_events(headings[c])]
    counted = [c for c in kept if owners[c]] or events or [c for c in kept if not names_a_denominator(headings[c])]
    # Shares beside the counts that they come from add nothing.
    shares = [c for c in kept if parser.says_share(headings[c]) or sheet.numbers.is_percent[:, c].any()]
    if any(column not in shares for column in counted):
        kept = [c for c in kept if c not in shares or headings[c] == owners[c]]
    if not any(owners) and len(events := [column for column in events if column in kept]) == 1:
        owners[events[0]] = _class_of(headings[events[0]], sheet.title, parser)
    names = {column: owners[column] or headings[column] for column in kept}
    if rivals := [headings[c] for c in kept if owners[c] and list(names.values()).count(names[c]) > 1]:
        raise InputError(f"In {sheet.title}, columns {listing(rivals, 8)} count the same classes. Choose with --count.")
    return names


def _class_of(heading: str, title: str, parser: HeadingParser) -> str:
    """The class of a column that is known to count one."""
    mentioned = {name for name, _ in parser.mentions(heading)}
    if found := parser.class_of(heading) or (len(mentioned) == 1 and mentioned.pop()):
        return found
    if not parser.classes or not parser.names_events(heading):
        return heading
    if (positive := parser.class_counted_by(heading)) is None:
        raise InputError(
            f"Column {heading!r} of {title} does not say which class it counts: {listing(parser.classes, 10)}. "
            f"Say so with --count 'CLASS={heading}'." + (" Give a column for each." if len(parser.classes) > 2 else "")
        )
    note(f"Column {heading!r} of the totals was read as class {positive!r}.")
    return positive


def _whole_share(sheet: Sheet, is_class: Array, parser: HeadingParser) -> int | None:
    """100 or 1 where the signs or the headings say that the classes' cells are percentages or shares."""
    numbers = sheet.numbers
    if numbers.is_percent[:, is_class].any():
        is_plain = (np.nan_to_num(numbers.values) != 0) & ~numbers.is_percent & is_class
        _refuse_cell(sheet, is_plain, "Other cells have a % sign. Give it to all, or to none.")
        return 100
    headings = [heading for heading, counts in zip(sheet.headings, is_class, strict=True) if counts]
    if not headings or not all(map(parser.says_share, headings)):
        return None
    is_small = np.nan_to_num(numbers.values[:, is_class]).max() <= 1
    if not any(map(parser.says_percent, headings)):
        return 1 if is_small or len(headings) == 1 else None
    if is_small and len(headings) == 1:
        raise InputError(
            f"Column {headings[0]!r} of {sheet.title} has no value above 1, so 0.35 may mean 35% or 0.35%. "
            "If they are shares, take the percent out of its heading; if not, write each as 0.35%."
        )
    return 1 if is_small else 100


def _refuse_cell(sheet: Sheet, faulty: Array, remedy: str) -> None:
    for row, column in np.argwhere(faulty):
        raise InputError(
            f"In {sheet.title}, group {sheet.groups[row]!r} has {str(sheet.cells[row, column])[:60]!r} in column "
            f"{sheet.headings[column]!r}. {remedy}"
        )
