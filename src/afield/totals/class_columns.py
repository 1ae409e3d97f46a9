"""What the columns of the totals mean: which class each is, and what a group's cells add up to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.names import match_names, name_key
from afield.totals.totals import Totals, names_a_sum

_DENOMINATORS = {"n", "size", "groupsize", "rows", "denominator", "trials", "population", "patients"}
_DENOMINATORS |= {"samplesize", "people", "tested", "screened", "examined", "admissions", "respondents", "voters"}

# The steps to which shares are commonly rounded.
_STEPS = (0.1, 0.05, 0.01, 0.001, 0.0001, 0.00001)


@dataclass(frozen=True, eq=False)
class ClassColumns:
    """The totals of the G groups that have rows, in the totals' own unit, with one column for each of k classes."""

    least: Array  # (G, k)
    most: Array  # (G, k): equal to `least` where the cell is known
    whole: Array  # (G,) what a group's cells should sum to: 1, 100, its denominator or its rows
    are_counts: bool
    is_whole_stated: Array  # (G,) False where `whole` only assumes that the totals count the very rows at hand
    slack: Array  # (G,) how far rounding or noise may move a group's sum
    new_classes: tuple[Any, ...]  # the last columns, which only the totals name

    def adds_up(self, columns: slice = slice(None)) -> Array:
        """For each group, whether these columns can sum to the whole."""
        least, most = self.least[:, columns].sum(axis=1), self.most[:, columns].sum(axis=1)
        return (least <= self.whole + self.slack) & (most >= self.whole - self.slack)


def names_a_denominator(name: Any) -> bool:
    return names_a_sum(name) or name_key(name) in _DENOMINATORS


def noise_reach(variance: float) -> float:
    """The most that noise of this variance can explain. Laplace tails are long, and its steps are whole."""
    return 8 * variance**0.5 + 2 if variance else 0.0


def read_columns(totals: Totals, kept: Array, sizes: Array, classes: Array) -> ClassColumns:
    """Match the columns to `classes` by name. `kept` holds the positions of the groups with rows, `sizes` how many."""
    cells = totals.counts[kept]
    columns = match_names(classes, totals.classes)
    others = [column for column in range(len(totals.classes)) if column not in columns]
    sums = [c for c in others if names_a_denominator(totals.classes[c]) or np.array_equal(cells[:, c], sizes)]
    unknown = [column for column in others if column not in sums]
    new_classes = tuple(totals.classes[column] for column in unknown)
    missing = np.asarray(classes)[columns < 0]
    if len(missing) == len(classes) or (unknown and len(missing)):
        raise unknown_classes(new_classes or totals.classes, classes)

    order = np.array([*columns, *unknown])
    present = order[order >= 0]
    unit = _unit(cells[:, present], sizes, totals)
    denominator = cells[:, sums[0]] if sums else np.full(len(kept), np.nan)
    if unit is None:
        is_stated = ~np.isnan(denominator)
        whole = np.where(is_stated, denominator, sizes)
        slack = 1e-6 * whole + noise_reach(totals.noise * len(order))
    else:
        is_stated, whole = np.ones(len(kept), dtype=bool), np.full(len(kept), unit)
        slack = whole * _rounding(cells[:, present] / unit)
    least, most = np.zeros((2, len(kept), len(order)))
    limits = (0, np.inf) if totals.ranges is None else np.moveaxis(totals.ranges[kept][:, present], 2, 0)
    for bound, limit in zip((least, most), limits, strict=True):
        bound[:, order >= 0] = np.where(np.isnan(cells[:, present]), limit, cells[:, present])
    table = ClassColumns(least, most, whole, unit is None, is_stated, slack, new_classes)

    if unknown and not _needs_new_classes(table, len(classes), totals):
        raise unknown_classes(new_classes, classes)
    if len(missing) and len(classes) == 2 and (unit or (sums and np.all(least % 1 == 0))):
        _check_within_whole(table, totals, kept)
        most[:, order < 0] = np.inf  # the other class takes the remainder, as a suppressed cell does
    elif len(missing):
        _check_nothing_is_left(table, totals, kept, missing)
    return table


def unknown_classes(names: tuple[Any, ...], classes: Array) -> InputError:
    return InputError(
        f"The totals name unknown classes: {listing(names)}. The classes are {listing(classes, 10)}. "
        "Name each column of the totals after its class, name a denominator 'total', and remove any other."
    )


def _unit(cells: Array, sizes: Array, totals: Totals) -> float | None:
    """1 for shares, 100 for percentages, None for counts."""
    if totals.noise:
        return None
    known = cells[~np.isnan(cells)]
    sums = cells.sum(axis=1)
    as_counts = np.sum(np.abs(sums - sizes) < 1e-6)
    if totals.are_shares or (np.any(known % 1) and known.max() <= 1 and as_counts < len(sizes)):
        return 1.0
    for unit in (1.0, 100.0) if cells.shape[1] > 1 else ():
        as_shares = np.sum(np.abs(sums / unit - 1) <= 0.005 * cells.shape[1])
        if as_shares > max(as_counts, np.sum(sums > 0) / 2):
            return unit
    return None


def _rounding(shares: Array) -> float:
    """How far from 1 the sum of a row of these shares may be through rounding alone."""
    known, classes = shares[~np.isnan(shares)], shares.shape[1]
    step = next((step for step in _STEPS if np.allclose(known / step, np.round(known / step), 0, 1e-6)), 0)
    return step * min((classes - 1) / 2, np.sqrt(classes)) + 1e-5


def _needs_new_classes(table: ClassColumns, known_classes: int, totals: Totals) -> bool:
    # Noise hides whether a rare class is needed, but a release lists its classes on purpose.
    is_needed = totals.noise > 0 or not table.adds_up(slice(known_classes)).all()
    return bool(is_needed and table.adds_up().all())


def _check_within_whole(table: ClassColumns, totals: Totals, kept: Array) -> None:
    over = table.least.sum(axis=1) > table.whole + table.slack
    if over.any():
        limit = "their denominator" if table.are_counts else "100%"
        raise InputError(
            f"The totals of group {totals.quote(kept[over])} exceed {limit}. "
            "Correct them; if they are percentages, write them as 35%."
        )


def _check_nothing_is_left(table: ClassColumns, totals: Totals, kept: Array, missing: Array) -> None:
    short = ~table.adds_up()
    if totals.noise:
        raise InputError(f"The noisy totals have no column for class {listing(missing)}. They need every class.")
    # A suppressed cell could make up any shortfall, so some group must add up without one.
    if not short.any() and not (np.abs(table.least.sum(axis=1) - table.whole) <= table.slack).any():
        short = ~short
    if short.any():
        first = np.argmax(short)
        remedy = "Add a column for each class"
        if table.least.shape[1] == 2:
            remedy += ", or a Total column beside whole counts, or give shares such as 0.35 or 35%"
        raise InputError(
            f"The totals have no column for class {listing(missing)}, and group {totals.quote(kept[[first]])} adds up "
            f"to {table.least[first].sum():g}, not {table.whole[first]:g}: a class column is probably missing. "
            f"{remedy}."
        )
