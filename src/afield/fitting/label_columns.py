"""Columns of the target that hold its labels, though the user did not say so. They must not become features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from afield.arrays import Array
from afield.io.cells import distinct_values, is_unknown_name
from afield.io.table import Table
from afield.messages import note
from afield.names import match_names, name_key
from afield.numerics.matrices import squared_norms
from afield.problem.roles import column_values
from afield.totals.groupings import Grouping
from afield.totals.groups import Groups

MOST_CODES = 20  # of a recoded label, unless there are more classes
MOST_ERRORS = 0.01  # that it makes, as a share of those of guessing
FEWEST_ERRORS = 5  # of guessing; with fewer, a match shows nothing
COMPARED_ROWS = 50_000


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


def recoded_labels(table: Table, groupings: Sequence[Groups], labels: Array | None) -> list[str]:
    """The columns whose values stand for the classes: some recoding of them gives the exact totals, or the labels.

    `labels` are positions among the classes, or -1.
    """
    evidence = list(groupings)
    if labels is not None and (labels >= 0).any():  # a labelled row is a group of one
        counts = np.eye(labels.max() + 1)[labels[labels >= 0]]
        evidence.append(Groups((), np.where(labels >= 0, np.cumsum(labels >= 0) - 1, -1), counts, 0 * counts))
    found: list[str] = []
    for groups in evidence:
        most = max(MOST_CODES, groups.counts.shape[1])
        sample = table.sample.cells.columns
        coded = table.select(place for place, cells in enumerate(sample) if 1 < len(distinct_values(cells)[1]) <= most)
        if not coded.names:
            continue
        sizes = np.bincount(groups.index + 1, minlength=len(groups.counts) + 1)[1:] * ~groups.variance.any(axis=1)
        is_compared = (sizes > 0) & (np.cumsum(sizes) - sizes < COMPARED_ROWS)
        rows = np.flatnonzero(np.append(is_compared, False)[groups.index])
        if not len(rows):
            continue
        index = (np.cumsum(is_compared) - 1)[groups.index[rows]]
        weights = np.ones(len(rows)) if groups.weights is None else groups.weights[rows]
        unit = weights @ weights / weights.sum()  # so that a wrong row counts as about one error
        for name, cells in zip(coded.names, coded.fetch(rows).cells.columns, strict=True):
            codes, values = distinct_values(cells)
            if len(values) <= most:
                own = np.zeros((is_compared.sum(), len(values)))
                np.add.at(own, (index, codes), weights)
                if _is_recoding(own, groups.counts[is_compared], unit):
                    found.append(name)
    return list(dict.fromkeys(found))


def _is_recoding(own: Array, counts: Array, unit: float) -> bool:
    """Whether giving each value a class turns a column's (G, values) totals into the (G, k) counts."""
    by_guessing = counts.sum() - counts.sum(axis=0).max()
    if by_guessing < unit * (FEWEST_ERRORS + own.shape[1] - 2):
        return False
    recodings = [np.linalg.lstsq(own, counts)[0].argmax(axis=1)]
    if own.shape[1] <= counts.shape[1]:  # least squares cannot tell where there are fewer groups than values
        recodings.append(linear_sum_assignment(squared_norms(counts.T) - 2 * own.T @ counts)[1])
    # Each wrong row adds 2 to the squared gaps, on average.
    errors = min(np.sum((own @ np.eye(counts.shape[1])[classes] - counts) ** 2) / 2 for classes in recodings)
    return bool(errors <= MOST_ERRORS * unit * by_guessing)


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
