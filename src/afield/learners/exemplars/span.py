"""Coordinates in the span of the rows, where every exemplar's weights lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from afield.arrays import Array, Matrix
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import dense, squared_norms

LEADING_AXES = 32


@dataclass(frozen=True, eq=False)
class Span:
    """N rows, with their constant feature, in r orthonormal coordinates."""

    rows: Array  # (N, r)
    axes: Array  # (r, a) the leading principal axes
    along_axes: Array  # (N, a)
    energies: Array  # (N, a + 1) a row's square along each axis, then its mean square along the other directions
    # The r rows that the coordinates are built from, or None where the coordinates are the features themselves.
    pivots: Array | None

    @cached_property
    def _pivot_rows(self) -> Array:
        return self.rows[self.pivots]

    @property
    def other_directions(self) -> int:
        return max(1, self.axes.shape[0] - self.axes.shape[1])

    def pivot_coefficients(self, weights: Array) -> Array:
        """(n, r) weights as combinations of the pivot rows."""
        return solve_triangular(self._pivot_rows, weights.T, lower=True, trans="T", check_finite=False).T


def span_of(X: Matrix, constant: float, precision: type[np.floating]) -> Span:
    """Use the features if they are fewer than the rows, and else a pivoted Cholesky factor of X X'."""
    X, pivots = X.astype(precision, copy=False), None
    if X.shape[1] < X.shape[0]:
        rows = np.column_stack([dense(X), np.full(X.shape[0], constant, dtype=precision)])
    else:
        rows, pivots = _cholesky_rows(inner_products(X, X).astype(np.float64) + constant**2, precision)
    axes = _leading_axes(rows)
    along_axes = rows @ axes
    remainder = np.maximum(squared_norms(rows) - squared_norms(along_axes), 0)
    energies = np.column_stack([along_axes**2, remainder / max(1, rows.shape[1] - axes.shape[1])])
    return Span(rows, axes, along_axes, energies, pivots)


def _cholesky_rows(gram: Array, precision: type[np.floating]) -> tuple[Array, Array]:
    noise = 30 * np.finfo(precision).eps * gram.diagonal().max()
    gram[0, 0] += 1e-30  # so that even rows of zeros have one coordinate
    factor, order, rank, _ = lapack.dpstrf(gram, tol=noise, lower=True)
    rows = np.empty((len(gram), rank), dtype=precision)
    rows[order - 1] = np.tril(factor[:, :rank])
    return rows, order[:rank] - 1


def _leading_axes(rows: Array) -> Array:
    """By subspace iteration from a few of the rows. They only steer the solver, so rough ones do."""
    count = min(rows.shape[1], LEADING_AXES)
    axes = rows[np.linspace(0, len(rows) - 1, count).astype(int)].T
    for _ in range(2):
        axes = qr(rows.T @ (rows @ axes), mode="economic", check_finite=False)[0]
    along_axes = (rows @ axes).astype(np.float64)
    return axes @ np.linalg.eigh(along_axes.T @ along_axes)[1].astype(rows.dtype)
