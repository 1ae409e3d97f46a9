"""Category columns: one feature a category."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.encoding.columns import vocabulary
from afield.encoding.columns.vocabulary import ADDRESS, ONE_ROW_EACH, PLAIN, TermCounts, Threshold
from afield.io.cells import UNKNOWN, distinct_values, matches
from afield.io.table import Column
from afield.names import name_key, name_text

MOST_CATEGORIES = 10_000  # a column; the commonest are kept
# An e-mail address, or as many digits as a telephone number has.
_ADDRESS = r".*\S@\S+\.\S.*|[+(]*(?:\d[ ().-]{0,2}){9,}"


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    name: str
    unknown: tuple[str, ...]
    levels: tuple[str, ...]  # each as its loose key; "" stands for unknown
    spellings: tuple[str, ...]  # as people wrote them

    def codes(self, column: Column) -> Array:
        """Each row's position in `levels`, or -1 for a category that has no feature."""
        rows, values = distinct_values(column.cells)
        return np.array([self._positions.get(key, -1) for key in self.keys(values)], dtype=np.int32)[rows]

    def keys(self, values: Sequence[Any]) -> list[str]:
        """Each value as `levels` would have it."""
        keys = (name_key(value).strip('"') for value in values)
        return ["" if key in self._unknown_keys else key for key in keys]

    def feature_names(self) -> list[str]:
        return [f"{self.name} = {spelling}" if spelling else f"{self.name} (blank)" for spelling in self.spellings]

    def count(self, column: Column, people: Array | None) -> TermCounts:
        rows, values = distinct_values(column.cells)
        terms = pa.array(list(map(name_text, values)), pa.large_string())
        writing = np.where(matches(terms, _ADDRESS), ADDRESS, PLAIN)
        return TermCounts.of(terms, writing, rows, np.arange(len(rows)), len(rows), people)

    def finish(self, source: TermCounts, target: TermCounts, threshold: Threshold) -> Self:
        """The same column with the levels that these counts earn."""
        spellings = {"": ""}
        keyed = []
        for side in (source, target):
            values = side.terms.to_pylist()
            keys = self.keys(values)
            for place in np.argsort(-side.holding, kind="stable"):
                spellings.setdefault(keys[place], values[place])
            keyed.append(replace(side, terms=pa.array(keys, pa.large_string())))
        source, target = vocabulary.aligned(keyed)
        keys = source.terms.to_pylist()
        is_blank = np.array([key == "" for key in keys])  # which names nobody
        in_source = source.holding * (may_be_named(source, threshold) | is_blank)
        in_target = target.holding * (may_be_named(target, threshold) | (is_blank & target.reach(ONE_ROW_EACH)))
        levels = [keys[place] for place in vocabulary.commonest(in_source + in_target, MOST_CATEGORIES)]
        if len(levels) == 1 and in_source.max() == source.rows:
            levels = []
        return replace(self, levels=tuple(levels), spellings=tuple(spellings[key] for key in levels))

    @cached_property
    def _unknown_keys(self) -> set[str]:
        return set(map(name_key, self.unknown or UNKNOWN))

    @cached_property
    def _positions(self) -> dict[str, int]:
        # A model from an earlier release may have a date as it was written.
        return {key: place for levels in (map(name_key, self.levels), self.levels) for place, key in enumerate(levels)}


def may_be_named(counts: TermCounts, threshold: Threshold) -> Array:
    """Which categories point to nobody. An address is one person's in any number of rows, unless the user says."""
    is_vouched_for = counts.holders is not None or threshold == ONE_ROW_EACH
    return counts.reach(threshold) & (is_vouched_for | (counts.writing != ADDRESS))
