"""The features in which tally's ridge regression is linear."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from afield.arrays import Array, Matrix
from afield.numerics.kernels import draw_frequencies, inner_products, random_features, rbf
from afield.numerics.matrices import is_sparse
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear, RandomFeatures

# The curved kernel, on rows of mean squared length 1: LINEAR_SHARE x.z + RBF kernels of these widths + 1.
LINEAR_SHARE = 0.15
WIDTH_SHARES = {2.0: 0.75, 0.5: 0.25}
FREQUENCIES = 1000
# Equal shares of the frequencies see only this many principal components, which drops noise and keeps models small.
COMPONENTS = (16, 32, 64, 128)
BASIS_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Space:
    """Features [x, 1], or with `frequencies`, [sqrt(LINEAR_SHARE) x, random features of x @ basis, 1]."""

    frequencies: Array | None = None
    basis: Array | None = None

    @classmethod
    def curved(cls, X: Array, rng: np.random.Generator) -> Self:
        basis, inputs = None, X.shape[1]
        if inputs > COMPONENTS[1]:
            sample, inputs = X[rng.permutation(len(X))[:BASIS_ROWS]], min(*X.shape, COMPONENTS[-1])
            basis = randomized_svd(sample, inputs, n_iter=2, random_state=int(rng.integers(2**32)))[2].T
        count = min(FREQUENCIES, 40 * inputs)
        drawn = [draw_frequencies(inputs, int(count * share), width, rng) for width, share in WIDTH_SHARES.items()]
        frequencies = np.hstack(drawn)
        if basis is not None:
            for part, seen in enumerate(COMPONENTS):
                frequencies[seen:, part :: len(COMPONENTS)] = 0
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
        zero, first = np.zeros(weights.shape[1]), len(weights) - 1 - 2 * self.frequencies.shape[1]
        parts = [Linear(weights[:first], zero), RandomFeatures(self.frequencies, weights[first:-1], zero, self.basis)]
        return blended(parts, [LINEAR_SHARE**0.5, 1], weights[-1])


def exact_gram(X: Matrix) -> Array:
    """The kernel that the curved features approximate, on all of the rows' columns."""
    return LINEAR_SHARE * inner_products(X, X) + sum(share * rbf(X, X, w) for w, share in WIDTH_SHARES.items()) + 1


def exact_predictor(X: Matrix, coefficients: Array) -> Predictor:
    """The model that scores `exact kernel(rows, X) @ coefficients`. It holds `X`."""
    zero = np.zeros(coefficients.shape[1])
    kernels = [Kernel(X, width, coefficients, zero, (SOURCE_ROWS, TARGET_ROWS)) for width in WIDTH_SHARES]
    parts = [Linear(X.T @ coefficients, zero), *kernels]
    return blended(parts, [LINEAR_SHARE, *WIDTH_SHARES.values()], coefficients.sum(axis=0))
