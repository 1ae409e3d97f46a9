"""Boosted trees as plain arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from afield.arrays import Array, Matrix
from afield.predictors.base import Predictor
from afield.predictors.columns import Columns
from afield.predictors.leaf_masks import MOST_LEAVES, LeafMasks

ALL_LEAVES = np.uint32(2**MOST_LEAVES - 1)


@dataclass(frozen=True, eq=False)
class Trees(Predictor):
    """The sum over t trees of the value of a row's leaf, times the tree's direction among the k classes."""

    columns: Columns
    # One entry for each of the s splits.
    tree: Array
    column: Array  # a position in `columns.values`
    threshold: Array  # a number goes left if it is at most this
    blank_goes_left: Array
    left_leaves: Array  # uint32 masks
    left_levels: Array  # (pairs, 2) a split on a category, and a code that it sends left
    values: Array  # (t, MOST_LEAVES)
    sizes: Array  # (t, MOST_LEAVES) how many rows each leaf was fitted to
    directions: Array  # (t, k)

    @classmethod
    def summed(cls, parts: Sequence[Self], weights: Sequence[float] | Array) -> Self:
        """One model for the weighted sum of several on the same columns."""
        trees = np.cumsum([0, *(len(part.values) for part in parts)])
        splits = np.cumsum([0, *(len(part.tree) for part in parts)])
        moved = [
            replace(
                part,
                tree=part.tree + np.int32(tree),
                left_levels=part.left_levels + np.array([split, 0], dtype=np.int32),
                directions=part.directions * weight,
            )
            for part, weight, tree, split in zip(parts, weights, trees, splits, strict=False)
        ]
        names = [name for name in cls.__dataclass_fields__ if name != "columns"]
        return cls(parts[0].columns, *(np.concatenate([getattr(part, name) for part in moved]) for name in names))

    def score_batch(self, X: Matrix) -> Array:
        return self.score_values(self.columns.values(X))

    def score_sharing(self, X: Matrix, shared: dict[Hashable, Array]) -> Array:
        return self.score_values(self.columns.shared_values(X, shared))

    def score_values(self, values: Array) -> Array:
        """(n, k) scores of rows as `columns.values` gives them."""
        if not self._masks.is_worth_compiling(len(values)):
            return self._masks.scores(values)
        from afield.predictors.leaf_loops import compiled_scores

        return compiled_scores(self._masks, values)

    def leaves(self, values: Array) -> Array:
        """(n, t) each row's leaf in each tree, as a position in the flattened `self.values`."""
        return self._masks.leaves(values) + np.arange(len(self.values)) * MOST_LEAVES

    def expect(self, rows: int) -> None:
        self._masks.is_worth_compiling(rows)

    def working_width(self) -> int:
        return len(self.columns)

    def __getstate__(self) -> dict[str, Any]:
        """Without the masks, which are many times the size of the trees."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _masks(self) -> LeafMasks:
        tables = [(column, *self._table(column)) for column in np.flatnonzero(np.bincount(self.column)).tolist()]
        most_leaves = int(np.bincount(self.tree).max(initial=0)) + 1
        return LeafMasks.of(tables, self.values, self.directions, most_leaves)

    def _table(self, column: int) -> tuple[Array, Array]:
        """The upper edges of a column's bins, and (bins + 1, t) the leaves that each leaves possible; blanks last."""
        splits = np.flatnonzero(self.column == column)
        if column < len(self.columns.numbers):
            edges = np.union1d(self.threshold[splits], [np.inf])
            goes_left = edges[:, None] <= self.threshold[splits]
        else:
            start, stop = self.columns.categories[column - len(self.columns.numbers)]
            edges = np.arange(stop - start, dtype=np.float64)
            goes_left = np.zeros((len(edges), len(splits)), dtype=bool)
            split, level = self.left_levels[self.column[self.left_levels[:, 0]] == column].T
            goes_left[level, np.searchsorted(splits, split)] = True
        goes_left = np.vstack([goes_left, self.blank_goes_left[splits]])
        by_split = np.where(goes_left, ALL_LEAVES, ~self.left_leaves[splits])
        trees, starts = np.unique(self.tree[splits], return_index=True)
        masks = np.full((len(goes_left), len(self.values)), ALL_LEAVES)
        masks[:, trees] = np.bitwise_and.reduceat(by_split, starts, axis=1)
        return edges, masks
