"""Kernel matrices, and random features that stand in for them."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import column_means, dense, is_sparse, squared_norms


def inner_products(A: Matrix, B: Matrix) -> Array:
    """A B', dense whatever the inputs."""
    return dense(A @ B.T)


def squared_distances(A: Matrix, B: Matrix) -> Array:
    distances = inner_products(A, B)
    distances *= -2
    distances += squared_norms(A)[:, None]
    distances += squared_norms(B)
    return np.maximum(distances, 0, out=distances)


def rbf(A: Matrix, B: Matrix, width: float) -> Array:
    """exp(-|a - b|^2 / width) for each pair of rows."""
    values = squared_distances(A, B)
    values *= -1 / width
    return np.exp(values, out=values)


def spread_width(X: Matrix) -> float:
    """The mean squared distance between two rows, which is twice the sum of the columns' variances; 1 if that is 0."""
    centre = column_means(X)
    if is_sparse(X):
        variance = np.square(X.data, dtype=np.float64).sum() / X.shape[0] - centre @ centre
    else:
        variance = X.var(axis=0, dtype=np.float64).sum()
    return 2 * float(variance) if variance > 1e-12 * (centre @ centre) else 1.0


def draw_frequencies(features: int, count: int, width: float, rng: np.random.Generator) -> Array:
    """(features, count) directions whose `random_features` estimate `rbf` at this width."""
    return rng.standard_normal((features, count), dtype=np.float32) * np.float32(np.sqrt(2 / width))


def random_features(X: Matrix, frequencies: Array) -> Array:
    """(n, 2 count) features of unit length (Rahimi and Recht 2007)."""
    phases = X @ frequencies
    features = np.concatenate([np.cos(phases), np.sin(phases)], axis=1)
    features /= np.sqrt(frequencies.shape[1])
    return features
