"""The exemplars' squared loss."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from afield.arrays import Array
from afield.learners.exemplars.losses import Loss, Penalty, with_own_row
from afield.numerics.lbfgs import Point, row_dots


class SquaredLoss(Loss):
    """Targets +1 and -1 (Li et al. 2017). The negatives enter by their moments, so their number costs nothing."""

    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        moments, sums = self._negative_moments
        errors = row_dots(weights, self.positives) - 1
        costs = self.positive_costs[:, None]
        product = weights @ moments
        losses = row_dots(weights, product + 2 * sums) + self.negative_costs.sum() + costs * errors**2
        value, gradient = float(losses.sum()), 2 * (product + sums + costs * errors * self.positives)
        if penalty is not None:
            extra, by_likelihood = penalty.at(self.penalised(weights))
            value, gradient = value + extra, gradient + by_likelihood @ self._compact_positives
        return Point(value, gradient, lambda rows: self._solve(rows) / 2)

    def start(self) -> Array:
        return self._solve(self.positive_costs[:, None] * self.positives - self._negative_moments[1])

    def as_likelihoods(self, scores: Array) -> Array:
        return np.clip((scores + 1) / 2, 0, 1)

    def penalised(self, weights: Array) -> Array:
        return weights @ self._compact_positives.T

    def left_out_scores(self, weights: Array, rows: Array) -> Array:
        chosen = self.span.rows[rows]
        leverages = self.negative_costs[rows] * row_dots(chosen @ self._inverse, chosen)[:, 0]
        return (weights @ chosen.T + 1) / np.maximum(1 - leverages, 1e-9) - 1

    @cached_property
    def _compact_positives(self) -> Array:
        """At most r rows with the positives' moments, so that no (n, n) matrix is needed."""
        return np.asarray(np.linalg.qr(self.positives, mode="r"))

    @cached_property
    def _negative_moments(self) -> tuple[Array, Array]:
        scaled = self.span.rows * np.sqrt(self.negative_costs)[:, None]
        return np.eye(scaled.shape[1]) + scaled.T @ scaled, self.negative_costs @ self.span.rows

    @cached_property
    def _inverse(self) -> Array:
        moments = self._negative_moments[0]
        return cho_solve(cho_factor(moments), np.eye(len(moments)))

    def _solve(self, rows: Array) -> Array:
        return with_own_row(rows @ self._inverse, self.positives @ self._inverse, self.positives, self.positive_costs)
