"""Positive definite systems, at the precision of their matrix."""

import numpy as np
from scipy import linalg

from afield.arrays import Array


def factor(matrix: Array, ridge: float | Array) -> Array:
    """The lower Cholesky factor of `matrix + diag(ridge)`, for a positive semidefinite matrix."""
    lifted = np.array(matrix.T, order="F")
    # Rounding in single precision can leave eigenvalues below zero, by about this much.
    rounding = 10 * np.finfo(matrix.dtype).eps * np.trace(matrix)
    lifted[np.diag_indices_from(lifted)] += np.maximum(ridge, rounding)
    return linalg.cholesky(lifted, lower=True, overwrite_a=True, check_finite=False)


def solve(lower: Array, right: Array) -> Array:
    """inv(L L') right."""
    return linalg.cho_solve((lower, True), right.astype(lower.dtype), check_finite=False)


def invert_factor(lower: Array) -> Array:
    """inv(L), so that inv(L L') is its transpose times itself."""
    return linalg.get_lapack_funcs("trtri", (lower,))(lower, lower=True)[0]


def ridge_weights(X: Array, Y: Array, weights: Array, ridge: float) -> Array:
    """The W that minimises sum_i weights_i |x_i W - y_i|^2 + ridge |W|^2, by the smaller of the two systems."""
    roots = np.sqrt(weights).astype(X.dtype)[:, None]
    X = X * roots
    Y = Y.astype(X.dtype) * roots
    if X.shape[0] < X.shape[1]:
        return X.T @ solve(factor(X @ X.T, ridge), Y)
    return solve(factor(X.T @ X, ridge), X.T @ Y)
