"""Turning scores into logits."""

import numpy as np
from scipy.optimize import minimize_scalar

from afield.arrays import Array
from afield.numerics.matrices import doubly_centred, log_softmax, row_sums, squared_norms

WILD = 10  # a row whose scores are this many times the ninth decile's
ROUNDING = 1e-3  # differences under this share of the scores may be only rounding, which must not be magnified


def spread(scores: Array) -> float:
    """The size of the differences in (n, k) scores that tell rows and classes apart. Wild rows do not count."""
    squares = squared_norms(scores - row_sums(scores) / scores.shape[1])
    is_tame = squares <= WILD**2 * np.partition(squares, 9 * len(squares) // 10)[9 * len(squares) // 10]
    # Where the tame rows all score the same, as empty texts do, only the others tell anything apart.
    for rows in [slice(None)] if is_tame.all() else [is_tame, slice(None)]:
        centred = doubly_centred(scores[rows]).ravel()
        size = float(np.sqrt(centred @ centred / len(centred)))
        rounding = ROUNDING * float(np.sqrt(squares[rows].mean() / scores.shape[1]))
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


def log_loss(logits: Array, labels: Array, weights: Array) -> float:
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
