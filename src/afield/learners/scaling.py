"""Choosing a scaling under which the features' units do not matter."""

import numpy as np

from afield.arrays import Matrix
from afield.numerics.matrices import is_sparse, squared_norms
from afield.predictors.scaled import Scaling

SAMPLE_ROWS = 20_000


def fit_scaling(X: Matrix, unit_length: bool = False) -> Scaling:
    """A scaling that gives these rows a mean squared length of 1. Dense rows are centred too.

    A dense column is divided by mean(d^2) / mean(|d|), with d the distance from its median. That follows the
    column's units as the standard deviation does, but does not inflate a column that is nearly always the same.
    Sparse columns are taken to share their units, as words do.
    """
    sample = X[:: -(-X.shape[0] // SAMPLE_ROWS)].astype(np.float64)
    centre, factors = None, np.ones(X.shape[1])
    if not is_sparse(X):
        distances = np.abs(sample - np.median(sample, axis=0))
        squares = (distances**2).mean(axis=0)
        centre = sample.mean(axis=0)
        factors = np.divide(distances.mean(axis=0), squares, out=np.zeros(X.shape[1]), where=squares > 0)
    length = np.sqrt(squared_norms(Scaling(centre, factors).apply(sample)).mean())
    return Scaling(centre, factors / (length or 1.0), unit_length)
