"""The same operations on dense and sparse rows, in bounded memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import InputError

BATCH_ENTRIES = 2**22
SURELY_FREE_BYTES = 2**29


def is_sparse(X: Matrix) -> bool:
    return not isinstance(X, np.ndarray)


def dense(X: Matrix) -> Array:
    return X.toarray() if is_sparse(X) else X


def batches(rows: int, width: int, entries: int | None = None) -> Iterator[slice]:
    """Slices of rows, each small enough that `width` numbers a row take little memory."""
    step = max(1, (entries or BATCH_ENTRIES) // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def check_rows_by_classes(rows: int, classes: int, copies: int, remedy: str) -> None:
    """Refuse, before it starts, work that holds more (rows, classes) arrays of floats at once than memory can."""
    needed = 8 * copies * rows * classes
    if needed > SURELY_FREE_BYTES and needed > (total := _total_bytes()):
        raise InputError(
            f"{rows:,} rows with {classes:,} classes need about {needed / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )


def _total_bytes() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if any(is_sparse(part) for part in parts):
        from scipy import sparse

        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def squared_norms(X: Matrix) -> Array:
    if is_sparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def column_means(X: Matrix) -> Array:
    return np.asarray(X.mean(axis=0, dtype=np.float64)).ravel()


def filled_rows(X: Matrix, enough: int) -> Array:
    """How many rows are not zero in each column. Counting may stop once every column has `enough`."""
    if is_sparse(X):
        X = X if X.has_canonical_format else X.tocoo().tocsr()
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    counts = np.zeros(X.shape[1], dtype=np.intp)
    for part in batches(*X.shape):
        counts += np.count_nonzero(X[part], axis=0)
        if (counts >= enough).all():
            break
    return counts


def typical_sizes(values: Array) -> Array:
    """mean(x^2) / mean(|x|) of each dense column: the size of its values that are not zero."""
    sums = np.abs(values).sum(axis=0)
    return np.divide(np.einsum("ij,ij->j", values, values), sums, out=np.zeros(len(sums)), where=sums > 0)


def scale_rows(X: Matrix, factors: Array) -> Matrix:
    if not is_sparse(X):
        return X * factors[:, None].astype(X.dtype)
    scaled = X.copy()
    scaled.data *= np.repeat(factors, np.diff(X.indptr))
    return scaled


def unit_rows(X: Matrix) -> Matrix:
    """Each row at length 1; a row of zeros stays so."""
    norms = np.sqrt(squared_norms(X))
    return scale_rows(X, 1 / np.where(norms > 0, norms, 1))


def row_maxima(scores: Array) -> Array:
    """(n, 1). NumPy is slow to reduce along short rows, so many such rows are taken a column at a time."""
    if scores.shape[-1] > 16 or scores.size < 256:
        return scores.max(axis=-1, keepdims=True)
    maxima = scores[..., :1].copy()
    for column in range(1, scores.shape[-1]):
        np.maximum(maxima, scores[..., column : column + 1], out=maxima)
    return maxima


def row_sums(values: Array) -> Array:
    """(n, 1)."""
    return np.einsum("...k->...", values)[..., None]


def softmax(scores: Array) -> Array:
    shares = np.exp(scores - row_maxima(scores))
    shares /= row_sums(shares)
    return shares


def log_softmax(scores: Array) -> Array:
    shifted = scores - row_maxima(scores)
    return shifted - np.log(row_sums(np.exp(shifted)))


def group_sums(values: Array, group: Array, count: int) -> Array:
    """Sum the rows of `values` (n, k) within each of `count` groups."""
    return np.stack([np.bincount(group, column, count) for column in values.T], axis=1)


def summing_matrix(group: Array, count: int, weights: Array) -> Matrix:
    """A sparse (count, n) matrix, whose product with rows gives each group's weighted sum of them."""
    from scipy import sparse

    starts = np.arange(len(group) + 1, dtype=np.int32)
    return sparse.csc_array((weights, group.astype(np.int32), starts), (count, len(group))).tocsr()


def doubly_centred(scores: Array) -> Array:
    """What is left of (n, k) scores that tells rows and classes apart."""
    centred = scores - row_sums(scores) / scores.shape[1]
    return centred - np.einsum("nk->k", centred) / len(scores)
