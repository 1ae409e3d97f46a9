"""Scores that are a sum of one term for each column: a curve of a number, or an offset for a blank."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import dense
from afield.predictors.base import Predictor
from afield.predictors.columns import Columns


@dataclass(frozen=True, eq=False)
class Ramps(Predictor):
    """Linear in r ramps, each of which rises from 0 to 1 as one feature goes from `low` to `high`."""

    features: Array  # (r,)
    low: Array
    high: Array
    weights: Array  # (r, k)

    def ramps(self, X: Matrix) -> Array:
        """(n, r)."""
        values = dense(X[:, self.features])
        values -= self.low.astype(values.dtype)
        values /= (self.high - self.low).astype(values.dtype)
        return np.clip(values, 0, 1, out=values)

    def score_batch(self, X: Matrix) -> Array:
        return self.ramps(X) @ self.weights

    def working_width(self) -> int:
        return len(self.features)


@dataclass(frozen=True, eq=False)
class BlankOffsets(Predictor):
    columns: Columns
    offsets: Array  # (columns, k) added where each is blank

    def score_batch(self, X: Matrix) -> Array:
        return self.score_sharing(X, {})

    def score_sharing(self, X: Matrix, shared: dict[Hashable, Array]) -> Array:
        return self.columns.are_blank(X, self.columns.shared_values(X, shared)).astype(np.float64) @ self.offsets

    def working_width(self) -> int:
        return len(self.offsets)
