"""Trees laid out to be scored by bit masks (Lucchese et al. 2015, QuickScorer).

A tree's leaves are numbered from left to right. A split that sends a row right rules out the leaves on its left, and
the row ends in the first leaf that no split rules out. So a row needs one look-up a column, for many trees at once.

NumPy scores rows until that has taken about as long as loading the compiled loop would. Both give the same bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import batches

MOST_LEAVES = 32  # the bits of a mask
ALL_LEAVES = np.uint32(2**MOST_LEAVES - 1)
BLOCK_TREES = 16  # whose masks fill a cache line
CACHED_MASKS = 2**16
LOOK_UPS_BEFORE_COMPILING = 2 * 10**9  # about a second of NumPy


@dataclass(frozen=True, eq=False)
class LeafMasks:
    """The trees stand in blocks, each of trees with one direction. Slots that are left over hold trees of zeros."""

    columns: Array  # (c,) those that some tree splits on
    starts: Array  # (c + 1,) where each one's bins start
    edges: Array  # (bins,) the upper edges. A column's last bin is for blanks
    masks: Array  # (blocks, bins, BLOCK_TREES) the leaves that each bin leaves possible
    values: Array  # (blocks, BLOCK_TREES, MOST_LEAVES)
    slots: Array  # (t,) where each tree stands
    first_blocks: Array  # (d + 1,) where each direction's blocks start
    directions: Array  # (d, k)

    look_ups: ClassVar[int] = 0  # by NumPy in this process

    @classmethod
    def of(cls, tables: Sequence[tuple[int, Array, Array]], values: Array, directions: Array) -> Self:
        """From each used column with its bins' edges and (bins + 1, t) masks, and the trees' leaves and directions."""
        directions, direction, counts = np.unique(directions, axis=0, return_inverse=True, return_counts=True)
        first_blocks = np.append(0, np.cumsum(-(-counts // BLOCK_TREES)))
        padding = first_blocks[:-1] * BLOCK_TREES - (np.cumsum(counts) - counts)
        slots = np.argsort(np.argsort(direction, kind="stable")) + padding[direction]
        block, lane = np.divmod(slots, BLOCK_TREES)

        starts = np.cumsum([0, *(len(own) for _, _, own in tables)])
        edges = np.full(starts[-1], np.inf)
        masks = np.full((first_blocks[-1], starts[-1], BLOCK_TREES), ALL_LEAVES)
        for start, (_, own_edges, own) in zip(starts, tables, strict=False):
            edges[start : start + len(own_edges)] = own_edges
            masks[block, start : start + len(own), lane] = own.T
        leaf_values = np.zeros((first_blocks[-1], BLOCK_TREES, MOST_LEAVES))
        leaf_values[block, lane] = _exactly_summable(values)
        columns = np.array([column for column, _, _ in tables], dtype=np.intp)
        return cls(columns, starts, edges, masks, leaf_values, slots, first_blocks, directions)

    def scores(self, rows: Array) -> Array:
        """(n, k) of rows as `Columns.values` gives them."""
        if len(self.slots) and self._is_worth_compiling(len(rows)):
            from afield.predictors.leaf_loops import direction_sums

            bins = self._compiled_bins(rows)
            return direction_sums(bins, self.masks, self.values, self.first_blocks) @ self.directions
        sums = np.zeros((len(rows), len(self.directions)))
        bins = self._bins(rows)
        first_leaves = np.arange(0, self.values.size, MOST_LEAVES).reshape(-1, 1, BLOCK_TREES)
        for part in self._batches(len(rows)):
            by_block = np.einsum("bnt->nb", self.values.take(first_leaves + self._leaves(bins[:, part])))
            sums[part] = np.add.reduceat(by_block, self.first_blocks[:-1], axis=1)
        return sums @ self.directions

    def leaves(self, rows: Array) -> Array:
        """(n, t) each row's leaf in each tree, from 0."""
        leaves = np.empty((len(rows), len(self.slots)), dtype=np.uint8)
        bins = self._bins(rows)
        for part in self._batches(len(rows)):
            leaves[part] = np.hstack(list(self._leaves(bins[:, part])))[:, self.slots]
        return leaves

    def _is_worth_compiling(self, rows: int) -> bool:
        # Finding a bin and reading a leaf cost about as much as 100 look-ups and 10.
        slots = len(self.masks) * BLOCK_TREES
        LeafMasks.look_ups += rows * (slots * (len(self.columns) + 10) + 100 * len(self.columns))
        return LeafMasks.look_ups > LOOK_UPS_BEFORE_COMPILING

    def _batches(self, rows: int) -> list[slice]:
        return list(batches(rows, len(self.masks) * BLOCK_TREES, CACHED_MASKS)) if len(self.slots) else []

    def _bins(self, rows: Array) -> Array:
        """(c, n)."""
        bins = np.empty((len(self.columns), len(rows)), dtype=np.intp)
        bounds = self.starts.tolist()
        for place, column in enumerate(self.columns.tolist()):
            bins[place] = self.edges[bounds[place] : bounds[place + 1] - 1].searchsorted(rows[:, column])  # NaN last
        return bins + self.starts[:-1, None]

    def _compiled_bins(self, rows: Array) -> Array:
        from afield.predictors.leaf_loops import find_bins

        return find_bins(np.ascontiguousarray(rows.T[self.columns]), self.starts, self.edges)

    def _leaves(self, bins: Array) -> Array:
        """(blocks, n, BLOCK_TREES)."""
        possible = np.full((len(self.masks), bins.shape[1], BLOCK_TREES), ALL_LEAVES)
        for column_bins in bins:
            possible &= self.masks.take(column_bins, axis=1)
        return np.bitwise_count(~possible & (possible - np.uint32(1)))  # the bits below the lowest that is set


def _exactly_summable(values: Array) -> Array:
    """Rounded in about their fifteenth digit, so that a sum of one from each tree is the same in any order."""
    values = values.astype(np.float64)
    step = 2 * np.spacing(np.abs(values).max(axis=1).sum())
    return np.rint(values / step) * step
