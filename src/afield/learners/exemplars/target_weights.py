"""Weighting exemplars by how near their training rows are to the target (Eqs. 13 and 14)."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.kernels import rbf, squared_distances
from afield.numerics.matrices import batches, stack_rows
from afield.numerics.sampling import sample_rows

# Kernel means are taken over at most this many rows of the source, and of the target.
SAMPLE_ROWS = 1000


def median_width(source: Matrix, target: Matrix, rng: np.random.Generator) -> float:
    """The median squared distance between distinct rows, over a sample of all rows."""
    share = min(1, SAMPLE_ROWS / (source.shape[0] + target.shape[0]))
    rows = stack_rows([sample_rows(X, max(1, round(share * X.shape[0])), rng) for X in (source, target)])
    rows = rows.astype(np.float64)
    distances = squared_distances(rows, rows)[np.triu_indices(rows.shape[0], 1)]
    distances = distances[distances > 1e-10 * distances.max()]
    return float(np.median(distances)) if len(distances) else 1.0


def mmd_distances(
    exemplars: Matrix, labels: Array, source: Matrix, shares: Array, target: Matrix, width: float
) -> Array:
    """Eq. 13: for each exemplar s of class c, |a phi(s) + sum of the negatives' shares times phi - target's mean|^2.

    `shares` is (source rows, k): each row's share of the source's weight, in its class's column. a is column c's sum.
    """
    own_shares = shares.sum(axis=0)
    # Column c weighs the source rows and then the target rows into the part that class c's exemplars have in common.
    on_target = np.full((target.shape[0], len(own_shares)), -1 / target.shape[0])
    common = np.vstack([shares.sum(axis=1, keepdims=True) - shares, on_target])
    rows = stack_rows([source, target]).astype(np.float64)
    common_norms = np.einsum("ij,ij->j", common, rbf(rows, rows, width) @ common)
    parts = batches(len(labels), len(common))
    products = np.vstack([rbf(exemplars[part].astype(np.float64), rows, width) @ common for part in parts])
    a = own_shares[labels]
    return np.maximum(a**2 + 2 * a * products[np.arange(len(labels)), labels] + common_norms[labels], 0)


def log_weights(distances: Array, labels: Array) -> Array:
    """log v = -d / median(d), within each class."""
    medians = np.zeros(labels.max() + 1)
    for label in np.unique(labels):
        medians[label] = np.median(distances[labels == label])
    return -distances / (medians[labels] + 1e-12)
