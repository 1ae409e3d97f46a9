"""One class's exemplar losses (Eq. 2), logistic and squared, for all its exemplars at once.

Weights are (n, r), one row an exemplar. Likelihoods are (n, n), one row an exemplar: the transpose of the paper's G.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from afield.arrays import Array
from afield.learners.exemplars.span import Span
from afield.numerics.lbfgs import Point, minimise, row_dots

# Within these logits, float32 exponentials neither overflow nor turn denormal, which is slow.
LOGIT_RANGE = (-50.0, 80.0)


@dataclass(frozen=True)
class Penalty:
    at: Callable[[Array], tuple[float, Array]]  # its value and gradient at some likelihoods
    curvature: float  # a bound on its second derivative


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    span: Span
    exemplars: Array  # (n,) positions among the span's rows
    positive_costs: Array  # (n,) C1, times each exemplar's weight
    negative_costs: Array  # (N,) C2, times each row's weight; 0 on the class's own rows

    @cached_property
    def positives(self) -> Array:
        return self.span.rows[self.exemplars]

    @abstractmethod
    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        """Eq. 2, plus the penalty on the likelihoods."""

    @abstractmethod
    def start(self) -> Array:
        """Weights at or near the minimum of Eq. 2."""

    @abstractmethod
    def penalised(self, weights: Array) -> Array:
        """The matrix that a penalty is given: the likelihoods, or a narrower one with the same singular values."""

    @abstractmethod
    def as_likelihoods(self, scores: Array) -> Array:
        """Scores on the scale from 0 to 1."""

    @abstractmethod
    def left_out_scores(self, weights: Array, rows: Array) -> Array:
        """(n, len(rows)) scores of the span's rows, about as they would be had each not served as a negative."""


class LogisticLoss(Loss):
    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        scores = weights @ self.span.rows.T
        own = scores[np.arange(len(weights)), self.exemplars]
        odds = np.exp(np.clip(scores, *LOGIT_RANGE, out=scores), out=scores)
        spare = np.log1p(odds)
        losses = row_dots(weights, weights)[:, 0] + spare @ self.negative_costs
        value = float((losses + self.positive_costs * np.logaddexp(0, -own)).sum(dtype=np.float64))

        np.add(odds, 1, out=spare)
        proba = np.divide(odds, spare, out=odds)
        variances = np.divide(proba, spare, out=spare)
        curvatures = 2 + variances @ self._costed_energies
        stiffness = self.positive_costs * expit(own) * expit(-own)
        if penalty is None:
            slopes = np.multiply(proba, self.negative_costs, out=proba)
        else:
            extra, by_likelihood = penalty.at(proba.take(self.exemplars, axis=1))
            value += extra
            rates = variances.take(self.exemplars, axis=1)
            slopes = np.multiply(proba, self.negative_costs, out=proba)
            slopes[:, self.exemplars] = by_likelihood * rates
            # Likelihoods that the penalty pushes on, or holds in place, stiffen the exemplar too.
            rates *= penalty.curvature * rates + np.abs(by_likelihood)
            curvatures += rates @ self.span.energies[self.exemplars]
            stiffness += rates.diagonal()
        slopes[np.arange(len(weights)), self.exemplars] -= self.positive_costs * expit(-own)
        gradient = slopes @ self.span.rows
        gradient += 2 * weights

        def precondition(rows: Array) -> Array:
            towards = self._divide(self.positives, curvatures)
            return _with_own_row(self._divide(rows, curvatures), towards, self.positives, stiffness)

        return Point(value, gradient, precondition)

    def start(self) -> Array:
        """Fit the average exemplar on the leading axes, then take each exemplar one Newton step away from it."""
        along, costs = self.span.along_axes, self.negative_costs
        shared = self._average_exemplar()
        proba = expit(along @ shared)
        variances = costs * proba * (1 - proba)
        other = 2 + variances @ self.span.energies[:, -1]
        inverse = np.linalg.inv(2 * np.eye(len(shared)) + (along.T * variances) @ along).astype(along.dtype)
        inverse[np.diag_indices_from(inverse)] -= 1 / other

        def divide(rows: Array) -> Array:
            return rows / other + rows @ self.span.axes @ inverse @ self.span.axes.T

        shared = self.span.axes @ shared
        base = shared - divide(2 * shared + (costs * proba) @ self.span.rows)
        towards = divide(self.positives)
        pulls = _balanced_pulls(self.positives @ base, row_dots(towards, self.positives)[:, 0], self.positive_costs)
        return base + pulls[:, None] * towards

    def penalised(self, weights: Array) -> Array:
        return expit(weights @ self.positives.T)

    def as_likelihoods(self, scores: Array) -> Array:
        return expit(scores)

    def left_out_scores(self, weights: Array, rows: Array) -> Array:
        scores = weights @ self.span.rows[rows].T
        proba = 1 / (1 + np.exp(-np.clip(scores, *LOGIT_RANGE)))
        energies = self._costed_energies[rows]
        # One Newton step away from the fit, with the curvature estimated from these rows.
        compliances = 1 / (2 + (proba * (1 - proba)) @ energies * (len(self.span.rows) / max(1, len(rows))))
        compliances[:, -1] *= self.span.other_directions
        return scores + proba * (compliances @ energies.T)

    @cached_property
    def _costed_energies(self) -> Array:
        return self.span.energies * self.negative_costs[:, None]

    def _divide(self, rows: Array, curvatures: Array) -> Array:
        """Divide each row by its exemplar's curvature: one for each leading axis, and one for all other directions."""
        inverse = 1 / curvatures
        return rows * inverse[:, -1:] + (rows @ self.span.axes * (inverse[:, :-1] - inverse[:, -1:])) @ self.span.axes.T

    def _average_exemplar(self) -> Array:
        along = self.span.along_axes.astype(np.float64)
        signs, costs = np.ones(len(along)), self.negative_costs.astype(np.float64)
        signs[self.exemplars], costs[self.exemplars] = -1, self.positive_costs / len(self.exemplars)

        def objective(weights: Array) -> Point:
            errors = signs * (along @ weights[0])
            proba = expit(errors)
            hessian = 2 * np.eye(along.shape[1]) + (along.T * (costs * proba * (1 - proba))) @ along
            value = weights[0] @ weights[0] + costs @ np.logaddexp(0, errors)
            return Point(
                value, 2 * weights + (signs * costs * proba) @ along, lambda g: np.linalg.solve(hessian, g.T).T
            )

        found = minimise(objective, np.zeros((1, along.shape[1])), 1e-2, 30)
        return found.argument[0].astype(self.span.rows.dtype)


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
        return np.linalg.qr(self.positives, mode="r")

    @cached_property
    def _negative_moments(self) -> tuple[Array, Array]:
        scaled = self.span.rows * np.sqrt(self.negative_costs)[:, None]
        return np.eye(scaled.shape[1]) + scaled.T @ scaled, self.negative_costs @ self.span.rows

    @cached_property
    def _inverse(self) -> Array:
        moments = self._negative_moments[0]
        return cho_solve(cho_factor(moments), np.eye(len(moments)))

    def _solve(self, rows: Array) -> Array:
        return _with_own_row(rows @ self._inverse, self.positives @ self._inverse, self.positives, self.positive_costs)


def _with_own_row(solved: Array, towards: Array, positives: Array, stiffness: Array) -> Array:
    """From H^-1 g and H^-1 x, each exemplar's (H + stiffness x x')^-1 g, by the Sherman-Morrison formula."""
    stiffness = stiffness[:, None]
    return solved - stiffness * row_dots(solved, positives) / (1 + stiffness * row_dots(towards, positives)) * towards


def _balanced_pulls(scores: Array, reach: Array, costs: Array) -> Array:
    """Solve pull = cost * sigmoid(-(score + pull * reach)) for each exemplar, by bisection."""
    low, width = np.zeros_like(costs), np.minimum(costs, (np.abs(scores) + 30) / (reach + 1e-20))
    for _ in range(12):
        width = width / 2
        middle = low + width
        low = np.where(middle < costs * expit(-scores - middle * reach), middle, low)
    return low
