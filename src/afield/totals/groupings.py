"""Several tables of totals for the same rows: which columns key each, and whether they agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.messages import note, warn
from afield.names import distinct_names, join_names, match_names, name_text
from afield.numerics.matrices import group_sums
from afield.totals.groups import Groups, match_groups
from afield.totals.matching import Matcher
from afield.totals.totals import Totals, as_totals, stack_totals

ROUNDING = 0.005  # of all people: tables of rounded shares may disagree by this much


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group and the groups' totals, not yet matched."""

    group: Array
    totals: Totals


def as_tables(totals: Any) -> list[Any]:
    """One table of totals, several or none, as a list."""
    if totals is None:
        return []
    is_several = isinstance(totals, list | tuple) and not any(isinstance(each, list | tuple) for each in totals)
    return list(totals) if is_several else [totals]


def pair_totals(columns: Mapping[Any, Array], totals: Any) -> list[Grouping]:
    """One grouping for each set of the rows' group `columns` that keys a table. Tables with one key are stacked."""
    by_key: dict[tuple[Any, ...], list[Totals]] = {}
    for table in map(as_totals, as_tables(totals)):
        by_key.setdefault(_key(table, columns), []).append(table)
    if unused := [name for name in columns if by_key and not any(name in key for key in by_key)]:
        note(f"No table of totals has the group column {listing(unused)}, so it is not used.")
    return [Grouping(join_names([columns[name] for name in key]), stack_totals(own)) for key, own in by_key.items()]


def match_groupings(
    groupings: Sequence[Grouping], classes: Array, weights: Array | None = None, labels: Array | None = None
) -> tuple[Groups, ...]:
    """The distinct groupings, with counts that can all be met at once. `labels` are positions in `classes`, or -1."""
    matched: list[Groups] = []
    for grouping in groupings:
        groups = match_groups(grouping.group, grouping.totals, classes, weights)
        if not any(_are_the_same(groups, earlier) for earlier in matched):
            matched.append(groups)
            if labels is not None:
                _check_labels(groups, labels)
    return tuple(matched if len(matched) < 2 else _reconciled(matched))


def _key(table: Totals, columns: Mapping[Any, Array]) -> tuple[Any, ...]:
    """The columns that the table names. Failing that, those whose values are most like its groups."""
    names = list(columns)
    named = match_names(table.keys, names)
    if len(names) == 1:
        return tuple(names)
    if len(named) and (named >= 0).all():
        return tuple(names[position] for position in named)
    keys = [tuple(names), *((name,) for name in names)]
    members = table.member_names()[0]
    overlaps = np.zeros(len(keys))
    for position, key in enumerate(keys):
        values = distinct_names(join_names([columns[name] for name in key]))[1]
        shared = int(np.count_nonzero(match_names(values, members) >= 0))
        overlaps[position] = shared / max(1, len(values) + len(members) - shared)
    best = [key for key, overlap in zip(keys, overlaps, strict=True) if overlap == overlaps.max()]
    if len(best) == 1 or not overlaps.any():
        return best[0]
    raise InputError(
        f"The groups of a table of totals could be those of any of {listing(key[0] for key in best)}. "
        "Name its column of groups, or its index, after the one that it counts."
    )


def _are_the_same(one: Groups, other: Groups) -> bool:
    """Whether they part the rows alike and have the same counts, whatever they call the groups."""
    parts = [pd.factorize(groups.index)[0] for groups in (one, other)]
    counts = [groups.counts[pd.unique(groups.index[groups.index >= 0])] for groups in (one, other)]
    return (
        np.array_equal(parts[0], parts[1])
        and np.array_equal(one.index < 0, other.index < 0)
        and np.allclose(counts[0], counts[1])
    )


def _check_labels(groups: Groups, labels: Array) -> None:
    is_known = (labels >= 0) & (groups.index >= 0)
    labelled = np.zeros(groups.counts.shape)
    weights = 1 if groups.weights is None else groups.weights[is_known]
    np.add.at(labelled, (groups.index[is_known], labels[is_known]), weights)
    # A count that was scaled from a rounded share may be a little short.
    allowed = np.where(groups.counts > 0, groups.counts + 0.99 + ROUNDING * groups.sizes[:, None], 0)
    if len(over := np.flatnonzero(((labelled > allowed) & (groups.variance == 0)).any(axis=1))):
        warn(
            f"In group {listing(name_text(groups.names[place]) for place in over)}, more rows are labelled as a class "
            "than the totals allow. The labels are believed. Check that both describe the same rows.",
            quotes_target=True,
        )


def _reconciled(groupings: list[Groups]) -> list[Groups]:
    """Where no probabilities meet all the exact counts, the counts of a compromise, which can be met.

    Proportional fitting then goes round a cycle, and meets each grouping in turn. The compromise is the cycle's mean.
    """
    # Rows that share all their groups are alike here, so each such cell is one weighted row.
    cells = np.zeros(len(groupings[0].index), dtype=np.int64)
    for groups in groupings:
        cells = pd.factorize(cells * (len(groups.counts) + 1) + groups.index + 1)[0]
    rows = np.unique(cells, return_index=True)[1]
    people = np.bincount(cells, groupings[0].weights).astype(float)
    exact = []
    for groups in groupings:
        is_exact = np.append(~groups.variance.any(axis=1), False)
        index = np.where(is_exact[groups.index[rows]], groups.index[rows], -1)
        exact.append(Groups((), index, groups.counts * is_exact[:-1, None], 0 * groups.variance, people))
    logits = np.zeros((len(rows), groupings[0].counts.shape[1]))
    cycle = []
    for last in range(len(exact)):
        cycle.append(Matcher(exact[last:] + exact[:last]).match(logits))
        expected = people[:, None] * np.mean(cycle, axis=0)
        met = [group_sums(expected, groups.index + 1, len(groups.counts) + 1)[1:] for groups in exact]
        gap = sum(np.abs(counts - groups.counts).sum() for counts, groups in zip(met, exact, strict=True)) / 2
        if gap < min(0.5, ROUNDING * people.sum()):
            return groupings
    (warn if gap > ROUNDING * people.sum() else note)(
        f"The tables of totals disagree: they put about {gap:,.0f} of {people.sum():,.0f} people in different classes. "
        "Each is moved part of the way to the others. Check that they count the same people."
    )
    return [
        replace(groups, counts=np.where(groups.variance.any(axis=1, keepdims=True), groups.counts, counts))
        for groups, counts in zip(groupings, met, strict=True)
    ]
