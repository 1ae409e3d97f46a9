"""Eqs. 15 to 20: one support vector regression a class, on the target's virtual labels."""

import numpy as np

from afield.arrays import Array
from afield.learners.exemplars.logits import ABSENT_LOGIT
from afield.numerics.counts import share_offset
from afield.numerics.dual import Dual, Solution
from afield.numerics.matrices import softmax


def published_labels(log_scores: Array) -> Array:
    """The authors' scaling: each row's (k,) scores sum to 1, and then all are divided by their median."""
    shares = softmax(log_scores)
    return shares / max(float(np.median(shares)), 1e-12)


def calibrated_labels(logits: Array, shares: Array) -> Array:
    """Probabilities, after half the offset that would give the target these class shares.

    A new domain tilts the exemplars' scores towards some classes, and a smooth regression would let those swamp the
    rest. But the target's shares may truly differ, and unlabelled rows cannot tell the two apart.
    """
    return softmax(logits + np.where(shares > 0, share_offset(logits, shares) / 2, ABSENT_LOGIT))


def fit_regression(K: Array, labels: Array, C: float, smoothness: float, epsilon: float) -> Solution:
    """min 1/2 c'(K + I / smoothness)c - labels'c + epsilon |c|_1, with |c| <= C and c summing to 0.

    `K` is the target's (u, u) kernel matrix. The fitted function uses K alone: sum_j c_j k(t_j, .) + intercept.
    """
    from afield.numerics.smo import solve_smo

    bounds = np.full(len(labels), float(C))
    return solve_smo(K, Dual(labels, -bounds, bounds, tubes=epsilon, ridge=1 / smoothness))
