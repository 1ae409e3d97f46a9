"""Columns of the target that hold its labels, though the user did not say so. They must not become features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.io.cells import distinct_values, is_unknown_name
from afield.io.table import Table
from afield.messages import note
from afield.names import match_names, name_key
from afield.problem.roles import column_values
from afield.totals.groupings import Grouping


def may_be_label(
    table: Table, name: str, classes: Sequence[Any], groupings: Sequence[Grouping], weights: Array | None
) -> bool:
    """A column of classes may be, unless exact counts of at least these rows allow fewer of some class than it has."""
    if not _holds_classes(table, name, classes):
        return False
    for grouping in groupings:
        counts = _crosstab(table, name, grouping, weights)
        totals = grouping.totals.counts[:, match_names(grouping.totals.classes, classes) >= 0]
        covers_rows = (totals.sum(axis=1) >= counts.sum(axis=1)) & (not grouping.totals.noise)
        if (counts > grouping.totals.counts + 1)[covers_rows].any():
            return False
    return True


def counted_columns(table: Table, grouping: Grouping, weights: Array | None) -> list[str]:
    """The columns that the totals count. With no source to name the label, it would else be all the model."""
    totals = grouping.totals
    # Some of the labels fit within the totals. But so may any flag, where the classes are 0 and 1.
    may_be_part = not set(map(name_key, totals.classes)) <= {"0", "1"}
    found = []
    for name in table.names:
        if _holds_classes(table, name, totals.classes):
            counts = _crosstab(table, name, grouping, weights)
            gaps = (totals.counts - counts)[counts > 0]
            if len(gaps) and (np.allclose(gaps, 0) or (may_be_part and (gaps >= 0).all())):
                found.append(name)
                note(f"The totals count the column {name!r} of the target, so it is the label, and is no feature.")
    return found


def _holds_classes(table: Table, name: str, classes: Sequence[Any]) -> bool:
    values = distinct_values(table.sample.column(name).cells)[1]
    return bool(((match_names(values, classes) >= 0) | is_unknown_name(values)).all())


def _crosstab(table: Table, name: str, grouping: Grouping, weights: Array | None) -> Array:
    """The column's own totals, in the shape of the grouping's."""
    totals = grouping.totals
    cells = (match_names(grouping.group, totals.groups), match_names(column_values(table.column(name)), totals.classes))
    counts = np.zeros(np.add(totals.counts.shape, 1))  # the last row and column are for what matches nothing
    np.add.at(counts, cells, 1 if weights is None else weights)
    return counts[:-1, :-1]
