"""Multinomial logistic regression, from sums over rows.

::

    min over W, b   sum_i weight_i loss(x_i W + b, y_i) + |W|^2 / 2C + |b|^2 / 2 INTERCEPT_VARIANCE

Parameters are one (features + 1, k) array, whose last row is b.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr

from afield.arrays import Array, Matrix
from afield.learners.sampling import sample_source
from afield.messages import warn
from afield.numerics.cholesky import factor, invert_factor
from afield.numerics.lbfgs import Point, minimise
from afield.numerics.matrices import is_sparse, log_softmax, scale_rows, softmax, squared_norms
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaling
from afield.problem.problem import Problem

# Wide enough to change nothing, but it keeps the intercept of a class with no rows finite.
INTERCEPT_VARIANCE = 1e4
MOST_STEPS = 500
WHITENED_COLUMNS = 1100
LEAST_CURVATURE = 0.01  # of a row, however sure the model is of it
LOOSEST_TOLERANCE = 2e-3
# Limits on the cost of the pilot sample, and of its Hessian.
PILOT_ROWS_EACH = 200  # for each parameter
PILOT_ENTRIES = 2**23
HESSIAN_PARAMETERS = 2048
HESSIAN_CLASSES = 32
FAR_CENTRE = 10  # in lengths of a scaled row


def fit_logistic(
    X: Matrix, labels: Array, weights: Array, classes: int, C: float, start: Array | None = None, tol: float = 1e-6
) -> Array:
    """The parameters for (n, features) rows in memory, by L-BFGS, until a step gains under `tol` of the loss."""
    start = np.zeros((X.shape[1] + 1, classes)) if start is None else start
    whitening = _Whitening(X, weights, C, start)
    return _minimise(lambda parameters: _loss(parameters, X, labels, weights), start, whitening, C, tol)


def refit_on_all_rows(problem: Problem, scaling: Scaling, C: float, start: Array, sampled: int) -> Array:
    """The parameters for all the source's rows, scaled, in few passes. `start` was fitted to `sampled` of them.

    A pilot sample, weighted to stand for all rows, has nearly their optimum and their Hessian there. L-BFGS starts
    from the one and is preconditioned by the other, so its steps are nearly Newton's, and each costs one pass.
    """
    labels = problem.labels
    weights = problem.weights / problem.weights.mean()
    rows = problem.source_rows
    size = min(PILOT_ROWS_EACH * start.size, PILOT_ENTRIES // rows.stored_width, len(labels) // 4)
    pilot = sample_source(problem, max(size, sampled), np.random.default_rng(0))
    X = scaling.apply(pilot.source).astype(np.float32, copy=False)
    pilot_weights = pilot.weights * len(labels) / len(pilot.labels)
    start = fit_logistic(X, pilot.labels, pilot_weights, start.shape[1], C, start, LOOSEST_TOLERANCE)
    proba = softmax(X @ start[:-1].astype(X.dtype) + start[-1])
    is_small = _has_full_curvature(X) and start.size <= HESSIAN_PARAMETERS and 2 < start.shape[1] <= HESSIAN_CLASSES
    precondition, freedom = (_inverse_hessian if is_small else _inverse_kronecker)(X, proba, pilot_weights, C)
    # Chance alone leaves the optimum freedom / 2 from the truth in loss. A pass must promise a fair share of that.
    tol = min(freedom / 8 / (pilot_weights @ entr(proba).sum(axis=1) + 1), LOOSEST_TOLERANCE)
    precisions = _precisions(len(start), C)

    def objective(parameters: Array) -> Point:
        value, gradient = rows.total(partial(_scaled_loss, parameters, scaling), lambda at: (labels[at], weights[at]))
        pull = precisions * parameters
        return Point(float(value + np.vdot(pull, parameters) / 2), gradient + pull, precondition)

    return minimise(objective, start, tol, MOST_STEPS).argument


def _inverse_hessian(X: Array, proba: Array, weights: Array, C: float) -> tuple[Callable[[Array], Array], float]:
    """What multiplies a gradient by about the inverse Hessian of these rows, and the degrees of freedom.

    The Hessian has a term `weight p_a p_b x x'` for each row and pair of classes. Nearly all are tiny, so the small
    ones are sampled in proportion to their size.
    """
    X = np.column_stack([X, np.ones(len(X), X.dtype)])
    width = X.shape[1]
    classes = proba.shape[1]
    by_class = np.ascontiguousarray(proba.T)
    small = weights @ (1 - squared_norms(proba)) / (2 * len(X))  # which keeps at most one term a row, on average
    thresholds = small * np.random.default_rng(0).random(len(X))
    hessian = np.zeros((width, classes, width, classes))
    for a, b in combinations(range(classes), 2):
        sizes = weights * by_class[a] * by_class[b]
        kept = np.flatnonzero(sizes > thresholds)
        terms = scale_rows(X[kept], np.sqrt(np.maximum(sizes[kept], small)))
        block = terms.T @ terms
        hessian[:, a, :, a] += block
        hessian[:, b, :, b] += block
        hessian[:, a, :, b] = hessian[:, b, :, a] = -block
    # The sample may have missed a row of a rare category and class, and a step there would then be far too long.
    floor = weights.mean() * np.square(X).max(axis=0) / 2
    ridge = np.repeat(floor + 1 / C, classes)
    root = invert_factor(factor(hessian.reshape(len(ridge), -1), ridge))

    def precondition(gradient: Array) -> Array:
        return (root.T @ (root @ gradient.ravel())).reshape(gradient.shape)

    return precondition, float(len(ridge) - squared_norms(root.T) @ ridge)


def _inverse_kronecker(X: Matrix, proba: Array, weights: Array, C: float) -> tuple[Callable[[Array], Array], float]:
    """As `_inverse_hessian`, for any number of parameters.

    It takes the curvature among the classes to have one shape in all rows, which makes the Hessian a Kronecker
    product. That is exact for two classes.
    """
    traces = weights * ((proba * (1 - proba)).sum(axis=1) + LEAST_CURVATURE)
    among_classes = np.diag(weights @ proba * (1 + LEAST_CURVATURE / len(proba))) - (proba.T * weights) @ proba
    class_values, class_axes = np.linalg.eigh(among_classes / np.trace(among_classes))
    weighted = scale_rows(X, np.sqrt(traces))
    axes = None
    if _has_full_curvature(X):
        weighted = np.column_stack([weighted, np.sqrt(traces)])
        values, axes = np.linalg.eigh(weighted.T @ weighted)
    else:
        values = np.append((weighted * weighted).sum(axis=0), traces.sum())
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


def _loss(parameters: Array, X: Matrix, labels: Array, weights: Array) -> tuple[Array, Array]:
    """These rows' loss, and its gradient."""
    parameters = parameters.astype(X.dtype)
    rows = np.arange(len(labels))
    log_proba = log_softmax(X @ parameters[:-1] + parameters[-1])
    errors = np.exp(log_proba)
    errors[rows, labels] -= 1
    errors *= weights.astype(X.dtype)[:, None]
    return -(weights @ log_proba[rows, labels]), np.vstack([X.T @ errors, np.einsum("nk->k", errors)])


def _scaled_loss(parameters: Array, scaling: Scaling, X: Matrix, beside: tuple[Array, Array]) -> tuple[Array, Array]:
    """`_loss` of the scaled rows. Scaling the parameters instead is quicker, but a far centre would cancel digits."""
    centre = np.zeros(X.shape[1]) if scaling.centre is None else scaling.centre
    if not scaling.is_affine or np.linalg.norm(centre * scaling.factors) > FAR_CENTRE:
        return _loss(parameters, scaling.apply(X), *beside)
    factors = scaling.factors[:, None]
    slopes = factors * parameters[:-1]
    value, gradient = _loss(np.vstack([slopes, parameters[-1] - centre @ slopes]), X, *beside)
    gradient[:-1] = factors * (gradient[:-1] - np.outer(centre, gradient[-1]))
    return value, gradient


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
