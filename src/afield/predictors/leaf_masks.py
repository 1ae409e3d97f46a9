"""Trees laid out to be scored by bit masks (Lucchese et al. 2015, QuickScorer).

A tree's leaves are numbered from left to right. A split that sends a row right rules out the leaves on its left, and
the row ends in the first leaf that no split rules out. So a row needs one look-up a column, for many trees at once.

NumPy does the work unless there is enough of it to pay for loading `leaf_loops`. Both give the same bits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import batches

MOST_LEAVES = 32  # the bits of the widest mask
BLOCK_BYTES = 128  # of masks, which the compiled loop keeps in registers
RUN_TREES = 8  # whose leaves are added in one step
# For masks of so many bits: a de Bruijn sequence times a leaf's bit has top bits of its own, the leaf's *code*.
# Vectors multiply sooner than they count zeros.
DE_BRUIJN = {16: (0x09AF, 12), 32: (0x077CB531, 27)}  # a factor, and the shift that leaves the top bits
CACHED_MASKS = 2**19
LOADING_SECONDS = 0.7  # of Numba and the compiled loops
# Small jobs load them only after this many times as long in NumPy. If no more follow, that wastes a small part.
WAIT_FACTOR = 4


@dataclass(frozen=True, eq=False)
class LeafMasks:
    """The trees stand in slots, in runs that each have one direction. Slots that are left over hold trees of zeros."""

    columns: Array  # (c,) those that some tree splits on
    starts: Array  # (c + 1,) where each one's bins start
    edges: Array  # (bins,) the upper edges. A column's last bin is for blanks
    masks: Array  # (blocks, bins, slots in a block) the leaves that each bin leaves possible
    values: Array  # (slots, MOST_LEAVES) by the leaves' codes
    slots: Array  # (t,) where each tree stands
    run_directions: Array  # (runs,) ascending positions in `directions`
    directions: Array  # (d, k)

    # Of this process: the time that NumPy is estimated to have taken, and whether the compiled loops have taken over.
    numpy_seconds: ClassVar[float] = 0.0
    is_compiled: ClassVar[bool] = False

    @classmethod
    def of(cls, tables: Sequence[tuple[int, Array, Array]], values: Array, directions: Array, leaves: int) -> Self:
        """From each used column with its bins' edges and (bins + 1, t) masks, and the trees' leaves and directions.

        No tree has more than so many `leaves`. The fewer, the narrower the masks, and the more trees a look-up serves.
        """
        mask_type = np.dtype(np.uint16 if leaves <= 16 else np.uint32)
        block_slots = BLOCK_BYTES // mask_type.itemsize
        directions, direction, counts = np.unique(directions, axis=0, return_inverse=True, return_counts=True)
        runs = -(-counts // RUN_TREES)
        padding = runs * RUN_TREES - counts
        slots = np.argsort(np.argsort(direction, kind="stable")) + (np.cumsum(padding) - padding)[direction]
        blocks = -(-runs.sum() * RUN_TREES // block_slots)
        run_directions = np.full(blocks * block_slots // RUN_TREES, len(directions) - 1)
        run_directions[: runs.sum()] = np.repeat(np.arange(len(directions)), runs)

        starts = np.cumsum([0, *(len(own) for _, _, own in tables)])
        edges = np.full(starts[-1], np.inf)
        masks = _aligned_ones((blocks, starts[-1], block_slots), mask_type)
        block, lane = np.divmod(slots, block_slots)
        for start, (_, own_edges, own) in zip(starts, tables, strict=False):
            edges[start : start + len(own_edges)] = own_edges
            masks[block, start : start + len(own), lane] = own.T
        slot_values = np.zeros((blocks * block_slots, MOST_LEAVES))
        codes = _codes_in_order(mask_type)
        slot_values[slots[:, None], codes] = _exactly_summable(values)[:, : len(codes)]
        columns = np.array([column for column, _, _ in tables], dtype=np.intp)
        return cls(columns, starts, edges, masks, slot_values, slots, run_directions, directions)

    def is_worth_compiling(self, rows: int) -> bool:
        """For so many rows, which may come in batches. Once it is, it stays so."""
        saved = 0.8 * rows * self._numpy_seconds_a_row  # the compiled loops take about a fifth of NumPy's time
        if saved > LOADING_SECONDS or LeafMasks.numpy_seconds > WAIT_FACTOR * LOADING_SECONDS:
            LeafMasks.is_compiled = True
        return LeafMasks.is_compiled and len(self.slots) > 0

    def scores(self, rows: Array) -> Array:
        """(n, k) of rows as `Columns.values` gives them."""
        LeafMasks.numpy_seconds += len(rows) * self._numpy_seconds_a_row
        sums = np.zeros((len(rows), len(self.directions)))
        bins = self._bins(rows)
        for part in self._batches(len(rows)):
            by_slot = self.values.take(self._first_leaves + self._codes(bins[:, part]))
            sums[part] = np.add.reduceat(by_slot, self._first_slots, axis=1)
        return sums @ self.directions

    def leaves(self, rows: Array) -> Array:
        """(n, t) each row's leaf in each tree, from 0."""
        leaves = np.empty((len(rows), len(self.slots)), dtype=np.uint8)
        bins = self._bins(rows)
        by_code = np.argsort(_codes_in_order(self.masks.dtype)).astype(np.uint8)
        for part in self._batches(len(rows)):
            leaves[part] = by_code.take(self._codes(bins[:, part])[:, self.slots])
        return leaves

    @cached_property
    def look_ups(self) -> Array:
        """`values`, for the compiled loop. Where codes have four bits, each row has the sums of a pair of trees."""
        if self.masks.itemsize > 2:
            return self.values
        return (self.values[::2, :16, None] + self.values[1::2, None, :16]).reshape(-1, 256)

    @cached_property
    def _numpy_seconds_a_row(self) -> float:
        columns = len(self.columns)
        return 1e-9 * (len(self.values) * (7 + 0.1 * self.masks.itemsize * columns) + 40 * columns)

    @cached_property
    def _first_leaves(self) -> Array:
        return np.arange(len(self.values)) * MOST_LEAVES

    @cached_property
    def _first_slots(self) -> Array:
        """(d,) of each direction."""
        return RUN_TREES * self.run_directions.searchsorted(np.arange(len(self.directions)))

    @cached_property
    def _edges_by_column(self) -> list[Array]:
        return [edges[:-1] for edges in np.split(self.edges, self.starts[1:])[:-1]]

    def _batches(self, rows: int) -> Iterable[slice]:
        return batches(rows, len(self.values) * (len(self.columns) + 8), CACHED_MASKS) if len(self.slots) else []

    def _bins(self, rows: Array) -> Array:
        """(c, n). NaN sorts last, so it finds the bin for blanks."""
        columns = rows.T[self.columns].astype(np.float64)
        bins = np.array(list(map(np.ndarray.searchsorted, self._edges_by_column, columns)), dtype=np.intp)
        return bins.reshape(columns.shape) + self.starts[:-1, None]

    def _codes(self, bins: Array) -> Array:
        """(n, slots) of the leaves that the rows end in."""
        possible = np.bitwise_and.reduce(self.masks.take(bins, axis=1), axis=1)
        return _first_leaf_code(possible).transpose(1, 0, 2).reshape(bins.shape[1], -1)


def _aligned_ones(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """So that a block's masks for one bin lie across no more lines of the cache than they fill."""
    size = int(np.prod(shape))
    padded = np.ones(size + BLOCK_BYTES, dtype)
    start = -padded.ctypes.data % BLOCK_BYTES // dtype.itemsize
    return padded[start : start + size].reshape(shape)


def _first_leaf_code(masks: Array) -> Array:
    factor, shift = DE_BRUIJN[8 * masks.itemsize]
    return (masks & -masks) * factor >> shift


def _codes_in_order(mask_type: np.dtype) -> Array:
    return _first_leaf_code(1 << np.arange(8 * mask_type.itemsize, dtype=mask_type))


def _exactly_summable(values: Array) -> Array:
    """Rounded in about their fifteenth digit, so that a sum of one from each tree is the same in any order."""
    values = values.astype(np.float64)
    step = 2 * np.spacing(np.abs(values).max(axis=1).sum())
    return np.rint(values / step) * step
