"""The exemplars' logistic loss, as in the paper."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from afield.arrays import Array
from afield.learners.exemplars.losses import Loss, Penalty, with_own_row
from afield.numerics.lbfgs import Point, minimise, row_dots

# Within these logits, float32 exponentials neither overflow nor turn denormal, which is slow.
LOGIT_RANGE = (-40.0, 80.0)


@dataclass(frozen=True, eq=False)
class _Plain:
    """Eq. 2 at some weights."""

    weights: Array
    value: float
    gradient: Array
    curvatures: Array  # (n, axes + 1) each exemplar's along the leading axes, then along all other directions
    stiffness: Array  # (n,) the further curvature along its own row


class LogisticLoss(Loss):
    # Eq. 6 starts where Eq. 2 ended, and each round of Algorithm 1 where the last did, so that evaluation is kept.
    _latest: _Plain | None = None

    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        if self._latest is None or self._latest.weights is not weights:
            self._latest = self._plain(weights)
        plain = self._latest
        if penalty is None:
            return Point(plain.value, plain.gradient, partial(self._precondition, plain.curvatures, plain.stiffness))
        likelihoods = self.penalised(weights)
        extra, by_likelihood = penalty.at(likelihoods)
        rates = likelihoods * (1 - likelihoods)
        gradient = (by_likelihood * rates) @ self.positives
        gradient += plain.gradient
        # Likelihoods that the penalty pushes on, or holds in place, stiffen the exemplar too.
        rates *= penalty.curvature * rates + np.abs(by_likelihood * (1 - 2 * likelihoods))
        curvatures = plain.curvatures + rates @ self.span.energies[self.exemplars]
        precondition = partial(self._precondition, curvatures, plain.stiffness + rates.diagonal())
        return Point(plain.value + extra, gradient, precondition)

    def start(self) -> Array:
        """Fit the average exemplar on the leading axes, then take each exemplar one Newton step away from it."""
        along, axes, costs = self.span.along_axes, self.span.axes, self.negative_costs
        shared = self._average_exemplar()
        proba = _sigmoid(along @ shared)
        variances = costs * proba * (1 - proba)
        other = 2 + variances @ self.span.energies[:, -1]
        inverse = np.linalg.inv(_hessian(along, variances)).astype(along.dtype)
        inverse[np.diag_indices_from(inverse)] -= 1 / other

        def divide(rows: Array) -> Array:
            return rows / other + rows @ axes @ inverse @ axes.T

        base = axes @ shared - divide(2 * axes @ shared + (costs * proba) @ self.span.rows)
        towards = divide(self.positives)
        pulls = _balanced_pulls(self.positives @ base, row_dots(towards, self.positives)[:, 0], self.positive_costs)
        return base + pulls[:, None] * towards

    def penalised(self, weights: Array) -> Array:
        return _sigmoid(weights @ self.positives.T)

    def as_likelihoods(self, scores: Array) -> Array:
        return expit(scores)

    def left_out_scores(self, weights: Array, rows: Array) -> Array:
        """One Newton step away from the fit, for each exemplar and row."""
        scores = weights @ self.span.rows[rows].T
        self.at(weights)
        assert self._latest is not None
        compliances = 1 / self._latest.curvatures
        compliances[:, -1] *= self.span.other_directions
        return scores + _sigmoid(scores) * self.negative_costs[rows] * (compliances @ self.span.energies[rows].T)

    @cached_property
    def _negatives(self) -> tuple[Array, Array, Array]:
        """Their rows, their costs, and their energies times their costs."""
        chosen = np.flatnonzero(self.negative_costs)
        costs = self.negative_costs[chosen]
        return self.span.rows[chosen], costs, self.span.energies[chosen] * costs[:, None]

    def _plain(self, weights: Array) -> _Plain:
        negatives, costs, energies = self._negatives
        own = row_dots(weights, self.positives)[:, 0]
        # Two (n, m) arrays serve every pass.
        scores = weights @ negatives.T
        odds = np.exp(np.clip(scores, *LOGIT_RANGE, out=scores), out=scores)
        spare = np.log1p(odds)
        losses = row_dots(weights, weights)[:, 0] + spare @ costs + self.positive_costs * np.logaddexp(0, -own)
        proba = np.divide(odds, np.add(odds, 1, out=spare), out=odds)
        curvatures = 2 + np.divide(proba, spare, out=spare) @ energies
        pulls = self.positive_costs * expit(-own)
        gradient = np.multiply(proba, costs, out=proba) @ negatives
        gradient += 2 * weights - pulls[:, None] * self.positives
        return _Plain(weights, float(losses.sum(dtype=np.float64)), gradient, curvatures, pulls * expit(own))

    def _precondition(self, curvatures: Array, stiffness: Array, rows: Array) -> Array:
        inverse, axes = 1 / curvatures, self.span.axes
        other, leading = inverse[:, -1:], inverse[:, :-1] - inverse[:, -1:]
        solved = rows * other + (rows @ axes * leading) @ axes.T
        towards = self.positives * other + (self.span.along_axes[self.exemplars] * leading) @ axes.T
        return with_own_row(solved, towards, self.positives, stiffness)

    def _average_exemplar(self) -> Array:
        along = self.span.along_axes
        signs, costs = np.ones_like(self.negative_costs), self.negative_costs.copy()
        signs[self.exemplars], costs[self.exemplars] = -1, self.positive_costs / len(self.exemplars)

        def objective(weights: Array) -> Point:
            errors = signs * (along @ weights[0])
            proba = _sigmoid(errors)

            def precondition(rows: Array) -> Array:
                return np.linalg.solve(_hessian(along, costs * proba * (1 - proba)), rows.T).T.astype(along.dtype)

            value = float(weights[0] @ weights[0] + costs @ np.logaddexp(0, errors))
            return Point(value, 2 * weights + (signs * costs * proba) @ along, precondition)

        return minimise(objective, np.zeros_like(along[:1]), 5e-2, 30).argument[0]


def _sigmoid(scores: Array) -> Array:
    """Several times faster than SciPy's on large arrays."""
    odds = np.exp(np.clip(scores, *LOGIT_RANGE))
    return np.divide(odds, 1 + odds, out=odds)


def _hessian(rows: Array, variances: Array) -> Array:
    """2I + sum_j variances[j] x_j x_j', padded so that rounding leaves it positive definite."""
    moments = ((rows.T * variances) @ rows).astype(np.float64)
    return moments + np.diag(2 + 1e-5 * moments.diagonal())


def _balanced_pulls(scores: Array, reach: Array, costs: Array) -> Array:
    """Solve pull = cost * sigmoid(-(score + pull * reach)) for each exemplar, by bisection."""
    low, width = np.zeros_like(costs), np.minimum(costs, (np.abs(scores) + 30) / (reach + 1e-20))
    for _ in range(12):
        width = width / 2
        middle = low + width
        low = np.where(middle < costs * expit(-scores - middle * reach), middle, low)
    return low
