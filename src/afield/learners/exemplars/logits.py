"""Turning fused exemplar scores into logits."""

import numpy as np
from scipy.optimize import minimize

from afield.arrays import Array
from afield.numerics.matrices import log_softmax
from afield.problem.problem import Problem

ABSENT_LOGIT = -30.0
# Offsets that suit the source are too large for a new domain, where all scores shrink. This holds them back.
OFFSET_RIDGE = 0.2
# Where the source's shares do hold in the target, this power adds at most about 0.5% to the Brier score.
SHARE_POWER = 0.9
# The share of a class with fewer rows is too unsure to rule it out, so it counts as this many, or as 1% if less.
FEWEST_ROWS = 10


def assumed_shares(problem: Problem) -> Array:
    """The class shares to expect of a new domain. They may move either way, and a rare class has more room to grow."""
    shares = problem.source_shares
    least = min(FEWEST_ROWS / len(problem.labels), 0.01)
    powers = np.where(shares > 0, np.maximum(shares, least), 0) ** SHARE_POWER
    return powers / powers.sum()


def calibrate_on_labels(scores: Array, labels: Array, shares: Array, ridge: float) -> tuple[float, Array]:
    """The slope and (k,) offsets that make logits of left-out rows' scores, where classes come in these shares.

    The classes weigh the same in the fit, so that the ridge does not swamp a rare one. Bayes' rule adds the shares.
    """
    rows, classes = scores.shape
    counts = np.bincount(labels)
    weights = 1 / (classes * counts[labels])
    # Smoothed as in Platt scaling, so that a few rows that are all right do not prove certainty.
    truth = (np.eye(classes)[labels] * rows + 1 / classes) / (rows + 1)
    # One more row's worth of ridge, as a class of very few rows says little of its offset.
    slope, offsets = fit_slope_and_offsets(scores, weights[:, None] * truth, (ridge + 1 / counts) / classes)
    return slope, offsets + np.log(shares)


def fit_slope_and_offsets(scores: Array, truth: Array, ridge: Array | float = 0.0) -> tuple[float, Array]:
    """The a and (k,) b that minimise sum(ridge b^2) / 2 - sum(truth * log softmax(a scores + b)).

    `truth` is (n, k): each row's weight, spread over its classes. It sums to 1.
    """
    classes = scores.shape[1]
    weights = truth.sum(axis=1, keepdims=True)
    centred = scores - scores.mean(axis=1, keepdims=True)
    size = float(centred.std()) + 1e-12
    centred /= size

    def loss(guess: Array) -> tuple[float, Array]:
        log_proba = log_softmax(guess[0] * centred + guess[1:])
        errors = weights * np.exp(log_proba) - truth
        value = ridge / 2 * guess[1:] @ guess[1:] - np.vdot(truth, log_proba)
        return float(value), np.r_[np.vdot(errors, centred), errors.sum(axis=0) + ridge * guess[1:]]

    bounds = [(0.02, 50.0)] + [(-np.inf, np.inf)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, bounds=bounds, tol=1e-10).x
    return float(best[0]) / size, best[1:]
