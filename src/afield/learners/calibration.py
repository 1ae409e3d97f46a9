"""Turning the scores of one model, or of several, into logits; and measuring them."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.optimize import minimize, minimize_scalar

from afield.arrays import Array
from afield.numerics.matrices import doubly_centred, log_softmax, row_sums, squared_norms

MOST_LOG_FACTOR = 6.0  # on a stacked model's weight
OUTLYING = 10  # a row whose scores are this many times the ninth decile's
FLOAT_NOISE = 1e-3  # differences under this share of the scores may be only rounding, which must not be magnified


def spread(scores: Array) -> float:
    """The size of the differences in (n, k) scores that tell rows and classes apart. Outliers do not count."""
    squares = squared_norms(scores - row_sums(scores) / scores.shape[1])
    is_inlier = squares <= OUTLYING**2 * np.partition(squares, 9 * len(squares) // 10)[9 * len(squares) // 10]
    # Where the inliers all score the same, as empty texts do, only the others tell anything apart.
    for rows in [slice(None)] if is_inlier.all() else [is_inlier, slice(None)]:
        centred = doubly_centred(scores[rows]).ravel()
        size = float(np.sqrt(centred @ centred / len(centred)))
        rounding = FLOAT_NOISE * float(np.sqrt(squares[rows].mean() / scores.shape[1]))
        if size > rounding:
            break
    return max(size, rounding) + 1e-9


def fit_slope(scores: Array, labels: Array, weights: Array | None = None) -> float:
    """The a for which softmax(a scores) has the least log loss. The scores must come from held-out rows.

    Labels are smoothed as in Platt scaling, so that a few rows that are all right do not prove certainty.
    """
    rows, classes = scores.shape
    total = rows if weights is None else weights.sum()
    truth = (np.eye(classes)[labels] * total + 1 / classes) / (total + 1)
    size = float((scores - scores.mean(axis=1, keepdims=True)).std()) + 1e-12

    def loss(log_slope: float) -> float:
        return -float(np.average((truth * log_softmax(np.exp(log_slope) / size * scores)).sum(axis=1), weights=weights))

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)) / size


def stack(scores: Array, log_likelihood: Callable[[Array], float], prior: Array, scale_deviation: float) -> Array:
    """The most probable (m,) weights for m models' held-out (m, n, k) scores.

        max over a, b   log_likelihood(sum_j weight_j scores_j) - |a|^2 / 2 - b^2 / 2 scale_deviation^2

    The weights are `prior_j exp(a_j)`, scaled to sum to `sum(prior) exp(b)`. So `a` says which models to believe,
    and `b` how sure to be.
    """
    # Adding the same to every a_j changes no weight, so that direction is not searched.
    axes = linalg.block_diag(linalg.null_space(np.ones((1, len(prior)))), scale_deviation)

    def weights_at(variables: Array) -> Array:
        factors = np.exp(np.clip(axes @ variables, -MOST_LOG_FACTOR, MOST_LOG_FACTOR))
        shares = prior * factors[:-1]
        return shares * (factors[-1] * prior.sum() / shares.sum())

    at_prior = log_likelihood(np.tensordot(prior, scores, 1))

    def objective(variables: Array) -> float:
        """Measured from the prior, so that the search ends when a step adds little to what has been gained."""
        gain = log_likelihood(np.tensordot(weights_at(variables), scores, 1)) - at_prior if variables.any() else 0
        return variables @ variables / 2 - gain

    options = {"eps": 1e-4, "gtol": 0.02, "ftol": 1e-3, "maxiter": 25}
    return weights_at(minimize(objective, np.zeros(axes.shape[1]), method="L-BFGS-B", options=options).x)


def log_loss(logits: Array, labels: Array, weights: Array | None = None) -> float:
    return -float(np.average(log_softmax(logits)[np.arange(len(labels)), labels], weights=weights))


def skill(proba: Array, shares: Array, labels: Array, weights: Array) -> float:
    """The share by which the Brier score of (n, k) probabilities beats that of the class shares."""
    truth = np.eye(proba.shape[1])[labels]
    return 1 - float(weights @ squared_norms(proba - truth) / max(weights @ squared_norms(shares - truth), 1e-9))


def implied_skill(proba: Array) -> float:
    """The skill of (n, k) probabilities, if they are right."""
    shares = proba.mean(axis=0)
    return float(1 - (1 - squared_norms(proba).mean()) / max(1 - shares @ shares, 1e-9))


def ramp(value: float, ends: tuple[float, float]) -> float:
    """0 up to the first end, rising to 1 at the second, so that a rule has no cliff."""
    return float(np.interp(value, ends, (0, 1)))
