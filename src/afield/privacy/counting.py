"""Counting each group's labels, in an order that says nothing about them.

Groups are public, so groups that copy the label would give it away whatever the noise.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np
from scipy.special import entr

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.cells import is_unknown_name
from afield.io.frames import column_cells
from afield.io.options import Reading
from afield.io.reading import read_table
from afield.io.table import Table
from afield.messages import note, warn
from afield.names import PART_SEPARATOR, distinct_names, find_name, match_names, name_key, name_text
from afield.numerics.matrices import group_sums
from afield.problem.roles import column_holding, column_names_in, copied_column, named_columns, role_values

# Of normalised mutual information. Of two even classes, a copy with 5% of errors has 0.7, and so has one that splits
# each class in two. A dozen groups of similar rows, which are no secret, have under 0.45 however pure they are.
MOST_SHARED_INFORMATION = 0.6


@dataclass(frozen=True, eq=False)
class GroupCounts:
    group_columns: list[str]
    keys: list[tuple[str, ...]]  # each group's cells in those columns, sorted, as the rows' order may follow the labels
    counts: Array  # (groups, classes), the true counts


def count_labels(
    rows: Any, label: Any, classes: list[Any], group: Any, skip_unlabelled: bool, reading: Reading | None
) -> GroupCounts:
    """Rows with no group are left out. Any other must have one of the classes, so that sizes never depend on labels."""
    names = [*column_names_in(label), *column_names_in(group)]
    table = read_table(rows, "the labelled rows", names=names, reading=reading)
    group_columns = [table.column(name).name for name in named_columns(group, table)]
    label_columns = [table.column(name).name for name in named_columns(label, table)]
    _refuse_label_as_group(label, group, table)
    codes, distinct = distinct_names(role_values(group, table, "group"))
    groups = np.array([*map(name_text, distinct), ""], dtype=object)[codes]
    is_grouped = groups != ""
    if not is_grouped.all():
        note(f"Left out {np.sum(~is_grouped):,} rows that have no group.")
    where = f"column {listing(label_columns)} of {table.title}" if label_columns else "label"
    labels = _class_positions(role_values(label, table, "label")[is_grouped], classes, where, skip_unlabelled)
    index, found = distinct_names(groups[is_grouped][labels >= 0])
    if not found:
        raise InputError(f"No row of {table.title} has both a group and a label.")

    spellings = Counter(map(name_key, found))
    if alike := sorted(name for name in found if spellings[name_key(name)] > 1):
        warn(f"The groups {listing(alike)} differ only in case or spaces, and count as different.", quotes_target=True)
    counts = np.bincount(index * len(classes) + labels[labels >= 0], minlength=len(found) * len(classes))
    order = sorted(range(len(found)), key=lambda place: _natural_order(found[place]))
    keys = [_parts(found[place]) if len(group_columns) > 1 else (found[place],) for place in order]
    return GroupCounts(group_columns or ["group"], keys, counts.reshape(len(found), -1)[order])


def _class_positions(labels: Array, classes: list[Any], where: str, skip_unlabelled: bool) -> Array:
    codes, distinct = distinct_names(labels)
    # Names are matched one at a time, so that how one row's label is read never depends on the others.
    known = compress(distinct, ~is_unknown_name(distinct))
    if strays := list(islice((name_text(name) for name in known if find_name(name, classes) is None), 3)):
        raise InputError(
            f"Nothing was released: {where} holds {listing(strays)}, and the classes are {listing(classes, 10)}. "
            "Recode those labels as one of the classes. The list of classes is public, so lengthen it only with "
            "classes that are known to be possible, such as 'other'. Keep this message to yourself."
        )
    found = np.array([*(match_names([name], classes)[0] for name in distinct), -1])[codes]
    if (unlabelled := int(np.sum(found < 0))) and not skip_unlabelled:
        raise InputError(
            f"Nothing was released: {where} has no label in {unlabelled:,} rows, and leaving them out would show in "
            "the groups' sizes, which are public. If it is no secret which rows have no label, remove them or blank "
            "their group, here and in the rows that you share. Otherwise give them one of the classes."
        )
    if unlabelled:
        note(f"Skipped {unlabelled:,} rows that have no label.")
    return found


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Ward 2 comes before Ward 10."""
    return [(len(part) if place % 2 else 0, part) for place, part in enumerate(re.split(r"(\d+)", name))]


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part.replace("||", "|") for part in name.split(PART_SEPARATOR))


def _refuse_label_as_group(label: Any, group: Any, table: Table) -> None:
    """Refuse the label's own column, whether each argument names it or holds its values."""
    label_columns = _columns_of(label, table, "label")
    group_columns = _columns_of(group, table, "group")
    if label_columns or group_columns:
        is_own = bool(label_columns & group_columns)
    else:
        is_own = role_values(label, table, "label").tolist() == role_values(group, table, "group").tolist()
    if is_own:
        name = repr(min(label_columns)) if label_columns else "The group"
        raise InputError(f"{name} is the label, so it cannot name the groups, which are public.")


def columns_like_label(columns: list[str], keys: list[tuple[str, ...]], counts: Array) -> list[str]:
    """The group columns that match the label, given each group's cells in them and its true (groups, k) counts."""
    matching = []
    for column, cells in zip(columns, zip(*keys, strict=True), strict=True):
        values, index = np.unique(cells, return_inverse=True)
        if _shared_information(group_sums(counts, index, len(values))) > MOST_SHARED_INFORMATION:
            matching.append(column)
    return matching


def _columns_of(role: Any, table: Table, what: str) -> set[str]:
    if names := named_columns(role, table):
        return {table.column(name).name for name in names}
    name = copied_column(role, table) or column_holding(column_cells(role_values(role, table, what)), table)
    return set() if name is None else {name}


def _shared_information(counts: Array) -> float:
    """A contingency table's mutual information over its margins' mean entropy: 1 for a recoding, 0 if unrelated."""
    margins = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    return float(2 * (1 - _entropy(counts.ravel()) / margins)) if margins else 0.0


def _entropy(counts: Array) -> float:
    return float(entr(counts / counts.sum()).sum())
