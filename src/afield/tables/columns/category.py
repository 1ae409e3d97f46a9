"""Category columns: one feature a category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from afield.arrays import Array
from afield.messages import warn
from afield.problem.names import name_key
from afield.tables.cells import UNKNOWN
from afield.tables.columns.vocabulary import choose_terms
from afield.tables.limits import MOST_CATEGORIES
from afield.tables.roles import distinct_values
from afield.tables.table import Column

FEW_CATEGORIES = 50  # with more, one that a single source row has gets no feature
TELLING_ROWS = 20  # so many rows without one known category are no accident


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    name: str
    unknown: tuple[str, ...]
    levels: tuple[str, ...]  # each as its loose key; "" stands for unknown
    spellings: tuple[str, ...]  # as people wrote them

    def codes(self, column: Column) -> Array:
        """Each row's position in `levels`, or -1 for a category that has no feature."""
        rows, values = distinct_values(column.cells)
        positions = np.array([self._positions.get(key, -1) for key in self._keys(values)], dtype=np.int32)
        if len(rows) >= TELLING_ROWS and len(self.levels) <= FEW_CATEGORIES and (positions < 0).all():
            warn(f"No category of {self.name!r} in {column.table.title} is one that the model knows. Check its coding.")
        return positions[rows]

    def feature_names(self) -> list[str]:
        return [f"{self.name} = {spelling}" if spelling else f"{self.name} (blank)" for spelling in self.spellings]

    def fitted(self, sources: Sequence[Column], target: Column | None) -> Self:
        return self.fitted_to([self.count(column) for column in sources], {} if target is None else self.count(target))

    def count(self, column: Column) -> dict[Any, int]:
        """How many rows hold each value, in the order in which they first appear."""
        rows, values = distinct_values(column.cells)
        return dict(zip(values, np.bincount(rows, minlength=len(values)).tolist(), strict=True))

    def fitted_to(self, sources: Sequence[Mapping[Any, int]], target: Mapping[Any, int]) -> Self:
        """The same column with the levels that these counts earn."""
        counts: dict[str, list[int]] = {}
        spellings = {"": ""}
        for counted in [*sources, target]:
            values, sizes = list(counted), np.fromiter(counted.values(), np.intp)
            keys = self._keys(values)
            for place in np.argsort(-sizes, kind="stable"):
                counts.setdefault(keys[place], [0, 0])[counted is target] += sizes[place]
                spellings.setdefault(keys[place], str(values[place]).strip())
        keys = sorted(counts)
        in_source, in_target = np.array([counts[key] for key in keys]).T
        fewest = 1 if np.count_nonzero(in_source) <= FEW_CATEGORIES else 2
        levels = [keys[place] for place in choose_terms(in_source, in_target, fewest, MOST_CATEGORIES)[0]]
        if len(levels) == 1 and in_source.max() == in_source.sum():
            levels = []
        if levels and in_target.sum() >= TELLING_ROWS and not (in_source * in_target).any():
            warn(
                f"The target shares no category of {self.name!r} with the source. Check that both are coded alike; "
                "if it says where rows come from, give it as --domain."
            )
        return replace(self, levels=tuple(levels), spellings=tuple(spellings[key] for key in levels))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.levels)}

    def _keys(self, values: Sequence[Any]) -> list[str]:
        unknown = set(map(name_key, self.unknown or UNKNOWN))
        keys = (name_key(value).strip('"') for value in values)
        return ["" if key in unknown else key for key in keys]
