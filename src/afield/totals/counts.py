"""The columns of the totals, as each group's count of each class: from counts, shares, suppressed cells or noise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.messages import note, warn
from afield.names import match_names
from afield.totals.headings import names_a_denominator
from afield.totals.totals import Totals

# Shares may miss 1 by this much, or by as much as their rounding explains.
SHARE_TOLERANCE = 0.03
# The steps to which shares are commonly rounded.
_STEPS = (0.1, 0.05, 0.01, 0.001, 0.0001, 0.00001)


@dataclass(frozen=True, eq=False)
class Bounds:
    """The totals of G groups, in their own unit, with one column for each of k classes."""

    least: Array  # (G, k)
    most: Array  # (G, k): equal to `least` where the cell is known
    whole: Array  # (G,) what a group's cells should sum to: 1, 100, its denominator or its people
    are_counts: bool
    is_whole_stated: Array  # (G,) False where `whole` only assumes that the totals count the very rows at hand
    slack: Array  # (G,) how far rounding or noise may move a group's sum

    def adds_up(self) -> Array:
        """For each group, whether its cells can sum to the whole."""
        return (self.least.sum(axis=1) <= self.whole + self.slack) & (self.most.sum(axis=1) >= self.whole - self.slack)


def class_counts(totals: Totals, sizes: Array, classes: Array) -> tuple[Array, Array]:
    """(G, k) counts that sum to `sizes`, and their variance. NaN for a group whose totals say nothing."""
    columns = match_names(classes, totals.classes)
    others = other_columns(totals, sizes, columns)
    table = _bounds(totals, sizes, columns)
    missing = np.asarray(classes)[columns < 0]
    if len(missing) == len(classes) or (others and (totals.noise or table.adds_up().mean() <= 0.5 or len(missing))):
        raise unknown_classes([totals.classes[column] for column in others] or totals.classes, classes)
    if others:
        note(f"Column {listing(totals.classes[c] for c in others)} of the totals is no class, and was not read.")
    if len(missing):
        table = _with_missing(table, totals, columns < 0, missing)
    return (_noisy_counts if totals.noise else _scaled_counts)(table, sizes, totals)


def other_columns(totals: Totals, sizes: Array, columns: Array) -> list[int]:
    """The columns beside these that count someone, and are no denominator. A release lists its classes on purpose."""
    is_empty = (totals.counts == 0).all(axis=0) & (not totals.noise)
    taken = [*columns, *_denominators(totals, sizes, columns), *np.flatnonzero(is_empty)]
    return [column for column in range(len(totals.classes)) if column not in taken]


def add_up(totals: Totals, sizes: Array, columns: Any) -> Array:
    """For each group, whether these columns can be all its classes."""
    return _bounds(totals, sizes, np.asarray(columns)).adds_up()


def unknown_classes(names: Any, classes: Array) -> InputError:
    return InputError(
        f"The totals name unknown classes: {listing(names)}. The classes are {listing(classes, 10)}. Name each column "
        "after its class; or choose columns with --count and --denominator, and rows with --where COLUMN=VALUE."
    )


def share_remainder(least: Array, most: Array, whole: Array) -> tuple[Array, Array]:
    """Estimates within [least, most] that sum to each group's `whole`, and the width of the range each has left.

    `least` and `most` are (G, k), and equal where a cell is known; `most` may be infinite. `whole` is (G,), and lies
    between their sums. Every open cell takes the same fraction of the range that the other cells leave it.
    """
    spare = np.maximum(whole - least.sum(axis=1), 0)[:, None]
    room = np.minimum(most - least, spare)
    forced = np.maximum(spare - (room.sum(axis=1, keepdims=True) - room), 0)
    widths = np.where(room - forced > 1e-9, room - forced, 0)
    left = spare - forced.sum(axis=1, keepdims=True)
    open_room = widths.sum(axis=1, keepdims=True)
    return least + forced + widths * np.divide(left, open_room, out=np.zeros(left.shape), where=open_room > 0), widths


def _denominators(totals: Totals, sizes: Array, columns: Array) -> list[int]:
    """The columns that are named as one or equal the groups' people, best first."""
    sums = totals.counts[:, columns[columns >= 0]].sum(axis=1)
    as_sizes = np.isclose(totals.counts, sizes[:, None]).mean(axis=0)
    as_sums = np.isclose(totals.counts, sums[:, None]).mean(axis=0) * (np.count_nonzero(columns >= 0) > 1)
    found = [
        c for c, name in enumerate(totals.classes) if names_a_denominator(name) or max(as_sizes[c], as_sums[c]) == 1
    ]
    found = sorted(set(found) - set(columns), key=lambda column: -as_sizes[column] - as_sums[column])
    differ = len(found) > 1 and not np.allclose(totals.counts[:, found], totals.counts[:, found[:1]], equal_nan=True)
    if differ and (columns < 0).any() and max(as_sizes[found[0]], as_sums[found[0]]) <= 0.5:
        names = listing(totals.classes[column] for column in found)
        raise InputError(f"The totals may be out of any of {names}. Choose one with --denominator.")
    return found


def _bounds(totals: Totals, sizes: Array, columns: Array) -> Bounds:
    """Of these columns. One that is -1 is all zeros."""
    present = columns[columns >= 0]
    cells = totals.counts[:, present]
    unit = None if totals.noise else _unit(cells, sizes, totals.are_shares)
    if unit is None:
        stated = np.column_stack([totals.counts[:, _denominators(totals, sizes, columns)], np.nan * sizes])[:, 0]
        whole = np.where(np.isnan(stated), sizes, stated)
        # Counts of people who are weighted in fractions were rounded.
        slack = 1e-6 * whole + _noise_reach(totals.noise * len(columns)) + np.any(whole % 1) * len(columns) / 2
    else:
        stated = whole = np.full(len(sizes), unit)
        slack = whole * _rounding(cells / unit)
    least, most = np.zeros((2, len(sizes), len(columns)))
    limits = (0, np.inf) if totals.ranges is None else np.moveaxis(totals.ranges[:, present], 2, 0)
    for bound, limit in zip((least, most), limits, strict=True):
        bound[:, columns >= 0] = np.where(np.isnan(cells), limit, cells)
    return Bounds(least, most, whole, unit is None, ~np.isnan(stated), slack)


def _unit(cells: Array, sizes: Array, are_shares: bool) -> float | None:
    """1 for shares, 100 for percentages, None for counts."""
    known = cells[~np.isnan(cells)]
    sums = cells.sum(axis=1)
    as_counts = np.sum(np.abs(sums - sizes) < 1e-6)
    if are_shares or (np.any(known % 1) and known.max() <= 1 and as_counts < len(sizes)):
        return 1.0
    for unit in (1.0, 100.0) if cells.shape[1] > 1 else ():
        if np.sum(np.abs(sums / unit - 1) <= 0.005 * cells.shape[1]) > max(as_counts, np.sum(sums > 0) / 2):
            return unit
    return None


def _rounding(shares: Array) -> float:
    """How far from 1 the sum of a row of these shares may be through rounding alone."""
    known = shares[~np.isnan(shares)]
    step = next((step for step in _STEPS if np.allclose(known / step, np.round(known / step), 0, 1e-5)), 0)
    return step * min((shares.shape[1] - 1) / 2, np.sqrt(shares.shape[1])) + 1e-5


def _noise_reach(variance: float) -> float:
    """The most that noise of this variance can explain. Laplace tails are long, and its steps are whole."""
    return 8 * variance**0.5 + 2 if variance else 0.0


def _with_missing(table: Bounds, totals: Totals, is_missing: Array, missing: Array) -> Bounds:
    """Of two classes, the one with no column takes what is left of a known whole. Else nothing may be left."""
    sums = table.least.sum(axis=1)
    is_pair = len(is_missing) == 2
    if totals.noise:
        raise InputError(f"The noisy totals have no column for class {listing(missing)}. They need every class.")
    if is_pair and (not table.are_counts or (table.is_whole_stated.any() and np.all(sums % 1 == 0))):
        if (is_over := sums > table.whole + table.slack).any():
            limit = "their denominator" if table.are_counts else "100%"
            remedy = "Correct them; if they are percentages, write them as 35%."
            raise InputError(f"The totals of group {totals.quote(is_over)} exceed {limit}. {remedy}")
        return replace(table, most=np.where(is_missing, np.inf, table.most))
    # A suppressed cell could make up any shortfall, so some group must add up without one.
    is_short = ~table.adds_up() & (table.most.sum(axis=1) > 0) | (np.abs(sums - table.whole) > table.slack).all()
    for first in np.flatnonzero(is_short):
        more = ", or give a --denominator beside whole counts, or shares such as 0.35 or 35%" if is_pair else ""
        raise InputError(
            f"The totals have no column for class {listing(missing)}, and group {totals.quote([first])} adds up to "
            f"{sums[first]:g}, not {table.whole[first]:g}: a class column is probably missing. Add it{more}."
        )
    return table


def _noisy_counts(table: Bounds, sizes: Array, totals: Totals) -> tuple[Array, Array]:
    """Counts shifted equally to sum to the group's rows: never clipped, and never rescaled."""
    classes = table.least.shape[1]
    sums = table.least.sum(axis=1)
    # A release of two classes writes one as the remainder, so that most groups agree to the row.
    is_remainder = classes == 2 and np.sum(sums == sizes) >= max(3, 0.7 * len(sizes))
    is_off_overall = abs(sums.sum() - sizes.sum()) > _noise_reach(totals.noise * table.least.size)
    disagree = np.abs(sums - sizes) > (0 if is_remainder or is_off_overall else table.slack)
    _warn_of_disagreement(disagree, sums, sizes, totals, "Noisy counts are never rescaled, so these count for less")
    variance = totals.noise + np.where(disagree, (sizes - sums) ** 2 / classes, 0)
    return table.least + ((sizes - sums) / classes)[:, None], np.repeat(variance[:, None], classes, axis=1)


def _scaled_counts(table: Bounds, sizes: Array, totals: Totals) -> tuple[Array, Array]:
    is_open = (table.most > table.least).any(axis=1)
    adds_up = table.adds_up()
    # Where most groups disagree with their rows, the totals count other rows, and a remainder proves nothing.
    counts_these_rows = is_open.all() or adds_up[~is_open].mean() >= 0.5
    settled = is_open & adds_up & (table.is_whole_stated | counts_these_rows)
    cells = (table.least + table.most) / 2
    widths = table.most - table.least
    cells[settled], widths[settled] = share_remainder(table.least[settled], table.most[settled], table.whole[settled])
    sums = cells.sum(axis=1)
    is_blank = (sums == 0) | ((table.least == 0) & np.isinf(table.most)).all(axis=1)
    shown = np.where(np.isfinite(sums), sums, table.least.sum(axis=1))

    if table.are_counts:
        disagree = ~is_blank & ~np.isclose(sums, sizes, atol=np.any(sizes % 1) * cells.shape[1] / 2)
        _warn_of_disagreement(disagree, shown, sizes, totals, "They are scaled to the rows")
        if (is_short := table.is_whole_stated & ~adds_up & ~is_blank).any():
            text = f"The counts of group {totals.quote(is_short)} do not add up to their Total. Is a class missing?"
            warn(text, quotes_target=True)
    elif (is_far := ~adds_up & ~is_blank & (np.abs(sums / table.whole - 1) > SHARE_TOLERANCE)).any():
        raise InputError(
            f"The shares of group {totals.quote(is_far)} are far from summing to 1: the first adds up to "
            f"{(shown / table.whole)[is_far][0]:.0%}. A class column is probably missing. Add it, or correct them."
        )
    scale = np.divide(sizes, sums, out=np.full(len(sums), np.nan), where=~is_blank & np.isfinite(sums))[:, None]
    variance = widths * scale * (widths * scale + 2) / 12  # of a count that may be any whole number in its range
    if estimated := int(np.sum(variance > 0)):
        note(f"{estimated} cells of the totals are suppressed or uncertain. Each is estimated within its range.")
    return cells * scale, variance


def _warn_of_disagreement(disagree: Array, sums: Array, sizes: Array, totals: Totals, outcome: str) -> None:
    if disagree.any() and not totals.spare_groups:
        warn(
            f"The counts disagree with the number of rows in group {totals.quote(disagree)}: the first adds up to "
            f"{round(sums[disagree][0], 1):,.10g}, but its rows stand for "
            f"{round(sizes[disagree][0], 1):,.10g} people. {outcome}. Do both cover the same people?",
            quotes_target=True,
        )
