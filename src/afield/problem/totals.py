"""Class totals by group, as they were released."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from afield.arrays import Array
from afield.errors import InputError


@dataclass(frozen=True, eq=False)
class Totals:
    """How many rows of each class each group has. Not array-like, so that cross-validation never slices it."""

    groups: tuple[Any, ...]
    classes: tuple[Any, ...]
    counts: Array  # (groups, classes): counts, shares or percentages
    noise: float = 0.0  # the variance of the noise in each count, if a private release added any
    spare_groups: bool = False  # may some groups have no rows?

    def for_folds(self) -> Self:
        """The same totals for cross-validation, where each fold lacks some of the groups."""
        return replace(self, spare_groups=True)


def as_totals(totals: Any) -> Totals:
    """`Totals` from `{group: {class: number}}`, or from a frame indexed by group with one column a class."""
    if isinstance(totals, Totals):
        return totals
    if isinstance(totals, Mapping):
        classes = tuple(dict.fromkeys(name for counts in totals.values() for name in counts))
        counts = [[row.get(name, 0) for name in classes] for row in totals.values()]
        return Totals(tuple(totals), classes, np.array(counts, dtype=float))
    if hasattr(totals, "index") and hasattr(totals, "columns"):
        return Totals(tuple(totals.index), tuple(totals.columns), totals.to_numpy(dtype=float, copy=True))
    raise InputError("totals must be afield.Totals, {group: {class: number}}, or a frame indexed by group.")
