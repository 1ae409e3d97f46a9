"""Boosted trees as plain arrays, scored by bit masks (Lucchese et al. 2015, QuickScorer).

A tree's leaves are numbered from left to right. A split that sends a row right rules out the leaves on its left, and
the row ends in the first leaf that no split rules out. So a row needs one look-up a column, for all trees at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import batches
from afield.predictors.base import Predictor
from afield.predictors.columns import Columns

MOST_LEAVES = 32  # the bits of a mask
ALL_LEAVES = np.uint32(2**MOST_LEAVES - 1)
CACHED_MASKS = 2**16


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

    def score_values(self, values: Array) -> Array:
        """(n, k) scores of rows as `columns.values` gives them."""
        scores = np.empty((len(values), self.directions.shape[1]))
        leaf_values = self.values.astype(np.float64).ravel()
        bins = self._bins(values)
        for part in batches(len(values), len(self.values), CACHED_MASKS):
            scores[part] = leaf_values.take(self._leaves(bins[:, part])) @ self.directions
        return scores

    def leaves(self, values: Array) -> Array:
        """(n, t) each row's leaf in each tree, as a position in the flattened `self.values`."""
        return self._leaves(self._bins(values))

    def working_width(self) -> int:
        return len(self.columns)

    def _bins(self, values: Array) -> Array:
        """(used columns, n) rows of each column's table of masks."""
        bins = np.empty((len(self._tables), len(values)), dtype=np.intp)
        for place, (column, edges, _) in enumerate(self._tables):
            bins[place] = np.searchsorted(edges, values[:, column])  # NaN sorts last, past the infinite edge
        return bins

    def _leaves(self, bins: Array) -> Array:
        possible = np.full((bins.shape[1], len(self.values)), ALL_LEAVES)
        for rows, (_, _, masks) in zip(bins, self._tables, strict=True):
            possible &= masks.take(rows, axis=0)
        possible ^= possible - np.uint32(1)  # the lowest bit that is set, and all below it
        return np.bitwise_count(possible) + (np.arange(len(self.values)) * MOST_LEAVES - 1)

    @cached_property
    def _tables(self) -> list[tuple[int, Array, Array]]:
        return [(column, *self._table(column)) for column in np.unique(self.column).tolist()]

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
