"""Turning fused exemplar scores into logits."""

import numpy as np
from scipy.optimize import minimize

from afield.arrays import Array
from afield.numerics.matrices import log_softmax

ABSENT_LOGIT = -30.0
# Offsets that suit the source are too large for a new domain, where all scores shrink. This holds them back.
OFFSET_RIDGE = 0.2


def assumed_shares(source_shares: Array) -> Array:
    """A guess at the target's unknown class shares: halfway, in logs, between the source's and equal shares."""
    roots = np.sqrt(source_shares)
    return roots / roots.sum()


def fit_slope_and_offsets(scores: Array, labels: Array, shares: Array) -> tuple[float, Array]:
    """The a and (k,) b for which softmax(a scores + b) fits left-out rows, if classes came in these shares."""
    rows, classes = scores.shape
    weights = (shares / np.maximum(np.bincount(labels, minlength=classes), 1))[labels]
    truth = weights[:, None] * (np.eye(classes)[labels] * rows + 1 / classes) / (rows + 1)
    centred = scores - scores.mean(axis=1, keepdims=True)
    size = float(centred.std()) + 1e-12
    centred /= size
    prior, ridge = np.log(shares), OFFSET_RIDGE / classes

    def loss(guess: Array) -> tuple[float, Array]:
        log_proba = log_softmax(guess[0] * centred + prior + guess[1:])
        errors = weights[:, None] * np.exp(log_proba) - truth
        value = ridge / 2 * guess[1:] @ guess[1:] - np.vdot(truth, log_proba)
        return value, np.r_[np.vdot(errors, centred), errors.sum(axis=0) + ridge * guess[1:]]

    bounds = [(0.02, 50.0)] + [(-np.inf, np.inf)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, bounds=bounds, tol=1e-10).x
    return float(best[0]) / size, prior + best[1:]
