"""A predictor that rescales rows before another scores them."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import dense, is_sparse, scale_rows, squared_norms, unit_rows
from afield.predictors.base import Predictor
from afield.predictors.linear import Linear


@dataclass(frozen=True, eq=False)
class Scaling:
    """(x - centre) * factors, then perhaps unit length. With no centre, sparse rows stay sparse."""

    centre: Array | None
    factors: Array
    unit_length: bool = False
    slack: float = 0.0  # with unit_length, short rows stay short: x / sqrt((|x|^2 + slack) / (1 + slack))
    root: bool = False  # first take signed square roots, as suits histograms

    @property
    def is_affine(self) -> bool:
        return not (self.unit_length or self.root)

    def apply(self, X: Matrix) -> Matrix:
        if self.root:
            X = dense(X)
            X = np.copysign(np.sqrt(np.abs(X)), X)
        if self.centre is not None:
            X = dense(X) - self.centre.astype(X.dtype)
            X *= self.factors.astype(X.dtype)
        elif is_sparse(X):
            X = X.copy()
            X.data *= self.factors[X.indices]
        else:
            X = np.multiply(X, self.factors, dtype=X.dtype)
        if self.unit_length and self.slack:
            return scale_rows(X, np.sqrt((1 + self.slack) / (squared_norms(X) + self.slack)))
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


def scaled(scaling: Scaling, inner: Predictor) -> Predictor:
    """The simplest predictor that scores as `Scaled(scaling, inner)` does."""
    if not (scaling.is_affine and isinstance(inner, Linear)):
        return Scaled(scaling, inner)
    weights = inner.weights * scaling.factors[:, None].astype(np.float64)
    return Linear(weights, inner.intercept - (0 if scaling.centre is None else scaling.centre @ weights))
