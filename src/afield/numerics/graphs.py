"""Graphs of nearest neighbours."""

import numpy as np
from scipy import sparse

from afield.arrays import Matrix
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import batches, squared_norms, unit_rows


def neighbour_graph(X: Matrix, neighbours: int, cosine: bool = False) -> Matrix:
    """The (n, n) CSR matrix that has 1 at i, j where row j is among row i's nearest others. It is not symmetric.

    Distance is Euclidean or, with `cosine`, the angle, by which an empty row is near nothing. Time and memory are
    quadratic in the rows, so callers pass a few thousand at most.

    >>> neighbour_graph(np.array([[0.0], [1.0], [5.0]]), 1).indices.tolist()
    [1, 0, 1]
    """
    rows = X.shape[0]
    neighbours = min(neighbours, rows - 1)
    X = unit_rows(X) if cosine else X
    # Along a row, x . y - |y|^2 / 2 is largest where |x - y| is least.
    closeness = inner_products(X, X)
    closeness -= np.maximum(squared_norms(X), cosine) / 2
    np.fill_diagonal(closeness, -np.inf)
    nearest = np.concatenate(
        [np.argpartition(closeness[part], -neighbours)[:, rows - neighbours :] for part in batches(rows, rows)]
    )
    starts = np.arange(rows + 1) * neighbours
    return sparse.csr_array((np.ones(nearest.size, np.float32), nearest.ravel(), starts), (rows, rows))
