"""Scores that are linear in the features, or in random features of them."""

from dataclasses import dataclass

from afield.arrays import Array, Matrix
from afield.numerics.kernels import random_features
from afield.predictors.base import Predictor


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    weights: Array  # (features, k)
    intercept: Array  # (k,)

    def score_batch(self, X: Matrix) -> Array:
        return X @ self.weights + self.intercept

    def working_width(self) -> int:
        return self.weights.shape[1]


@dataclass(frozen=True, eq=False)
class RandomFeatures(Predictor):
    """An RBF kernel model that holds nobody's rows."""

    frequencies: Array  # (features, count)
    weights: Array  # (2 count, k)
    intercept: Array  # (k,)
    basis: Array | None = None  # (features, r): if given, the frequencies are (r, count) and act on X @ basis

    def score_batch(self, X: Matrix) -> Array:
        return (
            random_features(X if self.basis is None else X @ self.basis, self.frequencies) @ self.weights
            + self.intercept
        )

    def working_width(self) -> int:
        return len(self.weights)
