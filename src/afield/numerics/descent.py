"""Coordinate descent on a block dual with the linear kernel, in time and memory linear in the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.compiling import compiled
from afield.numerics.dual import LOWER, RIDGE, TARGETS, TUBES, UPPER, Dual, Solution
from afield.numerics.matrices import column_means, is_sparse, squared_norms, stack_rows

# The columns of the table that `_descend` reads and writes, which keeps all of one row's numbers together.
# The first five are those of `Dual.table`.
CURVATURE, BLOCK, COEFFICIENT = range(5, 8)
# The work allowed, in passes over every row. Most passes visit only the rows that may still move, and cost less.
MOST_PASSES = 1000
LEAST_ROWS_A_PASS = 20_000
# The penalty on a block's sum, as a share of the curvature along one row.
SUM_PENALTY = 0.1


@dataclass(frozen=True, eq=False)
class PackedRows:
    """Blocks of rows, laid out once for any number of solves."""

    values: Array  # float32, row after row
    columns: Array  # each value's column; empty if the rows are dense
    starts: Array  # (n + 1,) where each row's values begin
    norms: Array  # (n,) squared lengths
    width: int
    # What was taken from each block of dense rows. That leaves the dual as it is, and descent stalls without it.
    centres: Array | None

    @classmethod
    def of(cls, blocks: Sequence[Matrix]) -> Self:
        width = blocks[0].shape[1]
        if any(is_sparse(block) for block in blocks):
            X = stack_rows(blocks)
            values = X.data.astype(np.float32, copy=False)
            columns = X.indices.astype(np.uint32)
            return cls(values, columns, X.indptr.astype(np.int64), squared_norms(X).astype(float), width, None)
        centres = np.array([column_means(block) for block in blocks])
        edges = np.cumsum([0, *(len(block) for block in blocks)])
        X = np.empty((edges[-1], width), dtype=np.float32)
        for a, block in enumerate(blocks):
            np.subtract(block, centres[a].astype(block.dtype), out=X[edges[a] : edges[a + 1]], casting="same_kind")
        starts = np.arange(len(X) + 1, dtype=np.int64) * width
        return cls(X.ravel(), np.zeros(0, np.uint32), starts, squared_norms(X).astype(float), width, centres)

    def block(self, index: int, rows: slice) -> Self:
        """One of the blocks, without a copy."""
        centres = None if self.centres is None else self.centres[[index]]
        return replace(self, starts=self.starts[rows.start : rows.stop + 1], norms=self.norms[rows], centres=centres)


@dataclass(frozen=True, eq=False)
class LinearSolution(Solution):
    weights: Array  # (features,): the last block's model is x @ weights + intercepts[-1]


def solve_descent(rows: PackedRows, dual: Dual, tol: float = 1e-2, start: Array | None = None) -> LinearSolution:
    """Minimise `dual`, with K the rows' inner products, until no row's slope exceeds `tol`.

    This is dual coordinate descent with shrinking (Hsieh et al., ICML 2008). The blocks' sums are brought to 0 by the
    method of multipliers, whose multipliers are the intercepts. `start` is any (n,) guess at the coefficients. Rows
    are visited in a shuffled order that is the same on every call. It returns the (n,) coefficients, the (blocks,)
    intercepts and the last block's (features,) weights.
    """
    table = dual.table()
    blocks = dual.blocks
    count = len(dual.starts)
    coefficients = np.zeros(len(blocks)) if start is None else np.clip(start, table[LOWER], table[UPPER])
    curvatures = (dual.shared**2 + dual.own)[blocks] * rows.norms + table[RIDGE]
    penalties = SUM_PENALTY * np.maximum(np.bincount(blocks, curvatures) / np.diff(dual.edges), 1e-6)
    couplings = np.array([dual.shared, dual.own, penalties], dtype=float)
    # The first row of `sums` is sum_j shared[a(j)] c_j x_j, and the others are each block's own sum_j c_j x_j.
    sums = np.zeros((count + 1, rows.width))
    intercepts = np.zeros(count)
    visits = MOST_PASSES * max(len(blocks), LEAST_ROWS_A_PASS)
    by_row = np.column_stack([*table, curvatures + penalties[blocks], blocks, coefficients])
    converged = _descend(
        rows.values, rows.columns, rows.starts, by_row, couplings, sums, intercepts, float(tol), visits
    )
    if rows.centres is not None:
        intercepts -= dual.shared * (rows.centres @ sums[0]) + dual.own * np.einsum("ij,ij->i", rows.centres, sums[1:])
    weights = dual.shared[-1] * sums[0] + dual.own[-1] * sums[-1]
    return LinearSolution(by_row[:, COEFFICIENT].copy(), intercepts, converged, weights)


@compiled()
def _descend(
    values: Array,
    columns: Array,
    starts: Array,
    by_row: Array,
    couplings: Array,
    sums: Array,
    intercepts: Array,
    tol: float,
    visits: int,
) -> bool:
    """Update `by_row`, `sums` and `intercepts` in place, and return whether they converged within `visits` rows."""
    shared = couplings[0]
    own = couplings[1]
    penalties = couplings[2]
    totals = np.zeros(len(intercepts))
    order = np.zeros(len(by_row), np.int64)
    movable = 0
    for j in range(len(by_row)):
        if by_row[j, LOWER] < by_row[j, UPPER]:
            order[movable] = j
            movable += 1
        if by_row[j, COEFFICIENT] != 0:
            a = int(by_row[j, BLOCK])
            _add(values, columns, starts[j], starts[j + 1], sums, a, shared[a], own[a], by_row[j, COEFFICIENT])
            totals[a] += by_row[j, COEFFICIENT]
    active = movable
    margin = np.inf
    goal = np.inf
    state = 1
    while visits > 0:
        whole = active == movable
        worst = 0.0
        visits -= active + 1
        for i in range(active - 1):  # a Fisher-Yates shuffle, by the MINSTD generator
            state = state * 48271 % 2147483647
            other = i + (state * (active - i) >> 31)
            order[i], order[other] = order[other], order[i]
        i = 0
        while i < active:
            j = order[i]
            a = int(by_row[j, BLOCK])
            c = by_row[j, COEFFICIENT]
            tube = by_row[j, TUBES]
            lower = by_row[j, LOWER]
            upper = by_row[j, UPPER]
            slope = _score(values, columns, starts[j], starts[j + 1], sums, a, shared[a], own[a])
            slope += intercepts[a] + penalties[a] * totals[a] + by_row[j, RIDGE] * c - by_row[j, TARGETS]
            gain_up = -np.inf if c >= upper else -slope - (tube if c >= 0 else -tube)
            gain_down = -np.inf if c <= lower else slope + (tube if c > 0 else -tube)
            gain = max(gain_up, gain_down)
            if gain < -margin:
                # The row is held in place by more than any slope that is left, so it is skipped until the next check.
                active -= 1
                order[i] = order[active]
                order[active] = j
                continue
            if gain > 0:
                worst = max(worst, gain)
                free = c - slope / by_row[j, CURVATURE]
                by_row[j, COEFFICIENT] = min(
                    max(np.sign(free) * max(abs(free) - tube / by_row[j, CURVATURE], 0.0), lower), upper
                )
                _add(values, columns, starts[j], starts[j + 1], sums, a, shared[a], own[a], by_row[j, COEFFICIENT] - c)
                totals[a] += by_row[j, COEFFICIENT] - c
            i += 1
        # With no row left to move, only a skipped one can bring a block's sum to 0.
        is_stuck = worst == 0
        for a in range(len(intercepts)):
            intercepts[a] += penalties[a] * totals[a]
            worst = max(worst, abs(penalties[a] * totals[a]))
        if whole and worst <= tol:
            return True
        margin = worst
        if whole:
            goal = max(tol, 0.1 * worst)
        elif worst <= goal or is_stuck:
            active = movable
    return False


@compiled(fastmath=True)
def _score(
    values: Array, columns: Array, begin: int, end: int, sums: Array, block: int, shared: float, own: float
) -> float:
    row = values[begin:end]
    common = sums[0]
    private = sums[block + 1]
    total = 0.0
    if len(columns) == 0:
        for i in range(len(row)):
            total += row[i] * (shared * common[i] + own * private[i])
        return total
    places = columns[begin:end]
    if own == 0:
        for i in range(len(row)):
            total += row[i] * common[places[i]]
        return shared * total
    for i in range(len(row)):
        total += row[i] * (shared * common[places[i]] + own * private[places[i]])
    return total


@compiled(fastmath=True)
def _add(
    values: Array, columns: Array, begin: int, end: int, sums: Array, block: int, shared: float, own: float, step: float
) -> None:
    row = values[begin:end]
    places = columns[begin:end]
    for part in range(2 if own > 0 else 1):
        vector = sums[part * (block + 1)]
        factor = step if part else step * shared
        if len(columns) == 0:
            for i in range(len(row)):
                vector[i] += factor * row[i]
        else:
            for i in range(len(row)):
                vector[places[i]] += factor * row[i]
