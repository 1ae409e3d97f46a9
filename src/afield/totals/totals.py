"""Class totals by group, as they were released."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.names import match_names, name_text
from afield.totals.headings import names_a_sum


@dataclass(frozen=True, eq=False)
class Totals:
    """How many rows of each class each group has. Not array-like, so that cross-validation never slices it.

    Parameters
    ----------
    groups, classes : tuple
        The names of the rows and columns of `counts`. A "Total" row or column may be among them.
    counts : array of shape (groups, classes)
        Counts, shares or percentages; NaN where a cell is suppressed.
    noise : float, default 0
        The variance of the noise in each count, if a private release added any.
    spare_groups : bool, default False
        Whether some groups may have no rows.
    ranges : array of shape (groups, classes, 2), optional
        The least and the most that each suppressed cell may be.
    are_shares : bool, default False
        Whether `counts` are known to be fractions of 1. If not, their sums tell.
    members : tuple of tuples, optional
        For each group, the names that its rows carry, if groups were merged.
    keys : tuple, optional
        The columns whose values name the groups.

    Notes
    -----
    Noisy counts may be negative. They are never clipped or rescaled, only shifted equally to sum to the group's rows.
    If they miss that sum by more than the noise explains, there is a warning and the group counts for less. They need a
    column for every source class, and a further class that they list is accepted however rare it is.

    Examples
    --------
    >>> import afield
    >>> totals = afield.Totals(("North", "South"), ("ill", "well"), [[3, 7], [-1, 21]], noise=1.84)
    >>> totals.counts.sum(axis=1).tolist()
    [10.0, 20.0]
    """

    groups: tuple[Any, ...]
    classes: tuple[Any, ...]
    counts: Array
    noise: float = 0.0
    spare_groups: bool = False
    ranges: Array | None = None
    are_shares: bool = False
    members: tuple[tuple[Any, ...], ...] | None = None
    keys: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        for field in ("groups", "classes"):
            object.__setattr__(self, field, tuple(getattr(self, field)))
        if not self.groups or not self.classes:
            raise InputError("The totals are empty. They need at least one group and one class.")
        shape = (len(self.groups), len(self.classes))
        object.__setattr__(self, "counts", _frozen_numbers(self.counts, shape))
        if self.ranges is not None:
            object.__setattr__(self, "ranges", _frozen_numbers(self.ranges, (*shape, 2)))
        if not isinstance(self.noise, Real) or not 0 <= float(self.noise) < np.inf:
            raise InputError(f"The totals' noise is a variance, so it must be 0 or more, not {self.noise!r}.")
        if self.members is not None and len(self.members) != len(self.groups):
            raise InputError("The totals' members must hold one tuple of names for each group.")
        _check_names(self.member_names()[0], "group")
        _check_names(self.classes, "class")
        self._refuse(np.isinf(self.counts), "are infinite", "Give counts, shares or percentages.")
        if self.noise:
            self._refuse(np.isnan(self.counts), "have a gap", "Noisy totals need a count for every class.")
        else:
            remedy = "Only totals that declare their noise, as those from `afield release` do, may be."
            self._refuse(self.counts < 0, "are negative", remedy)

    def for_folds(self) -> Self:
        """The same totals for cross-validation, where each fold lacks some of the groups."""
        return replace(self, spare_groups=True)

    def member_names(self) -> tuple[tuple[Any, ...], Array]:
        """Every name that a row's group may have, and its position in `groups`."""
        positions = np.arange(len(self.groups))
        if self.members is None:
            return self.groups, positions
        names = tuple(name for members in self.members for name in members)
        return names, np.repeat(positions, [len(members) for members in self.members])

    def of_groups(self, keep: Array) -> Self:
        """The groups that a mask keeps."""
        groups = tuple(name for name, is_kept in zip(self.groups, keep.tolist(), strict=True) if is_kept)
        ranges = None if self.ranges is None else self.ranges[keep]
        return (
            self if keep.all() else replace(self, groups=groups, counts=self.counts[keep], ranges=ranges, members=None)
        )

    def quote(self, which: Any) -> str:
        """Some groups' names, by a mask or by their positions, for a message."""
        return listing(name_text(self.groups[position]) for position in np.arange(len(self.groups))[which])

    def _refuse(self, cells: Array, fault: str, remedy: str) -> None:
        if cells.any():
            raise InputError(f"The totals {fault} for group {self.quote(cells.any(axis=1))}. {remedy}")


@dataclass(frozen=True, eq=False)
class TotalsTable:
    """Totals that are yet to be read, with what their layout leaves open. It goes wherever `totals` does.

    Parameters
    ----------
    table : path or frame, or a list of them
        The totals.
    count : str or list of str, optional
        A long table's column of counts; or a wide table's, as a list, each "COLUMN" or "CLASS=COLUMN".
    denominator : str, optional
        The column that says how many people each group's counts are out of.
    where : dict, optional
        `{column: value}` or `{column: [values]}`: the rows to read, such as one contest's.

    Notes
    -----
    With several tables, each option applies to those that have its column. Each table is keyed by those of the group
    columns that it has, as columns or as its index's names; one that names none, such as a mapping, goes with the
    columns whose values are most like its groups. A group may be in two tables of one key only with the same numbers.
    Tables that group the rows alike, with the same counts, count once. Groupings that cannot all be met are each moved
    part of the way to the others, with a warning, or a note if under 0.5% of people are concerned.

    Examples
    --------
    >>> import afield
    >>> import pandas as pd
    >>> results = pd.DataFrame({"ward": ["A", "A"], "year": [2020, 2024], "red": [7, 4], "blue": [3, 6]})
    >>> afield.read_totals(afield.TotalsTable(results, where={"year": 2024})).counts.tolist()
    [[4.0, 6.0]]
    """

    table: Any
    _: KW_ONLY
    count: str | Sequence[str] | None = None
    denominator: str | None = None
    where: Mapping[Any, Any] | None = None


def as_totals(totals: Any) -> Totals:
    """Make `Totals` of plain numbers. `read_totals` also takes files and other layouts.

    Parameters
    ----------
    totals : dict, frame or Totals
        `{group: {class: number}}`, or a pandas frame indexed by group with one column a class.

    Returns
    -------
    Totals
        A class that a group leaves out has no rows there.

    Examples
    --------
    >>> import afield
    >>> afield.as_totals({"North": {"ill": 3, "well": 7}, "South": {"well": 20}}).counts.tolist()
    [[3.0, 7.0], [0.0, 20.0]]
    """
    if isinstance(totals, Totals):
        return totals
    frame = mapping_frame(totals) if isinstance(totals, Mapping) else totals
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"totals cannot be a {type(totals).__name__} here. Give {{group: {{class: number}}}}, a pandas frame "
            "indexed by group, or afield.Totals, which afield.read_totals makes from a file."
        )
    cells = frame.astype(object).where(frame.notna()).to_numpy()
    return Totals(tuple(frame.index), tuple(frame.columns), cells, keys=tuple(filter(None, frame.index.names)))


def stack_totals(tables: Sequence[Totals]) -> Totals:
    """Tables of different groups as one. A column that a table lacks is unknown there, and a repeated row is one."""
    if len(tables) == 1:
        return tables[0]
    if len({(table.noise, table.are_shares) for table in tables}) > 1:
        raise InputError("Tables of totals for the same grouping must all be counts or all shares, with one noise.")
    classes: list[Any] = []
    for table in tables:
        classes += [name for name, at in zip(table.classes, match_names(table.classes, classes), strict=True) if at < 0]
    rows = {}
    for table in tables:
        cells = np.tile([np.nan, 0, np.inf], (len(table.groups), len(classes), 1))  # each count, and its range
        columns = match_names(table.classes, classes)
        cells[:, columns, 0] = table.counts
        cells[:, columns, 1:] = (0, np.inf) if table.ranges is None else table.ranges
        for name, row, own in zip(table.groups, cells, table.members or zip(table.groups), strict=True):
            rows[tuple(map(name_text, own)), b"" if names_a_sum(name) else row.tobytes()] = (name, row, own)
    groups, stacked, members = zip(*rows.values(), strict=True)
    cells = np.array(stacked)
    fields: Any = {"groups": groups, "classes": classes, "counts": cells[..., 0], "ranges": cells[..., 1:]}
    return replace(tables[0], members=members, **fields)


def mapping_frame(totals: Mapping[Any, Any]) -> pd.DataFrame:
    """A class that a group leaves out has no rows there. A lone number for each group is a share."""
    index = pd.Index(list(totals), dtype=object, tupleize_cols=False)
    if totals and all(map(np.isscalar, totals.values())):
        return pd.DataFrame({"share": list(totals.values())}, index)
    for group, cells in totals.items():
        if not hasattr(cells, "keys"):
            raise InputError(f"The totals of group {name_text(group)!r} must be {{class: number}}, not {cells!r}.")
    rows = [dict(cells) for cells in totals.values()]
    classes = pd.Index(list(dict.fromkeys(name for row in rows for name in row)), dtype=object)
    return pd.DataFrame([[row.get(name, 0) for name in classes] for row in rows], index, classes)


def _frozen_numbers(values: Any, shape: tuple[int, ...]) -> Array:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The totals must hold numbers ({error}). afield.read_totals reads other layouts, and cells such as '<5'."
        ) from error
    if numbers.shape != shape:
        raise InputError(f"The totals' numbers have shape {numbers.shape}, but their names need {shape}.")
    numbers.flags.writeable = False
    return numbers


def _check_names(names: tuple[Any, ...], role: str) -> None:
    uses = Counter(map(name_text, names))
    if "" in uses:
        raise InputError(f"The totals have a {role} with no name. Name it, or remove it.")
    if len(uses) < len(names):
        repeated = listing(name for name, count in uses.items() if count > 1)
        more = " If several columns name a group, such as ward and month, give them all." if role == "group" else ""
        raise InputError(f"The totals have duplicates: {role} {repeated} appears more than once. Keep one.{more}")
