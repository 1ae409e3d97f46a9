"""Scores by a row's distances to stored points."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.kernels import rbf, squared_distances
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


@dataclass(frozen=True, eq=False)
class Prototypes(Predictor):
    """Less the mean squared distance to a class's `count` nearest points. A class with none ties with the furthest."""

    points: Array  # (m, features)
    members: tuple[Array, ...]  # for each class, its points' positions
    count: int
    owners: tuple[str, ...]  # whose rows the points are, if they are rows

    def score_batch(self, X: Matrix) -> Array:
        distances = squared_distances(X, self.points.astype(X.dtype, copy=False))
        nearest = np.zeros((X.shape[0], len(self.members)))
        for label, members in enumerate(self.members):
            if count := min(self.count, len(members)):
                nearest[:, label] = np.partition(distances[:, members], count - 1)[:, :count].mean(axis=1)
        is_absent = [len(members) == 0 for members in self.members]
        return -np.where(is_absent, nearest.max(axis=1, keepdims=True), nearest)

    def working_width(self) -> int:
        return len(self.points)

    def holds(self) -> frozenset[str]:
        return frozenset(self.owners)
