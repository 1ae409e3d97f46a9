"""Ridge regression on sparse rows, by conjugate gradients."""

import numpy as np

from afield.arrays import Array, Matrix


def ridge_steps(
    X: Matrix, targets: Array, row_weights: Array, ridge: float, steps: int, start: Array | None = None
) -> tuple[Array, Array]:
    """Take steps on min sum_i row_weights_ic (x_i w_c - targets_ic)^2 + ridge |w_c|^2, for each column c.

    `X` is CSR (n, d), `targets` (n, c) and `row_weights` (n, c) or (n, 1). Returns W and X W.
    """
    W = np.zeros((X.shape[1], targets.shape[1]), dtype=X.dtype) if start is None else start.copy()
    fitted = np.zeros(targets.shape, dtype=X.dtype) if start is None else X @ W
    sizes = np.bincount(X.indices, np.square(X.data), X.shape[1]) * float(row_weights.mean())
    # Scaling only the heavy columns leaves the rare ones, which the ridge dominates, with equal curvature.
    preconditioner = (1 / (np.maximum(sizes, 1) + ridge)).astype(X.dtype)[:, None]
    residual = X.T @ (row_weights * (targets - fitted)).astype(X.dtype, copy=False) - ridge * W
    direction = preconditioner * residual
    progress = _column_dots(residual, direction)
    for step in range(steps):
        moved = X @ direction
        weighted = row_weights * moved
        length = progress / (_column_dots(moved, weighted) + ridge * _column_dots(direction, direction) + 1e-30)
        W += length * direction
        fitted += length * moved
        if step < steps - 1:
            residual -= length * (X.T @ weighted + ridge * direction)
            scaled, previous = preconditioner * residual, progress
            progress = _column_dots(residual, scaled)
            direction = scaled + progress / (previous + 1e-30) * direction
    return W, fitted


def _column_dots(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->j", A, B)
