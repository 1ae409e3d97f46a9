"""Equal rows, which must not vouch for each other."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import group_sums, is_sparse


def find_twins(X: Matrix) -> Array:
    """(n,) numbers from 0, equal where rows are equal."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    # Unlike BLAS, these add each row's terms in one order, so equal rows get equal keys.
    keys = X @ direction if is_sparse(X) else np.einsum("ij,j->i", X, direction)
    return np.unique(keys, return_inverse=True)[1]


def leave_twins_out(fitted: Array, targets: Array, leverage: Array, twins: Array) -> Array:
    """What a ridge fit (n, k) to `targets` would predict for each row without it and its twins."""
    copies = np.bincount(twins)
    own = targets if copies.max() == 1 else group_sums(targets, twins, len(copies))[twins]
    remaining = np.maximum(1 - copies[twins] * leverage, 1e-3)
    return (fitted - leverage[:, None] * own) / remaining.astype(fitted.dtype)[:, None]
