"""Graphs of nearest neighbours."""

import numpy as np
from scipy import sparse

from afield.arrays import Matrix
from afield.numerics.kernels import squared_distances
from afield.numerics.matrices import batches


def neighbour_graph(X: Matrix, count: int) -> Matrix:
    """The symmetric 0/1 CSR matrix that joins each row to its `count` nearest others. Time is quadratic in the rows."""
    rows = X.shape[0]
    count = min(count, rows - 1)
    nearest = np.empty((rows, count), dtype=int)
    for part in batches(rows, rows):
        distances = squared_distances(X[part], X)
        np.fill_diagonal(distances[:, part], np.inf)
        nearest[part] = np.argpartition(distances, count, axis=1)[:, :count]
    graph = sparse.csr_array((np.ones(nearest.size), nearest.ravel(), np.arange(rows + 1) * count), (rows, rows))
    return graph.maximum(graph.T)
