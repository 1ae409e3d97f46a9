"""Scores that weigh a row's likeness to stored rows."""

from dataclasses import dataclass

from afield.arrays import Array, Matrix
from afield.numerics.kernels import rbf
from afield.predictors.base import Predictor


@dataclass(frozen=True, eq=False)
class Kernel(Predictor):
    """sum_j weights[j] exp(-|x - rows[j]|^2 / width) + intercept."""

    rows: Matrix  # (m, features)
    width: float
    weights: Array  # (m, k)
    intercept: Array  # (k,)
    owners: tuple[str, ...]  # whose rows they are: SOURCE_ROWS, TARGET_ROWS or both

    def score_batch(self, X: Matrix) -> Array:
        return rbf(X, self.rows, self.width) @ self.weights + self.intercept

    def working_width(self) -> int:
        return len(self.weights)

    def holds(self) -> frozenset[str]:
        return frozenset(self.owners)
