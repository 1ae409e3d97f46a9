"""Sequential minimal optimisation of a block dual, given its kernel matrix."""

import numpy as np

from afield.arrays import Array
from afield.numerics.compiling import compiled
from afield.numerics.dual import LOWER, RIDGE, TARGETS, TUBES, UPPER, Dual, Solution

MOST_SMO_STEPS = 2_000_000
# A visit to a block ends once its violation has fallen to this share. Only then are the other blocks' slopes updated.
VISIT_SHARE = 0.3


def solve_smo(K: Array, dual: Dual, tol: float = 1e-3, start: Array | None = None, first: int = 0) -> Solution:
    """Minimise `dual` until no pair of rows in a block violates optimality by more than `tol`.

    `K` is symmetric, and is copied unless it is C-ordered float32. The dual's n rows are those from `first` on, so a
    part of a larger matrix needs no copy. Each block's sum stays as it is in `start`, which must be within bounds.
    Pairs are chosen by second-order gain (Fan, Chen and Lin, JMLR 2005). It returns the (n,) coefficients and the
    (blocks,) intercepts.
    """
    coefficients = np.zeros(len(dual.targets)) if start is None else start.astype(np.float64)
    K = np.ascontiguousarray(K, dtype=np.float32)
    intercepts, converged = _solve(
        K, int(first), dual.coupling, dual.edges, dual.table(), coefficients, float(tol), MOST_SMO_STEPS
    )
    return Solution(coefficients, intercepts, converged)


def solve_simplex(H: Array, targets: Array, tol: float) -> Solution:
    """min 1/2 m'Hm - targets'm, over m >= 0 that sum to 1."""
    vertex = np.zeros(len(H))
    vertex[np.argmin(H.diagonal() / 2 - targets)] = 1
    return solve_smo(H, Dual(targets, np.zeros(len(H)), np.ones(len(H))), tol, vertex)


@compiled()
def _solve(
    K: Array, first: int, B: Array, edges: Array, table: Array, c: Array, tol: float, steps: int
) -> tuple[Array, bool]:
    rows = len(c)
    blocks = len(B)
    # The objective's slope as c[j] rises is F[j] + up[j], and as it falls F[j] + down[j], with F = (B * K) c.
    F = np.zeros(rows)
    up = np.zeros(rows)
    down = np.zeros(rows)
    diagonal = np.zeros(rows)
    applied = np.zeros(rows)
    intercepts = np.zeros(blocks)
    for a in range(blocks):
        for j in range(edges[a], edges[a + 1]):
            diagonal[j] = B[a, a] * K[first + j, first + j] + table[RIDGE, j]
            _set_slopes(j, c, table, up, down)
            if c[j] != 0:
                _add(F[edges[a] : edges[a + 1]], B[a, a] * c[j], K[first + j, first + edges[a] :])
        _update_other_blocks(K, first, B, edges, a, c, applied, F)
    while True:
        worst = 0
        gap = -np.inf
        for a in range(blocks):
            part = slice(edges[a], edges[a + 1])
            _, least, most = _extremes(F[part], up[part], down[part])
            if most - least > gap:
                worst = a
                gap = most - least
            if least < np.inf:
                intercepts[a] = -(least + most) / 2 if most > -np.inf else -least
            elif most > -np.inf:
                intercepts[a] = -most
        if gap <= tol or steps <= 0:
            return intercepts, gap <= tol
        begin = edges[worst]
        scale = B[worst, worst]
        part = slice(begin, edges[worst + 1])
        while steps > 0:
            j, least, most = _extremes(F[part], up[part], down[part])
            if most - least <= max(tol, VISIT_SHARE * gap):
                break
            j += begin
            row = K[first + j, first + begin :]
            falling, step = _second_row(F[part], down[part], diagonal[part], row, least, diagonal[j], scale)
            falling += begin
            step = _move(j, falling, step, c, table)
            _set_slopes(j, c, table, up, down)
            _set_slopes(falling, c, table, up, down)
            _add(F[part], scale * step, row)
            _add(F[part], -scale * step, K[first + falling, first + begin :])
            steps -= 1
        _update_other_blocks(K, first, B, edges, worst, c, applied, F)


@compiled()
def _set_slopes(j: int, c: Array, table: Array, up: Array, down: Array) -> None:
    slope = table[RIDGE, j] * c[j] - table[TARGETS, j]
    tube = table[TUBES, j]
    up[j] = np.inf if c[j] >= table[UPPER, j] else slope + (tube if c[j] >= 0 else -tube)
    down[j] = -np.inf if c[j] <= table[LOWER, j] else slope + (tube if c[j] > 0 else -tube)


@compiled()
def _extremes(F: Array, up: Array, down: Array) -> tuple[int, float, float]:
    """The row that gains most by rising, its slope, and the greatest slope of a row that can fall."""
    best = 0
    least = np.inf
    most = -np.inf
    for j in range(len(F)):
        if F[j] + up[j] < least:
            best = j
            least = F[j] + up[j]
        most = max(most, F[j] + down[j])
    return best, least, most


@compiled()
def _second_row(
    F: Array, down: Array, diagonal: Array, row: Array, slope: float, own_diagonal: float, scale: float
) -> tuple[int, float]:
    """The row whose fall, against the chosen row's rise, gains most; and the unbounded step."""
    best = 0
    gain = -1.0
    step = 0.0
    for j in range(len(F)):
        difference = max(F[j] + down[j] - slope, 0.0)
        curvature = max(own_diagonal + diagonal[j] - 2 * scale * row[j], 1e-12)
        if difference * difference > gain * curvature:
            best = j
            gain = difference * difference / curvature
            step = difference / curvature
    return best, step


@compiled()
def _move(rising: int, falling: int, step: float, c: Array, table: Array) -> float:
    """Take as much of the step as the bounds, and the kink of a tube at 0, allow. A row that meets one lands on it."""
    ceiling = min(0.0, table[UPPER, rising]) if table[TUBES, rising] > 0 and c[rising] < 0 else table[UPPER, rising]
    floor = max(0.0, table[LOWER, falling]) if table[TUBES, falling] > 0 and c[falling] > 0 else table[LOWER, falling]
    above = ceiling - c[rising]
    below = c[falling] - floor
    step = min(step, min(above, below))
    c[rising] = ceiling if step == above else c[rising] + step
    c[falling] = floor if step == below else c[falling] - step
    return step


@compiled()
def _update_other_blocks(
    K: Array, first: int, B: Array, edges: Array, a: int, c: Array, applied: Array, F: Array
) -> None:
    """Bring the other blocks' F up to date with block a's changes since the coefficients `applied`."""
    for j in range(edges[a], edges[a + 1]):
        change = c[j] - applied[j]
        if change != 0:
            applied[j] = c[j]
            for b in range(len(B)):
                if b != a:
                    _add(F[edges[b] : edges[b + 1]], B[a, b] * change, K[first + j, first + edges[b] :])


@compiled()
def _add(F: Array, factor: float, row: Array) -> None:
    for j in range(len(F)):
        F[j] += factor * row[j]
