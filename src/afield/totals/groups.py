"""Totals matched to the target's rows."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.messages import note, warn
from afield.names import distinct_names, match_names, name_key, name_text
from afield.totals.counts import add_up, class_counts, other_columns, unknown_classes
from afield.totals.headings import names_a_denominator, names_a_sum
from afield.totals.totals import Totals


@dataclass(frozen=True, eq=False)
class Groups:
    """G groups, each with at least one row and with totals, in the order of the problem's k classes.

    Under noise, `variance` is that of each count as it was released. Two classes share one draw, with opposite
    signs. More classes have a draw each, and were then shifted equally to sum to the group's size.
    """

    names: tuple[Any, ...]
    index: Array  # (target rows,): each row's group, or -1
    counts: Array  # (G, k), each row summing to the group's size; negative only where there is noise
    variance: Array  # (G, k): how uncertain each count is; 0 if exact
    weights: Array | None = None  # (target rows,): how many people each row stands for, if not one

    @property
    def sizes(self) -> Array:
        """How many people each group has."""
        return np.bincount(self.index + 1, self.weights, len(self.counts) + 1)[1:]

    def of_rows(self, rows: Array) -> tuple["Groups", Array]:
        """The groups of these rows, each now one person, numbered afresh; and their old numbers.

        A group that is cut short has uncertain counts, which vary as a sample without replacement does.
        """
        taken = np.bincount(self.index[rows] + 1, minlength=len(self.counts) + 1)[1:]
        kept = np.flatnonzero(taken)
        numbers = np.append(np.cumsum(taken > 0) - 1, -1)
        sizes = self.sizes[kept, None]
        part = taken[kept, None] / sizes
        shares = np.clip(self.counts[kept] / sizes, 0, 1)
        by_sampling = taken[kept, None] * shares * (1 - shares) * np.maximum(1 - part, 0)
        variance = self.variance[kept] * part**2 + by_sampling
        return Groups((), numbers[self.index[rows]], self.counts[kept] * part, variance), kept

    def without_labelled(self, labels: Array) -> "Groups":
        """The totals of the rows whose label is -1, with the same numbers. A group may then be empty."""
        is_known = (labels >= 0) & (self.index >= 0)
        cells = self.index[is_known] * self.counts.shape[1] + labels[is_known]
        weights = None if self.weights is None else self.weights[is_known]
        counts = self.counts - np.bincount(cells, weights, self.counts.size).reshape(self.counts.shape)
        # Labels may overdraw a count, as when it was scaled from a share. The other classes make up for that.
        clipped = np.maximum(counts, 0)
        clipped *= np.maximum(counts.sum(axis=1, keepdims=True), 0) / (clipped.sum(axis=1, keepdims=True) + 1e-12)
        counts = np.where(self.variance.any(axis=1, keepdims=True), counts, clipped)
        return replace(self, index=np.where(labels >= 0, -1, self.index), counts=counts)

    def overall_shares(self, prior: Array) -> Array:
        """The class shares of all grouped rows. Noisy counts are drawn towards `prior`, the source's shares."""
        rows = self.counts.sum()
        shares = self.counts.sum(axis=0) / rows
        left_by_shift = 1 if len(prior) == 2 else 1 - 1 / len(prior)
        noise = self.variance.sum(axis=0).mean() * left_by_shift / rows**2
        if noise == 0:
            return shares
        spread = max(np.mean((shares - prior) ** 2) - noise, (0.3 / len(prior)) ** 2)
        shares = np.maximum(prior + (shares - prior) * spread / (spread + noise), 0.5 / rows)
        return shares / shares.sum()


def match_groups(group: Array, totals: Totals, classes: Array, weights: Array | None = None) -> Groups:
    """Match each row's group, and the classes, to the totals by name, and scale the totals to the groups' people."""
    index, own, sizes, ungrouped, rowless = _match_rows(group, totals, weights)
    counts, variance = class_counts(own, sizes, classes)
    usable = ~np.isnan(counts.sum(axis=1))
    if not usable.any():
        raise InputError(f"The totals of every group are zero or unknown: {own.quote(~usable)}. Give some counts.")
    if rowless.any():
        note(f"The totals of group {totals.quote(rowless)} have no rows here, and are skipped.", quotes_target=True)
    if ungrouped := [*ungrouped, *(name_text(own.groups[place]) for place in np.flatnonzero(~usable))]:
        note(f"Group {listing(ungrouped)} has no totals, so its rows count as ungrouped.", quotes_target=True)
    names = tuple(own.groups[place] for place in np.flatnonzero(usable))
    return Groups(names, _renumbered(index, usable), counts[usable], variance[usable], weights)


def named_classes(group: Array, totals: Totals, weights: Array | None = None) -> list[Any]:
    """The columns that are classes, where nothing else names those. One is none if the rest add up without it."""
    _, own, sizes, *_ = _match_rows(group, totals, weights)
    columns = other_columns(own, sizes, np.empty(0, dtype=int))
    if len(columns) > 2 and add_up(own, sizes, columns).mean() <= 0.5:
        subsets = ([other for other in columns if other != column] for column in reversed(columns))
        columns = next((rest for rest in subsets if add_up(own, sizes, rest).all()), columns)
    if not columns:
        raise InputError(f"The totals' columns {listing(own.classes)} name no class. Give a column for each.")
    return [own.classes[column] for column in columns]


def new_classes(group: Array, totals: Totals, classes: Array, weights: Array | None = None) -> tuple[Any, ...]:
    """The classes that only the totals name, as labels of the same type as `classes`.

    They are accepted only if the totals cover every class given, and add up with them but not without them. Noise
    hides whether a rare class is needed.
    """
    columns = match_names(classes, totals.classes)
    if (columns < 0).any() or len(columns) == len(totals.classes):
        return ()
    _, own, sizes, *_ = _match_rows(group, totals, weights)
    others = other_columns(own, sizes, columns)
    is_needed = others and (own.noise or not add_up(own, sizes, columns).all())
    if not is_needed or not add_up(own, sizes, [*columns, *others]).all():
        return ()
    names = [own.classes[column] for column in others]
    kind = type(np.asarray(classes).tolist()[0])
    if kind is not str and (kind not in (int, float) or not all(name_key(n).lstrip("-").isdecimal() for n in names)):
        raise unknown_classes(names, classes)
    note(f"The source has no row of class {listing(names)}, so it is learnt from the totals alone.")
    return tuple(name_text(name) if kind is str else kind(name_key(name)) for name in names)


def _match_rows(group: Array, totals: Totals, weights: Array | None) -> tuple[Array, Totals, Array, list[str], Array]:
    """Each row's group or -1, among those with people; their totals and sizes; and what is left over on each side."""
    codes, names = distinct_names(group)
    members, owners = totals.member_names()
    positions = np.append(owners, -1)[match_names(names, members)]
    people = np.bincount(codes + 1, weights, len(names) + 1)[1:]
    if (positions < 0).any():
        positions = _with_other_spellings(positions, names, people, totals)
    sizes = np.bincount(positions + 1, people, len(totals.groups) + 1)[1:]
    ungrouped = [name_text(names[code]) for code in np.flatnonzero(positions < 0) if name_text(names[code])]
    is_filled = np.nan_to_num(totals.counts) != 0
    if totals.ranges is not None:
        is_filled |= np.isnan(totals.counts) & (totals.ranges != (0, np.inf)).any(axis=2)
    rowless = is_filled.any(axis=1) & ~np.isin(np.arange(len(sizes)), positions) & (not totals.spare_groups)
    rowless[rowless] = [not names_a_sum(totals.groups[position]) for position in np.flatnonzero(rowless)]
    # Published totals often cover more groups than the rows do. But they look misspelt if rows' groups lack totals
    # too, or if they are just what the other groups' counts are short of.
    spare_people = np.nansum(totals.counts[rowless])
    is_shortfall = (
        spare_people > 0
        and not np.nansum(totals.counts % 1)
        and spare_people == sizes.sum() - np.nansum(totals.counts[sizes > 0])
    )
    if (rowless.any() and ungrouped) or is_shortfall or not sizes.any():
        unknown = totals.quote(rowless if rowless.any() else sizes == 0)
        spare = f" The rows have group {listing(ungrouped)} instead." if ungrouped else ""
        remedy = "Correct the names, or remove these groups from the totals."
        if (match_names(ungrouped, totals.classes) >= 0).sum() > max(1, len(ungrouped) / 2):
            remedy = "If the totals have a column for each group, transpose them: they need a row for each."
        raise InputError(f"The totals name unknown groups, which have no rows: {unknown}.{spare} {remedy}")
    index = _renumbered(np.append(positions, -1)[codes], sizes > 0)
    return index, totals.of_groups(sizes > 0), sizes[sizes > 0], ungrouped, rowless


def _renumbered(index: Array, keep: Array) -> Array:
    return np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)[index]


def _with_other_spellings(positions: Array, names: list[Any], sizes: Array, totals: Totals) -> Array:
    """`AB` and `ab` may be two groups, so spellings are joined only where the totals count the rows of them all."""
    owners: dict[str, set[int]] = defaultdict(set)
    for member, owner in zip(*totals.member_names(), strict=True):
        owners[name_key(member)].add(owner)
    strays: dict[int, list[int]] = defaultdict(list)
    for place in np.flatnonzero(positions < 0).tolist():
        if len(found := owners[name_key(names[place])]) == 1:
            strays[min(found)].append(place)
    matched_rows = np.bincount(positions + 1, sizes, len(totals.groups) + 1)[1:]
    is_whole = np.array([names_a_denominator(name) for name in totals.classes])
    joined = []
    apart = []
    for owner, places in strays.items():
        cells = totals.counts[owner]
        if matched_rows[owner] + sizes[places].sum() in (cells[~is_whole].sum(), *cells[is_whole]):
            positions[places] = owner
            joined += [names[place] for place in places]
        elif matched_rows[owner] != cells[~is_whole].sum():
            apart += [names[place] for place in places]
    if joined:
        note(f"Read group {listing(joined)} as the totals spell it, as they count its rows.", quotes_target=True)
    if apart:
        warn(
            f"Group {listing(apart)} differs only in case or spaces from one in the totals, and counts as different. "
            "If they are the same, spell them alike in every row.",
            quotes_target=True,
        )
    return positions
