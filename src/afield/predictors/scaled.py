"""A predictor that rescales rows before another scores them."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import dense, is_sparse, unit_rows
from afield.predictors.base import Predictor


@dataclass(frozen=True, eq=False)
class Scaling:
    """(x - centre) * factors, then perhaps unit length. With no centre, sparse rows stay sparse."""

    centre: Array | None
    factors: Array
    unit_length: bool = False

    def apply(self, X: Matrix) -> Matrix:
        if self.centre is not None:
            # Subtracting at full precision first keeps the digits of a column with a large mean.
            X = (dense(X) - self.centre).astype(X.dtype, copy=False)
            X *= self.factors.astype(X.dtype)
        elif is_sparse(X):
            X = X.copy()
            X.data *= self.factors[X.indices]
        else:
            X = np.multiply(X, self.factors, dtype=X.dtype)
        return unit_rows(X) if self.unit_length else X


@dataclass(frozen=True, eq=False)
class Scaled(Predictor):
    scaling: Scaling
    inner: Predictor

    def score_batch(self, X: Matrix) -> Array:
        return self.inner.score_batch(self.scaling.apply(X))

    def working_width(self) -> int:
        return max(self.inner.working_width(), 0 if self.scaling.centre is None else len(self.scaling.centre))

    def holds(self) -> frozenset[str]:
        return self.inner.holds()
