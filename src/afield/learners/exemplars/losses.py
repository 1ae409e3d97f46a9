"""One class's exemplar loss (Eq. 2), for all its n exemplars at once.

The N rows are first given r orthonormal coordinates in their span, where every exemplar's weights lie. Weights are
(n, r), one row an exemplar. Likelihoods are (n, n), one row an exemplar: the transpose of the paper's G.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, qr, solve_triangular
from scipy.special import expit

from afield.arrays import Array, Matrix
from afield.numerics.kernels import inner_products
from afield.numerics.lbfgs import Point, minimise, row_dots
from afield.numerics.matrices import dense, squared_norms
from afield.numerics.sampling import spaced_positions

LEADING_AXES = 32  # along which the preconditioner knows the curvature
AXES_ROWS = 1000
# Within these logits, float32 exponentials neither overflow nor turn denormal, which is slow.
EXP_RANGE = (-40.0, 80.0)


@dataclass(frozen=True, eq=False)
class Span:
    """N rows, with their constant feature, in r orthonormal coordinates."""

    rows: Array  # (N, r)
    axes: Array  # (r, a) the leading principal axes
    along_axes: Array  # (N, a)
    squares: Array  # (N, a + 1) a row's square along each axis, then its mean square along the other directions
    # The r rows that the coordinates are built from, or None where the coordinates are the features themselves.
    pivots: Array | None

    @cached_property
    def _pivot_rows(self) -> Array:
        return self.rows[self.pivots]

    @property
    def other_directions(self) -> int:
        return max(1, self.axes.shape[0] - self.axes.shape[1])

    def pivot_coefficients(self, weights: Array) -> Array:
        """(n, r) weights as combinations of the pivot rows."""
        return solve_triangular(self._pivot_rows, weights.T, lower=True, trans="T", check_finite=False).T


def span_of(X: Matrix, constant: float, precision: type[np.floating]) -> Span:
    """Use the features if they are fewer than the rows, and else a pivoted Cholesky factor of X X'."""
    X = X.astype(precision, copy=False)
    pivots = None
    if X.shape[1] < X.shape[0]:
        rows = np.column_stack([dense(X), np.full(X.shape[0], constant, dtype=precision)])
    else:
        rows, pivots = _cholesky_rows(inner_products(X, X).astype(np.float64) + constant**2, precision)
    axes = _leading_axes(rows)
    along_axes = rows @ axes
    remainder = np.maximum(squared_norms(rows) - squared_norms(along_axes), 0)
    squares = np.column_stack([along_axes**2, remainder / max(1, rows.shape[1] - axes.shape[1])])
    return Span(rows, axes, along_axes, squares, pivots)


def _cholesky_rows(gram: Array, precision: type[np.floating]) -> tuple[Array, Array]:
    noise = 30 * np.finfo(precision).eps * gram.diagonal().max()
    gram[0, 0] += 1e-30  # so that even rows of zeros have one coordinate
    factor, order, rank, _ = lapack.dpstrf(gram, tol=noise, lower=True)
    rows = np.empty((len(gram), rank), dtype=precision)
    rows[order - 1] = np.tril(factor[:, :rank])
    return rows, order[:rank] - 1


def _leading_axes(rows: Array) -> Array:
    """By subspace iteration from a few of the rows. They only steer the solver, so rough ones do."""
    rows = rows[:: max(1, len(rows) // AXES_ROWS)]
    count = min(rows.shape[1], LEADING_AXES)
    axes = rows[spaced_positions(len(rows), count)].T
    for _ in range(2):
        axes = qr(rows.T @ (rows @ axes), mode="economic", check_finite=False)[0]
    along_axes = (rows @ axes).astype(np.float64)
    return axes @ np.linalg.eigh(along_axes.T @ along_axes)[1].astype(rows.dtype)


@dataclass(frozen=True)
class Penalty:
    """A function of the likelihoods, added to Eq. 2."""

    at: Callable[[Array], tuple[float, Array]]  # its value and gradient at some likelihoods
    curvature: float  # a bound on its second derivative


@dataclass(eq=False)
class Loss(ABC):
    """Eq. 2, summed over one class's exemplars."""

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


def _sherman_morrison(solved: Array, towards: Array, positives: Array, own_curvatures: Array) -> Array:
    """From H^-1 g and H^-1 x, each exemplar's (H + s x x')^-1 g, where x is its row and s its own curvature."""
    s = own_curvatures[:, None]
    return solved - s * row_dots(solved, positives) / (1 + s * row_dots(towards, positives)) * towards


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """Eq. 2 at some weights."""

    weights: Array
    value: float
    gradient: Array
    curvatures: Array  # (n, axes + 1) each exemplar's along the leading axes, then along all other directions
    own_curvatures: Array  # (n,) the further curvature along its own row


class LogisticLoss(Loss):
    """The paper's loss. For exemplar i, with its row x_i and the negatives x_j::

        |w_i|^2 + C1_i log(1 + exp(-w_i . x_i)) + sum_j C2_j log(1 + exp(w_i . x_j))

    Each exemplar is preconditioned by its own curvature along the leading axes, and along its own row.
    """

    # Eq. 6 starts where Eq. 2 ended, and each round of Algorithm 1 where the last did, so that evaluation is kept.
    _latest: _Evaluation | None = None

    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        if self._latest is None or self._latest.weights is not weights:
            self._latest = self._evaluate(weights)
        plain = self._latest
        if penalty is None:
            return Point(
                plain.value, plain.gradient, partial(self._precondition, plain.curvatures, plain.own_curvatures)
            )
        likelihoods = self.penalised(weights)
        extra, by_likelihood = penalty.at(likelihoods)
        rates = likelihoods * (1 - likelihoods)
        gradient = (by_likelihood * rates) @ self.positives
        gradient += plain.gradient
        # Likelihoods that the penalty pushes on, or holds in place, add to the curvature.
        rates *= penalty.curvature * rates + np.abs(by_likelihood * (1 - 2 * likelihoods))
        curvatures = plain.curvatures + rates @ self.span.squares[self.exemplars]
        precondition = partial(self._precondition, curvatures, plain.own_curvatures + rates.diagonal())
        return Point(plain.value + extra, gradient, precondition)

    def start(self) -> Array:
        """Fit the average exemplar on the leading axes, then take each exemplar one Newton step away from it."""
        along = self.span.along_axes
        axes = self.span.axes
        costs = self.negative_costs
        shared = self._average_exemplar()
        proba = _sigmoid(along @ shared)
        variances = costs * proba * (1 - proba)
        other = 2 + variances @ self.span.squares[:, -1]
        inverse = np.linalg.inv(_hessian(along, variances)).astype(along.dtype)
        inverse[np.diag_indices_from(inverse)] -= 1 / other

        def solve(rows: Array) -> Array:
            return rows / other + rows @ axes @ inverse @ axes.T

        base = axes @ shared - solve(2 * axes @ shared + (costs * proba) @ self.span.rows)
        towards = solve(self.positives)
        steps = _own_row_steps(self.positives @ base, row_dots(towards, self.positives)[:, 0], self.positive_costs)
        return base + steps[:, None] * towards

    def penalised(self, weights: Array) -> Array:
        return _sigmoid(weights @ self.positives.T)

    def as_likelihoods(self, scores: Array) -> Array:
        return expit(scores)

    def left_out_scores(self, weights: Array, rows: Array) -> Array:
        """One Newton step away from the fit, for each exemplar and row."""
        scores = weights @ self.span.rows[rows].T
        self.at(weights)
        assert self._latest is not None
        inverse_curvatures = 1 / self._latest.curvatures
        inverse_curvatures[:, -1] *= self.span.other_directions
        return scores + _sigmoid(scores) * self.negative_costs[rows] * (inverse_curvatures @ self.span.squares[rows].T)

    @cached_property
    def _negatives(self) -> tuple[Array, Array, Array]:
        """Their rows, their costs, and their squares times their costs."""
        chosen = np.flatnonzero(self.negative_costs)
        costs = self.negative_costs[chosen]
        return self.span.rows[chosen], costs, self.span.squares[chosen] * costs[:, None]

    def _evaluate(self, weights: Array) -> _Evaluation:
        negatives, costs, squares = self._negatives
        own = row_dots(weights, self.positives)[:, 0]
        # Two (n, m) arrays serve every pass.
        scores = weights @ negatives.T
        odds = np.exp(np.clip(scores, *EXP_RANGE, out=scores), out=scores)
        scratch = np.log1p(odds)
        losses = row_dots(weights, weights)[:, 0] + scratch @ costs + self.positive_costs * np.logaddexp(0, -own)
        proba = np.divide(odds, np.add(odds, 1, out=scratch), out=odds)
        curvatures = 2 + np.divide(proba, scratch, out=scratch) @ squares
        own_slopes = self.positive_costs * expit(-own)
        gradient = np.multiply(proba, costs, out=proba) @ negatives
        gradient += 2 * weights - own_slopes[:, None] * self.positives
        return _Evaluation(weights, float(losses.sum(dtype=np.float64)), gradient, curvatures, own_slopes * expit(own))

    def _precondition(self, curvatures: Array, own_curvatures: Array, rows: Array) -> Array:
        inverse = 1 / curvatures
        axes = self.span.axes
        other = inverse[:, -1:]
        leading = inverse[:, :-1] - inverse[:, -1:]
        solved = rows * other + (rows @ axes * leading) @ axes.T
        towards = self.positives * other + (self.span.along_axes[self.exemplars] * leading) @ axes.T
        return _sherman_morrison(solved, towards, self.positives, own_curvatures)

    def _average_exemplar(self) -> Array:
        along = self.span.along_axes
        signs = np.ones_like(self.negative_costs)
        costs = self.negative_costs.copy()
        signs[self.exemplars] = -1
        costs[self.exemplars] = self.positive_costs / len(self.exemplars)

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
    odds = np.exp(np.clip(scores, *EXP_RANGE))
    return np.divide(odds, 1 + odds, out=odds)


def _hessian(rows: Array, variances: Array) -> Array:
    """2I + sum_j variances[j] x_j x_j', padded so that rounding leaves it positive definite."""
    moments = ((rows.T * variances) @ rows).astype(np.float64)
    return moments + np.diag(2 + 1e-5 * moments.diagonal())


def _own_row_steps(scores: Array, gains: Array, costs: Array) -> Array:
    """Solve step = cost * sigmoid(-(score + step * gain)) for each exemplar, by bisection."""
    low = np.zeros_like(costs)
    width = np.minimum(costs, (np.abs(scores) + 30) / (gains + 1e-20))
    for _ in range(12):
        width = width / 2
        middle = low + width
        low = np.where(middle < costs * expit(-scores - middle * gains), middle, low)
    return low


class SquaredLoss(Loss):
    """The least-squares form (Li et al. 2017). For exemplar i::

        |w_i|^2 + C1_i (w_i . x_i - 1)^2 + sum_j C2_j (w_i . x_j + 1)^2

    The negatives enter by their moments, so their number costs nothing, and `start` is the exact minimum.
    """

    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        moments, sums = self._negative_moments
        errors = row_dots(weights, self.positives) - 1
        costs = self.positive_costs[:, None]
        product = weights @ moments
        losses = row_dots(weights, product + 2 * sums) + self.negative_costs.sum() + costs * errors**2
        value = float(losses.sum())
        gradient = 2 * (product + sums + costs * errors * self.positives)
        if penalty is not None:
            extra, by_likelihood = penalty.at(self.penalised(weights))
            value += extra
            gradient += by_likelihood @ self._compact_positives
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
        return _sherman_morrison(
            rows @ self._inverse, self.positives @ self._inverse, self.positives, self.positive_costs
        )
