"""Features that make a linear model curved: ramps of each number, and random features of a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from afield.arrays import Array, Matrix
from afield.numerics.cholesky import factor
from afield.numerics.kernels import draw_frequencies, inner_products, random_features, rbf
from afield.numerics.matrices import is_sparse
from afield.predictors.additive import Ramps
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.columns import Columns
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear, RandomFeatures

# The kernel, on rows of mean squared length 1: LINEAR_SHARE x.z + RBF kernels of these widths + 1.
LINEAR_SHARE = 0.15
WIDTH_SHARES = {2.0: 0.75, 0.5: 0.25}
PRINCIPAL_COMPONENTS = (16, 32, 64, 128)
# Limits on cost.
FREQUENCIES = 1000
MOST_FEATURE_ENTRIES = 24 * 10**6
BASIS_ROWS = 3000
KNOT_ROWS = 5000


def fit_ramps(X: Matrix, columns: Columns, count: int) -> Ramps:
    """Ramps between `count` quantiles of each number that takes several values. They have no weights yet."""
    values = columns.values(X[:: -(-X.shape[0] // KNOT_ROWS)])
    ramps = []
    for feature, column in zip(columns.numbers, values.T, strict=False):
        known = column[~np.isnan(column)].astype(np.float64)
        # The outer knots stop short of the extremes, which are single rows' values.
        knots = np.unique(np.quantile(known, np.linspace(0.01, 0.99, count))) if len(known) else known
        if len(knots) > 2:
            ramps += [(feature, low, high) for low, high in pairwise(knots)]
    features, low, high = np.array(ramps).reshape(-1, 3).T
    return Ramps(features.astype(int), low, high, np.empty((len(ramps), 0)))


def side_by_side(*blocks: Matrix) -> Matrix:
    """The blocks' columns in single precision, stored as the first block is."""
    if not is_sparse(blocks[0]):
        return np.hstack(blocks, dtype=np.float32)
    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr", dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Space:
    """Features [x, 1] or, with `frequencies`, [a share of x, random features of x @ basis, 1]."""

    frequencies: Array | None = None
    basis: Array | None = None

    @classmethod
    def curved(cls, X: Array, rng: np.random.Generator) -> Self:
        """Equal shares of the frequencies see only a few principal components, which drops noise."""
        basis = None
        inputs = X.shape[1]
        if inputs > PRINCIPAL_COMPONENTS[1]:
            inputs = min(*X.shape, PRINCIPAL_COMPONENTS[-1])
            sample = X[:: -(-len(X) // BASIS_ROWS)]
            basis = randomized_svd(sample, inputs, n_iter=2, random_state=int(rng.integers(2**32)))[2].T
        count = min(FREQUENCIES, 40 * inputs, MOST_FEATURE_ENTRIES // (2 * len(X)))
        widths = WIDTH_SHARES.items()
        frequencies = np.hstack([draw_frequencies(inputs, int(count * share), width, rng) for width, share in widths])
        if basis is not None:
            for part, seen in enumerate(PRINCIPAL_COMPONENTS):
                frequencies[seen:, part :: len(PRINCIPAL_COMPONENTS)] = 0
        return cls(frequencies, basis)

    def features(self, X: Matrix) -> Matrix:
        ones = np.ones((X.shape[0], 1), dtype=X.dtype)
        if is_sparse(X):
            return sparse.hstack([X, sparse.csr_array(ones)], format="csr")
        if self.frequencies is None:
            return np.hstack([X, ones])
        curves = random_features(X if self.basis is None else X @ self.basis, self.frequencies)
        return np.hstack([X * LINEAR_SHARE**0.5, curves, ones])

    def predictor(self, weights: Array) -> Predictor:
        """The model that scores `features(X) @ weights`."""
        weights = weights.astype(np.float64)
        if self.frequencies is None:
            return Linear(weights[:-1], weights[-1])
        zero = np.zeros(weights.shape[1])
        first = len(weights) - 1 - 2 * self.frequencies.shape[1]
        parts = [Linear(weights[:first], zero), RandomFeatures(self.frequencies, weights[first:-1], zero, self.basis)]
        return blended(parts, [LINEAR_SHARE**0.5, 1], weights[-1])


def exact_features(X: Array, owners: tuple[str, ...]) -> tuple[Array, Callable[[Array], Predictor]]:
    """Features with the kernel that `Space.curved` approximates, and the model for their weights. It holds `X`."""
    curves = sum(share * rbf(X, X, width) for width, share in WIDTH_SHARES.items())
    lower = factor(LINEAR_SHARE * inner_products(X, X) + curves + 1, 1e-4)

    def predictor(weights: Array) -> Predictor:
        coefficients = linalg.solve_triangular(lower, weights, trans="T", lower=True).astype(np.float64)
        zero = np.zeros(coefficients.shape[1])
        kernels = [Kernel(X, width, coefficients, zero, owners) for width in WIDTH_SHARES]
        parts = [Linear(X.T @ coefficients, zero), *kernels]
        return blended(parts, [LINEAR_SHARE, *WIDTH_SHARES.values()], coefficients.sum(axis=0))

    return lower, predictor
