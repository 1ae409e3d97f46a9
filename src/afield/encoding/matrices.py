"""Checking and storing a matrix of features. SciPy loads only for sparse rows, so that predicting starts quickly."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.numerics.matrices import batches, dense, is_sparse, typical_sizes

# Rows are kept sparse when they have more columns, and a smaller share of non-zeros, than these.
SPARSE_COLUMNS = 256
SPARSE_DENSITY = 0.06
HISTOGRAM_COLUMNS = 32
NO_HISTOGRAM = "The rows cannot be read as a histogram: every column must be a number that is never negative or blank."
# A cell is wild if it is this many times as far from the median as all but a few rows are.
WILD = 30
WILD_ROWS = 3


def checked_rows(X: Matrix, role: str) -> Matrix:
    """`X` as a finite float array or CSR matrix, copied only where it must change. `role` is such as "source"."""
    if is_sparse(X):
        from scipy import sparse

        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"The {role} needs at least one row and one column, but its shape is {X.shape}.")
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    if not _has_finite_sum(X.data if is_sparse(X) else X):
        _refuse_non_finite(X, role)
    return X


def without_wild_cells(X: Matrix, spared: int = 0) -> Matrix:
    """`X` with the column's median in each cell that is so far from all others that it must be a code, as -9999 is.

    The last `spared` columns are left as they are.
    """
    if not isinstance(X, np.ndarray) or len(X) < 10 * WILD_ROWS:
        return X
    sample = X[:: max(1, len(X) // 1000)]
    rank = max(WILD_ROWS, len(sample) // 50)
    highest = X.max(axis=0)
    lowest = X.min(axis=0)
    # Medians are slow, so most columns are cleared without. One of rank + 1 blocks would have no far row.
    narrowest = np.min([np.ptp(sample[first :: rank + 1], axis=0) for first in range(rank + 1)], axis=0)
    is_suspect = (narrowest / 2 < highest / WILD - lowest / WILD) & _is_common(sample, lowest)
    columns = np.flatnonzero(is_suspect[: X.shape[1] - spared])
    sample = sample.T[columns]
    medians = np.median(sample, axis=1)
    usual = np.partition(np.abs(sample - medians[:, None]), -rank - 1)[:, -rank - 1]
    reach = np.where(_is_common(sample.T, medians), WILD * usual, np.inf)
    is_wild = (highest[columns] > medians + reach) | (lowest[columns] < medians - reach)
    if is_wild.any():
        X = X.copy()
        values = X[:, columns[is_wild]]
        X[:, columns[is_wild]] = np.where(np.abs(values - medians[is_wild]) > reach[is_wild], medians[is_wild], values)
    return X


def _is_common(sample: Array, values: Array) -> Array:
    """Whether each column often differs from its value. One that seldom does, as a rare word's, should stand out."""
    return np.count_nonzero(sample != values, axis=0) > len(sample) / 5


def is_wide_and_sparse(width: int, filled_per_row: float) -> bool:
    return width > SPARSE_COLUMNS and filled_per_row < SPARSE_DENSITY * width


def suits_sparse(X: Matrix) -> bool:
    """Whether these rows are best kept as CSR, whichever way they came."""
    rows, width = X.shape
    if is_sparse(X):
        return is_wide_and_sparse(width, np.count_nonzero(X.data) / rows)
    filled = 0
    for part in batches(rows, width):
        filled += int(np.count_nonzero(X[part]))
        if not is_wide_and_sparse(width, filled / rows):
            return False
    return True


def stored_as(X: Matrix, as_sparse: bool) -> Matrix:
    """The rows as CSR, or dense."""
    if not as_sparse:
        return dense(X)
    from scipy import sparse

    return sparse.csr_array(X)


def is_histogram(X: Matrix) -> bool:
    """Whether dense rows look like counts, pixels or activations: many columns, none negative, all in one unit."""
    if is_sparse(X) or X.shape[1] < HISTOGRAM_COLUMNS or X.min() < 0:
        return False
    sizes = typical_sizes(X)
    sizes = sizes[sizes > 0]
    return len(sizes) > 0 and bool((np.quantile(sizes, [0.95, 1]) <= np.median(sizes) * np.array([8, 40])).all())


def _has_finite_sum(values: Matrix) -> bool:
    """A product with ones is the quickest pass over an array, and any NaN or infinity shows in it."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values @ np.ones(values.shape[-1], values.dtype)).all())


def _refuse_non_finite(X: Matrix, role: str) -> None:
    for part in batches(*X.shape):
        if np.isfinite(X[part].data if is_sparse(X) else X[part]).all():
            continue
        block = dense(X[part])
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise InputError(
            f"The {role} has {'NaN' if np.isnan(block[row, column]) else 'infinity'} in row {part.start + row}, "
            f"column {column} (counting from 0). Fill it in, or give afield.fit a table, which may have blanks."
        )
