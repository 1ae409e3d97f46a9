"""A rare outcome that is mostly chance, as in claims and readmissions."""

import numpy as np
from scipy.special import expit


def rare_outcome(rows, signal):
    """Rows, their labels, and each row's true probability of the label 1."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    truth = expit(signal * (X[:, 0] - X[:, 1] / 2) - 2.6)
    return X, 1 * (rng.random(rows) < truth), truth
