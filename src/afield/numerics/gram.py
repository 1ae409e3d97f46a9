"""Large float32 kernel matrices for the solvers. Unlike `kernels`, which predictors use, this loads Numba."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.compiling import compiled
from afield.numerics.kernels import common_columns, rbf_from_products
from afield.numerics.matrices import batches, dense, is_sparse, squared_norms

# A column that this share of the pairs of rows both fill is cheaper in the dense product than scattered.
DENSE_SHARE = 0.02


def gram(A: Matrix, B: Matrix, width: float | None, out: Array | None = None) -> Array:
    """The kernel between each pair of rows: RBF at this width, or linear with None. `out` may be a view."""
    if out is None:
        out = np.empty((A.shape[0], B.shape[0]), dtype=np.float32)
    A = A.astype(np.float32, copy=False)
    B = B.astype(np.float32, copy=False)
    row_norms = squared_norms(A)
    column_norms = squared_norms(B)
    rare = by_column = None
    if is_sparse(A):
        common = common_columns(A, B, DENSE_SHARE)
        rare = A[:, ~common]
        by_column = _arrays(B[:, ~common].tocsc())
        A = dense(A[:, common])
        B = dense(B[:, common])
    for part in batches(len(A), 2 * len(B)):
        values = A[part] @ B.T
        if rare is not None and by_column is not None:
            _scatter(values, *_arrays(rare[part]), *by_column)
        out[part] = values if width is None else rbf_from_products(values, row_norms[part], column_norms, width)
    return out


def _arrays(X: Matrix) -> tuple[Array, Array, Array]:
    return X.indptr.astype(np.int64), X.indices.astype(np.uint32), X.data


@compiled()
def _scatter(
    products: Array, starts: Array, columns: Array, values: Array, their_starts: Array, rows: Array, their_values: Array
) -> None:
    """Add the product of a CSR matrix and the transpose of a CSC one."""
    for i in range(len(products)):
        sums = products[i]
        for entry in range(starts[i], starts[i + 1]):
            part = slice(their_starts[columns[entry]], their_starts[columns[entry] + 1])
            places = rows[part]
            factors = their_values[part]
            value = values[entry]
            for j in range(len(places)):
                sums[places[j]] += value * factors[j]
