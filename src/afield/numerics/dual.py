"""The quadratic programme behind every SVM here. `smo` solves it for any kernel, `descent` for the linear one."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from afield.arrays import Array

# The rows of `Dual.table`.
TARGETS, TUBES, RIDGE, LOWER, UPPER = range(5)


@dataclass(frozen=True, eq=False)
class Dual:
    """min 1/2 c'Qc - targets'c + tubes'|c|, with lower <= c <= upper, and the c of each block summing to 0.

    Q[j, l] = B[a(j), a(l)] K[j, l] + ridge[j] if j = l, where a(j) is the block of row j, K is the kernel matrix and
    B = shared shared' + diag(own). With one block, B = 1. A row whose bounds are both 0 takes no part.
    """

    targets: Array  # (n,)
    lower: Array  # (n,)
    upper: Array  # (n,)
    tubes: Array | float = 0.0
    ridge: Array | float = 0.0
    starts: tuple[int, ...] = (0,)  # each block's first row
    shared: Array = field(default_factory=lambda: np.ones(1))  # (blocks,)
    own: Array = field(default_factory=lambda: np.zeros(1))  # (blocks,)

    @property
    def edges(self) -> Array:
        return np.array([*self.starts, len(self.targets)], dtype=np.int64)

    @property
    def blocks(self) -> Array:
        """Each row's block."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.edges))

    @property
    def coupling(self) -> Array:
        return np.outer(self.shared, self.shared) + np.diag(self.own)

    def table(self) -> Array:
        """(5, n): targets, tubes, ridge, lower and upper, in the one type that the solvers are compiled for."""
        return np.array(np.broadcast_arrays(self.targets, self.tubes, self.ridge, self.lower, self.upper), dtype=float)

    def without(self, rows: Array) -> Self:
        """The same programme, in which the rows of this mask take no part."""
        return replace(self, lower=np.where(rows, 0, self.lower), upper=np.where(rows, 0, self.upper))


@dataclass(frozen=True, eq=False)
class Solution:
    """Block a's model is f(x) = sum_j B[a, a(j)] coefficients[j] k(x_j, x) + intercepts[a]."""

    coefficients: Array  # (n,)
    intercepts: Array  # (blocks,)
    converged: bool  # False if the solver stopped at its limit: tell the user


def hinge_dual(signs: Array, costs: Array) -> Dual:
    """The dual of min 1/2 |w|^2 + sum_j costs[j] max(0, 1 - signs[j] (w.x_j + b)), for signs of +1 and -1."""
    return Dual(signs, np.where(signs > 0, 0, -costs), np.where(signs > 0, costs, 0))
