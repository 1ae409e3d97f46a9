"""Kernel matrices, and random features that stand in for them."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import column_means, dense, is_sparse, squared_norms, stack_rows
from afield.numerics.sampling import sample_rows

WIDTH_ROWS = 1000


def inner_products(A: Matrix, B: Matrix) -> Array:
    """A B', dense whatever the inputs."""
    if not (is_sparse(A) and is_sparse(B)):
        return A @ B.T
    # A dense product is some hundreds of times faster an entry than SciPy's sparse one.
    common = common_columns(A, B, 1 / 400)
    products = dense(A[:, common]) @ dense(B[:, common]).T
    products += dense(A[:, ~common] @ B[:, ~common].T)
    return products


def common_columns(A: Matrix, B: Matrix, share: float) -> Array:
    """A mask of the columns that more than this share of the pairs of CSR rows both fill."""
    in_a, in_b = (np.bincount(X.indices, minlength=X.shape[1]) for X in (A, B))
    return in_a * in_b > share * A.shape[0] * B.shape[0]


def squared_distances(A: Matrix, B: Matrix) -> Array:
    return _to_distances(inner_products(A, B), squared_norms(A), squared_norms(B))


def rbf(A: Matrix, B: Matrix, width: float) -> Array:
    """exp(-|a - b|^2 / width) for each pair of rows."""
    return rbf_from_products(inner_products(A, B), squared_norms(A), squared_norms(B), width)


def rbf_from_products(products: Array, row_norms: Array, column_norms: Array, width: float) -> Array:
    """Overwrite inner products with the RBF kernel, given the rows' squared lengths."""
    values = _to_distances(products, row_norms, column_norms)
    values *= -1 / width
    return np.exp(values, out=values)


def _to_distances(products: Array, row_norms: Array, column_norms: Array) -> Array:
    products *= -2
    products += row_norms[:, None]
    products += column_norms
    return np.maximum(products, 0, out=products)


def spread_width(X: Matrix) -> float:
    """The mean squared distance between two rows, which is twice the sum of the columns' variances; 1 if that is 0."""
    centre = column_means(X)
    if is_sparse(X):
        variance = np.square(X.data, dtype=np.float64).sum() / X.shape[0] - centre @ centre
    else:
        variance = X.var(axis=0, dtype=np.float64).sum()
    return 2 * float(variance) if variance > 1e-12 * (centre @ centre) else 1.0


def median_width(source: Matrix, target: Matrix, rng: np.random.Generator) -> float:
    """The median squared distance between distinct rows, in a sample of both sets; 1 if all rows are the same."""
    share = min(1, WIDTH_ROWS / (source.shape[0] + target.shape[0]))
    rows = stack_rows([sample_rows(X, max(1, round(share * X.shape[0])), rng) for X in (source, target)])
    rows = rows.astype(np.float64)
    distances = squared_distances(rows, rows)[np.triu_indices(rows.shape[0], 1)]
    distances = distances[distances > 1e-10 * distances.max()]
    return float(np.median(distances)) if len(distances) else 1.0


def draw_frequencies(features: int, count: int, width: float, rng: np.random.Generator) -> Array:
    """(features, count) directions whose `random_features` estimate `rbf` at this width."""
    return rng.standard_normal((features, count), dtype=np.float32) * np.float32(np.sqrt(2 / width))


def random_features(X: Matrix, frequencies: Array) -> Array:
    """(n, 2 count) features of unit length (Rahimi and Recht 2007)."""
    phases = (X @ frequencies).astype(np.float32, copy=False)  # NumPy's double sines are ten times slower
    features = np.concatenate([np.cos(phases), np.sin(phases)], axis=1)
    features /= np.float32(np.sqrt(frequencies.shape[1]))
    return features.astype(X.dtype, copy=False)
