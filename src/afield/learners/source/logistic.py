"""Multinomial logistic regression, from sums over rows.

    min over W, b   sum_i weight_i loss(x_i W + b, y_i) + |W|^2 / 2C + |b|^2 / 2 INTERCEPT_VARIANCE

Parameters are one (features + 1, k) array, whose last row is b.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr

from afield.arrays import Array, Matrix
from afield.messages import warn
from afield.numerics.cholesky import factor, invert_factor
from afield.numerics.lbfgs import Point, minimise
from afield.numerics.matrices import is_sparse, log_softmax, scale_rows, softmax
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaling
from afield.problem.rows import Rows

# Wide enough to change nothing, but it keeps the intercept of a class with no rows finite.
INTERCEPT_VARIANCE = 1e4
MOST_STEPS = 500
WHITENED_COLUMNS = 1100
LEAST_CURVATURE = 0.01  # of a row, however sure the model is of it
LOOSEST_TOLERANCE = 2e-3


def fit_logistic(
    X: Matrix, labels: Array, weights: Array, classes: int, C: float, start: Array | None = None, tol: float = 1e-6
) -> Array:
    """The parameters for rows in memory."""
    start = np.zeros((X.shape[1] + 1, classes)) if start is None else start
    whitening = _Whitening(X, weights, C, start)
    return _minimise(lambda parameters: _loss(parameters, None, X, (labels, weights)), start, whitening, C, tol)


def refit_on_all_rows(
    rows: Rows, scaling: Scaling, labels: Array, weights: Array, C: float, sample: Matrix, start: Array
) -> Array:
    """The parameters for all the unscaled rows, from those for a scaled sample, which also gives the curvature."""

    def beside(positions: Array) -> tuple[Array, Array]:
        return labels[positions], weights[positions]

    proba = softmax(sample @ start[:-1].astype(sample.dtype) + start[-1])
    weight = weights.sum() / sample.shape[0]
    precondition, freedom = _inverse_curvature(sample, proba, weight, C)
    # Chance alone leaves the optimum freedom / 2 from the truth in loss. A pass must promise a fair share of that.
    tol = min(freedom / 2 / (weight * entr(proba).sum() + 1), LOOSEST_TOLERANCE)
    precisions = _precisions(len(start), C)

    def objective(parameters: Array) -> Point:
        value, gradient = rows.total(partial(_loss, parameters, scaling), beside)
        pull = precisions * parameters
        return Point(float(value + np.vdot(pull, parameters) / 2), gradient + pull, precondition)

    return minimise(objective, start, tol, MOST_STEPS).argument


def _inverse_curvature(X: Matrix, proba: Array, weight: float, C: float) -> tuple[Callable[[Array], Array], float]:
    """About the inverse Hessian, and the degrees of freedom. Each of these rows stands for `weight` rows.

    It takes the curvature among the classes to have one shape in all rows, which makes it a Kronecker product.
    """
    traces = (proba * (1 - proba)).sum(axis=1) + LEAST_CURVATURE
    among_classes = np.diag(proba.sum(axis=0) + LEAST_CURVATURE * proba.mean(axis=0)) - proba.T @ proba
    class_values, class_axes = np.linalg.eigh(among_classes / np.trace(among_classes))
    weighted = scale_rows(X, np.sqrt(weight * traces))
    axes = None
    if _has_full_curvature(X):
        weighted = np.column_stack([weighted, np.sqrt(weight * traces)])
        values, axes = np.linalg.eigh(weighted.T @ weighted)
    else:
        values = np.append((weighted * weighted).sum(axis=0), weight * traces.sum())
    curvatures = np.outer(values, class_values).clip(0) + 1 / C

    def precondition(gradient: Array) -> Array:
        if axes is None:
            return (gradient @ class_axes / curvatures) @ class_axes.T
        return axes @ (axes.T @ gradient @ class_axes / curvatures) @ class_axes.T

    return precondition, float(np.sum(1 - 1 / (C * curvatures)))


def _has_full_curvature(X: Matrix) -> bool:
    return not is_sparse(X) and X.shape[1] <= min(WHITENED_COLUMNS, X.shape[0] // 2)


def _precisions(rows: int, C: float) -> Array:
    return np.append(np.full(rows - 1, 1 / C), 1 / INTERCEPT_VARIANCE)[:, None]


def as_predictor(parameters: Array) -> Linear:
    return Linear(parameters[:-1], parameters[-1])


def _loss(parameters: Array, scaling: Scaling | None, X: Matrix, beside: tuple[Array, Array]) -> tuple[Array, ...]:
    """These rows' loss, and its gradient."""
    labels, weights = beside
    X = X if scaling is None else scaling.apply(X)
    parameters, rows = parameters.astype(X.dtype), np.arange(len(labels))
    log_proba = log_softmax(X @ parameters[:-1] + parameters[-1])
    errors = np.exp(log_proba)
    errors[rows, labels] -= 1
    errors *= weights.astype(X.dtype)[:, None]
    return -(weights @ log_proba[rows, labels]), np.vstack([X.T @ errors, np.einsum("nk->k", errors)])


class _Whitening:
    """A change of variables, `parameters = start + step(u)`, under which the loss curves about equally in each u."""

    def __init__(self, X: Matrix, weights: Array, C: float, start: Array) -> None:
        proba = softmax(X @ start[:-1].astype(X.dtype) + start[-1])
        curvatures = weights * ((proba * (1 - proba)).sum(axis=1) + LEAST_CURVATURE) / (start.shape[1] - 1)
        weighted = scale_rows(X, np.sqrt(curvatures))
        self._intercept = curvatures.sum() ** -0.5
        self._is_full = _has_full_curvature(X)
        if self._is_full:
            self._factors = invert_factor(factor(weighted.T @ weighted, 1 / C))
        else:
            self._factors = (np.asarray((weighted * weighted).sum(axis=0)).ravel() + 1 / C)[:, None] ** -0.5

    def apply(self, values: Array, transposed: bool) -> Array:
        if self._is_full:
            top = (self._factors if transposed else self._factors.T) @ values[:-1].astype(self._factors.dtype)
        else:
            top = self._factors * values[:-1]
        return np.vstack([top, self._intercept * values[-1]])


def _minimise(
    loss: Callable[[Array], tuple[Array, ...]], start: Array, whitening: _Whitening, C: float, tol: float
) -> Array:
    precisions = _precisions(len(start), C)

    def parameters_at(u: Array) -> Array:
        return start + whitening.apply(u.reshape(start.shape), transposed=False)

    def objective(u: Array) -> tuple[float, Array]:
        parameters = parameters_at(u)
        value, gradient = loss(parameters)
        pull = precisions * parameters
        return float(value + np.vdot(pull, parameters) / 2), whitening.apply(gradient + pull, transposed=True).ravel()

    options = {"maxiter": MOST_STEPS, "ftol": tol, "gtol": 0, "maxcor": 7}
    result = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    if result.nit >= MOST_STEPS:
        warn(f"Logistic regression had not settled after {MOST_STEPS} steps. A smaller C would help.")
    return parameters_at(result.x)
