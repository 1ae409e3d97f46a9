"""Choosing a scaling under which the features' units do not matter."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import is_sparse, squared_norms, typical_sizes
from afield.numerics.sampling import sample_rows
from afield.predictors.scaled import Scaling

SCALING_SAMPLE_ROWS = 4000
DOMINANT_SIZE = 5  # a common sparse column is scaled down if it is this many times all of a row's rare ones together


def fit_scaling(X: Matrix, unit_length: bool = False) -> Scaling:
    """A scaling that gives these rows a mean squared length of 1. Dense rows are centred too.

    A dense column is divided by mean(d^2) / mean(|d|), with d the distance from its median. That follows the
    column's units as the standard deviation does, but does not inflate a column that is nearly always the same.
    Sparse columns are taken to share their units, as words do, except for large numbers that stand beside them.
    """
    sample = _sample(X)
    if is_sparse(X):
        return _normalised(Scaling(None, _sparse_factors(sample), unit_length), sample)
    medians = np.median(sample, axis=0)
    sizes = typical_sizes(sample - medians)
    if len(sample) < len(X) and not sizes.all():  # a rare value that the sample missed
        sizes[sizes == 0] = typical_sizes(X[:, sizes == 0] - medians[sizes == 0])
    factors = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    return _normalised(Scaling(sample.mean(axis=0), factors, unit_length), sample)


def fit_plain_scaling(X: Matrix, histogram: bool) -> Scaling:
    """As `fit_scaling`, but the columns of a histogram keep their proportions, as a rare bin should stay small."""
    if not histogram:
        return fit_scaling(X)
    sample = _sample(X)
    return _normalised(Scaling(sample.mean(axis=0), _used_columns(sample)), sample)


def fit_round_scaling(X: Matrix, histogram: bool) -> Scaling:
    """A scaling that also evens out the rows' lengths, so that no row is far out and overall size matters little.

    The fewer the columns, the more a row's length says, and the more of it is kept.
    """
    slack = 8 / X.shape[1]
    if not histogram:
        return replace(fit_scaling(X), unit_length=True, slack=slack)
    sample = _sample(X)
    roots = Scaling(None, _used_columns(sample), root=True)
    centred = replace(roots, centre=roots.apply(sample).mean(axis=0), unit_length=True, slack=slack)
    return _normalised(centred, sample)


def _used_columns(X: Array) -> Array:
    """1, or 0 for an empty column: nothing can be learnt of it, so it must not move a row either."""
    return np.where(X.any(axis=0), 1.0, 0.0)


def _sparse_factors(X: Matrix) -> Array:
    """1, but less for a column that most rows fill and that would outweigh the rest, such as a price beside words."""
    rows, width = X.shape
    is_common = np.bincount(X.indices, minlength=width) > rows / 2
    rare = squared_norms(X[:, ~is_common])
    if not rare.any():
        return np.ones(width)
    sizes = np.sqrt(np.bincount(X.indices, np.square(X.data), width) / rows / rare[rare > 0].mean())
    return 1 / np.where(is_common & (sizes > DOMINANT_SIZE), sizes, 1)


def _sample(X: Matrix) -> Matrix:
    return sample_rows(X, SCALING_SAMPLE_ROWS).astype(np.float64)


def _normalised(scaling: Scaling, sample: Matrix) -> Scaling:
    length = np.sqrt(squared_norms(replace(scaling, unit_length=False).apply(sample)).mean())
    return replace(scaling, factors=scaling.factors / (length or 1.0))
