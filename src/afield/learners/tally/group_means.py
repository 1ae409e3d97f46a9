"""Logistic regression on the groups' mean predictions: tally's start, and its partner where classes are noisy.

    logits = x W + b + a r(x)      for the source model's scores r, at spread 1
    min over W, b, a   -sum_gc (count_gc + v_gc) log(expected_gc + v_gc) + |W|^2 / 2C + priors on a and b

The counts' variance v shifts both sides, as for a Poisson count with added noise, so counts may be negative.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from afield.arrays import Array, Matrix
from afield.learners.tally.evidence import expected_spread
from afield.numerics.counts import share_offset
from afield.numerics.matrices import row_sums, softmax
from afield.problem.groups import Groups

# Stopping here is part of the method: later steps only fit the counts' noise.
STEPS = 25
MANY_GROUPS = 2000  # so many need only a rough start
SLOPE_DEVIATION = 0.35  # of the prior on log a
LEAST_DEVIATION, DEVIATION_GROWTH = 0.6, 0.45  # of the prior on W, which grows as the clarity squared
# Rows of a real group are alike in ways that no feature shows, so a large group says less than its size suggests.
ROW_CORRELATION = 0.01


@dataclass(frozen=True, eq=False)
class GroupMeans:
    weights: Array
    intercept: Array
    slope: float

    def logits(self, X: Matrix, reference: Array) -> Array:
        return X @ self.weights.astype(X.dtype) + (self.intercept + self.slope * reference).astype(X.dtype)


def fit_group_means(X: Matrix, reference: Array, groups: Groups, shares: Array, clarity: float) -> GroupMeans:
    """The clearer the classes, the more the counts can say, and the further the weights may move from the source's."""
    objective = GroupMeansLoss(X, reference, groups, shares, clarity)
    start = np.zeros((X.shape[1] + 1) * len(shares) + 1)
    options = {"maxiter": STEPS if len(groups.counts) <= MANY_GROUPS else STEPS // 2, "maxcor": 5, "ftol": 1e-5}
    return objective.model(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)


class GroupMeansLoss:
    """The objective and its gradient, in variables [W, b, log a] that have a standard normal prior."""

    def __init__(self, X: Matrix, reference: Array, groups: Groups, shares: Array, clarity: float) -> None:
        rows = len(groups.index)
        self._X, self._reference, self._group = X, reference.astype(X.dtype), groups.index
        self._sum = sparse.csc_array(
            (np.ones(rows, X.dtype), groups.index, np.arange(rows + 1)), (len(groups.counts), rows)
        )
        self._floor = groups.variance + 1e-6
        self._counts = np.maximum(groups.counts + groups.variance, 0)
        self._say = self._counts / (1 + ROW_CORRELATION * (groups.sizes - 1))[:, None]
        self._deviation, self._slope = LEAST_DEVIATION + DEVIATION_GROWTH * clarity**2, expected_spread(clarity)
        self._intercept = share_offset(self._slope * reference, shares)

    def model(self, variables: Array) -> GroupMeans:
        table = variables[:-1].reshape(-1, len(self._intercept))
        slope = self._slope * np.exp(SLOPE_DEVIATION * np.clip(variables[-1], -20, 20))
        return GroupMeans(self._deviation * table[:-1], self._intercept + table[-1], float(slope))

    def __call__(self, variables: Array) -> tuple[float, Array]:
        model = self.model(variables)
        proba = softmax(model.logits(self._X, self._reference))
        expected = self._sum @ proba + self._floor
        pulls = (-self._say / expected).astype(proba.dtype).take(self._group, axis=0) * proba
        by_logit = pulls - proba * row_sums(pulls)
        by_slope = SLOPE_DEVIATION * model.slope * np.vdot(by_logit, self._reference)
        gradient = np.concatenate([self._deviation * (self._X.T @ by_logit).ravel(), by_logit.sum(axis=0), [by_slope]])
        misfit = np.vdot(self._say, np.log((self._counts + 1e-6) / expected))
        return float(misfit + variables @ variables / 2), gradient + variables
