"""Multinomial logistic regression, from sums over rows.

::

    min over W, b   sum_i weight_i loss(x_i W + b, y_i) + |W|^2 / 2C + |b|^2 / 2 INTERCEPT_VARIANCE

Parameters are one (features + 1, k) array, whose last row is b.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy.linalg import helmert
from scipy.special import entr

from afield.arrays import Array, Matrix
from afield.learners.sampling import sample_source
from afield.messages import warn
from afield.numerics.cholesky import factor, invert_factor
from afield.numerics.lbfgs import MOST_TIGHTENING, Point, minimise
from afield.numerics.matrices import is_sparse, log_softmax, scale_rows, squared_norms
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
PILOT_TOLERANCE = 5e-4
PILOT_ROWS_EACH = 200  # for each parameter
PILOT_ENTRIES = 2**23
HESSIAN_PARAMETERS = 2048
HESSIAN_CLASSES = 32
FAR_CENTRE = 10  # in lengths of a scaled row

# Multiplies a (features + 1, k - 1) gradient by about the inverse of the Hessian.
Preconditioner: TypeAlias = Callable[[Array], Array]


def fit_logistic(
    X: Matrix, labels: Array, weights: Array, classes: int, C: float, start: Array | None = None, tol: float = 1e-6
) -> Array:
    """The parameters for (n, features) rows in memory, by L-BFGS, until a step promises under `tol` of the loss."""
    start = np.zeros((X.shape[1] + 1, classes)) if start is None else start
    precondition, _ = _inverse_gram(X, as_predictor(start).proba(X), weights, C)
    return _minimise(
        lambda parameters: _loss(parameters, X, labels, weights),
        start,
        precondition,
        C,
        MOST_TIGHTENING * tol,
        np.finfo(X.dtype).eps * weights.sum(),
    )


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
    start = fit_logistic(X, pilot.labels, pilot_weights, start.shape[1], C, start, PILOT_TOLERANCE)
    proba = as_predictor(start).proba(X)
    is_small = _has_full_curvature(X) and start.size <= HESSIAN_PARAMETERS and 2 < start.shape[1] <= HESSIAN_CLASSES
    precondition, freedom = (_inverse_hessian if is_small else _inverse_gram)(X, proba, pilot_weights, C)
    # Chance alone leaves the optimum freedom / 2 from the truth in loss. A pass must promise a fair share of that.
    tol = min(freedom / 8 / (pilot_weights @ entr(proba).sum(axis=1) + 1), LOOSEST_TOLERANCE)

    def loss(parameters: Array) -> tuple[Array, ...]:
        return rows.total(partial(_scaled_loss, parameters, scaling), lambda at: (labels[at], weights[at]))

    return _minimise(loss, start, precondition, C, tol, np.finfo(X.dtype).eps * len(labels))


def _minimise(
    loss: Callable[[Array], tuple[Array, ...]],
    start: Array,
    precondition: Preconditioner,
    C: float,
    tol: float,
    rounding: float,
) -> Array:
    """The minimum of the loss, which comes with its gradient, plus the penalty.

    There each row of parameters sums to 0, so the search is over k - 1 orthonormal contrasts of the classes.
    """
    precisions = np.append(np.full(len(start) - 1, 1 / C), 1 / INTERCEPT_VARIANCE)[:, None]
    contrasts = helmert(start.shape[1])

    def objective(argument: Array) -> Point:
        value, gradient = loss(np.dot(argument, contrasts))
        pull = precisions * argument
        return Point(float(value + np.vdot(pull, argument) / 2), gradient @ contrasts.T + pull, precondition)

    found = minimise(objective, start @ contrasts.T, tol, MOST_STEPS, rescale=True, rounding=rounding)
    if found.trials >= MOST_STEPS and not found.converged:
        warn(f"Logistic regression had not settled after {MOST_STEPS} steps. A smaller C would help.")
    return found.argument @ contrasts


def _inverse_hessian(X: Array, proba: Array, weights: Array, C: float) -> tuple[Preconditioner, float]:
    """The preconditioner that these rows give, and the degrees of freedom.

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
    contrasts = helmert(classes)

    def precondition(gradient: Array) -> Array:
        return (root.T @ (root @ (gradient @ contrasts).ravel())).reshape(width, classes) @ contrasts.T

    return precondition, float(len(ridge) - squared_norms(root.T) @ ridge)


def _has_full_curvature(X: Matrix) -> bool:
    return not is_sparse(X) and X.shape[1] <= min(WHITENED_COLUMNS, X.shape[0] // 2)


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


def _inverse_gram(X: Matrix, proba: Array, weights: Array, C: float) -> tuple[Preconditioner, float]:
    """As `_inverse_hessian`, but with one curvature for all classes, and only its diagonal for wide or sparse rows.

    The rows are taken about their mean, which parts the intercept from the slopes.
    """
    classes = proba.shape[1]
    curvatures = weights * (1 - squared_norms(proba) + LEAST_CURVATURE) / (classes - 1)
    total = curvatures.sum()
    mean = curvatures.astype(X.dtype) @ X / total
    if _has_full_curvature(X):
        weighted = scale_rows(X - mean.astype(X.dtype), np.sqrt(curvatures))
        root = invert_factor(factor(weighted.T @ weighted, 1 / C))
        variances = squared_norms(root.T)
    else:
        root = None
        variances = 1 / (np.maximum(curvatures.astype(X.dtype) @ (X * X) - total * mean**2, 0) + 1 / C)

    def precondition(gradient: Array) -> Array:
        slopes = gradient[:-1] - mean[:, None] * gradient[-1]
        slopes = variances[:, None] * slopes if root is None else root.T @ (root @ slopes.astype(root.dtype))
        return np.vstack([slopes, gradient[-1] / total - mean @ slopes])

    return precondition, float((classes - 1) * (1 + np.sum(1 - variances / C)))
