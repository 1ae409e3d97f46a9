"""Totals matched to the target's rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.messages import note, warn
from afield.names import distinct_names, match_names, name_key, name_text
from afield.totals.class_columns import ClassColumns, names_a_denominator, noise_reach, read_columns, unknown_classes
from afield.totals.spellings import with_other_spellings
from afield.totals.suppression import range_variance, share_remainder
from afield.totals.totals import Totals, names_a_sum

# Shares may miss 1 by this much, or by as much as their rounding explains.
SHARE_TOLERANCE = 0.03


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
        """The groups of these grouped rows, numbered afresh, and their old numbers. Each must be present whole."""
        kept, index = np.unique(self.index[rows], return_inverse=True)
        weights = None if self.weights is None else self.weights[rows]
        return Groups((), index, self.counts[kept], self.variance[kept], weights), kept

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
    """Match each row's group, and the classes, to the totals by name, and scale the totals to the groups' rows."""
    index, kept, sizes, without_totals = _match_rows(group, totals, weights)
    table = read_columns(totals, kept, sizes, classes)
    if table.new_classes:
        raise unknown_classes(table.new_classes, classes)
    counts, variance = (_noisy_counts if totals.noise else _scaled_counts)(table, sizes, totals, kept)

    usable = ~np.isnan(counts).any(axis=1)
    if not usable.any():
        raise InputError(f"The totals of every group are zero or unknown: {totals.quote(kept)}. Give some counts.")
    without_totals += [totals.groups[position] for position in kept[~usable]]
    if (spare := _rowless(totals, index)).size:
        note(f"The totals of group {totals.quote(spare)} have no rows here, and are skipped.", quotes_target=True)
    if without_totals:
        names = listing(map(name_text, without_totals))
        note(f"Group {names} has no totals, so its rows count as ungrouped.", quotes_target=True)
    positions = np.full(len(totals.groups) + 1, -1)
    positions[kept[usable]] = np.arange(usable.sum())
    used = tuple(totals.groups[position] for position in kept[usable].tolist())
    return Groups(used, positions[index], counts[usable], variance[usable], weights)


def named_classes(group: Array, totals: Totals, weights: Array | None = None) -> list[Any]:
    """The columns that are classes, where nothing else names those: all but a denominator or a sum."""
    _, kept, sizes, _ = _match_rows(group, totals, weights)
    cells = totals.counts[kept]
    columns = [column for column, name in enumerate(totals.classes) if not names_a_denominator(name)]
    for column in columns if len(columns) > 1 else ():
        is_sum = len(columns) > 2 and np.allclose(2 * cells[:, column], cells[:, columns].sum(axis=1))
        if is_sum or np.allclose(cells[:, column], sizes):
            return [totals.classes[other] for other in columns if other != column]
    return [totals.classes[column] for column in columns]


def new_classes(group: Array, totals: Totals, classes: Array, weights: Array | None = None) -> tuple[Any, ...]:
    """The classes that only the totals name, as labels of the same type as `classes`.

    One is accepted only if the totals cover every class given, and add up with it but not without it.
    """
    if (match_names(totals.classes, classes) >= 0).all():
        return ()
    _, kept, sizes, _ = _match_rows(group, totals, weights)
    names = read_columns(totals, kept, sizes, classes).new_classes
    kind = type(np.asarray(classes).tolist()[0])
    if not names:
        return ()
    if kind is not str and (kind not in (int, float) or not all(name_key(n).lstrip("-").isdecimal() for n in names)):
        raise unknown_classes(names, classes)
    note(f"The source has no row of class {listing(names)}, so it is learnt from the totals alone.")
    return tuple(name_text(name) if kind is str else kind(name_key(name)) for name in names)


def _match_rows(group: Array, totals: Totals, weights: Array | None) -> tuple[Array, Array, Array, list[Any]]:
    """Each row's position in the totals or -1; the positions with people; their sizes; the groups with no totals."""
    codes, names = distinct_names(group)
    members, owners = totals.member_names()
    positions = np.append(owners, -1)[match_names(names, members)]
    positions = with_other_spellings(positions, names, np.bincount(codes + 1, weights, len(names) + 1)[1:], totals)
    index = np.append(positions, -1)[codes]
    sizes = np.bincount(index + 1, weights, len(totals.groups) + 1)[1:]
    without_totals = [names[code] for code in np.flatnonzero(positions < 0) if name_text(names[code])]
    rowless = _rowless(totals, index)
    # Published totals often cover more groups than the rows do. But names left over on both sides look misspelt.
    if (len(rowless) and without_totals) or not sizes.any():
        unknown = totals.quote(rowless if len(rowless) else np.arange(len(sizes)))
        spare = f" The rows have group {listing(map(name_text, without_totals))} instead." if without_totals else ""
        remedy = "Correct the names, or remove these groups from the totals."
        if (match_names(without_totals, totals.classes) >= 0).sum() > max(1, len(without_totals) / 2):
            remedy = "If the totals have a column for each group, transpose them: they need a row for each."
        raise InputError(f"The totals name unknown groups, which have no rows: {unknown}.{spare} {remedy}")
    kept = np.flatnonzero(sizes)
    return index, kept, sizes[kept], without_totals


def _rowless(totals: Totals, index: Array) -> Array:
    """The positions of the groups that count someone, but have no rows."""
    is_filled = np.nan_to_num(totals.counts) != 0
    if totals.ranges is not None:
        is_filled |= np.isnan(totals.counts) & (totals.ranges != (0, np.inf)).any(axis=2)
    has_rows = np.bincount(index + 1, minlength=len(totals.groups) + 1)[1:] > 0
    rowless = np.flatnonzero(~has_rows & is_filled.any(axis=1) & (not totals.spare_groups))
    return rowless[[not names_a_sum(totals.groups[position]) for position in rowless]]


def _noisy_counts(table: ClassColumns, sizes: Array, totals: Totals, kept: Array) -> tuple[Array, Array]:
    """Counts shifted equally to sum to the group's rows: never clipped, and never rescaled."""
    classes = table.least.shape[1]
    sums = table.least.sum(axis=1)
    # A release of two classes writes one as the remainder, so that most groups agree to the row.
    is_remainder = classes == 2 and np.sum(sums == sizes) >= max(3, 0.7 * len(sizes))
    is_off_overall = abs(sums.sum() - sizes.sum()) > noise_reach(totals.noise * table.least.size)
    disagree = np.abs(sums - sizes) > (0 if is_remainder or is_off_overall else table.slack)
    _say_disagreement(disagree, sums, sizes, totals, kept, "Noisy counts are never rescaled, so these count for less")
    shifts = (sizes - sums) / classes
    variance = totals.noise + np.where(disagree, (sizes - sums) ** 2 / classes, 0)
    return table.least + shifts[:, None], np.repeat(variance[:, None], classes, axis=1)


def _scaled_counts(table: ClassColumns, sizes: Array, totals: Totals, kept: Array) -> tuple[Array, Array]:
    """Counts scaled to the group's rows, and their variance. NaN for a group whose totals say nothing."""
    least, most = table.least, table.most
    is_open, adds_up = (most > least).any(axis=1), table.adds_up()
    # Where most groups disagree with their rows, the totals count other rows, and a remainder proves nothing.
    counts_these_rows = is_open.all() or adds_up[~is_open].mean() >= 0.5
    settled = is_open & adds_up & (table.is_whole_stated | counts_these_rows)
    cells, widths = (least + most) / 2, most - least
    cells[settled], widths[settled] = share_remainder(least[settled], most[settled], table.whole[settled])
    sums = cells.sum(axis=1)
    is_blank = (least == 0).all(axis=1) & np.isinf(most).all(axis=1)
    shown = np.where(np.isfinite(sums), sums, least.sum(axis=1))

    if table.are_counts:
        outcome = "They are scaled to the rows"
        _say_disagreement(~is_blank & ~np.isclose(sums, sizes), shown, sizes, totals, kept, outcome)
        if (short := table.is_whole_stated & ~adds_up).any():
            text = f"The counts of group {totals.quote(kept[short])} do not add up to their Total. Is a class missing?"
            warn(text, quotes_target=True)
    elif (far := ~adds_up & (sums > 0) & (np.abs(sums / table.whole - 1) > SHARE_TOLERANCE)).any():
        raise InputError(
            f"The shares of group {totals.quote(kept[far])} are far from summing to 1: the first adds up to "
            f"{(shown / table.whole)[far][0]:.0%}. A class column is probably missing. Add it, or correct the shares."
        )
    usable = ~is_blank & (sums > 0) & np.isfinite(sums)
    scale = np.divide(sizes, sums, out=np.full(len(sums), np.nan), where=usable)[:, None]
    variance = range_variance(widths * scale)
    if estimated := int(np.sum(variance > 0)):
        note(f"{estimated} cells of the totals are suppressed or uncertain. Each is estimated within its range.")
    return cells * scale, variance


def _say_disagreement(disagree: Array, sums: Array, sizes: Array, totals: Totals, kept: Array, outcome: str) -> None:
    if disagree.any() and not totals.spare_groups:
        first = np.argmax(disagree)
        warn(
            f"The counts disagree with the number of rows in group {totals.quote(kept[disagree])}: the first adds up "
            f"to {sums[first]:g}, but has {sizes[first]:g} rows. {outcome}. Check that both cover the same rows.",
            quotes_target=True,
        )
